"""Whether some linear action of an element maps a hidden tensor of f(x) to that of f(g x)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from .._calls.subject import Subject
from .._element import Element
from .._layout import Layout

Pair = tuple[Tensor, Tensor]  # a tensor from f(x), and the same one from f(g x)
_WIDEST = 512
_LONGEST_IRREP = 16  # spherical harmonics up to l = 3
_FITTED_ROWS = 4096


class State(IntEnum):
    OK = 0  # an orthogonal action explains it
    SKEWED = 1  # only a distorted action does, or not the declared one
    UNKNOWN = 2  # too few rows to tell, or the same values in another order
    BROKEN = 3


@dataclass(frozen=True, order=True)
class Finding:
    state: State
    error: float
    skew: float = 0.0
    reordered: bool = False  # its rows are in an order that could not be matched


class Explainer:
    def __init__(self, subject: Subject, element: Element, threshold: float) -> None:
        self.element = element
        self.threshold = threshold
        self.sides = next((leaf.sides for leaf in subject.inputs if leaf.sides), None)
        self.ndim = len(self.sides) if self.sides else 2 if subject.planar else 3
        self._known: dict[tuple[int, ...], tuple[Finding, list[Pair]]] = {}
        clouds = [leaf.rows for leaf in subject.inputs if leaf.layout.affine]
        self.counts = {x.shape[-2] for x in clouds if x.ndim > 1}

    def explain(self, pairs: list[Pair]) -> Finding:
        """A tensor is recorded at every boundary that it crosses, but examined once."""
        key = tuple(id(x) for pair in pairs for x in pair)
        if key not in self._known:
            self._known[key] = self._explain(pairs), pairs  # while they live, their ids are theirs
        return self._known[key][0]

    def _explain(self, pairs: list[Pair]) -> Finding:
        if not all(x.isfinite().all() for x in pairs[0]):
            return Finding(State.BROKEN, math.inf)
        if all(map(self._is_invariant, pairs)):
            return Finding(State.OK, 0.0)
        if not (pairs[0][0].is_floating_point() and pairs[0][0].numel()):
            relabelled = self.element.orders and not pairs[0][0].is_complex()
            return Finding(State.OK if relabelled else State.UNKNOWN, math.nan)
        findings = []
        for reading in self._readings(pairs):
            findings.append(self._fit(reading))
            if findings[-1].state == State.OK:
                break
        return min(findings, default=Finding(State.UNKNOWN, math.nan))

    def declared_error(self, pair: Pair, irreps: Irreps) -> float | None:
        """The error against declared irreps, or None if they fit no axis."""
        layout = Layout(irreps, -1)
        errors = [
            _relative(after - layout.act(Element(self.element.matrix), before), before, after)
            for ((before, after),) in self._readings([pair], irreps.dim)
        ]
        return min(errors, default=None)

    def rearranged(self, pairs: list[Pair]) -> bool:
        """Whether these are the same values or lengths in another order, as on a posed lattice."""
        frames = all(x.shape[-2:] == (3, 3) for x, _ in pairs)
        for dim in (None, -1, -2 if frames else 1):
            sides = zip(*pairs, strict=True)
            before, after = (torch.cat([_lengths(x, dim) for x in side]) for side in sides)
            if before.shape != after.shape:
                return False
            limit = self.threshold * before.max()
            shuffled = dim is None or frames or (after - before).abs().max() > limit
            if shuffled and (after.sort().values - before.sort().values).abs().max() <= limit:
                return True
        return False

    def in_local_frames(self, pairs: list[Pair]) -> bool:
        """Whether an orthogonal map that depends on the input explains this, as in edge frames."""
        norms = torch.stack([x.double().norm() for pair in pairs for x in pair]).view(-1, 2).cpu()
        if ((norms[:, 0] - norms[:, 1]).abs() > self.threshold / 10 * norms[:, 0]).any():
            return False
        before = pairs[0][0]
        if before.ndim == 0 or before.shape[1:] == (1,):  # scalars have no frame
            return False
        sizes = norms[:, 0] / torch.tensor([x.numel() for x, _ in pairs]).sqrt()
        if sizes.max() > 1.001 * sizes.min():
            return True
        # A normalised tensor keeps its norm whatever was done to it, unless it holds the frames.
        if before.ndim < 2 or before.shape[-2:].numel() > 4096 or before.shape[-2] < 2:
            return False
        gram = before @ before.mT if before.shape[-2] <= before.shape[-1] else before.mT @ before
        return bool((gram - gram.diagonal(0, -2, -1).diag_embed()).abs().max() < 1e-4 * gram.max())

    def _is_invariant(self, pair: Pair) -> bool:
        before, after = pair
        if before.shape != after.shape or not (before.is_floating_point() and before.numel()):
            return torch.equal(before, after)
        return bool(((after - before).abs() <= self.threshold / 100 * before.abs()).all())

    def inputs_needed(self, pairs: list[Pair]) -> float:
        """How many runs give each reading of this tensor ample rows for a fit."""
        tables = [reading[0][0] for reading in self._readings(pairs[:1])] if pairs else []
        return max((6 * (x.shape[1] + 8) / len(x) for x in tables if len(x)), default=0)

    def _readings(self, pairs: list[Pair], width: int | None = None) -> Iterator[list[Pair]]:
        """Every plausible way to lay the tensors out as matching rows of channels."""
        shape = pairs[0][0].shape
        axes: list[tuple[int | None, int | None]] = [(-1, -1)]
        axes += [(axis, axis) for axis in range(1, len(shape) - 1)]
        vector_fields = self.sides and shape[-1:] == (3,) and len(shape) > self.ndim + 2
        if shape[-2:] == (3, 3) or vector_fields:
            axes.append((-2, -1))
        # Several axes may transform at once, as in an outer product.
        free = len(shape) - 1 - (self.ndim if self.sides else 0)
        spans = [(i, i + n) for n in range(1, min(free, 3)) for i in range(1, len(shape) - n)]
        axes += [(i, j) for i, j in spans[::-1] if max(shape[i : j + 1]) <= _LONGEST_IRREP]
        if len(shape) > 1 and (shape[0] == 3 or (self.sides and len(shape) == self.ndim + 1)):
            axes.append((0, 0))
        if len(shape) < 2 or self.sides:
            axes.append((None, None))
        for first, last in axes:
            rows = [[_channels_last(x, first, last) for x in pair] for pair in pairs]
            size = rows[0][0].shape[-1]
            single = first == last and (len(shape) > 2 or first != -1)
            lists_points = single and size in self.counts and size > 9
            if size != width if width else (size > _WIDEST or lists_points):
                continue
            for how in ("cells", "flat", "rows", "none"):
                moved = [(self._move(before, after, how), after) for before, after in rows]
                if moved[0][0] is not None:
                    matched = [(a, b) for a, b in moved if a is not None and a.shape[-1] == size]
                    yield [(_table(a), _table(b)) for a, b in matched]

    def _move(self, before: Tensor, after: Tensor, how: str) -> Tensor | None:
        """Put the rows of ``before`` where the element sends them, if that way applies."""
        g, scalars = self.element, Irreps(f"{before.shape[-1]}x0e")
        moves_cells = (g.reorients and g.keeps_grids) or g.shift
        grid, moved = Layout(scalars, -1, grid_ndim=self.ndim), None
        if how == "none":
            moved = before
        elif how == "rows" and g.orders:
            moved = Layout(scalars, -1).act(g, before)
        elif how == "cells" and moves_cells and before.ndim > self.ndim:
            moved = grid.act(g, before)
        elif how == "flat" and moves_cells and before.ndim > 1 and (count := before.shape[-2]) != 1:
            sides = self.sides or (round(count ** (1 / self.ndim)),) * self.ndim
            if math.prod(sides) == count:
                moved = grid.act(g, before.unflatten(-2, sides)).flatten(-1 - self.ndim, -2)
        return moved if moved is not None and moved.shape == after.shape else None

    def _fit(self, reading: list[Pair]) -> Finding:
        """Fit an affine map on most of the inputs. It must predict the others too."""
        before, after = (torch.cat(side) for side in zip(*reading, strict=True))
        change = after - before
        if (error := _relative(change, before, after)) <= self.threshold:
            return Finding(State.OK, error)
        columns = (before - before.mean(0)) / _scales(before, after)
        columns = torch.cat([columns, torch.ones_like(before[:, :1])], 1)
        known = sum(len(x) for x, _ in reading[: len(reading) * 3 // 4]) or len(before) * 3 // 4 + 1
        fitted = torch.randperm(known, generator=torch.Generator().manual_seed(0))[:_FITTED_ROWS]
        u, sizes, vh = torch.linalg.svd(columns[fitted], full_matrices=False)
        rank = int((sizes > self.threshold / 30 * sizes[0]).sum())
        coordinates = columns @ vh[:rank].T
        residual = change - coordinates / sizes[:rank] @ (u[:, :rank].T @ change[fitted])
        error, skew = _relative(residual, before, after), self._skew(before, after)
        if error <= self.threshold:
            settled = len(before) > 999 or len(before.unique(dim=0)) > rank + 4
        else:  # a wrong prediction counts only for rows that the fitted ones span
            outside = (columns - coordinates @ vh[:rank]).abs().max()
            wrong = _relative(residual[fitted], before, after) > self.threshold
            settled = wrong or (len(fitted) > 1.5 * rank + 8 and bool(outside <= self.threshold))
        if not settled:
            orthogonal = skew <= self.threshold and len(before) > 3
            return Finding(State.OK, skew) if orthogonal else Finding(State.UNKNOWN, math.nan)
        # A wide, smooth activation is nearly linear too, so a distorted action must fit closely.
        strict = skew > self.threshold and self.threshold < 1e-5  # only float64 can be so strict
        if error > (min(self.threshold, 2e-10) if strict else self.threshold):
            return Finding(State.BROKEN, error)
        return Finding(State.OK if skew <= self.threshold else State.SKEWED, error, skew)

    def _skew(self, before: Tensor, after: Tensor) -> float:
        """How far inner products of rows change, once whole positions are moved back."""
        if self.element.translation is not None:
            offsets = torch.cat([self.element.translation, torch.zeros(1)])
            nearest = ((after - before).mean(0)[:, None] - offsets).abs().argmin(1)
            after = after - offsets[nearest]
        products = [torch.stack([x * x, x * x.roll(1, 0)]).sum(-1) for x in (before, after)]
        return ((products[1] - products[0]).abs().max() / products[0].max()).nan_to_num(1, 1).item()


def _channels_last(x: Tensor, first: int | None, last: int | None) -> Tensor:
    if first is None or last is None or x.ndim == 0:
        return x.unsqueeze(-1)
    return x.flatten(first, last).movedim(first if first >= 0 else last, -1)


def _table(rows: Tensor) -> Tensor:
    return rows.reshape(-1, rows.shape[-1]).double().cpu()


def _lengths(x: Tensor, dim: int | None) -> Tensor:
    return (x.abs() if dim is None or x.ndim < 2 else x.norm(dim=dim)).flatten()


def _scales(before: Tensor, after: Tensor) -> Tensor:
    """The size of each column, but no less than rounding noise from the others would have."""
    both = torch.cat([before, after])
    spread = (both - both.mean(0)).abs().amax(0).maximum(1e-3 * both.abs().amax(0))
    return spread.clamp(min=max(1e-4 * spread.max().item(), 1e-300))


def _relative(error: Tensor, before: Tensor, after: Tensor) -> float:
    return (error.abs().amax(0) / _scales(before, after)).max().item()
