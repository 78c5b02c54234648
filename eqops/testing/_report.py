"""What a check found."""

from dataclasses import dataclass, field

from ._element import Element


@dataclass(frozen=True)
class Block:
    """One block of irreps in one output, described by its worst channel."""

    output: str
    irreps: str
    channel: int
    error: float
    tolerance: float
    status: str


@dataclass(repr=False)
class Report:
    verdict: str
    group: str
    blocks: list[Block]
    worst: Element | None = None
    culprit: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def error(self) -> float:
        return max(block.error for block in self.blocks)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: equivariance under {self.group}, worst at {self.worst}"]
        return "\n".join(lines + [str(block) for block in self.blocks] + self.notes)
