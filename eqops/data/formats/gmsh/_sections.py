"""The sections of Gmsh's .msh files of versions 2 and 4, as text or binary.

meshio puts results on the wrong nodes, and Gmsh's own module is under the GPL.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .._errors import CUT_SHORT, Refusal
from .._limits import check_size
from .._numbers import Lines, groups
from .._stream import Column, Stream

_HEXAHEDRON = [*range(9), 11, 13, 9, 16, 18, 19, 17, 10, 12, 14, 15, 22, 23, 21, 24, 20, 25, 26]
_PRISM = [*range(7), 9, 7, 12, 14, 13, 8, 10, 11, 15, 17, 16]
# For each of Gmsh's types: the dimension, VTK's type, and Gmsh's nodes in VTK's order.
TYPES: dict[int, tuple[int, int, list[int]]] = {
    15: (0, 1, [0]),
    1: (1, 3, [0, 1]),
    8: (1, 21, [0, 1, 2]),
    2: (2, 5, [0, 1, 2]),
    9: (2, 22, [*range(6)]),
    3: (2, 9, [*range(4)]),
    16: (2, 23, [*range(8)]),
    10: (2, 28, [*range(9)]),
    4: (3, 10, [*range(4)]),
    11: (3, 24, [*range(8), 9, 8]),
    5: (3, 12, _HEXAHEDRON[:8]),
    17: (3, 25, _HEXAHEDRON[:20]),
    12: (3, 29, _HEXAHEDRON),
    6: (3, 13, _PRISM[:6]),
    18: (3, 26, _PRISM[:15]),
    13: (3, 32, _PRISM),
    7: (3, 14, [*range(5)]),
    19: (3, 27, [*range(6), 8, 10, 6, 7, 9, 11, 12]),
}
_FORMAT = re.compile(rb"\$MeshFormat\s+([24][.\d]*) +([01]) +([48])[ \r]*\n(.{4})", re.S)
_RESULTS = ("NodeData", "ElementData", "ElementNodeData")


class Elements(NamedTuple):
    kind: int
    labels: ndarray
    nodes: ndarray
    physical: ndarray
    entity: ndarray


def _sections(content: mmap) -> Iterator[tuple[str, memoryview]]:
    place, title = 0, re.compile(rb"\$(\w+)[ \t\r]*\n")
    while start := title.search(content, place):
        if (end := content.find(b"$End" + start[1], start.end())) < 0:
            raise Refusal(f"It ends inside ${start[1][:40].decode()}. Export it again.")
        yield start[1].decode(), memoryview(content)[start.end() : end]
        place = end + 4 + len(start[1])
    if content[place:].strip()[:1] == b"$":
        raise Refusal("It ends in the title of a section. Export it again.")


def _width(kind: int) -> int:
    if kind not in TYPES:
        raise Refusal(
            f"It has elements of Gmsh's type {kind}, but eqops reads those of first and second "
            "order, and no 14-node pyramids. Set Mesh.ElementOrder to 1 or 2, and "
            "Mesh.SecondOrderIncomplete to 1."
        )
    return len(TYPES[kind][2])


@dataclass
class File:
    version: float
    order: str | None  # of the bytes; None for text
    size: str  # the code of a count
    names: dict[tuple[int, int], str] = field(default_factory=dict)
    physicals: dict[tuple[int, int], list[int]] = field(default_factory=dict)
    seams: set[tuple[int, int]] = field(default_factory=set)
    nodes: list[list[ndarray]] = field(default_factory=list)
    elements: list[Elements] = field(default_factory=list)

    def read_entities(self, body: memoryview, partitioned: bool) -> None:
        stream, size = Stream(body, self.order), self.size
        if partitioned:
            stream.take("i4", 2 * stream.take(size, 2)[1])
        for dimension, count in enumerate(stream.take(size, 4)):
            for _ in range(count):
                key = dimension, stream.take("i4")[0]
                if partitioned:
                    if stream.take("i4", 2)[0] != dimension:
                        self.seams.add(key)
                    stream.take("i4", *stream.take(size))
                stream.take("f8", 6 if dimension or self.version < 4.1 else 3)
                self.physicals[key] = [abs(n) for n in stream.take("i4", *stream.take(size))]
                if dimension:
                    stream.take("i4", *stream.take(size))

    def _blocks(self, stream: Stream) -> Iterator[tuple[int, int, int, int]]:
        """Version 4's heads of blocks: dimension, entity, kind and count."""
        old = self.version < 4.1
        blocks, total, *_ = stream.take(self.size, 2 if old else 4)
        check_size(0, total)
        for _ in range(blocks):
            first, second, kind = stream.take("i4", 3)
            yield *((second, first) if old else (first, second)), kind, stream.take(self.size)[0]
        stream.finish()

    def read_nodes(self, body: memoryview, parametric: bool) -> None:
        if self.version < 4:
            line, _, rest = bytes(body).partition(b"\n")
            check_size(count := int(line))
            if parametric:
                raise Refusal("It has $ParametricNodes. Save it with Mesh.SaveParametric = 0.")
            stream = Stream(rest, self.order)
            self.nodes.append(stream.rows(count, ("i4", 1), ("f8", 3)))
            return stream.finish()
        stream = Stream(body, self.order)
        for dimension, _, extra, count in self._blocks(stream):
            check_size(count)
            xyz = "f8", 3 + dimension * bool(extra)
            if self.version < 4.1:
                labels, points = stream.rows(count, ("i4", 1), xyz)
            else:
                labels, points = *stream.rows(count, (self.size, 1)), *stream.rows(count, xyz)
            self.nodes.append([labels, points[:, :3]])

    def read_elements(self, body: memoryview) -> None:
        if self.version < 4:
            return self._read_old_elements(body)
        stream, code = Stream(body, self.order, int), "i4" if self.version < 4.1 else self.size
        for dimension, entity, kind, count in self._blocks(stream):
            labels, nodes = stream.rows(count, (code, 1), (code, _width(kind)))
            physical = [*self.physicals.get((dimension, entity), []), 0][0]
            tags = (np.broadcast_to(tag, count) for tag in (physical, entity))
            if (dimension, entity) not in self.seams:
                self.elements.append(Elements(kind, labels[:, 0], nodes, *tags))

    def _read_old_elements(self, body: memoryview) -> None:
        line, _, rest = bytes(body).partition(b"\n")
        check_size(0, count := int(line))
        runs = _binary_runs(Stream(rest, self.order), count) if self.order else _text_runs(rest)
        for kind, labels, tags, nodes in runs:
            tags = np.pad(tags, [(0, 0), (0, 2)])
            self.elements.append(Elements(kind, labels, nodes, tags[:, 0], tags[:, 1]))
            count -= len(labels)
        if count:
            raise Refusal(CUT_SHORT)


