"""Errors, signal and rounding noise of a model at one input, for each output channel."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ._element import Element
from ._probes import directions, displace
from ._resample import inside
from ._subject import Rows, Subject

NUDGE = 0.1  # how far a nearby input is, as a share of the input's size
_LINE = 7  # inputs on a line, which give four third differences


@dataclass(frozen=True)
class Precision:
    """``floor`` is the relative error that always passes; ``step`` spaces the noise probes."""

    eps: float
    floor: float
    step: float

    @classmethod
    def of(cls, dtype: torch.dtype) -> "Precision":
        eps = torch.finfo(dtype).eps
        known = {torch.float64: (1e-10, 2e-12), torch.float32: (1e-5, 4e-6)}
        return cls(eps, *known.get(dtype, (2 * eps, 2 * eps)))


class Trial:
    """Every measure is a float64 vector with one entry for each channel of each output."""

    def __init__(self, subject: Subject, rows: Rows, generator: torch.Generator) -> None:
        self.subject = subject
        self.rows = rows
        self.generator = generator
        self.precision = Precision.of(subject.dtype)
        self.layouts = [leaf.layout for leaf in subject.outputs]
        self.base = [y.clone() for y in subject(rows)]  # the model may reuse its output's memory
        self.magnitude = self.peak(self.base)
        self.errors: dict[Element, Tensor] = {}
        self.raised: dict[Element, str] = {}
        self.noise = torch.zeros_like(self.magnitude)

    def peak(self, outputs: Rows) -> Tensor:
        return torch.cat([a.peak(y) for a, y in zip(self.layouts, outputs, strict=True)])

    def pull_back(self, element: Element, outputs: Rows) -> Rows:
        return [a.act(element.inverse, y) for a, y in zip(self.layouts, outputs, strict=True)]

    def distance(self, outputs: Rows, others: Rows, *, resampled: bool = False) -> Tensor:
        parts = []
        for layout, y, other in zip(self.layouts, outputs, others, strict=True):
            if y.shape != other.shape:
                raise ValueError(
                    f"The output's shape went from {tuple(other.shape)} to {tuple(y.shape)}"
                )
            masked = resampled and layout.grid_ndim
            parts.append(inside(y - other, layout.grid_ndim) if masked else y - other)
        return self.peak(parts)

    def measure(self, element: Element) -> Tensor:
        """Record the largest entry of ``g^-1 f(g x) - f(x)``, which is infinite if f raises."""
        if element not in self.errors:
            moved = self.subject.move(element, self.rows)
            try:
                outputs = self.pull_back(element, self.subject(moved))
                error = self.distance(outputs, self.base, resampled=not element.keeps_grids)
            except Exception as problem:
                self.raised[element] = f"{type(problem).__name__}: {problem}"
                error = torch.full_like(self.magnitude, torch.inf)
            self.errors[element] = error
        return self.errors[element]

    def nearby(self, nudge: float = NUDGE) -> tuple[Rows, Tensor] | None:
        """A random input close to this one that the model accepts, and the output's slope."""
        changes = directions(self.subject, self.rows, self.generator)
        for step in (nudge, nudge / 30, nudge / 1000):
            rows = displace(self.rows, changes, step)
            try:
                change = self.distance(self.subject(rows), self.base)
            except Exception:  # the input has left the model's domain
                continue
            if change.isfinite().all():
                return rows, change / min(step, 1)
        return None

    @cached_property
    def response(self) -> Tensor | None:
        """How much the output changes with the input, or None if no other input is accepted."""
        for nudge in (NUDGE, 1, 1, 10):  # labels and counts ignore small changes
            found = self.nearby(nudge)
            if found is None or found[1].any():
                break
        return None if found is None else found[1]

    @cached_property
    def signal(self) -> Tensor:
        """The size of what varies in a channel: a constant beside it does not count."""
        spread = torch.cat([a.spread(y) for a, y in zip(self.layouts, self.base, strict=True)])
        if self.response is None:
            return spread.where(spread > 0, self.magnitude)
        return torch.maximum(spread, self.response).minimum(self.magnitude)

    @property
    def allowance(self) -> Tensor:
        return torch.maximum(self.precision.floor * self.signal, self.noise)

    @property
    def idle(self) -> Tensor:
        """The channels that hold a constant, up to rounding, whatever the input."""
        return (self.signal if self.response is None else self.response) <= self.noise

    @property
    def scale(self) -> Tensor:
        """What errors are relative to: the signal, or a stand-in where there is none."""
        scale = self.signal
        for fallback in (self.response, self.magnitude, self.magnitude.max()):
            if fallback is not None:
                scale = scale.where(scale > self.noise, fallback)
        return scale.where(scale > 0, 1.0)

    def excess(self, element: Element) -> float:
        """The element's largest error as a multiple of what is allowed."""
        return (self.measure(element) / self.allowance).nan_to_num(0, torch.inf).max().item()

    def calibrate(self, elements: list[Element]) -> Element:
        """Measure noise where it could explain an error, and return the worst element."""
        measured = []
        while True:
            worst = max(elements, key=self.excess)
            settled = self.excess(worst) <= 1 or not self.errors[worst].isfinite().all()
            if settled or worst in measured or len(measured) == 4:
                return worst
            measured.append(worst)
            self.noise = torch.maximum(self.noise, self._noise_bound(worst))

    def _noise_bound(self, element: Element) -> Tensor:
        """The error that rounding alone can cause near ``g x``.

        No two orientations are compared, so a fault cannot enter. Nor can a tie at this very
        input: the lines pass through nearby ones, and the input's own line counts only a little.
        """
        found = [self.nearby() for _ in range(3)]
        lines = [self._roughness(element, near[0]) for near in found if near]
        lines = [line for line in lines if line is not None]
        counts = [y.numel() // max(y.shape[-1], 1) for y in self.base]
        widths = [layout.irreps.num_irreps for layout in self.layouts]
        # A few values give a poor estimate, and need a wider margin.
        margin = 4 + 16 / torch.tensor(counts).repeat_interleave(torch.tensor(widths)).sqrt()
        bound = 2 * self.precision.eps * self.magnitude
        if lines:
            shaped = [line for line in lines if _shapes(line) == _shapes(lines[0])]
            medians = [torch.stack(parts).median(0).values for parts in zip(*shaped, strict=True)]
            bound = bound.maximum(margin * self.peak(medians))
        if (own := self._roughness(element, self.rows)) is not None:
            limit = min(20 * self.precision.floor, 0.02) * self.signal
            bound = bound.maximum((margin * self.peak(own)).minimum(limit))
        return bound.nan_to_num(0, 0)

    def _roughness(self, element: Element, rows: Rows) -> Rows | None:
        """Each output value's rounding noise, from third differences along a very short line."""
        rows = self.subject.move(element, rows)
        changes = directions(self.subject, rows, self.generator)
        # The step must move far-off points by a few units in their last place.
        least = 2 * self.precision.eps / self.precision.step
        changes = [
            change + change.sgn() * x.abs() * least for x, change in zip(rows, changes, strict=True)
        ]
        try:
            line = [
                [y.clone() for y in self.subject(displace(rows, changes, i * self.precision.step))]
                for i in range(_LINE)
            ]
            thirds = [torch.stack(ys).diff(n=3, dim=0) for ys in zip(*line, strict=True)]
        except Exception:
            return None
        return [third.abs().mean(0) * (1.25 / 20**0.5) for third in thirds]


def _shapes(rows: Rows) -> list[torch.Size]:
    return [y.shape for y in rows]
