"""Errors, signal and rounding noise of a model at one input, for each output channel."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from .._calls.subject import Rows, Subject
from .._calls.wide import Wide
from .._element import Element
from .._resample import inside
from .probes import directions, displace, is_cell, keep_unit_vectors

_NUDGE = 0.1  # how far a nearby input is, as a share of the input's size
_LINE = 7  # inputs on a line, which give four third differences


@dataclass(frozen=True)
class Precision:
    """``floor`` is the relative error that always passes; ``step`` spaces the noise probes.

    ``ceiling`` is the tolerance that the user stated.
    """

    eps: float
    floor: float
    step: float
    ceiling: float | None = None

    @classmethod
    def of(cls, dtype: torch.dtype, tolerance: float | None = None) -> "Precision":
        eps = torch.finfo(dtype).eps
        known = {torch.float64: (1e-10, 2e-12), torch.float32: (1e-5, 4e-6)}
        floor, step = known.get(dtype, (eps, 2 * eps))
        return cls(eps, tolerance or floor, step, tolerance)


class Trial:
    """Every measure is a float64 vector with one entry for each channel of each output."""

    def __init__(
        self,
        subject: Subject,
        rows: Rows,
        generator: torch.Generator,
        precision: Precision,
        wide: Wide | None = None,
    ) -> None:
        self.subject = subject
        self.rows = [x.to(torch.promote_types(x.dtype, torch.float64)) if wide else x for x in rows]
        self.generator = generator
        self.precision = precision
        self.wide = wide
        self.layouts = [leaf.layout for leaf in subject.outputs]
        self.base = self.run(self.rows, keep=True)
        self.magnitude = self.peak(self.base)
        self.noise = torch.zeros_like(self.magnitude)
        self.errors: dict[Element, Tensor] = {}
        self.raised: dict[Element, str] = {}
        self._calibrated: list[Element] = []
        self._transposed: tuple[Tensor, Rows, Rows] | None = None

    def at(self, rows: Rows) -> "Trial":
        """A new trial at another input, or at the same one after the model has changed."""
        return Trial(self.subject, rows, self.generator, self.precision)

    def run(self, rows: Rows, element: Element | None = None, *, keep: bool = False) -> Rows:
        """Outputs to ``keep`` are copied, since the model may reuse their memory."""
        outputs = self.subject(rows, element, self.wide)
        return [y.clone() for y in outputs] if keep else outputs

    def peak(self, outputs: Rows) -> Tensor:
        return torch.cat([a.peak(y) for a, y in zip(self.layouts, outputs, strict=True)])

    def spread(self, outputs: Rows) -> Tensor:
        return torch.cat([a.spread(y) for a, y in zip(self.layouts, outputs, strict=True)])

    def act(self, element: Element, outputs: Rows) -> Rows:
        return [a.act(element, y) for a, y in zip(self.layouts, outputs, strict=True)]

    def distance(self, outputs: Rows, others: Rows, *, resampled: bool = False) -> Tensor:
        parts = []
        for layout, y, other in zip(self.layouts, outputs, others, strict=True):
            if y.shape != other.shape:
                raise ValueError(f"an output has shape {tuple(y.shape)}, not {tuple(other.shape)}")
            masked = resampled and layout.grid_ndim
            parts.append(inside(y - other, layout.grid_ndim) if masked else y - other)
        return self.peak(parts)

    def measure(self, element: Element) -> Tensor:
        """The largest entry of ``f(g x) - g f(x)``, which is infinite if f raises."""
        if element not in self.errors:
            try:
                rows, base, rest = self._share_transposition(element)
                outputs, expected = self.run(rows, rest), self.act(rest, base)
                error = self.distance(outputs, expected, resampled=not element.keeps_grids)
            except Exception as problem:
                self.raised[element] = f"{type(problem).__name__}: {problem}"
                error = torch.full_like(self.magnitude, torch.inf)
            self.errors[element] = error
        return self.errors[element]

    def measure_all(self, elements: list[Element]) -> Tensor:
        return torch.stack([self.measure(element) for element in elements])

    def _share_transposition(self, element: Element) -> tuple[Rows, Rows, Element]:
        """Split off the exchange of a grid's axes, which is slow and common to eight elements."""
        plain = not (element.keeps_grids and self.subject.has_grids) or self.subject.custom
        if element.only_flips or plain:
            return self.rows, self.base, element
        exchange = Element(element.matrix.round().abs())
        if not (self._transposed and torch.equal(self._transposed[0], exchange.matrix)):
            rows, base = self.subject.move(exchange, self.rows), self.act(exchange, self.base)
            self._transposed = exchange.matrix, rows, base
        rest = replace(element, matrix=element.matrix.round() @ exchange.matrix.T)
        return self._transposed[1], self._transposed[2], rest

    def nearby(self, nudge: float = _NUDGE, *, free: bool = False) -> "Neighbour | None":
        """A random input close to this one that the model accepts.

        Unless ``free``, scalars keep their sign, and whole numbers and unit lengths stay.
        """
        changes = directions(self.subject, self.rows, self.generator, free=free)
        for leaf, x, change in zip(self.subject.inputs, self.rows, changes, strict=True):
            if is_cell(leaf, x):
                change *= min(1, 2 * _NUDGE / nudge)
        for step in (nudge, nudge / 30, nudge / 1000):
            rows = displace(self.rows, changes, step)
            rows = rows if free else keep_unit_vectors(self.rows, rows)
            try:
                outputs = self.run(rows)
            except Exception:  # the input has left the model's domain
                continue
            if any(y.shape != z.shape for y, z in zip(outputs, self.base, strict=True)):
                change = self.peak(outputs)  # a list of edges, say
            else:
                change = self.distance(outputs, self.base)
            if change.isfinite().all():
                return Neighbour(rows, change, change / step)
        return None

    @cached_property
    def neighbour(self) -> "Neighbour | None":
        """A nearby input to which every output responds, if there is one."""
        if not any(leaf.is_real for leaf in self.subject.inputs):
            return None
        found = self.nearby()
        for nudge in (1, 1, 10):  # labels, counts and saturated units ignore small changes
            if found is None:
                break
            clear = found.change > 8 * self.quantum
            if all(part.any() or not part.numel() for part in self.split(clear)):
                break
            if far := self.nearby(nudge, free=True):
                change = found.change.where(clear, far.change.maximum(found.change))
                found = Neighbour(found.rows, change, found.slope.where(clear, far.slope))
        return found

    def split(self, channels: Tensor) -> tuple[Tensor, ...]:
        """One piece for each output."""
        return channels.split([layout.irreps.num_irreps for layout in self.layouts])

    @cached_property
    def quantum(self) -> Tensor:
        """Two units in the last place of the output."""
        sizes = zip(self.subject.outputs, self.split(self.magnitude), strict=True)
        return 2 * self.precision.eps * torch.cat([size * leaf.is_real for leaf, size in sizes])

    @cached_property
    def signal(self) -> Tensor:
        """The size of what varies in a channel: a constant beside it does not count."""
        spread = self.spread(self.base)
        if self.neighbour is None:
            return spread.where(spread > 0, self.magnitude)
        return spread.maximum(self.neighbour.slope).minimum(self.magnitude)

    @property
    def allowance(self) -> Tensor:
        return torch.maximum(self.precision.floor * self.signal, self.noise)

    @property
    def idle(self) -> Tensor:
        """The channels that are constant, up to rounding."""
        change = self.signal if self.neighbour is None else self.neighbour.change / 2
        if self.neighbour and self.precision.eps > 1e-4:  # a nudge is near a half type's noise
            change = self.neighbour.slope / 2
        return change <= self.noise.maximum(self.quantum)

    @property
    def scale(self) -> Tensor:
        """What errors are relative to: the signal, or a substitute where there is none."""
        substitutes = [self.magnitude, self.magnitude.max()]
        if self.neighbour:
            substitutes.insert(0, self.neighbour.slope * ~self.idle)
        scale = self.signal * ~self.idle
        for substitute in substitutes:
            scale = scale.where(scale > self.noise, substitute)
        return scale.where((scale > 0) & scale.isfinite(), 1.0)

    def excess(self, elements: list[Element]) -> Tensor:
        """Each element's largest error, as a multiple of what is allowed."""
        errors = self.measure_all(elements)
        ratios = (errors / self.allowance).nan_to_num(0, torch.inf)
        return ratios.where(errors.isfinite(), torch.inf).amax(1)

    def calibrate(self, elements: list[Element]) -> Element:
        """Measure noise where it could explain an error, and return the worst element."""
        while True:
            excess, index = self.excess(elements).max(0)
            worst = elements[index]
            plain = (self._calibrated and excess > 1000) or not self.errors[worst].isfinite().all()
            if excess <= 1 or plain or worst in self._calibrated or len(self._calibrated) == 4:
                return worst
            self._calibrated.append(worst)
            self.noise = torch.maximum(self.noise, self._noise_bound(worst))

    def _noise_bound(self, element: Element) -> Tensor:
        """The error that rounding alone can cause near ``g x``.

        No two orientations are compared, so a fault cannot enter. Nor can a tie at this very
        input: the lines pass through nearby ones, and the input's own line counts only a little.
        """
        neighbours = [self.nearby() for _ in range(3)]
        found = [self._roughness(element, near.rows) for near in neighbours if near]
        lines = [line for line in found if line is not None]
        # A few values give a poor estimate, and need a wider margin.
        parts = zip(self.split(self.magnitude), self.base, strict=True)
        counts = torch.cat([torch.full_like(c, y.shape[:-1].numel()) for c, y in parts])
        margin = 4 + 16 / counts.sqrt()
        bound = self.quantum
        if lines:
            shapes = [y.shape for y in lines[0]]
            alike = [line for line in lines if [y.shape for y in line] == shapes]
            medians = [torch.stack(ys).median(0).values for ys in zip(*alike, strict=True)]
            bound = bound.maximum(margin * self.peak(medians))
        if (own := self._roughness(element, self.rows)) is not None:
            limit = min(20 * self.precision.floor, 0.02) * self.signal
            bound = bound.maximum((margin * self.peak(own)).minimum(limit))
        return bound.nan_to_num(0, 0)

    def _roughness(self, element: Element, rows: Rows) -> Rows | None:
        """Each output value's rounding noise, from third differences along a very short line."""
        rows = self.subject.move(element, rows)
        step = self.precision.step
        # The step must move far-off points by a few units in their last place.
        least = 2.3 * self.precision.eps / step
        pairs = zip(rows, directions(self.subject, rows, self.generator), strict=True)
        changes = [change + change.sgn() * x.abs() * least for x, change in pairs]
        try:
            line = [self.run(displace(rows, changes, i * step), keep=True) for i in range(_LINE)]
            thirds = [torch.stack(ys).diff(n=3, dim=0) for ys in zip(*line, strict=True)]
        except Exception:
            return None
        # Noise of deviation 1 has third differences of mean size sqrt(20) * sqrt(2 / pi).
        return [third.abs().mean(0) / 3.57 for third in thirds]


@dataclass(frozen=True)
class Neighbour:
    """Another input, how much each output channel differs there, and that per unit of distance."""

    rows: Rows
    change: Tensor
    slope: Tensor
