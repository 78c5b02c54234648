"""Layers that integrate features over each whole shape: pooling and normalisation."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import values_of
from .._compute.eager import is_eager_cpu, is_plain_eager, may_round_products
from ..groups import as_irreps
from ..nn._copies import copy_of_column, irrep_columns, spread
from ._calls import prepared
from ._cloud import check_geometry, check_inputs
from ._runs import Pieces, Runs, runs_of

_PIECE_VALUES = 2**17  # on a CPU, this many and their temporaries stay in the cache


class Shapes(NamedTuple):
    """The points of each shape, their weights, and their shares of the shape's total weight."""

    runs: Runs
    weights: Tensor
    shares: Tensor
    batch: Tensor


def shapes_of(weights: Tensor, batch: Tensor, count: int) -> Shapes:
    """Group checked points by shape. A shape without weight has no mean, and is refused."""
    runs, weights = runs_of(batch, count), weights.double()
    totals = weights.new_zeros(count).scatter_add(0, batch, weights)
    if not values_of(totals).all():
        raise ValueError(
            f"Shape {int(values_of(totals).argmin())} has no points, or none with a weight. Number "
            "the shapes 0, 1, 2, ... without gaps, and give each some positive weights."
        )
    return Shapes(runs, weights, weights / totals.index_select(0, batch), batch)


class _ShapeLayer(nn.Module):
    keywords = ("weights", "batch")
    geometry_key: Hashable = Shapes
    uses_positions = False

    def __init__(self, irreps: Irreps | str, ndim: int | None) -> None:
        super().__init__()
        self.irreps_in = self.irreps_out = as_irreps(irreps, ndim)

    def prepare(
        self, pos: Tensor, *, weights: Tensor | None = None, batch: Tensor | None = None
    ) -> Shapes:
        """Group the points by shape once. The result replaces ``pos`` and the keywords."""
        cloud = check_geometry(self, pos, weights=weights, batch=batch, local=True, ndim=None)
        return shapes_of(cloud.weights, cloud.batch, cloud.shapes)

    def _inputs(self, pos: Any, features: Tensor, geometry: Any) -> tuple[Shapes, Tensor, Tensor]:
        """The geometry, and the features and the shares in the dtype to compute in."""
        shapes = prepared(self, Shapes, pos, geometry)
        double = getattr(features, "dtype", None) == torch.float64
        shares = shapes.shares if double else shapes.shares.float()
        return shapes, check_inputs(self, features, None, shares, 1)[0], shares

    def extra_repr(self) -> str:
        return str(self.irreps_in)


class ShapePool(_ShapeLayer):
    r"""Reduce the features on each shape's points to one row, such as a force or a peak stress.

    .. math:: y^\mathrm{sum} = \sum_j \mu_j f_j, \qquad y^\mathrm{mean} = \frac{y^\mathrm{sum}}
              {\sum_j \mu_j}, \qquad y^\mathrm{max} = \max_{j:\ \mu_j > 0} f_j

    With areas or volumes as the weights :math:`\mu`, none depends on the mesh's density.
    Equivariant under E(3), and invariant under reordering.

    ``pool(pos, features, weights=, batch=)`` maps ``(N, irreps.dim)`` to ``(shapes, irreps.dim)``.

    Parameters
    ----------
    irreps : Irreps or str
        The input, and so the output.
    reduce : {"mean", "sum", "max", "min"}
        The last two are for scalars only.
    ndim : int, optional
        2 for irreps in a plane.

    Examples
    --------
    >>> pos, pressure = torch.rand(3, 3), torch.tensor([[1.0], [5], [7]])
    >>> areas, batch = torch.tensor([3.0, 1, 2]), torch.tensor([0, 0, 1])
    >>> ShapePool("0e")(pos, pressure, weights=areas, batch=batch)
    tensor([[2.],
            [7.]])
    """

    maps = ("points", "shapes")

    def __init__(
        self,
        irreps: Irreps | str,
        reduce: Literal["mean", "sum", "max", "min"] = "mean",
        *,
        ndim: int | None = None,
    ) -> None:
        super().__init__(irreps, ndim)
        if reduce not in ("mean", "sum", "max", "min"):
            raise ValueError(f"reduce={reduce!r} is unknown. Pass 'mean', 'sum', 'max' or 'min'.")
        if reduce in ("max", "min") and self.irreps_in.count("0e") != self.irreps_in.dim:
            raise ValueError(
                f"The {reduce} of {self.irreps_in} is not equivariant, since only 0e is ordered. "
                "Put eqops.nn.InvariantNorms first, or take a mean or a sum."
            )
        self.reduce = reduce

    def forward(self, pos: Tensor | Shapes, features: Tensor, **geometry: Any) -> Tensor:
        shapes, x, shares = self._inputs(pos, features, geometry)
        if self.reduce == "mean":
            return shapes.runs.sum(x, shares)
        if self.reduce == "sum":
            return shapes.runs.sum(x, shapes.weights.to(x.dtype))
        worst = -torch.inf if self.reduce == "max" else torch.inf
        x, index = x.where(shapes.weights[:, None] > 0, worst), shapes.batch[:, None].expand_as(x)
        rows = x.new_full((shapes.runs.counts.shape[0], x.shape[1]), worst)
        return rows.scatter_reduce(0, index, x, f"a{self.reduce}")


