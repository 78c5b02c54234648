"""VTK files that only list other files: pieces, named blocks and time steps."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from .._choice import Choice
from .._errors import Refusal, parsing
from ._data_sets import DataSet
from ._parts import Part, assemble

INDEXES = (".vtm", ".vtpc", ".vtpd", ".pvtu", ".pvtp", ".pvts", ".pvtr", ".pvti", ".pvd", ".series")
Load = Callable[[Path, Choice], DataSet]


class Entry(NamedTuple):
    file: Path
    names: tuple[str, ...]
    time: float | None


def _walk(element: ElementTree.Element, names: tuple[str, ...], folder: Path) -> Iterator[Entry]:
    name = element.get("name") or element.get("group")
    names = (*names, name) if name and name not in names[-1:] else names
    if file := element.get("file") or element.get("Source"):
        time = element.get("timestep")
        yield Entry(folder / file.replace("\\", "/"), names, float(time) if time else None)
    for child in element:
        yield from _walk(child, names, folder)


def entries(path: Path) -> list[Entry]:
    if path.suffix.lower() == ".series":
        files = enumerate(json.loads(path.read_text("utf-8-sig"))["files"])
        return [Entry(path.parent / f["name"], (), float(f.get("time", i))) for i, f in files]
    return list(_walk(ElementTree.parse(path).getroot(), (), path.parent))


def load_index(path: Path, choice: Choice, load: Load, above: tuple[Path, ...] = ()) -> DataSet:
    if path.resolve() in above:
        raise Refusal("It lists itself. Export it again.")
    listed = entries(path)
    time = choice.time_among(entry.time for entry in listed if entry.time is not None)
    listed = [entry for entry in listed if entry.time in (time, None)]
    if not listed:
        raise Refusal("It lists no files. Export it again.")

    def piece(file: Path, choice: Choice) -> DataSet:
        if not file.is_file():
            raise Refusal(f"It lists {file}, which is missing. Copy it with all its pieces.")
        if file.suffix.lower() not in INDEXES:
            return load(file, choice)
        with parsing(file):
            return load_index(file, choice, load, (*above, path.resolve()))

    if len(listed) == 1 and not listed[0].names:
        return piece(listed[0].file, choice)
    return assemble([Part(e.names, partial(piece, e.file, Choice())) for e in listed], choice)
