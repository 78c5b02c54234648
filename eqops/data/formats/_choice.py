"""Which of a file's named parts and times to read."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from ._errors import Refusal

Member = TypeVar("Member")


class Contents(NamedTuple):
    """The names that ``patch`` can take for a file, and the values that ``time`` can."""

    parts: tuple[str, ...] = ()
    times: tuple[float, ...] = ()


def listing(items: Iterable[object], most: int = 20) -> str:
    words = [f"{item:.10g}" if isinstance(item, float) else str(item) for item in items]
    return ", ".join(words if len(words) <= most else [*words[: most - 3], "...", *words[-2:]])


class Choice:
    """What the user asks for. A loader offers what its file has, which is kept as ``contents``."""

    def __init__(self, patch: str | Iterable[str] | None = None, time: float | None = None) -> None:
        self.patch = (patch,) if isinstance(patch, str) else tuple(patch or ())
        self.time = None if time is None else float(time)
        self.contents = Contents()
        self.only_contents = False  # a loader that knows them early may then stop

    def parts(self, offered: Mapping[str, Member]) -> list[Member]:
        """The chosen parts in the file's order, or none if the user wants the whole."""
        if offered:
            self.contents = self.contents._replace(parts=tuple(offered))
        chosen: set[str] = set()
        for asked in self.patch if offered else ():
            found = (
                [name for name in offered if name == asked]
                or [name for name in offered if name.casefold() == asked.casefold()]
                or [name for name in offered if fnmatchcase(name, asked)]
            )
            if not found:
                raise Refusal(f"It has no part {asked!r}. Its parts are: {listing(offered)}.")
            chosen.update(found)
        return [member for name, member in offered.items() if name in chosen]

    def step(self, times: Sequence[float]) -> int:
        """The place of the chosen time among ``times``; by default, the last."""
        if len(times):
            self.contents = self.contents._replace(times=tuple(map(float, times)))
        if self.time is None or not len(times):
            return len(times) - 1
        gaps = [abs(time - self.time) for time in times]
        nearest = [i for i, gap in enumerate(gaps) if gap == min(gaps)]
        # Files round their times, often to single precision.
        if not nearest or not math.isclose(times[nearest[0]], self.time, rel_tol=1e-6):
            raise Refusal(f"It has no time {self.time:g}. Its times are: {listing(times)}.")
        if len(nearest) > 1:
            raise Refusal(
                f"It has {len(nearest)} results at the time {self.time:g}. Export the one that you "
                "need by itself."
            )
        return nearest[0]

    def time_among(self, times: Iterable[float]) -> float | None:
        """The chosen one of these times, which may repeat, or ``None`` if there are none."""
        distinct = sorted(set(times))
        return distinct[self.step(distinct)] if distinct else None

    def check_offered(self) -> None:
        if self.patch and not self.contents.parts:
            raise Refusal(f"It has no named parts, such as {self.patch[0]!r}. Give no patch.")
        if self.time is not None and not self.contents.times:
            raise Refusal(f"It has no times, such as {self.time:g}. Leave out the time.")