def _text_runs(body: bytes) -> Iterator[tuple[int, ndarray, ndarray, ndarray]]:
    lines = Lines.of(body, int)
    labels, kinds, tags = lines.columns(3).T
    for rows in groups((kinds * 1024 + tags) * 1024 + lines.counts):
        kind, count = int(kinds[rows[0]]), int(lines.counts[rows[0]])
        if (lines.counts[rows] != 3 + tags[rows] + _width(kind)).any() or tags[rows[0]] < 0:
            raise Refusal(f"Element {labels[rows[0]]} has the wrong number of nodes for its type.")
        table = lines.values[lines.starts[rows, None] + np.arange(3, count)]
        yield kind, labels[rows], table[:, : -_width(kind)], table[:, -_width(kind) :]


def _binary_runs(stream: Stream, count: int) -> Iterator[tuple[int, ndarray, ndarray, ndarray]]:
    """Gmsh gives every element a head of its own, so equal heads are read together."""

    def describe() -> list[Column]:
        kind, each, tags = stream.take("i4", 3)
        if each < 1 or tags < 0:
            raise Refusal(CUT_SHORT)
        return [("i4", 3), ("i4", each * (1 + tags + _width(kind)))]

    for heads, table in stream.runs(count, describe, [0]):
        kind, _, tags = heads[0].tolist()
        table = table.astype(np.int64).reshape(-1, 1 + tags + _width(kind))
        yield kind, table[:, 0], table[:, 1 : 1 + tags], table[:, 1 + tags :]
        if (count := count - len(table)) <= 0:
            break


def parse(path: Path) -> tuple[File, list["Result"]]:
    with path.open("rb") as opened:
        content = mmap(opened.fileno(), 0, access=ACCESS_READ)
    if not (head := _FORMAT.search(content[:4096])):
        raise Refusal("It has no $MeshFormat of version 2 or 4. Export it as Gmsh 4.1 or .vtu.")
    order = None if head[2] == b"0" else "<" if head[4][0] else ">"
    file, results = File(float(head[1]), order, f"i{int(head[3])}"), []
    for title, body in _sections(content):
        if title == "PhysicalNames":
            for dimension, tag, name in re.findall(rb'(?m)^ *(\d) +(\d+) +"(.*)"', bytes(body)):
                file.names[int(dimension), int(tag)] = name.decode(errors="replace")
        elif title in ("Entities", "PartitionedEntities"):
            file.read_entities(body, title != "Entities")
        elif title in ("Nodes", "ParametricNodes"):
            file.read_nodes(body, title != "Nodes")
        elif title == "Elements":
            file.read_elements(body)
        elif title in _RESULTS:
            results.append(Result.of(title, bytes(body)))
    file.elements = [block for block in file.elements if len(block.labels)]
    if not file.nodes or not file.elements:
        raise Refusal("It has no $Nodes or no $Elements. Save the mesh together with its results.")
    return file, results


class Result(NamedTuple):
    title: str
    name: str
    time: float
    step: int
    width: int
    count: int  # type: ignore[assignment]
    body: bytes

    @classmethod
    def of(cls, title: str, body: bytes) -> "Result":
        tags = []
        for _ in ("strings", "reals", "integers"):
            line, _, body = body.partition(b"\n")
            *values, body = body.split(b"\n", max(int(line), 0))
            tags.append(values)
        name = b"".join(tags[0][:1]).decode(errors="replace").strip().strip('"') or title
        step, width, count = map(int, tags[2][:3])
        if not 0 < width <= len(body):
            raise Refusal(CUT_SHORT)
        return cls(title, name, float(tags[1][0]) if tags[1] else step, step, width, count, body)

    def rows(self, order: str | None) -> Iterator[list[ndarray]]:
        """Labels and their values, in runs with equally many values."""
        stream = Stream(self.body, order)

        def describe() -> list[Column]:
            return [("i4", 1), ("i4", 1), ("f8", stream.take("i4", 2)[1] * self.width)]

        if self.title == "ElementNodeData":
            yield from (run[::2] for run in stream.runs(self.count, describe, [1]))
        else:
            yield stream.rows(self.count, ("i4", 1), ("f8", self.width))
        stream.finish()
