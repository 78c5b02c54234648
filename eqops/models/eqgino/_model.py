"""EqGINO: points to a lattice, Fourier blocks, and back to points."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..._compute.dense import join
from ..._compute.eager import is_eager_cpu
from ..._interface import POINT_KEYWORDS, interface
from ...bases import LocalFrameHead
from ...graph import check_inputs
from ...graph._cloud import DefaultWeights
from ...nn import MLP
from ._blocks import blocks_at_nodes, through_blocks
from ._geometry import EqGINOGeometry, call, describe, find_geometry, is_standard, join_geometries
from ._parts import check_parts, direction_irreps, feature_irreps, takes_frame
from ._reference import plain_keys, reference_settings, translate
from ._standard import encoder_irreps, standard_parts

_HEAD_ROWS = 2**17  # points whose frames stay in a CPU's cache


class EqGINO(nn.Module):
    r"""The equivariant geometry-informed Fourier neural operator of Kim et al. (2026).

    .. math::
        f \xrightarrow{\text{encoder}} \cdot \xrightarrow{\text{lifting}} v_0
        \xrightarrow{\text{blocks}} v_4 \xrightarrow{\text{decoder}} \cdot
        \xrightarrow{\text{projection}} p \xrightarrow{\text{head}} y

    It is equivariant under translations, the cube's 24 rotations and any order of the points.
    Scalar outputs are invariant under the cube's reflections too. Make the standard model with
    :meth:`build`, or load the authors' weights with :meth:`from_reference`.

    Any module with ``irreps_in`` and ``irreps_out`` that fit its neighbours can be a part. Those
    that take ``conditions=`` get them.

    Parameters
    ----------
    encoder : Module
        From ``(pos, features, weights=, batch=)`` to a field ``(shapes, X, Y, Z, C)``, such as
        :class:`~eqops.graph.PointsToGrid`. The points are centred, and their weights sum to 1.
    lifting : Module
        From field to field. Its inputs beyond the encoder's outputs are the conditions.
    blocks : iterable of Module
        From field to field.
    decoder : Module
        From ``(pos, field, batch=)`` to values on the points, with the encoder's lattice.
    projection : Module
        Pointwise.
    head : Module, optional
        Pointwise; or called ``head(x, first, second)`` with the first direction and the offset from
        the centre, as :class:`~eqops.bases.LocalFrameHead` is.
    rescale : bool
        Scale each shape to fit the unit ball.
    geometry_only : bool
        Take no features, and give the encoder the constant 1.
    constant : bool
        Give the encoder the constant 1 before the features.
    directions : int, Irreps or str, optional
        How many directions each shape has; or ``1o`` or ``1e`` for each. After the features, the
        encoder gets each point's coordinate along each of them.
    default_weights : {"equal", "estimated"}
        What ``weights=None`` means: equal weights, as in the authors' code, or estimated ones.

    Examples
    --------
    >>> model = EqGINO.build("2x0e", "0e + 1o", conditions=1, size=8, radius=0.4, width=8)
    >>> pos, features, flow = torch.randn(100, 3), torch.randn(100, 2), torch.eye(3)[None, :1]
    >>> model(pos, features, conditions=torch.ones(1, 1), directions=flow).shape
    torch.Size([100, 4])
    """

    group = "O"
    maps = ("points", "points")
    uses_normals = False
    geometry_dtype = torch.float64
    learning_rate = 5e-3
    as_published = False  # if so, it ignores spare directions, as the authors' code does

    def __init__(
        self,
        encoder: nn.Module,
        lifting: nn.Module,
        blocks: Iterable[nn.Module],
        decoder: nn.Module,
        projection: nn.Module,
        head: nn.Module | None = None,
        *,
        rescale: bool = True,
        geometry_only: bool = False,
        constant: bool = False,
        directions: Irreps | str | int | None = None,
        default_weights: DefaultWeights = "equal",
    ) -> None:
        super().__init__()
        blocks = list(blocks)
        encoded, self.conditions, self.irreps_out = check_parts(
            encoder, lifting, blocks, decoder, projection, head
        )
        self.encoder: Any = encoder
        self.lifting, self.blocks = lifting, nn.ModuleList(blocks)
        self.decoder: Any = decoder
        self.projection, self.head = projection, head
        self.rescale, self.constant = rescale, constant or geometry_only
        self.default_weights = default_weights
        self.directions = direction_irreps(directions)
        heights = 0 if self.directions is None else self.directions.num_irreps
        self.irreps_in = feature_irreps(encoded, self.constant, heights, geometry_only)
        self.geometry_only = not self.irreps_in
        scalars = isinstance(head, LocalFrameHead) and not self.irreps_out.lmax
        self.framed = takes_frame(head) and not scalars
        unused = {"normals"} | ({"directions"} if not (heights or self.framed) else set())
        self.keywords = tuple(name for name in POINT_KEYWORDS if name not in unused)
        ends = map(describe, (encoder, decoder))
        self._stamp = f"{' and '.join(ends)}, {heights} directions, frame={self.framed}"
        self._conditioned = {
            name: {"conditions", "batch"} & set(interface(part).keywords)
            for name, part in [*self.named_children(), *self.blocks.named_children()]
            if self.conditions
            and part is not self.blocks
            and "conditions" in interface(part).keywords
        }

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
        """Predict ``(N or Q, irreps_out.dim)``. :doc:`/conventions` describes the arguments.

        The first of ``directions`` is the axis of the frame for vector and tensor outputs, and any
        others need ``build(directions=n)``. ``weights`` weigh the centre and the encoder's
        integral, so that the result does not depend on the mesh density; the authors' code has
        none. ``normals`` are refused, since EqGINO has no use for them.
        """
        given = {"directions": directions, "weights": weights, "normals": normals, "batch": batch}
        given |= {"query": query, "query_batch": query_batch}
        if not isinstance(pos, EqGINOGeometry):
            pos = find_geometry(self, pos, given, kept=False)
        elif any(x is not None for x in given.values()):
            raise ValueError("pos is already prepared. Pass all but features and conditions there.")
        elif pos.made_for != self.made_for:
            raise ValueError(
                f"pos was prepared for {pos.made_for}, but this model has {self.made_for}. "
                "Call its own prepare."
            )
        x, c = check_inputs(self, features, conditions, pos.heights, pos.scales.shape[0])
        x = torch.cat([x.new_ones(x.shape[0], int(self.constant)), x, pos.heights], 1)
        y = self._decode(self._encode(x, c, pos.sources), c, pos)
        if self.head is None or (pos.frame is None and isinstance(self.head, LocalFrameHead)):
            return y
        if pos.frame is None:
            return self.head(y, **self._keywords("head", c, pos.target_batch))
        if not is_eager_cpu(y) or not isinstance(self.head, LocalFrameHead):
            return self.head(y, *pos.frame)
        return join(list(map(self.head, *(x.split(_HEAD_ROWS) for x in (y, *pos.frame)))))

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
        ``torch.compile(fullgraph=True)`` and ``torch.export``. So that one data pipeline can
        prepare for any model, normals and spare directions are left out here with a warning.
        """
        given = {"directions": directions, "weights": weights, "normals": normals, "batch": batch}
        given |= {"query": query, "query_batch": query_batch}
        geometry = find_geometry(self, pos, given, kept=True)
        for part, graph in (self.encoder, geometry.sources), (self.decoder, geometry.targets):
            if is_standard(part):
                part.size_table(geometry.sources if graph is None else graph)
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
        twice_differentiable: bool = False,
        constant: bool = False,
        directions: Irreps | str | int | None = None,
        default_weights: DefaultWeights = "equal",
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
            The radius of the integrals, and half the side of the lattice, after any rescaling.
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
            Taper both integrals to zero at the radius. The output is then continuous, with kinks at
            the nodes. Without it, a derivative by the points or the queries raises.
        tabulate : bool
            False evaluates the kernels on every pair, which is far slower.
        twice_differentiable : bool
            Taper the integrals, round off the kinks and use a smooth frame, so that the output has
            two continuous derivatives in the queries, as a physics-informed loss needs.
        constant, directions, default_weights
            As for the constructor. Without features, ``constant`` is always on.
        """
        constant = constant or not Irreps(irreps_in).dim
        parts = standard_parts(
            encoder_irreps(Irreps(irreps_in), constant, direction_irreps(directions)),
            Irreps(irreps_out),
            conditions=conditions,
            size=size,
            extent=extent,
            radius=radius,
            groups=groups,
            width=width,
            depth=depth,
            orbits=orbits,
            smoothness=2 if twice_differentiable else int(smooth),
            quadrature=quadrature,
            tabulate=tabulate,
        )
        inputs: dict[str, Any] = {"constant": constant, "directions": directions}
        return cls(*parts, rescale=rescale, default_weights=default_weights, **inputs)

    @classmethod
    def from_reference(
        cls,
        state_dict: Mapping[str, Any],
        *,
        radius: float,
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
        model.as_published = True
        return model

    @property
    def join(self) -> Callable[[Sequence[EqGINOGeometry]], EqGINOGeometry]:
        """``model.join(geometries)`` makes one batch of prepared shapes.

        Only a model with the standard encoder and decoder has it.
        """
        if not (is_standard(self.encoder) and is_standard(self.decoder)):
            raise AttributeError("join")
        return join_geometries

    @property
    def made_for(self) -> str:
        """All that prepared geometry depends on."""
        dtype = next(self.parameters()).dtype
        return f"{self._stamp}, rescale={self.rescale}, {self.default_weights} weights, {dtype}"

    def _keywords(self, part: str, conditions: Tensor, batch: Any = None) -> dict[str, Tensor]:
        """The conditions for a part that takes them, with the ``batch`` that they then need."""
        given = {"conditions": conditions, "batch": batch}
        return {k: given[k] for k in self._conditioned.get(part, ()) if given[k] is not None}

    def _encode(self, x: Tensor, c: Tensor, sources: Any) -> Tensor:
        """The lifted field."""
        if is_standard(self.encoder) and isinstance(self.lifting, MLP):
            # All the empty nodes of a shape share one value.
            lattice, u = self.encoder.lattice, self.encoder.at_nodes(sources, x)
            near = self.lifting(torch.cat([u, c[sources.nodes // lattice.count]], 1))
            far = self.lifting(nn.functional.pad(c, (u.shape[1], 0)))
            return sources.fill(near, far).unflatten(0, (-1, *lattice.shape))
        u = call(self.encoder, sources, x, self._keywords("encoder", c))
        if u.ndim != 5 or u.shape[0] != c.shape[0]:
            raise ValueError(
                f"The encoder returned shape {tuple(u.shape)}, but must return a field "
                f"({c.shape[0]}, X, Y, Z, channels)."
            )
        u = torch.cat([u, c[:, None, None, None].expand(*u.shape[:4], -1)], 4)
        return self.lifting(u, **self._keywords("lifting", c))

    def _decode(self, v: Tensor, c: Tensor, geometry: EqGINOGeometry) -> Tensor:
        """The lifted field through the blocks, the decoder and the projection."""
        targets = geometry.sources if geometry.targets is None else geometry.targets
        project = partial(self.projection, **self._keywords("projection", c, geometry.target_batch))
        blocks = [(block, self._keywords(str(i), c)) for i, block in enumerate(self.blocks)]
        if not is_standard(self.decoder):
            v = through_blocks(blocks, v)
            return project(call(self.decoder, targets, v, self._keywords("decoder", c)))
        v = blocks_at_nodes(blocks, v, targets.nodes, self.decoder.lattice.shape)
        if isinstance(self.projection, MLP):
            return self.decoder.from_nodes(targets, v, then=self.projection)
        return project(self.decoder.from_nodes(targets, v))
