"""Tables with a row for each point."""

import re
from pathlib import Path

from numpy import ndarray

from ..._sample import Sample, as_tensor
from .._choice import Choice
from .._components import Joined, join_components
from .._errors import Refusal
from ._comsol import at_time, comsol_header
from ._text import numeric_columns, read_table

_COORDINATES = ["points", "point", "", "coordinate", "coordinates", "coord", "coords", "position"]
_COORDINATES += ["pos", "location", "initial", "centroid", "node", "coor"]
_NUMBER_AND_MORE = r"[-+]?[\d.,]+([eE][-+]?\d+)?( *[^\W\d_]\D{0,9}|°|[-+][\d.]+([eE][-+]?\d+)?[ij])"
_ALONG_Z = re.compile(r"(?i)(.*[\W_])?z([\W_].*)?|.*[:_\[]2\]?")


def _coordinates(joined: Joined) -> str | None:
    vectors = {name.casefold(): name for name, x in joined.arrays.items() if x.shape[1:] == (3,)}
    return next((vectors[name] for name in _COORDINATES if name in vectors), None)


def _join(columns: dict[str, ndarray], units: dict[str, str], text: list[str]) -> Joined:
    joined = join_components(columns, units)
    # A z that could not be joined must not pass for a plane.
    unjoined = [name for name, x in joined.arrays.items() if x.ndim == 1] + text
    if _coordinates(joined) is None and not any(map(_ALONG_Z.fullmatch, unjoined)):
        return join_components(columns, units, planar=True)
    return joined


def read_points(path: Path, choice: Choice) -> Sample:
    stated = comsol_header(path)
    table = read_table(path)
    columns = numeric_columns(table)
    text_titles = [title for title in table if title not in columns]
    for title in text_titles:
        if (text := table[title].dropna()).str.fullmatch(_NUMBER_AND_MORE).all():
            raise Refusal(
                f"The column {title!r} has {text.iloc[0]!r}. Write plain real numbers, with their "
                "unit in the column's name."
            )
    if stated.get("Nodes", str(len(table))) != str(len(table)):
        raise Refusal(
            f"It declares {stated['Nodes']} nodes but has {len(table)} rows, so it is cut short. "
            "Export it again."
        )
    joined = _join(at_time(columns, choice), table.attrs.get("units", {}), text_titles)
    if (key := _coordinates(joined)) is None:
        raise Refusal(
            "It has no three numeric columns of coordinates, such as x, y, z or Points:0, "
            f"Points:1, Points:2, nor x and y. Its columns are: {', '.join(map(repr, table))}."
        )
    pos = as_tensor(joined.arrays.pop(key))
    if bad := (~pos.isfinite().all(1)).nonzero()[:1].flatten().tolist():
        raise Refusal(f"Row {bad[0] + 1} below the header lacks a finite coordinate. Correct it.")
    length = joined.units.pop(key, stated.get("Length unit"))
    units = {name or "xyz": unit for name, unit in joined.units.items()}
    return Sample(
        pos,
        fields={name or "xyz": as_tensor(x) for name, x in joined.arrays.items()},
        name=path.stem,
        units=units | ({"pos": length} if length else {}),
        types=joined.types,
    )
