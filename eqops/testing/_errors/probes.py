"""Inputs near the given one, from which a model's signal and rounding noise are measured."""

import torch
from torch import Tensor

from .._calls.subject import Leaf, Rows, Subject
from .._layout import CustomLayout

_POOL = 100_003  # a prime, so that repeating this many random numbers lines up with no grid


def directions(
    subject: Subject, rows: Rows, generator: torch.Generator, *, free: bool = False
) -> Rows:
    """A random change of every real input, of about the input's own size."""
    return [_direction(*pair, generator, free) for pair in zip(subject.inputs, rows, strict=True)]


def is_cell(leaf: Leaf, rows: Tensor) -> bool:
    """Three vectors that span space. Near a plane, they would make a neighbour search endless."""
    vectors = not leaf.layout.affine and leaf.layout.irreps.ls == [1] and rows.is_floating_point()
    return vectors and rows.shape in ((3, 3), (1, 3, 3)) and bool(rows.det() != 0)


def keep_unit_vectors(originals: Rows, rows: Rows) -> Rows:
    def is_unit(x: Tensor) -> bool:
        return x.shape[-1] in (2, 3) and bool(((x.norm(dim=-1) - 1).abs() < 1e-6).all())

    pairs = zip(originals, rows, strict=True)
    return [y / y.norm(dim=-1, keepdim=True) if is_unit(x) else y for x, y in pairs]


def displace(rows: Rows, changes: Rows, step: float) -> Rows:
    return [x.add(change, alpha=step) for x, change in zip(rows, changes, strict=True)]


def _direction(leaf: Leaf, rows: Tensor, generator: torch.Generator, free: bool) -> Tensor:
    layout = leaf.layout
    if not leaf.is_real or layout.indices or not rows.numel():
        return torch.zeros_like(rows)
    count = rows.numel()
    pool = 2 * torch.rand(min(count, _POOL), dtype=torch.float64, generator=generator) - 1
    noise = pool.to(rows).repeat(-(-count // _POOL))[:count].view(rows.shape)
    if is_cell(leaf, rows):
        return rows @ noise  # a strain
    peak, spread = layout.peak(rows), layout.spread(rows)
    size = spread.where(spread > 1e-12 * peak, peak)
    if layout.cartesian:  # a symmetric or traceless tensor stays so
        size = size if peak.any() else size + 1
    else:
        size = size.where(size > 0, peak.max() if peak.any() else 1.0)
    size = size[layout.channel_of_column].to(rows.device, rows.real.dtype)
    if isinstance(layout, CustomLayout) and not free:  # zeros and ones may be structural
        return noise * torch.minimum(rows.abs(), size) * (rows.real != rows.real.round())
    if free or layout.grid_ndim or not layout.scalar_columns.any():
        return noise * size
    # Scalars keep their sign, and whole numbers may be labels or masks.
    flat = rows.real.reshape(-1, rows.shape[-1])
    scalar = layout.scalar_columns.to(rows.device)
    scalar_size = torch.minimum(rows.abs(), size) * (flat != flat.round()).any(0)
    return noise * torch.where(scalar, scalar_size, size)
