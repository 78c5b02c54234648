"""Numbers from text in bulk, and the labels by which solvers name nodes and elements."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ._errors import Refusal


def numbers(text: bytes, dtype: type) -> ndarray:
    """All the numbers between white space."""
    if not text or text.isspace():
        return np.empty(0, dtype)
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)  # how older NumPy reports a stray word
        try:
            return np.fromstring(text, dtype, sep=" ")
        except (ValueError, DeprecationWarning):
            pass
    for word in text.split():
        try:
            dtype(word)
        except (ValueError, OverflowError):
            break
    kind = "a number" if dtype is float else "a whole number"
    raise Refusal(f"It has {word[:40].decode('latin-1')!a} in place of {kind}. Export it again.")


class Lines(NamedTuple):
    """The numbers of a text, and where each line that has any starts among them."""

    values: ndarray
    starts: ndarray
    counts: ndarray

    @classmethod
    def of(cls, text: bytes, dtype: type) -> "Lines":
        values, codes = numbers(text, dtype), np.frombuffer(b"\n" + text, np.uint8)
        blank = codes <= 32
        words = np.flatnonzero(blank[:-1] > blank[1:])
        if len(words) != len(values):
            raise Refusal("Some of its numbers run into each other. Export it again.")
        starts = np.searchsorted(words, np.flatnonzero(codes == 10))
        counts = np.diff(starts, append=len(values))
        return cls(values, starts[counts > 0], counts[counts > 0])

    def columns(self, count: int) -> ndarray:
        """The first numbers of each line, with zeros where it has fewer."""
        if (self.counts == count).all():
            return self.values.reshape(-1, count)
        places = np.minimum(self.starts[:, None] + np.arange(count), len(self.values) - 1)
        return np.where(np.arange(count) < self.counts[:, None], self.values[places], 0)


def table_of(text: bytes, dtype: type) -> ndarray:
    """Lines of equally many numbers."""
    lines = Lines.of(text, dtype)
    if (lines.counts != lines.counts[:1]).any():
        raise Refusal("Its lines of numbers differ in length, so it is cut short or damaged.")
    return lines.values.reshape(len(lines.counts), -1 if len(lines.counts) else 0)


def groups(keys: ndarray) -> list[ndarray]:
    """For each key in ascending order, its rows."""
    if not len(keys) or (keys == keys[0]).all():
        return [np.arange(len(keys))] if len(keys) else []
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


class Labels:
    """Finds the rows of nodes or elements by their labels, which come in any order, with gaps."""

    def __init__(self, labels: ndarray, what: str) -> None:
        self.labels, self.what = labels.astype(np.int64), what
        self.order = np.argsort(self.labels, kind="stable")
        self.sorted = self.labels[self.order]
        if len(twice := self.sorted[1:][np.diff(self.sorted) == 0]):
            raise Refusal(f"It defines {what} {twice[0]} twice. Give each {what} its own number.")
        self.in_order = np.array_equal(self.sorted, self.labels)
        self.dense = len(labels) and int(self.sorted[-1]) - int(self.sorted[0]) == len(labels) - 1

    def find(self, wanted: ndarray) -> ndarray:
        """The rows, with -1 for a label that is not there."""
        wanted = np.asarray(wanted).astype(np.int64, copy=False)
        if not len(self.labels):
            return np.full(wanted.shape, -1)
        places = wanted - self.sorted[0] if self.dense else np.searchsorted(self.sorted, wanted)
        rows = self.order.take(places, mode="clip")
        return np.where(self.labels[rows] == wanted, rows, -1)

    def rows(self, wanted: ndarray, user: str = "An element") -> ndarray:
        if self.dense and self.in_order and wanted.size:  # as most files have them
            rows = wanted - self.sorted[0]
            if rows.dtype == np.int64 and rows.view(np.uint64).max() < len(self.labels):
                return rows
        rows = self.find(wanted)
        if rows.size and rows.min() < 0:
            missing = int(np.asarray(wanted)[rows < 0][0])
            raise Refusal(f"{user} uses {self.what} {missing}, which is not defined.")
        return rows
