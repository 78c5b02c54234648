"""Finding cases, and giving each its conditions and directions."""

import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import data
from ..data import Sample
from ._fields import split_type
from ._schema import condition_value, point_values

Source = str | os.PathLike[str] | Sample
Sources = Source | Iterable[Source]

_SURELY_FINE = 1_000_000  # points
_WIDEST_SPACING = 0.137  # in root mean square radii


@dataclass(frozen=True)
class Case:
    """A sample that is read on demand. ``name`` is unique among the cases found with it."""

    name: str
    load: Callable[[], Sample]
    path: Path | None = None

    def __str__(self) -> str:
        return str(self.path or self.name)


class Problems:
    """Gathers what is wrong with many cases, to report it all at once."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    @contextmanager
    def of(self, case: Case) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            named = case.path and case.path.name in str(error)
            self.lines.append(str(error) if named else f"{case}: {error}")

    def check(self) -> None:
        lines = list(dict.fromkeys(self.lines))
        if len(lines) > 1:
            raise ValueError("\n  ".join([f"There are {len(lines)} problems:", *lines]))
        if lines:
            raise ValueError(lines[0])


def listed(sources: Sources) -> list[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Sample) else list(sources)


def find_cases(sources: Sources, table: str | os.PathLike[str] | None = None) -> list[Case]:
    """The cases in files, folders and samples. A row of ``table`` goes with each."""
    items = listed(sources)
    skipped = Path(table).resolve() if table else None
    found: dict[Any, Path | Sample] = {}
    for item in items:
        if isinstance(item, Sample):
            found[len(found)] = item
        else:
            found |= {path.resolve(): path for path in data.find_files([item])}
    found.pop(skipped, None)
    if not found:
        raise ValueError("There are no cases. Name at least one file or folder.")
    cases = [
        Case(name, partial(replace, item, name=name))
        if isinstance(item, Sample)
        else Case(name, partial(data.read, item), item)
        for name, item in zip(_unique_names(list(found.values())), found.values(), strict=True)
    ]
    if table is None:
        return cases
    rows = {name.lower(): row for name, row in data.read_cases(table).items()}
    return [replace(case, load=partial(_with_row, case, rows, table)) for case in cases]


def dataset_cases(layout: str, folders: Sequence[Any]) -> dict[str, list[Case]]:
    """The splits of a public data set."""
    if len(folders) != 1:
        raise ValueError(f"The {layout} data set is one folder, but {len(folders)} were named.")
    return {
        split: [Case(name, partial(samples.__getitem__, i)) for i, name in enumerate(samples.names)]
        for split, samples in data.load_dataset(layout, folders[0]).items()
    }


def with_directions(sample: Sample, directions: Mapping[str, Any]) -> Sample:
    """Set directions from three numbers, from ``"X,Y,Z"`` or from ``"@ARRAY"``."""
    names = {spec: split_type(spec)[0] for spec in directions}
    found = {name: _direction(sample, name, directions[spec]) for spec, name in names.items()}
    lengths = {name: vector.norm().item() for name, vector in found.items()}
    return replace(
        sample, directions=sample.directions | found, conditions=sample.conditions | lengths
    )


def is_per_case(direction: Any) -> bool:
    return isinstance(direction, str) and direction.startswith("@")


def filled(sample: Sample, weighted: bool, resolution: float = 1.0) -> Sample:
    """The sample with more points, after its own, on faces too large for a model to integrate."""
    if not weighted or len(sample.pos) >= _SURELY_FINE:
        return sample
    return data.refine(sample, min(_WIDEST_SPACING, 1 / resolution))


def fingerprint(sample: Sample, settings: Mapping[str, Any]) -> str:
    """A checksum of a case's points, and of what the ``settings`` of a run take from it."""
    arrays = (split_type(spec)[0] for spec in (*settings["targets"], *settings["inputs"]))
    parts = [sample.pos, *(point_values(sample, name) for name in arrays)]
    parts += [condition_value(sample, name) for name in settings["conditions"]]
    parts += [sample.directions[split_type(spec)[0]] for spec in settings["directions"]]
    checksum = 0
    for x in parts:
        checksum = zlib.crc32(x.contiguous().numpy(force=True).data, checksum)
    return f"{checksum:08x}"


def _unique_names(items: Sequence[Path | Sample]) -> list[str]:
    """Stems, with the folder or the extension added where two would be the same."""

    def spellings(item: Path | Sample) -> list[str]:
        if isinstance(item, Sample):
            return [item.name or "case"] * 3
        return [
            item.stem,
            f"{item.absolute().parent.name}_{item.stem}",
            f"{item.stem}_{item.suffix[1:]}",
        ]

    options = [spellings(item) for item in items]
    counts = Counter(name.lower() for names in options for name in set(names))
    chosen = []
    for number, names in enumerate(options, 1):
        name = next((n for n in names if counts[n.lower()] == 1), None)
        if name is None:
            name = f"{names[0]}_{number}"
            while counts[name.lower()]:
                name += "_"
            counts[name.lower()] = 1
        chosen.append(name)
    return chosen


def _with_row(case: Case, rows: Mapping[str, Any], table: Any) -> Sample:
    keys = [case.name]
    if case.path:  # files that share a stem are often told apart by their folders
        keys += [case.path.name if case.name == case.path.stem else case.path.parent.name]
    row = next((rows[key.lower()] for key in keys if key.lower() in rows), None)
    if row is None:
        raise ValueError(
            f"The table {table} has no row {case.name!r}. Its rows are {', '.join(list(rows)[:5])}"
            f"{' and more' if len(rows) > 5 else ''}. Add one for this case."
        )
    sample, (conditions, directions) = case.load(), row
    return replace(
        sample, conditions=sample.conditions | conditions, directions=sample.directions | directions
    )


def _direction(sample: Sample, name: str, value: Any) -> Tensor:
    if is_per_case(value):
        return _array_direction(sample, name, value[1:] or name)
    try:
        parts = value.strip("()[] ").split(",") if isinstance(value, str) else value
        x, y, z = map(float, parts)
    except (TypeError, ValueError):
        raise ValueError(
            f"The direction {name} is {value!r}. Write it as {name}=X,Y,Z or {name}=@ARRAY."
        ) from None
    return torch.tensor([x, y, z], dtype=torch.float64)


def _array_direction(sample: Sample, name: str, array: str) -> Tensor:
    if array in sample.directions:
        return sample.directions[array]
    arrays = sample.cell_fields | sample.fields
    vectors = [key for key, values in arrays.items() if values.shape[1:] == (3,)]
    if array not in vectors:
        raise ValueError(
            f"The direction {name} comes from {array!r}, which is not among the vectors here "
            f"({', '.join([*sample.directions, *vectors]) or 'none'}). Add it to the file or to a "
            f"table, or give {name}=X,Y,Z."
        )
    values = arrays[array].double()
    if values.mean(0).norm() < 1e-3 * values.norm(dim=1).mean():
        raise ValueError(f"The vectors of {array!r} cancel, so they give {name} no direction.")
    return values.mean(0)
