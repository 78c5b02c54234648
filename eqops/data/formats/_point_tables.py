"""The meaning of a table's columns: units, vector components, coordinates and cases."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor

from .._sample import Sample, as_tensor
from ._errors import reading
from ._tables import read_table

_UNIT = re.compile(r"\s*(\[(?![ijkxyz0-9]\])[^\[\]]*\]|\([^()]*\))$")
_COMPONENTS = [["xx", "yy", "zz", "xy", "yz", "xz"], ["xx", "yy", "zz", "xy", "yz", "zx"]]
_COMPONENTS += [list("xyz"), list("uvw"), list("ijk")]
_COORDINATES = ["points", "point", "", "coordinate", "coordinates", "coord", "coords", "position"]
_COORDINATES += ["pos", "location", "initial", "centroid", "node"]


def _families(name: str, present: set[str]) -> Iterator[tuple[str, list[str]]]:
    """If ``name`` is a first component: the name of the whole, and those of all components."""
    if match := re.fullmatch(r"(.+)([:_\[])0(\]?)", name.casefold()):
        numbered = [f"{match[1]}{match[2]}{i}{match[3]}" for i in range(len(present) + 1)]
        count = next(i for i, other in enumerate(numbered) if other not in present)
        if count > 1:
            yield name[: match.end(1)], numbered[:count]
    for letters in _COMPONENTS:
        # A word of its own, the end of "Ux" or "Sxx", or the end of "VelocityX".
        first = letters[0]
        word = rf"(?i:(?<![^\W_]){first}(?![^\W_])|(?<=^[a-w]){first}$)|(?<=[a-w]){first.upper()}$"
        for match in re.finditer(word, name):
            before, after = name[: match.start()], name[match.end() :]
            whole = (before.rstrip(" _-.:[") + after.lstrip("]")).strip(" _-.:")
            if whole or first != "i":
                whole = whole or ("" if first == "x" else "".join(letters))
                yield whole, [f"{before}{letter}{after}".casefold() for letter in letters]


def join_columns(table: Any) -> dict[str, ndarray]:
    """A table's numeric columns without their units, and with components joined into arrays."""
    table = table.select_dtypes(["number", "bool"])
    bare = {name: _UNIT.sub("", name) or name for name in table}
    uses = Counter(bare.values())
    titles = {bare[name] if uses[bare[name]] == 1 else name: name for name in table}
    spelled = {name.casefold(): name for name in titles}
    left, arrays = dict(titles), {}
    for name in titles:
        for whole, parts in _families(name, set(spelled)):
            members = [spelled.get(part, "") for part in parts]
            if name in left and all(member in left for member in members):
                columns = [left.pop(member) for member in members]
                if len({re.sub(r"\s", "", c[len(bare[c]) :]) for c in columns}) > 1:
                    raise ValueError(f"The columns {columns} differ in unit. Give them one unit.")
                while whole in titles or whole in arrays:
                    whole += " vector"
                arrays[whole] = table[columns].to_numpy(float)
    return arrays | {name: table[column].to_numpy() for name, column in left.items()}


def read_points(path: Path) -> Sample:
    table = read_table(path)
    arrays = join_columns(table)
    vectors = {name.casefold(): name for name, x in arrays.items() if x.shape[1:] == (3,)}
    key = next((vectors[name] for name in _COORDINATES if name in vectors), None)
    if key is None:
        raise ValueError(
            "It has no three numeric columns of coordinates, such as x, y, z or Points:0, "
            f"Points:1, Points:2. Its columns are: {', '.join(map(repr, table))}."
        )
    pos = as_tensor(arrays.pop(key))
    return Sample(pos, fields={k or "xyz": as_tensor(x) for k, x in arrays.items()}, name=path.stem)


def read_cases(
    path: str | os.PathLike[str],
) -> dict[str, tuple[dict[str, float], dict[str, Tensor]]]:
    """Read a table with a row for each case: ``{case: (conditions, directions)}``.

    The column called case, file, name, run or id, or else the first, names the case. Columns such
    as ``flow_x``, ``flow_y``, ``flow_z`` make a direction, and every other numeric column is a
    condition. An empty cell is NaN.

    Examples
    --------
    >>> _ = Path("cases.csv").write_text("case,speed [m/s],flow_x,flow_y,flow_z\\na,30,1,0,0")
    >>> read_cases("cases.csv")
    {'a': ({'speed': 30.0}, {'flow': tensor([1., 0., 0.], dtype=torch.float64)})}
    """
    with reading(Path(path)):
        table = read_table(path, labels=True)
        cases = table.iloc[:, 0].tolist()
        if "" in cases:
            raise ValueError(f"Row {cases.index('') + 1} below the header names no case.")
        if repeated := [case for case, count in Counter(cases).items() if count > 1]:
            raise ValueError(f"The case {repeated[0]!r} has more than one row. Keep one.")
        arrays = join_columns(table)
        if wide := [name for name, x in arrays.items() if x.shape[1:] not in ((), (3,))]:
            raise ValueError(f"The columns of {wide[0]!r} must be three, to make a direction.")
    return {
        case: (
            {name: float(x[row]) for name, x in arrays.items() if x.ndim == 1},
            {name: as_tensor(np.array(x[row])) for name, x in arrays.items() if x.ndim == 2},
        )
        for row, case in enumerate(cases)
    }