class ShapeNorm(_ShapeLayer):
    r"""Normalise each channel over each shape: instance normalisation for irreps.

    .. math:: y_u = \gamma_u\, \frac{f_u - m_u}{\sqrt{\langle |f_u - m_u|^2 \rangle / d_u
              + \epsilon}} + \beta_u

    The brackets are the weighted mean over the shape, and :math:`d_u` is the channel's width. Only
    scalars have a mean :math:`m = \langle f \rangle` removed and a bias :math:`\beta` added. The
    statistics are invariant, so the layer is equivariant under E(3). Training and evaluation are
    alike, and with areas or volumes as weights the mesh's density does not matter.

    ``norm(pos, features, weights=, batch=)`` keeps the shape ``(N, irreps.dim)``.

    Parameters
    ----------
    irreps : Irreps or str
        The input, and so the output.
    eps : float
        Keeps the layer smooth where a channel is zero or constant.
    ndim : int, optional
        2 for irreps in a plane.

    Examples
    --------
    >>> ShapeNorm("0e")(torch.rand(2, 3), torch.tensor([[100.0], [104]])).detach()
    tensor([[-1.0000],
            [ 1.0000]])
    """

    maps = ("points", "points")
    copy: Tensor
    scalars: Tensor
    widths: Tensor

    def __init__(self, irreps: Irreps | str, *, eps: float = 1e-5, ndim: int | None = None) -> None:
        super().__init__(irreps, ndim)
        self.eps, copy = eps, copy_of_column(self.irreps_in)
        self.register_buffer("copy", copy, persistent=False)
        self.register_buffer("widths", copy.bincount(), persistent=False)
        self.register_buffer("scalars", irrep_columns(self.irreps_in, "0e")[:, 0], persistent=False)
        self.gain = nn.Parameter(torch.ones(len(self.widths)))
        self.bias = nn.Parameter(torch.zeros(len(self.scalars))) if len(self.scalars) else None

    def forward(self, pos: Tensor | Shapes, features: Tensor, **geometry: Any) -> Tensor:
        (runs, *_), x, shares = self._inputs(pos, features, geometry)
        x, shares, width = x.to(self.gain.dtype), shares.to(self.gain.dtype), x.shape[1]
        rows = max(1, _PIECE_VALUES // width)
        pieces = Pieces(runs, x, rows) if is_eager_cpu(x) and len(x) > 8 * rows else None
        xs = [x] if pieces is None else pieces.cut(x)

        def mean(values: Iterable[Tensor]) -> Tensor:
            if pieces is None:
                return runs.sum(next(iter(values)), shares).to(x.dtype)
            weighed = zip(values, pieces.cut_weights(shares), strict=True)
            if is_plain_eager(x) and not may_round_products(x):
                return pieces.add([(w.mT @ v).squeeze(1) for v, w in weighed])
            return pieces.add([(v * w).sum(1) for v, w in weighed])

        def each(rows: Tensor) -> Sequence[Tensor]:
            return [runs.at_points(rows)] if pieces is None else pieces.at_runs(rows[:, None])

        if self.bias is not None:
            means = spread(mean(xs).index_select(1, self.scalars), self.scalars, width)
            xs = list(map(torch.add, xs, each(-means)))
        squares = mean(piece * piece for piece in xs)
        sums = squares.new_zeros(squares.shape[0], len(self.gain)).index_add(1, self.copy, squares)
        scales = (self.gain * (sums / self.widths + self.eps).rsqrt()).index_select(1, self.copy)
        bias = x.new_zeros(()) if self.bias is None else spread(self.bias, self.scalars, width)
        ys = [(piece * scale).add_(bias) for piece, scale in zip(xs, each(scales), strict=True)]
        return ys[0] if pieces is None else pieces.join(ys)
