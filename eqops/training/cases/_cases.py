"""Finding cases, and reading each with its row of a table, in the units asked for."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ... import data
from ...data import Sample
from .._config import Config
from ..encoding._fields import name_in
from ._naming import row_of, unique_names
from ._units import converted

Source = str | os.PathLike[str] | Sample
Sources = Source | Iterable[Source]


@dataclass(frozen=True, eq=False)
class Case:
    """A sample that is read on demand. ``name`` is unique among the cases found with it."""

    name: str
    source: Path | Sample | Callable[[], Sample]
    config: Config
    row: dict[str, Any] = field(default_factory=dict)  # what a table adds to the sample
    problem: str | None = None  # raised on reading, so that it stops no other case
    volume: Path | Sample | None = None
    patch_if_any: bool = False  # a patch remembered from training need not be in a new STL

    def __str__(self) -> str:
        return str(self.path or self.name)

    @property
    def path(self) -> Path | None:
        return self.source if isinstance(self.source, Path) else None

    @property
    def scale(self) -> float | None:
        """The factor on its coordinates, if the user has stated one. The last that fits wins."""
        fitting = [x for pattern, x in self.config.scale.items() if self.is_called(pattern)]
        return fitting[-1] if fitting else None

    def is_called(self, pattern: str) -> bool:
        by_path = self.path is not None and self.path.absolute().match(pattern)
        return pattern == self.name or fnmatchcase(self.name, pattern) or by_path

    @cached_property
    def selection(self) -> dict[str, Any]:
        """The keywords of :func:`eqops.data.read` that choose the case from its file."""
        patch = self.config.patch
        if patch and self.patch_if_any and not (self.path and data.contents(self.path).parts):
            patch = []
        return {"patch": patch or None, "time": self.config.time} if self.path else {}

    def read(self) -> Sample:
        """The sample as its file has it."""
        if self.problem:
            raise ValueError(self.problem)
        if isinstance(self.source, Path):
            return data.read(self.source, **self.selection)
        return self.source if isinstance(self.source, Sample) else self.source()

    def load(self, sample: Sample | None = None) -> Sample:
        """The sample with its row and in the run's units. Pass it if it has been read already."""
        sample = sample or self.read()
        added = {key: getattr(sample, key) | values for key, values in self.row.items()}
        fluid = self.config.fluid or sample.fluid
        return self.convert(replace(sample, name=self.name, fluid=fluid, **added))

    def load_volume(self) -> Sample | None:
        if isinstance(self.volume, Path):
            return self.convert(data.read(self.volume, time=self.config.time))
        return self.volume and self.convert(self.volume)

    def convert(self, sample: Sample) -> Sample:
        sample = converted(sample, self.config.units)
        return sample if self.scale in (None, 1) else data.rescaled(sample, self.scale)


class Problems:
    """Gathers what is wrong with many cases, to report it all at once."""

    def __init__(self, found: Iterable[tuple[str, str, str]] = ()) -> None:
        self.found = list(found)  # each message without its case, that case, and the whole message

    @contextmanager
    def of(self, case: Case) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            text, where = str(error), str(case)
            gist = text.replace(f"{where}:", "").replace(f"{case.name} has", "")
            is_named = case.path and where in text
            self.found.append((gist, where, text if is_named else f"{where}: {text}"))

    def check(self) -> None:
        alike = defaultdict(list)  # a mistyped name fails in every case
        for gist, where, text in self.found:
            alike[gist].append((where, text))
        lines = []
        for (_, text), *rest in alike.values():
            names = ", ".join(where for where, _ in rest[:8]) + ", ..." * (len(rest) > 8)
            lines.append(text + f" The same holds for {len(rest)} more: {names}" * bool(rest))
        if len(lines) > 1:
            raise ValueError("\n  ".join([f"There are {len(lines)} problems:", *lines]))
        if lines:
            raise ValueError(lines[0])


def listed(sources: Sources) -> list[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Sample) else list(sources)


