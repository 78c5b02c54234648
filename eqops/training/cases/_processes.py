"""Sharing the work on many cases among the processes that train together."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch

from .._progress import progress
from ._cases import Case, Problems

T = TypeVar("T")


class Processes(NamedTuple):
    """This process among all of them."""

    rank: int = 0
    size: int = 1

    def merged(self, own: dict[int, T]) -> dict[int, T]:
        """The entries of every process, in the order of their keys."""
        parts: list[Any] = [own] * self.size
        if self.size > 1:
            torch.distributed.all_gather_object(parts, own)
        return dict(sorted(pair for part in parts for pair in part.items()))

    def map(
        self, work: Callable[[int, Case], T], cases: Sequence[Case], label: str
    ) -> tuple[dict[Case, T], Problems]:
        """The result of ``work`` on each case and its number, and what went wrong with the rest."""
        found, problems = {}, Problems()
        for number in progress(range(self.rank, len(cases), self.size), label, disable=self.rank):
            with problems.of(cases[number]):
                found[number] = work(number, cases[number])
        faults = self.merged({self.rank: problems.found}).values()
        results = {cases[number]: result for number, result in self.merged(found).items()}
        return results, Problems(fault for own in faults for fault in own)
