"""A kernel of two distances, as a Chebyshev table sized from its measured error.

The range of the first distance is cut into equal panels, each with one polynomial, so a point
costs the same however much the kernel oscillates. The second distance has one series.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._checks import check_in_graph, numbers
from .._compute.sparse import Pairs, equal_rows, sparse_product

Kernel = Callable[[Tensor, Tensor], Tensor]


class TableSize(NamedTuple):
    panels: int
    terms: int


class KernelTable(NamedTuple):
    r""":math:`\kappa(\rho, d) = \sum_b c_b(\rho)\, T_b(2d / r - 1)` for :math:`\rho` up to span."""

    coefficients: Tensor  # (terms, order, panels, channels)
    span: float
    radius: float

    @property
    def size(self) -> TableSize:
        return TableSize(self.coefficients.shape[2], self.coefficients.shape[0])

    def of_distance(self, distances: Tensor, scale: Tensor | None) -> Iterator[Tensor | None]:
        """Yield each :math:`T_b` times ``scale``, ``(pairs,)``. None stands for ones."""
        yield scale
        yield from _chebyshev((distances * (2 / self.radius)).sub_(1), self.size.terms, scale)

    def of_radius(self, radii: Tensor, scale: Tensor | None = None) -> Iterator[Tensor]:
        """Yield each :math:`c_b` times ``scale``, ``(targets, channels)``."""
        _, order, panels, _ = self.coefficients.shape
        panel, basis = self._in_panels(radii, torch.ones_like(radii) if scale is None else scale)
        pairs = _panel_pairs(panel, panels, order)
        for term in self.coefficients.flatten(1, 2).unbind():
            yield sparse_product(pairs, basis.flatten(), term)

    def at(self, radii: Tensor, distances: Tensor) -> Tensor:
        """The kernel ``(N, W, channels)`` at ``(N,)`` radii and ``(N, W)`` distances."""
        panel, basis = self._in_panels(radii, torch.ones_like(radii))
        coefficients = self.coefficients.permute(2, 0, 1, 3)[panel]
        factors = (coefficients * basis[:, None, :, None]).sum(2)
        terms: Any = self.of_distance(distances, torch.ones_like(distances))
        return torch.stack(list(terms), 2) @ factors

    def _in_panels(self, radii: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """Each radius's panel, and ``scale`` times its polynomials there."""
        _, order, panels, _ = self.coefficients.shape
        place = radii * (panels / self.span)
        panel = place.detach().int().clamp(max=panels - 1)
        return panel, torch.stack([scale, *_chebyshev(2 * (place - panel) - 1, order, scale)], 1)


def fit_table(
    kernel: Kernel, span: float, radius: float, like: Tensor, *, limit: int, truncate: bool
) -> KernelTable | None:
    """Refine a table until it is accurate; ``None`` if it would need over ``limit`` entries.

    The sizes tried depend on nothing but the kernel. With ``truncate``, terms that no value needs
    are dropped, which would cost derivatives in the distance some digits.
    """
    order = _order(like)
    # Each try waits for the device, so a GPU starts with a table that is nearly always enough.
    panels, nodes = (4, order - 2) if like.is_cpu else (16, order + 2)
    while panels * order * nodes <= limit:
        coefficients, *magnitudes = _sample(kernel, span, radius, panels, nodes, like)
        measured = numbers(torch.cat(magnitudes))
        by_degree, by_term = measured[:order], measured[order:]
        if (excess := _tail(by_term)) > 1:
            nodes += 2 if excess < 100 else nodes // 2
        elif (excess := _tail(by_degree)) > 1:
            panels = math.ceil(panels * min(1.2 * excess ** (1 / (order - 1)), 8))
        else:
            terms = nodes
            while truncate and terms > 1 and sum(by_term[terms - 1 :]) < 1:
                terms -= 1
            return KernelTable(coefficients[:terms], span, radius)
    return None