def find_cases(sources: Sources, config: Config, volumes: Sources = ()) -> list[Case]:
    """The cases in files, folders and samples, to be read as ``config`` says."""
    items = _items(sources, skip=config.table)
    if not items:
        raise ValueError("There are no cases. Name at least one file or folder.")
    cases = [Case(name, x, config) for name, x in zip(unique_names(items), items, strict=True)]
    for pattern in config.scale:
        if not any(case.is_called(pattern) for case in cases):
            raise ValueError(f"--scale names {pattern!r}, but no case is called so.")
    if config.volume_targets:
        cases = _with_volumes(cases, _items(volumes))
    return _with_rows(cases, config) if config.table else cases


def dataset_cases(folders: Sequence[Any], config: Config) -> dict[str, list[Case]]:
    """The splits of a public data set."""
    if len(folders) != 1:
        raise ValueError(
            f"The {config.layout} data set is one folder, but {len(folders)} were named."
        )
    if config.table or config.validation_data or config.patch:
        raise ValueError(f"The {config.layout} data set brings its own conditions and splits.")
    return {
        split: [
            Case(name, partial(samples.__getitem__, i), config)
            for i, name in enumerate(samples.names)
        ]
        for split, samples in data.load_dataset(str(config.layout), folders[0]).items()
    }


def _items(sources: Sources, skip: str | None = None) -> list[Path | Sample]:
    """Each file once, in an order that is not that of the arguments, and then the samples."""
    items = listed(sources)
    files = data.find_files(item for item in items if not isinstance(item, Sample))
    unique = {path.resolve(): path for path in sorted(files, key=data.natural_order, reverse=True)}
    unique.pop(Path(skip).resolve() if skip else Path(), None)
    paths = sorted(unique.values(), key=lambda path: data.natural_order(path.absolute()))
    return [*paths, *(item for item in items if isinstance(item, Sample))]


def _with_rows(cases: list[Case], config: Config) -> list[Case]:
    table = data.read_cases(str(config.table))
    for spec in (*config.conditions, *config.inputs, *config.targets):
        if (name := name_in(spec)) in table.text:
            raise ValueError(
                f"{config.table}: The column {name} holds text, such as "
                f"{next(iter(table.text[name].values()))!r}, but a model takes numbers. Write "
                "plain numbers, with any unit in the header."
            )
    found, claims = [], defaultdict(list)
    for case in cases:
        try:
            key = row_of(case.path or case.name, table)
        except ValueError as error:
            found.append(replace(case, problem=f"{error} The table is {config.table}."))
            continue
        conditions, directions = table[key]
        row = {"conditions": conditions, "directions": directions, "units": table.units}
        found.append(replace(case, row=row))
        claims[key].append(case)
    for key, rivals in claims.items():
        # One case may well be saved in two formats.
        if len({c.path.resolve().with_suffix("") if c.path else c for c in rivals}) > 1:
            raise ValueError(
                f"{config.table}: The row {key!r} fits both {rivals[0]} and {rivals[-1]}. Give "
                "each case a row of its own, named by its path, as in folder/file."
            )
    return found


def _with_volumes(cases: list[Case], volumes: list[Path | Sample]) -> list[Case]:
    """Pair each surface with the volume of its name or, failing that, in the nearest folder."""
    if not volumes:  # a patch's own file may hold the volume too
        return [replace(case, volume=case.path if case.config.patch else None) for case in cases]
    if all(isinstance(v, Sample) for v in volumes) and len(volumes) == len(cases):
        return [replace(case, volume=v) for case, v in zip(cases, volumes, strict=True)]
    places: Mapping[Any, list[Path | Sample]] = defaultdict(list)
    for volume in volumes:
        for key in _places(volume):
            places[key].append(volume)
    surfaces: dict[Any, int] = defaultdict(int)
    for case in cases:
        for key in _places(case.source):
            surfaces[key] += 1

    def paired(case: Case) -> Case:
        for key in _places(case.source):
            if len(places[key]) == surfaces[key] == 1:
                return replace(case, volume=places[key][0])
        problem = "No volume has its name, or shares a folder with it alone. Add one to --volume."
        return replace(case, problem=problem)

    return list(map(paired, cases))


def _places(item: Any) -> list[Any]:
    if isinstance(item, Sample):
        return [item.name]
    return [data.case_name(item), *item.resolve().parents]
