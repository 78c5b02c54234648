"""SteerableGINO: features stay on the points, and a posed lattice carries news between them."""

from collections.abc import Iterable
from typing import Any, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..._batches import condition_rows
from ..._checks import check_finite, check_rows, check_width
from ...graph import Deflection, LatticeBlock, ShapeDescriptor, Sites
from ...nn import Embedding, Geometric, Polynomial, Sequential, VectorPerceptron, irrep_columns
from ._geometry import MOST_KEPT, PIECE, Cloud, Shape, SteerableGeometry, survey_shapes
from ._settings import MOST_RESOLUTION, gaussian_widths, settings_for

_PREPARED_WHOLE = 2**17  # prepared clouds up to this size are one piece, so share a compiled graph


class SteerableGINO(nn.Module):
    r"""A global operator on points that is exact under every rotation, mirror and shift.

    .. math::
        (x, f) \xrightarrow{\text{descriptor}} \cdot \xrightarrow{\text{embedding}} (s, v)
        \xrightarrow{\text{blocks}} (s, v) \xrightarrow{\text{head}} y

    Each point carries scalars and vectors. A block averages some of the scalars over the shape,
    through a lattice laid along the shape's axes, and updates each point from those averages and
    their gradients. The network never sees the axes, so it is exact under E(3) in one pass, at a
    cost linear in the points. Make the standard model with :meth:`build`.

    Parameters
    ----------
    irreps_in : Irreps or str
    descriptor : ShapeDescriptor
    embedding : Embedding
        Takes the features and then any axial directions. Its description is the descriptor's, the
        conditions, and a vector to the landmark of each scalar feature.
    blocks : iterable of LatticeBlock
        With the descriptor's widths.
    head : Module
        Pointwise, from the blocks' irreps.
    resolution : float
        Cells in one size (root-mean-square radius) of a shape.
    conditions : int

    Examples
    --------
    >>> model = SteerableGINO.build("0e + 1o", "0e + 1o + 2e", directions=1, resolution=4)
    >>> pos, features, flow = torch.randn(100, 3), torch.randn(100, 4), torch.eye(3)[None, :1]
    >>> model(pos, features, directions=flow).shape
    torch.Size([100, 9])
    """

    geometry_dtype = torch.float64
    learning_rate = 1e-2

    def __init__(
        self,
        irreps_in: Irreps | str,
        descriptor: ShapeDescriptor,
        embedding: Embedding,
        blocks: Iterable[LatticeBlock],
        head: Sequential,
        *,
        resolution: float,
        conditions: int = 0,
    ) -> None:
        super().__init__()
        self.irreps_in, self.irreps_out = Irreps(irreps_in), head.irreps_out
        self.descriptor, self.embedding = descriptor, embedding
        self.blocks: Any = nn.ModuleList(blocks)
        self.head, self.resolution, self.conditions = head, resolution, conditions
        self.uses_normals = descriptor.normals
        self._marks = irrep_columns(irreps_in, "0e").flatten().tolist()

    def forward(
        self,
        pos: Tensor | SteerableGeometry,
        features: Tensor | None = None,
        *,
        conditions: Tensor | None = None,
        directions: Tensor | None = None,
        weights: Tensor | None = None,
        normals: Tensor | None = None,
        batch: Tensor | None = None,
        query: Tensor | None = None,
        query_batch: Tensor | None = None,
    ) -> Tensor:
        """Predict ``(N or Q, irreps_out.dim)``, in the model's dtype.

        Parameters
        ----------
        pos : Tensor or SteerableGeometry
            ``(N, 3)``, or the result of :meth:`prepare` in place of all that it takes.
        features : Tensor, optional
            ``(N, irreps_in.dim)``.
        conditions : Tensor, optional
            ``(shapes, conditions)``.
        directions : Tensor, optional
            ``(shapes, n, 3)``. Their lengths are not used: pass a speed or a load as a condition.
        weights : Tensor, optional
            ``(N,)`` areas or volumes. By default :func:`~eqops.bases.estimate_weights`.
        normals : Tensor, optional
            ``(N, 3)``, outward and of unit length, or zero off the surface. Used by a model built
            with ``normals=True``.
        batch, query_batch : Tensor, optional
            ``(N,)`` and ``(Q,)``: the number of each point's shape.
        query : Tensor, optional
            ``(Q, 3)``: where to predict, if not at ``pos``. Features and normals are interpolated
            there. If you know them, append those points to ``pos`` with weight zero instead.
        """
        rest = directions, weights, normals, batch, query, query_batch
        if isinstance(pos, Tensor):
            pos = survey_shapes(self.descriptor, self.resolution, pos, *rest, whole=PIECE)
        elif any(argument is not None for argument in rest):
            raise ValueError("pos is already prepared. Pass all but features and conditions there.")
        features = self._checked(features, pos.no_features)
        rows = condition_rows(conditions, len(pos.shapes), self.conditions, features)
        outputs = [
            output
            for shape, row in zip(pos.shapes, rows.unbind(), strict=True)
            if shape is not None
            for output in self._predict(shape, features, row)
        ]
        return torch.cat(outputs) if pos.order is None else torch.cat(outputs)[pos.order]

    def prepare(
        self,
        pos: Tensor,
        *,
        directions: Tensor | None = None,
        weights: Tensor | None = None,
        normals: Tensor | None = None,
        batch: Tensor | None = None,
        query: Tensor | None = None,
        query_batch: Tensor | None = None,
    ) -> SteerableGeometry:
        """Do the checks, and pose and survey each shape. The result serves any weights.

        ``model(geometry, features, conditions=c)`` then runs under
        ``torch.compile(fullgraph=True)`` and ``torch.export``.
        """
        rest = directions, weights, normals, batch, query, query_batch
        return survey_shapes(self.descriptor, self.resolution, pos, *rest, whole=_PREPARED_WHOLE)

    @classmethod
    def build(
        cls,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        conditions: int = 0,
        directions: Irreps | str | int = 0,
        normals: bool = False,
        resolution: float = 12.0,
        size: float = 1.0,
        weight: float = 1.0,
        sensitivity: float = 1.0,
        width: int = 64,
        depth: int = 3,
        channels: int = 8,
        deflection: bool = True,
    ) -> Self:
        """The standard model.

        Parameters
        ----------
        irreps_in, irreps_out : Irreps or str
            Any irreps; ``""`` in for geometry alone.
        conditions : int
            The number of scalars that describe each shape as a whole.
        directions : int, Irreps or str
            How many directions each shape has; or ``1o`` or ``1e`` for each, if any is axial.
        normals : bool
            Whether the points come with outward normals. They help a great deal.
        resolution, size, weight, sensitivity : float
            Cells in one size of a shape; a typical shape's size and total weight; and how strongly
            departures from those enter. :meth:`settings_for` chooses all four from data.
        width, depth, channels : int
            Each point's scalars (it has a quarter as many vectors), the number of blocks, and the
            scalars that a block averages at each width.
        deflection : bool
            Whether the descriptor includes :class:`~eqops.graph.Deflection`.
        """
        if (
            not 1 <= resolution <= MOST_RESOLUTION
            or width < 4
            or depth < 1
            or min(channels, conditions) < 0
        ):
            raise ValueError(
                f"Got resolution={resolution}, width={width}, depth={depth}, channels={channels} "
                f"and conditions={conditions}. The resolution must be from 1 to {MOST_RESOLUTION}, "
                "the width at least 4, the depth at least 1, and none negative."
            )
        irreps_in, widths = Irreps(irreps_in), gaussian_widths(resolution)
        state, hidden = f"{width}x0e + {width // 4}x1o", 3 * width // 2
        descriptor = ShapeDescriptor(
            f"{directions}x1o" if isinstance(directions, int) else directions,
            widths,
            normals=normals,
            deflection=Deflection() if deflection else None,
            size=size,
            weight=weight,
            sensitivity=sensitivity,
        )
        embedding = Embedding(
            irreps_in + Irreps("1e") * len(descriptor.spins),
            state,
            description=f"{descriptor.irreps_out.count('0e') + conditions}x0e + "
            f"{descriptor.irreps_out.count('1o') + irreps_in.count('0e')}x1o",
            anchors=descriptor.anchors,
            hidden=hidden,
        )
        blocks = [
            LatticeBlock(state, widths, channels=channels, hidden=hidden) for _ in range(depth)
        ]
        copies = max(width // 4, Irreps(irreps_out).num_irreps)
        last = VectorPerceptron(state, f"{copies}x0e + {copies}x1o", hidden=hidden, gain=0.2)
        head = Sequential(last, Polynomial(last.irreps_out, irreps_out))
        return cls(
            irreps_in,
            descriptor,
            embedding,
            blocks,
            head,
            resolution=resolution,
            conditions=conditions,
        )

    settings_for = staticmethod(settings_for)

    def _predict(self, shape: Shape, features: Tensor, conditions: Tensor) -> list[Tensor]:
        """The outputs of one shape, piece by piece."""
        features = features if shape.rows is None else features[shape.rows]
        landmarks = _landmarks(features[:, self._marks], shape.sources)

        def embed(sites: Sites, values: Tensor) -> Geometric:
            count = values.shape[0]
            known = Geometric(conditions.expand(count, -1), landmarks - sites.offsets[..., None])
            values = torch.cat([values, shape.spins.expand(count, -1)], 1)
            return self.embedding(values, self.descriptor(shape.survey, sites).beside(known))

        def advance(x: Geometric | None, sites: Sites, values: Tensor) -> Geometric:
            """Take a piece through the newest block or, if its state was not kept, through all."""
            ready = list(zip(self.blocks, averages, strict=False))
            x, blocks = (embed(sites, values), ready) if x is None else (x, ready[-1:])
            for block, average in blocks:
                x = block.update(x, sites, average)
            return x

        # A block's averages need every source, so each sweep ends one block and begins the next.
        states: dict[int, Geometric] = {}
        averages: list[Tensor] = []
        for block in self.blocks:
            spread: Any = 0
            for i, (sites, values) in enumerate(shape.sources.pieces(features)):
                x = advance(states.pop(i, None), sites, values)
                spread = spread + block.spread(x, sites)
                if i < MOST_KEPT // PIECE or torch.is_grad_enabled():
                    states[i] = x
            averages.append(block.average(spread, shape.survey.density))

        pieces = shape.sources.pieces(features)
        if shape.targets is not None:
            queries, between = shape.targets
            pieces, states = queries.pieces(between.of(features)), {}
        return [
            self.head(advance(states.pop(i, None), *piece).flat()) for i, piece in enumerate(pieces)
        ]

    def _checked(self, features: Tensor | None, none: Tensor) -> Tensor:
        features = none if features is None else features
        check_width(features, self.irreps_in)
        check_rows(features, none.shape[0], "features")
        check_finite(features, "features")
        return features.to(none.dtype)


def _landmarks(scalars: Tensor, cloud: Cloud) -> Tensor:
    """Where each scalar is strongest, such as the middle of a marked support, as ``(3, C)``."""
    strength = cloud.mass * scalars.square()
    return cloud.offsets.T @ strength / (strength.sum(0) + 1e-6)
