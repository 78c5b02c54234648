"""What a check found, as attributes, a table, JSON and a plot."""

import json
import math
import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from .._extras import require
from ._element import Element

Verdict = Literal["passed", "failed", "inconclusive", "approximate"]


@dataclass(frozen=True)
class Block:
    """One block of irreps in one output. The figures are those of its worst ``copy``."""

    output: str
    irreps: str
    copy: int
    error: float
    tolerance: float
    status: str
    resampling: float | None = None


@dataclass(frozen=True)
class Layer:
    """The relative error of one module's output, against the linear action that fits it best."""

    name: str
    error: float


@dataclass(repr=False)
class Report:
    """The result of :func:`check_equivariance`. It is true if the check passed.

    Attributes
    ----------
    verdict : str
        "passed", "failed", "inconclusive", or "approximate" for a resampled grid.
    blocks : list
        The relative ``error``, ``tolerance`` and ``status`` of each block of each output.
    worst : Element
        The element with the largest error: its ``matrix``, ``translation`` and ``degrees``.
    holds : str or None
        After a failure, the largest subgroup that holds, as a name that ``group=`` accepts.
    axis : Tensor or None
        The unit axis of that group, or the normal of its mirror plane.
    culprit : str or None
        The dotted name of the first module that breaks the symmetry. If it is None, a note
        says why.
    inferred : bool
        Whether the culprit was found without declared irreps.
    samples, layers : list
        The error of each element that was tried, and after a failure, of each module.
    calls : int
        How often the model ran.

    Examples
    --------
    >>> import torch
    >>> from eqops.testing import check_equivariance
    >>> report = check_equivariance(torch.tanh, torch.randn(8, 3), inputs="1o", output="1o")
    >>> json.loads(report.to_json())["holds"]
    'Oh'
    """

    verdict: Verdict
    group: str
    dtype: str
    blocks: list[Block]
    worst: Element
    samples: list[tuple[Element, float]]
    notes: list[str]
    holds: str | None = None
    culprit: str | None = None
    inferred: bool = False
    layers: list[Layer] = field(default_factory=list)
    calls: int = 0
    axis: Tensor | None = None

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def error(self) -> float:
        """The worst relative error of any block."""
        return max(block.error for block in self.blocks)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        count = f"{len(self.samples)} element{'s' * (len(self.samples) != 1)}"
        lines = [f"{self.verdict.upper()}: equivariance under {self.group} ({count}, {self.dtype})"]
        if self.verdict == "failed":
            lines.append(f"Worst element: {self.worst}")
        if self.holds:
            rest = f"{'fails' if self.verdict == 'failed' else 'not proved for'} {self.group}"
            lines.append(f"Symmetry: passes {self.holds}, {rest}")
        if self.culprit is not None:
            basis = "inferred from its output" if self.inferred else "by its declared irreps"
            lines.append(f"Culprit: {self.culprit} ({basis})")
        lines += [f"Note: {note}" for note in self.notes]
        wrapped = [textwrap.fill(line, 92, subsequent_indent="  ") for line in lines]
        return "\n".join([wrapped[0], *self._table(), *wrapped[1:]])

    def to_dict(self) -> dict[str, Any]:
        """Plain values only. An error that is not finite becomes None, as JSON requires."""
        names = "verdict passed group dtype error holds culprit inferred notes calls"
        content = {name: getattr(self, name) for name in names.split()} | {
            "axis": None if self.axis is None else self.axis.tolist(),
            "worst": self.worst.to_dict(),
            "blocks": [asdict(block) for block in self.blocks],
            "layers": [asdict(layer) for layer in self.layers],
            "samples": [
                {"degrees": g.degrees, "mirrors": g.mirrors, "error": e} for g, e in self.samples
            ],
        }
        return json.loads(json.dumps(content), parse_constant=lambda _: None)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def plot(self, path: str | Path | None = None) -> Any:
        """Draw the error against the angle and, after a failure, by layer.

        Returns a Matplotlib figure, and saves it if ``path`` is given.
        """
        panels = 2 if self.layers else 1
        figures = require("matplotlib.figure", "train")
        figure = figures.Figure((5 * panels, 3.4), layout="constrained")
        axes = figure.subplots(1, panels, squeeze=False)[0]
        for mirrors, label, marker in ((False, "rotations", "o"), (True, "with inversion", "x")):
            if pairs := [(g.degrees, _visible(e)) for g, e in self.samples if g.mirrors == mirrors]:
                axes[0].semilogy(*zip(*pairs, strict=True), marker, label=label)
        tolerance = max(self.blocks, key=lambda block: block.error).tolerance
        axes[0].axhline(_visible(tolerance), color="grey", linestyle="--", label="tolerance")
        axes[0].set(xlabel="angle (degrees)", ylabel="relative error")
        axes[0].set_title(f"{self.group}: {self.verdict}")
        axes[0].legend()
        if self.layers:
            names = [layer.name for layer in self.layers]
            colours = ["C3" if name == self.culprit else "C0" for name in names]
            errors = [_visible(layer.error) for layer in self.layers]
            axes[1].bar(range(len(names)), errors, color=colours, log=True)
            axes[1].set_xticks(range(len(names)), names, rotation=45, ha="right")
            axes[1].set(ylabel="relative error of the output", title="by layer")
        if path is not None:
            figure.savefig(path)
        return figure

    def _table(self) -> list[str]:
        resampled = self.blocks[0].resampling is not None
        rows = [["", "block", "error", *["resampling"] * resampled, "tolerance", ""]]
        for block in self.blocks:
            figures = [block.error, *[block.resampling] * resampled, block.tolerance]
            several = block.status == "FAILS" and not block.irreps.startswith("1x")
            status = f"FAILS (copy {block.copy})" if several else block.status
            rows.append([block.output, block.irreps, *(f"{x:.1e}" for x in figures), status])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]


def _visible(error: float) -> float:
    """Keep zero and infinity on a logarithmic axis."""
    return max(error, 1e-17) if math.isfinite(error) else 10.0