def fixed_table(
    kernel: Kernel, span: float, radius: float, like: Tensor, size: TableSize
) -> KernelTable:
    """A table of a given size, for a compiled graph, which raises if the kernel outgrows it."""
    coefficients, by_degree, by_term = _sample(
        kernel, span, radius, size.panels, size.terms + 2, like
    )
    check_in_graph(
        ~(by_degree[-1] + by_term[size.terms :].sum() > 8),
        "The kernel has outgrown the table in this compiled graph. "
        "Call model.prepare again, or the model once without compiling, to resize it.",
    )
    return KernelTable(coefficients[: size.terms], span, radius)


def _order(like: Tensor) -> int:
    return 16 if like.dtype == torch.float64 else 8


def _sample(
    kernel: Kernel, span: float, radius: float, panels: int, nodes: int, like: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Coefficients, and in tolerances the largest of each degree in a panel and of each term."""
    order = _order(like)
    within, to_degrees = _lobatto(order, like.device)
    across, to_terms = _lobatto(nodes, like.device)
    radii = (within[:, None] + torch.arange(panels, device=like.device)) * (span / panels)
    grid = torch.cartesian_prod(radius * across, radii.flatten()).to(like.dtype)
    with torch.autocast(like.device.type, enabled=False):
        values = kernel(grid[:, 1], grid[:, 0])
    # Neighbouring panels share their end nodes, so the table is continuous.
    terms = (to_terms @ values.double().reshape(nodes, -1)).view(nodes, order, -1)
    coefficients = (to_degrees @ terms).view(nodes, order, panels, -1)

    with torch.no_grad():
        spread = values.amax(0) - values.amin(0)
        rounding = 4 * torch.finfo(like.dtype).eps * values.abs().max()
        tolerance = (1e-12 if like.dtype == torch.float64 else 5e-5) * spread + rounding
        tolerance = tolerance.clamp(min=torch.finfo(like.dtype).tiny)
        by_degree = (coefficients.abs() / tolerance).amax((0, 2, 3))
        by_term = (terms.view_as(coefficients).abs() / tolerance).amax((1, 2, 3))
    return coefficients.to(like.dtype), by_degree, by_term


def _tail(magnitudes: list[float]) -> float:
    """The error of a series, judged by two terms since symmetry can cancel every other one."""
    return max(magnitudes[-1], magnitudes[-2] / 30)


def _lobatto(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Chebyshev-Lobatto nodes on [0, 1], and the matrix from values there to coefficients."""
    index = torch.arange(count, dtype=torch.float64, device=device)
    angles = index * (math.pi / (count - 1))
    ends = 1 - (index % (count - 1) == 0) / 2
    matrix = (index[:, None] * angles).cos() * (ends[:, None] * ends) * 2 / (count - 1)
    return (1 + angles.cos()) / 2, matrix


def _chebyshev(x: Tensor, count: int, scale: Tensor | None) -> Iterator[Tensor]:
    """Yield ``scale`` times the polynomials of degrees 1 to ``count - 1``."""
    previous, current = (x.new_ones(()), x) if scale is None else (scale, scale * x)
    for degree in range(1, count):
        if degree > 1:
            previous, current = current, torch.addcmul(-previous, x, current, value=2)
        yield current


def _panel_pairs(panel: Tensor, panels: int, order: int) -> Pairs:
    """Join each target to column ``degree * panels + panel`` for every degree, with one sort."""
    count = panel.shape[0]
    degrees = torch.arange(order, dtype=torch.int32, device=panel.device)
    one = equal_rows(panel[:, None], panels)
    targets = one.row_starts
    column_starts = (degrees[:, None] * count + one.column_starts[:-1]).flatten()
    return Pairs(
        rows=targets[:-1, None].expand(-1, order).flatten(),
        columns=(panel[:, None] + panels * degrees).flatten(),
        row_starts=order * targets,
        column_starts=torch.cat([column_starts, order * targets[-1:]]),
        by_column=(degrees[:, None] + order * one.by_column).flatten(),
        reordered_rows=one.by_column.repeat(order),
    )
