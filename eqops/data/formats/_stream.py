"""Records of numbers that follow one another, in text or in binary."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy import ndarray

from ._errors import CUT_SHORT, Refusal
from ._numbers import numbers

Column = tuple[str, int]
"""A NumPy type code such as ``"i4"``, and how many such numbers a record has in a row."""


class Stream:
    """``order`` is that of the bytes, or None for text, whose numbers are of the type ``text``."""

    def __init__(self, body: bytes | memoryview, order: str | None, text: type = float) -> None:
        self.data = body if order else numbers(bytes(body), text)
        self.order, self.place = order, 0

    def _sizes(self, columns: Sequence[Column]) -> list[int]:
        return [width * (int(code[1]) if self.order else 1) for code, width in columns]

    def rows(self, count: int, *columns: Column) -> list[ndarray]:
        """The next ``count`` records, as a ``(count, width)`` array for each column."""
        sizes = self._sizes(columns)
        start, self.place = self.place, self.place + count * sum(sizes)
        if count < 0 or min(sizes) < 0 or self.place > len(self.data):
            raise Refusal(CUT_SHORT)
        if self.order:
            layout = [("", self.order + code, (width,)) for code, width in columns]
            records = np.frombuffer(self.data, layout, count, start)
            return [records[name] for name in records.dtype.names or ()]
        table = np.reshape(self.data[start : self.place], (count, sum(sizes)))
        parts = zip(np.split(table, np.cumsum(sizes)[:-1], 1), columns, strict=True)
        return [x if code[0] == "f" else x.astype(np.int64, copy=False) for x, (code, _) in parts]

    def take(self, code: str, count: int = 1) -> list[int]:
        return self.rows(1, (code, count))[0][0].tolist()

    def runs(
        self, count: int, describe: Callable[[], list[Column]], heads: Sequence[int]
    ) -> Iterator[list[ndarray]]:
        """``count`` records of varying length, as :meth:`rows` for each run of one length.

        ``describe`` reads as much of the next record as it needs to give its columns. The columns
        numbered ``heads`` are those that it goes by.
        """
        ahead = count
        while count > 0:
            start, columns = self.place, describe()
            size, self.place = max(sum(self._sizes(columns)), 1), start
            parts = self.rows(max(min(count, ahead, (len(self.data) - start) // size), 1), *columns)
            ends = [np.argmax((parts[i] != parts[i][0]).any(1)) for i in heads]
            same = int(min(filter(None, ends), default=len(parts[0])))
            self.place, count, ahead = start + same * size, count - same, 2 * same + 64
            yield [part[:same] for part in parts]

    def finish(self) -> None:
        if len(self.data) - self.place > (2 if self.order else 0):  # binary may end in a line break
            raise Refusal(
                "It holds more values than it declares, so they cannot be told apart. Export it "
                "again, or correct its header."
            )
