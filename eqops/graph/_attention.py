"""Equivariant attention between all points of a shape, at a cost linear in their number."""

from typing import Any, NamedTuple

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_finite
from .._compute.eager import is_plain_eager
from ..groups import as_irreps, ndim_of
from ..nn import Linear
from ..nn._columns import Columns, from_columns, to_columns
from ..nn._norm import squared_lengths
from ._calls import prepared
from ._cloud import PointCloud, check_geometry, check_inputs
from ._runs import Pieces, Runs, runs_of
from ._shape_layers import shapes_of

_PIECE_VALUES = 2**19  # on a CPU, this many products of keys stay in the cache


class _Side(NamedTuple):
    """The points that attend, or those attended to."""

    runs: Runs
    coordinates: Tensor  # (points, ndim + 1), or of width zero


class AttentionGeometry(NamedTuple):
    """What :meth:`PointAttention.prepare` returns."""

    sources: _Side
    shares: Tensor  # the weights over their shape's total
    queries: _Side | None

    @property
    def has_queries(self) -> bool:
        return self.queries is not None


class PointAttention(nn.Module):
    r"""Let every point attend to all points of its shape, in time and memory linear in the points.

    .. math::
        y_i = W \bigoplus_\mathrm{heads} \frac{\sum_j \mu_j\, s_{ij}\, v_j}{\sum_j \mu_j\, s_{ij}},
        \qquad s = 1 + t + \frac{t^2}{2}, \quad t_{ij} = \frac{q_i \cdot k_j}{\sqrt d}

    The queries q, keys k and values v are irreps: linear maps of a point's features, of its offset
    r from the shape's centroid in units of the root-mean-square radius, and of :math:`|r|^2`. So t
    is invariant, and can measure distance. The softmax's exponential is replaced by its Taylor
    polynomial s, which is positive, and whose sums over j can be taken once for all i.

    Equivariant under E(3) and reordering, and smooth in the positions. With areas or volumes as the
    weights :math:`\mu`, the mesh's density does not matter.

    ``layer(pos, features, weights=, batch=, query=, query_batch=, query_features=)`` maps
    ``(N, ndim)`` and ``(N, irreps_in.dim)`` to ``(N or Q, irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
        Each irrep of the output must be among the inputs, or be ``0e`` or ``1o``.
    heads : int
        They share the copies of each output irrep between them.
    irreps_key : Irreps or str, optional
        Of one head's queries and keys, whose width is d. Time grows as its square. By default two
        scalars and two vectors.
    irreps_query : Irreps or str, optional
        The ``query_features`` that come with ``query`` points. By default ``irreps_in``, so that
        without ``query`` the points attend with their own features. With ``""`` they attend by
        position alone, and any ``query`` will do.
    uses_positions : bool
        False leaves r out, for a periodic cell, which has no centroid.
    ndim : int, optional
        2 for points and irreps in a plane; see :func:`~eqops.groups.as_irreps`.

    Examples
    --------
    >>> pos, features = torch.rand(1000, 3), torch.randn(1000, 4)
    >>> PointAttention("0e + 1o", "8x0e + 4x1o")(pos, features).shape
    torch.Size([1000, 20])
    >>> decoder = PointAttention("0e + 1o", "1o", irreps_query="")
    >>> decoder(pos, features, query=torch.rand(7, 3)).shape
    torch.Size([7, 3])
    """

    maps = ("points", "points")
    keywords = ("weights", "batch", "query", "query_batch", "query_features")
    orders: Tensor

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        heads: int = 4,
        irreps_key: Irreps | str | None = None,
        irreps_query: Irreps | str | None = None,
        uses_positions: bool = True,
        ndim: int | None = None,
    ) -> None:
        super().__init__()
        self.ndim = ndim = ndim_of(irreps_in, irreps_out, ndim=ndim)
        self.irreps_in, self.irreps_out = as_irreps(irreps_in, ndim), as_irreps(irreps_out, ndim)
        self.irreps_query = as_irreps(irreps_in if irreps_query is None else irreps_query, ndim)
        self.heads, self.uses_positions = heads, uses_positions
        coordinates = as_irreps("1o + 0e" if uses_positions else "", ndim)
        sources, queries = self.irreps_in + coordinates, self.irreps_query + coordinates
        if irreps_key is None:
            shared = [ir for ir in ("0e", "1o") if sources.count(ir) and queries.count(ir)]
            irreps_key = Irreps([(2, ir) for ir in shared])
        self.irreps_key = keys = as_irreps(irreps_key, ndim)
        if heads < 1 or not keys.dim:
            raise ValueError(
                f"heads={heads} and irreps_key='{keys}' give no attention. Pass at least one head, "
                "and as irreps_key some irreps that both the points and the queries have."
            )
        values = Irreps([(-(-copies // heads), ir) for copies, ir in self.irreps_out.regroup()])
        self.to_queries = Linear(queries, _repeated(keys, heads), ndim=ndim)
        self.to_keys = Linear(sources, _repeated(keys, heads), ndim=ndim)
        self.to_values = Linear(sources, _repeated(values, heads), bias=False, ndim=ndim)
        self.mix = Linear(_repeated(values, heads), self.irreps_out, ndim=ndim)
        self._coordinates, self._own = coordinates.dim, self.irreps_query == self.irreps_in
        self._query_width, self._key_width = self.irreps_query.dim, keys.dim
        self._values = {str(irrep): (copies, irrep.dim) for copies, irrep in values}
        self.register_buffer("orders", _orders(keys.dim + 1), persistent=False)

    def prepare(
        self,
        pos: Tensor,
        *,
        weights: Tensor | None = None,
        batch: Tensor | None = None,
        query: Tensor | None = None,
        query_batch: Tensor | None = None,
    ) -> AttentionGeometry:
        """Centre and group the points once. The result replaces ``pos`` and the keywords."""
        given: dict[str, Any] = {"batch": batch, "query": query, "query_batch": query_batch}
        local = not self.uses_positions
        cloud = check_geometry(self, pos, weights=weights, local=local, ndim=self.ndim, **given)
        runs, _, shares, _ = shapes_of(cloud.weights, cloud.batch, cloud.shapes)
        here, there = _coordinates(cloud) if self.uses_positions else (pos[:, :0], None)
        sources, queries = _Side(runs, here), None
        if cloud.query is not None and cloud.query_batch is not None:
            runs = runs_of(cloud.query_batch, cloud.shapes)
            there = cloud.query[:, :0] if there is None else there
            queries = _Side(runs, there)
        return AttentionGeometry(sources, shares, queries)

    def forward(
        self,
        pos: Tensor | AttentionGeometry,
        features: Tensor | None = None,
        *,
        query_features: Tensor | None = None,
        **geometry: Any,
    ) -> Tensor:
        sources, shares, queries = prepared(self, AttentionGeometry, pos, geometry)
        if sources.coordinates.shape[1] != self._coordinates:
            raise ValueError(
                "The geometry was prepared by a layer with another ndim or uses_positions. Call "
                "this one's prepare."
            )
        like = sources.coordinates.to(next(self.mix.parameters()).dtype)
        x = check_inputs(self, features, None, like, 1)[0]
        pieces, xs = self._cut(x, sources, self.to_keys)
        sums = pieces.add(list(map(self._sums, xs, pieces.cut_weights(shares.to(x.dtype)))))
        if queries is None and query_features is not None:
            raise ValueError("query_features was passed without query. Pass both, or neither.")
        if queries is not None or not self._own:
            side = queries or sources
            given = self._query_features(query_features, x, side.coordinates.shape[0])
            pieces, xs = self._cut(given, side, self.to_queries)
        return pieces.join(list(map(self._read, xs, pieces.at_runs(sums * self._metric(x)))))

    def _cut(self, features: Tensor, side: _Side, reader: Linear) -> tuple[Pieces, list[Columns]]:
        """The inputs of each piece, with the points last, where every product vectorises."""
        rows = max(1, _PIECE_VALUES // (self.heads * self.orders.shape[1]))
        pieces = Pieces(side.runs, features, rows)
        xs = pieces.cut(torch.cat([features, side.coordinates.to(features.dtype)], 1))
        return pieces, [to_columns(x.flatten(0, 1), reader._blocks_in) for x in xs]

    def _sums(self, x: Columns, shares: Tensor) -> Tensor:
        """Each run's sum of 1 and its values, times each product of two parts of a key."""
        runs = shares.shape[0]
        values = self._by_head(self.to_values, x, runs) * shares.mT[:, None]
        return values @ _products(self._by_head(self.to_keys, x, runs)).mT

    def _read(self, x: Columns, sums: Tensor) -> Tensor:
        runs = sums.shape[0]
        read = (sums @ _products(self._by_head(self.to_queries, x, runs))).permute(1, 2, 0, 3)
        total, *parts = read.split([1, *(n * dim for n, dim in self._values.values())], 1)
        scale = total.reciprocal()
        values = {
            name: (part * scale).reshape(self.heads * copies, dim, -1)
            for (name, (copies, dim)), part in zip(self._values.items(), parts, strict=True)
        }
        y = from_columns(self.mix._on_columns(values), self.mix._blocks_out)
        return y.contiguous().unflatten(0, (runs, -1))

    def _by_head(self, layer: Linear, x: Columns, runs: int) -> Tensor:
        """The constant 1 and then the layer's output, as ``(runs, heads, width, length)``."""
        parts = [
            y.view(self.heads, -1, runs, y.shape[2] // runs).permute(2, 0, 1, 3)
            for y in layer._on_columns(x).values()
        ]
        return torch.cat([torch.ones_like(parts[0][:, :, :1]), *parts], 2)

    def _metric(self, like: Tensor) -> Tensor:
        """The factors that make 2s the dot product of the query's and the key's products."""
        counts, degrees = self.orders.to(like.dtype)
        return counts * self._key_width ** (-degrees / 2)

    def _query_features(self, given: Tensor | None, like: Tensor, count: int) -> Tensor:
        if given is None and self._query_width:
            raise ValueError(
                f"query_features is missing, but the queries attend with {self.irreps_query}. Pass "
                "them, or build the layer with irreps_query='' to attend by position alone."
            )
        if given is None:
            return like.new_zeros(count, 0)
        if given.shape != (count, self._query_width):
            raise ValueError(
                f"query_features has shape {tuple(given.shape)}, but {count} queries with irreps "
                f"'{self.irreps_query}' need ({count}, {self._query_width})."
            )
        check_finite(given, "query_features")
        return given.to(like.dtype)

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}, {self.heads} heads of {self.irreps_key}"


def _repeated(irreps: Irreps, times: int) -> Irreps:
    return Irreps(list(irreps) * times)


def _coordinates(cloud: PointCloud) -> tuple[Tensor, Tensor | None]:
    """For the points and the queries: r and its squared length."""
    offsets = cloud.pos.double() - cloud.at_points(cloud.centres)
    scales = cloud.mean(squared_lengths(offsets)).rsqrt()[:, None]

    def both(r: Tensor) -> Tensor:
        return torch.cat([r, squared_lengths(r)[:, None]], 1)

    points = both(offsets * cloud.at_points(scales))
    if cloud.query is None:
        return points, None
    return points, both((cloud.query - cloud.at_queries(cloud.centres)) * cloud.at_queries(scales))


def _products(x: Tensor) -> Tensor:
    """Each product of two of the components, which lie on the second axis from last."""
    if is_plain_eager(x):
        return _Products.apply(x)
    return torch.cat([x * x.roll(-shift, -2) for shift in range(x.shape[-2] // 2 + 1)], -2)


class _Products(torch.autograd.Function):
    """The same products, with fewer temporaries."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        rolled = _wrapped(x).unfold(2, x.shape[2], 1).mT
        return torch.mul(rolled, x[:, :, None], out=x.new_empty(rolled.shape)).flatten(2, 3)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        wrapped, size = _wrapped(x), x.shape[2]
        total = grad.new_zeros(wrapped.shape)
        for shift, part in enumerate(grad.split(size, 2)):
            total.narrow(2, 0, size).addcmul_(part, wrapped.narrow(2, shift, size))
            total.narrow(2, shift, size).addcmul_(part, x)
        total.narrow(2, 0, size // 2).add_(total.narrow(2, size, size // 2))
        return total.narrow(2, 0, size)


def _wrapped(x: Tensor) -> Tensor:
    return torch.cat([x, x[:, :, : x.shape[2] // 2]], 2)


def _orders(size: int) -> Tensor:
    """For each of those products, how often it counts in ``(1 + t)**2 + 1``, and its degree."""
    listed = [(i, (i + shift) % size, shift) for shift in range(size // 2 + 1) for i in range(size)]
    counts = [2 if (i, j) == (0, 0) or 0 < 2 * shift < size else 1 for i, j, shift in listed]
    return torch.tensor([counts, [(i > 0) + (j > 0) for i, j, _ in listed]])
