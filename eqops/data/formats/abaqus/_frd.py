"""The records of CalculiX's .frd results, as text or binary."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .._components import order_of
from .._errors import CUT_SHORT, Refusal
from .._limits import check_size
from .._numbers import numbers
from .._stream import Column, Stream

# For each type of element: VTK's type, and the file's nodes in VTK's order.
_TYPES = {
    1: (12, np.r_[:8]),
    2: (13, np.r_[:6]),
    3: (10, np.r_[:4]),
    4: (25, np.r_[:12, 16:20, 12:16]),
    5: (26, np.r_[:9, 12:15, 9:12]),
    6: (24, np.r_[:10]),
    7: (5, np.r_[:3]),
    8: (22, np.r_[:6]),
    9: (9, np.r_[:4]),
    10: (23, np.r_[:8]),
    11: (3, np.r_[:2]),
    12: (21, np.r_[:3]),
}


class Block(NamedTuple):
    """Rows of a label and ``width`` values, which are decoded only if they are wanted."""

    data: memoryview
    rows: int
    width: int
    form: int  # 0 and 1 are text with short and long labels; 2 and 3 are binary floats and doubles

    def decode(self) -> tuple[ndarray, ndarray]:
        if self.form > 1:
            columns = ("i4", 1), (f"f{4 * self.form - 4}", self.width)
            labels, values = Stream(self.data, "<").rows(self.rows, *columns)
            return labels[:, 0], values.astype(float)
        digits = 5 + 5 * self.form
        text = bytes(self.data).replace(b"\r", b"").replace(b"\n -2" + b" " * digits, b"")
        length = 3 + digits + 12 * self.width + 1
        if len(text) != self.rows * length:
            raise Refusal(
                "A block does not have the lines that it declares, in columns of 12 letters. "
                "Copy it again, or write it with *NODE OUTPUT."
            )
        lines = np.frombuffer(text, np.uint8).reshape(self.rows, length)
        labels = numbers(_spaced(lines[:, 3 : 3 + digits]), int)
        values = numbers(_spaced(lines[:, 3 + digits : -1].reshape(-1, 12)), float)
        return labels.reshape(self.rows), values.reshape(self.rows, self.width)


def _spaced(fields: ndarray) -> bytes:
    """Fixed fields with blanks between them: a minus may touch the number before."""
    return np.pad(fields, [(0, 0), (0, 1)], constant_values=32).tobytes()


class Result(NamedTuple):
    name: str
    order: str | None
    block: Block


@dataclass
class Increment:
    time: float
    step: int
    results: list[Result] = field(default_factory=list)


def _elements(stream: Stream, count: int) -> list[tuple[int, ndarray]]:
    """Runs of one type, from each element's label, type, group, material and nodes."""

    def describe() -> list[Column]:
        if (kind := stream.take("i4", 2)[1]) not in _TYPES:
            raise Refusal(f"It has elements of the type {kind}, which eqops does not know.")
        return [("i4", 1), ("i4", 1), ("i4", 2), ("i4", len(_TYPES[kind][1]))]

    runs = ((*_TYPES[run[1][0, 0]], run[3]) for run in stream.runs(count, describe, [1]))
    return [(code, nodes[:, order]) for code, order, nodes in runs]


class Frd:
    def __init__(self, path: Path) -> None:
        self._content = path.read_bytes()
        self._stream = stream = io.BytesIO(self._content)
        nodes, self.elements = [], list[tuple[int, ndarray]]()
        increments: dict[tuple[int, bytes, float], Increment] = {}
        step = 1
        while not (line := stream.readline()).startswith(b" 9999"):
            key = line[:6].strip()
            if not line:
                raise Refusal(
                    "It has no closing 9999, so it is cut short, is not an .frd file, or CalculiX "
                    "has not finished. Run the job to its end."
                )
            if key in (b"2C", b"3C", b"100C"):
                count, form = int(line[24:36]), int(line[73:75].strip() or 0)
                check_size(count * (key != b"3C"), count)
            if key == b"2C":
                nodes.append(self._block(count, 3, form).decode())
            elif key == b"3C":
                self._read_elements(count, form)
            elif line.startswith(b"    1PSTEP"):
                step = int(line.split()[-1])
            elif key == b"100C":
                time = float(line[12:24])
                increment = increments.setdefault((step, line[58:63], time), Increment(time, step))
                increment.results.append(self._result(count, form))
        if not nodes:
            raise Refusal("It has no block of nodes. Ask for *NODE FILE, and run the job again.")
        self.labels, self.points = (np.concatenate(parts) for parts in zip(*nodes, strict=True))
        self.increments = list(increments.values())

    def _block(self, rows: int, width: int, form: int) -> Block:
        start = self._stream.tell()
        if form > 1:
            end = start + rows * (4 + width * (4 * form - 4))
        else:
            end = self._content.find(b"\n -3", start - 1) + 1
        if rows < 0 or not 0 <= form <= 3 or not start <= end <= len(self._content):
            raise Refusal(CUT_SHORT)
        self._stream.seek(end)
        return Block(memoryview(self._content)[start:end], rows, width, form)

    def _read_elements(self, count: int, form: int) -> None:
        if form > 1:
            records = Stream(memoryview(self._content)[self._stream.tell() :], "<")
            self.elements += _elements(records, count)
            self._stream.seek(records.place, io.SEEK_CUR)
        else:
            text = b"\n" + bytes(self._block(count, 0, form).data)
            text = text.replace(b"\n -1", b" ").replace(b"\n -2", b" ")
            self.elements += _elements(Stream(text, None, int), count)

    def _result(self, count: int, form: int) -> Result:
        title = self._stream.readline()
        name, declared = title[5:13].strip().decode("latin-1"), int(title[13:18])
        if title[18:23].strip() not in (b"", b"1"):
            raise Refusal(f"Its result {name} is not at the nodes, which eqops does not read.")
        lines = [self._stream.readline() for _ in range(declared)]
        # A component such as ALL is marked to be computed, and has no values.
        stored = [x[5:13].strip().decode("latin-1") for x in lines if x[33:38].strip() != b"1"]
        if not stored or not all(line.startswith(b" -5") for line in lines):
            raise Refusal(CUT_SHORT)
        return Result(name, order_of(stored), self._block(count, len(stored), form))
