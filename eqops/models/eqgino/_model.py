"""EqGINO: points to a lattice, Fourier blocks, and back to points."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..._batches import condition_rows
from ..._compute.dense import join
from ..._compute.eager import is_eager_cpu
from ..._compute.recompute import recomputed
from ...bases import LocalFrameHead, PublishedFrame, smooth_cutoff
from ...graph import DistanceKernel, GridToPoints, Lattice, LatticeGraph, PointsToGrid
from ...nn import MLP
from ...spectral import PublishedFourierBlock, orbit_partition
from ._geometry import EqGINOGeometry, centre_clouds, connect, frame_fields
from ._reference import plain_keys, reference_settings, translate

_FIELD_VALUES = 2**21  # a CPU is twice as fast on a batch cut into fields of about this size
_KEPT_VALUES = 2**23  # the backward pass recomputes the blocks for the fields past this many
_HEAD_ROWS = 2**17  # points whose frames stay in a CPU's cache


class EqGINO(nn.Module):
    r"""The equivariant geometry-informed Fourier neural operator of Kim et al. (2026).

    .. math::
        f \xrightarrow{\text{encoder}} \cdot \xrightarrow{\text{lifting}} v_0
        \xrightarrow{\text{blocks}} v_4 \xrightarrow{\text{decoder}} \cdot
        \xrightarrow{\text{projection}} p \xrightarrow{\text{head}} y

    It is exact under translations, the cube's 24 rotations and any order of the points. Scalar
    outputs are exact under the cube's mirrors too. Make the standard model with :meth:`build`, or
    load the authors' weights with :meth:`from_reference`.

    Parameters
    ----------
    encoder : PointsToGrid
        Of scalars.
    lifting, projection : MLP
        The inputs of ``lifting`` beyond the encoder's outputs are the conditions.
    blocks : iterable of Module
        Each maps a field ``(shapes, X, Y, Z, width)`` to another.
    decoder : GridToPoints
        With the encoder's lattice and radius.
    head : LocalFrameHead, optional
        Turns the projection's scalars into vectors or tensors.
    rescale : bool
        Shrink or grow each shape to fit the unit ball.
    geometry_only : bool
        Take no features, and give the encoder the constant 1.
    constant : bool
        Give the encoder the constant 1 before the features.

    Examples
    --------
    >>> model = EqGINO.build("2x0e", "0e + 1o", conditions=1, size=8, radius=0.4, width=8)
    >>> pos, features, flow = torch.randn(100, 3), torch.randn(100, 2), torch.eye(3)[None, :1]
    >>> model(pos, features, conditions=torch.ones(1, 1), directions=flow).shape
    torch.Size([100, 4])
    """

    group = "O"
    uses_normals = False
    geometry_dtype = torch.float64
    learning_rate = 5e-3

    def __init__(
        self,
        encoder: PointsToGrid,
        lifting: MLP,
        blocks: Iterable[nn.Module],
        decoder: GridToPoints,
        projection: MLP,
        head: LocalFrameHead | None = None,
        *,
        rescale: bool = True,
        geometry_only: bool = False,
        constant: bool = False,
    ) -> None:
        super().__init__()
        if encoder.irreps_in.lmax > 0:
            raise ValueError(
                f"irreps_in={encoder.irreps_in} holds vectors or tensors, but EqGINO's inputs are "
                "scalars. Pass their norms or dot products, or use SteerableGINO."
            )
        if (encoder.lattice, encoder.radius) != (decoder.lattice, decoder.radius):
            raise ValueError(
                f"The encoder has {encoder.lattice} and radius={encoder.radius}, but the decoder "
                f"{decoder.lattice} and radius={decoder.radius}. They must share both."
            )
        self.encoder, self.lifting, self.blocks = encoder, lifting, nn.ModuleList(blocks)
        self.decoder, self.projection, self.head = decoder, projection, head
        self.rescale, self.constant = rescale, constant or geometry_only
        self.conditions = lifting.irreps_in.dim - encoder.irreps_out.dim
        self.irreps_in = Irreps(
            [(1, (0, ir.p)) for n, ir in encoder.irreps_in for _ in range(n)][self.constant :]
        ).simplify()
        self.irreps_out = (head or projection).irreps_out

    def forward(
        self,
        pos: Tensor | EqGINOGeometry,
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
        pos : Tensor or EqGINOGeometry
            ``(N, 3)``, or the result of :meth:`prepare` in place of all that it takes.
        features : Tensor, optional
            ``(N, irreps_in.dim)``.
        conditions : Tensor, optional
            ``(shapes, conditions)``.
        directions : Tensor, optional
            ``(shapes, n, 3)``. Vector and tensor outputs use the first; nothing else does.
        weights : Tensor, optional
            ``(N,)`` areas or volumes. They weigh the centre and the encoder's integral, so that the
            result does not depend on the density of the mesh. The authors' code has none.
        normals : Tensor, optional
            Not used; accepted so that the point models can be exchanged.
        batch, query_batch : Tensor, optional
            ``(N,)`` and ``(Q,)``: the number of each point's shape.
        query : Tensor, optional
            ``(Q, 3)``: where to predict, if not at ``pos``.
        """
        rest = directions, weights, batch, query, query_batch
        if isinstance(pos, Tensor):
            sources, targets, frame = self._geometry(pos, *rest, prepared=False)
        elif all(argument is None for argument in rest):
            sources, targets, frame = pos
        else:
            raise ValueError(
                "pos is already prepared. Pass directions, weights, batch and query to prepare."
            )
        targets = sources if targets is None else targets
        c = condition_rows(conditions, sources.slots.shape[0], self.conditions, sources.node_radii)

        u = self.encoder.at_nodes(sources, self._features(features, sources))
        v = self._lift(u, c, sources)
        v = self._process(v, targets.nodes)
        p = self.decoder.from_nodes(targets, v, then=self.projection)
        if self.head is None or frame is None:
            return p
        if not is_eager_cpu(p):
            return self.head(p, *frame)
        return join(list(map(self.head, *(x.split(_HEAD_ROWS) for x in (p, *frame)))))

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
    ) -> EqGINOGeometry:
        """Do the checks and the neighbour search, whose result serves any weights.

        ``model(geometry, features, conditions=c)`` then runs under
        ``torch.compile(fullgraph=True)`` and ``torch.export``.
        """
        geometry = self._geometry(
            pos, directions, weights, batch, query, query_batch, prepared=True
        )
        self.encoder.size_table(geometry.sources)
        self.decoder.size_table(geometry.targets or geometry.sources)
        return geometry

    @classmethod
    def build(
        cls,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        conditions: int = 0,
        radius: float = 0.1,
        size: int = 32,
        groups: int = 2,
        width: int = 64,
        depth: int = 4,
        extent: float = 1.0,
        rescale: bool = True,
        orbits: Literal["shells", "rounded", "Oh", "O", "none"] = "shells",
        quadrature: Literal["mean", "sum"] = "mean",
        smooth: bool = False,
        tabulate: bool = True,
        constant: bool = False,
    ) -> Self:
        """The standard model. The defaults are those of the authors' code (EqGINO* in the paper).

        Parameters
        ----------
        irreps_in : Irreps or str
            Scalars, or ``""`` for geometry alone.
        irreps_out : Irreps or str
            Any irreps. Those that are not scalars need a direction.
        conditions : int
            The number of scalars that describe each shape as a whole.
        radius, extent : float
            The reach of the integrals, and half the side of the lattice, after any rescaling.
        size, groups : int
            Nodes along each axis, and channel groups. The paper's larger model has 40 and 4.
        width, depth : int
            The channels on the lattice, and the number of blocks.
        orbits : str
            Which Fourier modes share weights; see :func:`~eqops.spectral.orbit_partition`. The
            paper has ``"rounded"``. With ``"none"`` the model is not equivariant.
        quadrature : {"mean", "sum"}
            The code's mean over neighbours, or the paper's Riemann sum.
        smooth : bool
            Taper both integrals to zero at the radius.
        tabulate : bool
            False evaluates the kernels on every pair, which is far slower.
        """
        irreps_in, irreps_out = Irreps(irreps_in), Irreps(irreps_out)
        if min(width, depth, irreps_out.dim) < 1 or conditions < 0:
            raise ValueError(
                f"width={width}, depth={depth}, conditions={conditions} and irreps_out="
                f"'{irreps_out}' give no model. Only conditions may be zero, and none negative."
            )
        constant = constant or not irreps_in.dim
        inputs = Irreps("0e" * constant) + irreps_in
        lattice = Lattice.cube(size, extent)
        modes = orbit_partition(size, orbits)
        integral: dict[str, Any] = {
            "cutoff": smooth_cutoff if smooth else None,
            "quadrature": quadrature,
            "tabulate": tabulate,
        }
        kernel_in, kernel_out = DistanceKernel(inputs.num_irreps), DistanceKernel(width, (512, 256))
        return cls(
            PointsToGrid(inputs, lattice, radius, kernel=kernel_in, **integral),
            MLP([inputs.dim + conditions, 2 * width, 2 * width, width]),
            [
                PublishedFourierBlock(width, modes, groups=groups, activation=i < depth - 1)
                for i in range(depth)
            ],
            GridToPoints(f"{width}x0e", lattice, radius, kernel=kernel_out, **integral),
            MLP([width, 256, irreps_out.dim]),
            LocalFrameHead(irreps_out, frame=PublishedFrame()),
            rescale=rescale,
            constant=constant,
        )

    @classmethod
    def from_reference(
        cls,
        state_dict: Mapping[str, Any],
        *,
        radius: float = 0.1,
        extent: float = 1.0,
        rescale: bool = True,
        **options: Any,
    ) -> Self:
        """Load the weights of the authors' release v1.1, or a whole Lightning checkpoint of it.

        Three outputs are a vector in the published frame; pass ``irreps_out="3x0e"`` for the
        coefficients themselves.

        Parameters
        ----------
        radius, extent, rescale
            As in training; the tensors do not record them. The authors use 0.1, 1 and True for
            the Ahmed body, 0.15, 1 and True for ShapeNetCar, and 10, 100 and False for DeepJEB.
        **options
            Further arguments of :meth:`build`, such as ``tabulate=False``.
        """
        state = plain_keys(state_dict)
        settings = reference_settings(state) | options
        model = cls.build(radius=radius, extent=extent, rescale=rescale, **settings)
        if state["lifting.fcs.0.weight"].dtype == torch.float64:
            model.double()
        model.load_state_dict(translate(state, model.state_dict()))
        return model

    def _geometry(self, pos: Tensor, *rest: Tensor | None, prepared: bool) -> EqGINOGeometry:
        directions, *cloud = rest
        points, queries = centre_clouds(pos, *cloud, rescale=self.rescale)
        dtype = self.lifting.layers[0].weight.dtype
        return EqGINOGeometry(
            connect(points, self.encoder, dtype, prepared),
            None if queries is None else connect(queries, self.decoder, dtype, prepared),
            frame_fields(queries or points, directions, dtype) if self.irreps_out.lmax else None,
        )

    def _features(self, features: Tensor | None, sources: LatticeGraph) -> Tensor:
        if not self.irreps_in and (features is None or features.shape[1:] == (0,)):
            return torch.ones_like(sources.point_radii)[:, None]
        if not self.irreps_in or features is None:
            given = "is missing" if features is None else f"has shape {tuple(features.shape)}"
            raise ValueError(
                f"features {given}, but the model was built for irreps_in='{self.irreps_in}'."
            )
        return nn.functional.pad(features, (1, 0), value=1.0) if self.constant else features

    def _lift(self, u: Tensor, conditions: Tensor, graph: LatticeGraph) -> Tensor:
        """The field on the whole lattice. All the empty nodes of a shape share one value."""
        lattice = self.encoder.lattice
        near = torch.cat([u, conditions[graph.nodes // lattice.count]], 1)
        far = nn.functional.pad(conditions, (u.shape[1], 0))
        return graph.fill(self.lifting(near), self.lifting(far)).unflatten(0, (-1, *lattice.shape))

    def _process(self, v: Tensor, nodes: Tensor) -> Tensor:
        """The blocks' output at the nodes that the decoder reads."""
        if not is_eager_cpu(v) or v[1:].numel() < _FIELD_VALUES:
            return self._through_blocks(v, nodes)
        fields = v.split(max(1, _FIELD_VALUES // v[0].numel()))
        cells = fields[0][..., 0].numel()
        parts = nodes.split((nodes // cells).bincount(minlength=len(fields)).tolist())
        pairs = [(field, at % cells) for field, at in zip(fields, parts, strict=True) if len(at)]
        kept = _KEPT_VALUES // fields[0].numel() or 1
        # The backward pass frees the last fields first, and so makes room for the others.
        again = [recomputed(self._through_blocks, *x, uses=self.blocks) for x in pairs[:-kept]]
        return torch.cat(again + [self._through_blocks(*x) for x in pairs[-kept:]])

    def _through_blocks(self, v: Tensor, nodes: Tensor) -> Tensor:
        *blocks, last = self.blocks
        for block in blocks:
            v = block(v)
        if isinstance(last, PublishedFourierBlock):
            return last(v, at=nodes)
        return last(v).flatten(0, 3).index_select(0, nodes)
