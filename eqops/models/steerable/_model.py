"""SteerableGINO: features stay on the points, and messages pass through a posed lattice."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..._interface import POINT_KEYWORDS, interface
from ...graph import Deflection, LatticeBlock, ShapeDescriptor, check_inputs
from ...graph._cloud import DefaultWeights
from ...graph._posed_lattice import (
    check_resolution,
)
from ...nn import Embedding, Polynomial, Sequential, VectorPerceptron, irrep_columns
from ...spectral import GaussianBlur
from ._correction import Correction
from ._geometry import SteerableGeometry, join, subset
from ._parts import description_irreps, fit_parts, names_normals
from ._prediction import Prediction
from ._preparation import check_same_features, checked_geometry, geometry_of, with_description
from ._settings import NARROWEST, check_sizes, gaussian_widths, learning_rate, settings_for

_FACES_RESOLUTION = 7.0


class SteerableGINO(nn.Module):
    r"""A global operator on points that is equivariant under rotation, reflection and translation.

    .. math::
        (x, f) \xrightarrow{\text{descriptor}} \cdot \xrightarrow{\text{embedding}} (s, v)
        \xrightarrow{\text{blocks}} (s, v) \xrightarrow{\text{head}} y

    Each point has scalars and vectors. A block averages some of them over the shape, through a
    lattice laid along the shape's axes, and updates each point from those averages and their
    gradients. The network never sees the axes, so it is equivariant under E(3) in one pass, at a
    cost linear in the points. Make the standard model with :meth:`build`.

    Any pointwise layer, or any layer that is called as ``layer(pos, features, ...)``, can be a
    part if its irreps fit. Others are refused here.

    Parameters
    ----------
    irreps_in : Irreps or str
    descriptor : Module
        From the features, or from nothing, to scalars (``0e``) and then vectors (``1o``). The
        standard one is :class:`~eqops.graph.ShapeDescriptor`.
    embedding : Module
        Takes the features and then any axial directions. An :class:`~eqops.nn.Embedding` also
        gets the description: the descriptor's output, the prior's, the conditions, and a vector to
        the landmark of each scalar feature. Another layer gets it before the features if it takes
        the model's ``irreps_described``.
    blocks : iterable of Module
        The standard ones are :class:`~eqops.graph.LatticeBlock`.
    head : Module
    resolution : float
        Cells in one size (root-mean-square radius) of a shape.
    conditions : int
    prior : Module, optional
        A rough answer, from the features or from nothing, with no learned weights: for example
        :class:`~eqops.graph.ElasticPrior` or :class:`~eqops.graph.FlowPrior`. The network sees
        it, and the output is a gated copy of it plus the head's correction.
    prior_scale : sequence of float, optional
        The typical root mean square of each of the prior's channels. By default each shape's own,
        which discards the prior's amplitude.
    default_weights : {"estimated", "equal"}
        What stands in for missing ``weights``.

    Examples
    --------
    >>> model = SteerableGINO.build("0e + 1o", "0e + 1o + 2e", directions=1, resolution=4)
    >>> pos, features, flow = torch.randn(100, 3), torch.randn(100, 4), torch.eye(3)[None, :1]
    >>> model(pos, features, directions=flow).shape
    torch.Size([100, 9])
    """

    maps, group = ("points", "points"), "E3"
    geometry_dtype = torch.float64
    weight_decay = 0.1
    marks: Tensor
    spins: Tensor

    def __init__(
        self,
        irreps_in: Irreps | str,
        descriptor: nn.Module,
        embedding: nn.Module,
        blocks: Iterable[nn.Module],
        head: nn.Module,
        *,
        resolution: float,
        conditions: int = 0,
        prior: nn.Module | None = None,
        prior_scale: Sequence[float] | None = None,
        default_weights: DefaultWeights = "estimated",
    ) -> None:
        super().__init__()
        check_resolution(resolution)
        if default_weights not in ("estimated", "equal"):
            raise ValueError(f"default_weights={default_weights!r} must be 'estimated' or 'equal'.")
        self.irreps_in = irreps_in = Irreps(irreps_in)
        self.descriptor: Any = descriptor
        self.embedding: Any = embedding
        self.blocks: Any = nn.ModuleList(blocks)
        self.head: Any = head
        self.prior, self.resolution, self.conditions = prior, resolution, conditions
        self.default_weights, self.smooth = default_weights, getattr(descriptor, "smooth", False)
        self.directions = getattr(descriptor, "directions", None)
        parts = [
            part for part in (descriptor, prior, embedding, *self.blocks, head) if part is not None
        ]
        self.uses_normals = any(
            getattr(part, "uses_normals", names_normals(part)) for part in parts
        )
        self.uses_faces = prior is not None and "faces" in interface(prior).keywords
        self.keywords = (*POINT_KEYWORDS, *["faces"] * self.uses_faces)
        self.register_buffer("marks", irrep_columns(irreps_in, "0e")[:, 0], persistent=False)
        spins = torch.tensor(getattr(descriptor, "spins", []), dtype=torch.long)
        self.register_buffer("spins", spins, persistent=False)

        self.fit = fit_parts(
            irreps_in, conditions, len(spins), descriptor, prior, embedding, self.blocks, head
        )
        self.irreps_out, self.irreps_described = self.fit.irreps_out, self.fit.irreps_described
        self.prepare_takes_features, guess = self.fit.prior_reads_features, self.fit.guess
        self.learning_rate = learning_rate(self.fit.state_scalars, len(self.blocks))
        # How closely training fills large faces with points. A prior sees the faces themselves.
        self.spacing = 1 / (min(resolution, _FACES_RESOLUTION) if self.uses_faces else resolution)
        self.correction: Correction | None = None
        if prior is not None:
            self.correction = Correction(
                guess, self.irreps_out, self.fit.state_scalars, self.fit.anchors, prior_scale
            )
        elif prior_scale is not None:
            raise ValueError("prior_scale was passed without a prior. Pass both, or neither.")
        self.smoothing = None
        if self.smooth:
            inputs = f"{irreps_in.dim + 3 * self.uses_normals + guess.dim}x0e"
            blurs = {
                "density": GaussianBlur("0e", [NARROWEST]),
                "inputs": GaussianBlur(inputs, [NARROWEST]),
            }
            self.smoothing = nn.ModuleDict(blurs)
        fixed = descriptor if type(descriptor) is ShapeDescriptor else None, prior
        scale = prior_scale and list(prior_scale)
        settings = f"{resolution:g}, {default_weights}, {self.uses_normals}, {fixed}, {scale}"
        self.settings = hashlib.sha256(settings.encode()).hexdigest()[:16]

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
        faces: Tensor | None = None,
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
            there. If you know them, append those points to ``pos`` with weight zero instead. A
            smooth model also takes queries with prepared geometry.
        faces : Tensor, optional
            ``(F, 3)`` triangles of the surface, for a prior that takes them.
        """
        given = {"directions": directions, "weights": weights, "normals": normals, "batch": batch}
        asked = {"query": query, "query_batch": query_batch}
        if isinstance(pos, Tensor):
            geometry = geometry_of(self, pos, features, faces, given, asked)
        else:
            geometry = checked_geometry(self, pos, given | {"faces": faces}, query, query_batch)
        seen = geometry.points.features
        features, conditions = check_inputs(self, features, conditions, seen, geometry.shapes)
        if self.prepare_takes_features and not isinstance(pos, Tensor):
            check_same_features(features, seen)
        if consumed := list(getattr(self.prior, "consumed", ())):
            features = features.index_fill(1, self.marks.new_tensor(consumed), 0)
        geometry = geometry._replace(points=geometry.points._replace(features=features))
        return Prediction(self, geometry, conditions).run()

    def prepare(
        self,
        pos: Tensor,
        features: Tensor | None = None,
        *,
        directions: Tensor | None = None,
        weights: Tensor | None = None,
        normals: Tensor | None = None,
        batch: Tensor | None = None,
        query: Tensor | None = None,
        query_batch: Tensor | None = None,
        faces: Tensor | None = None,
    ) -> SteerableGeometry:
        """Do the checks, pose and describe each shape, and solve the prior.

        The result serves any weights of this model. ``features`` are needed only by a prior that
        reads them. ``model(geometry, features, conditions=c)`` then runs under
        ``torch.compile(fullgraph=True)`` and ``torch.export``.
        """
        if features is not None and not self.prepare_takes_features:
            raise ValueError("prepare does not use the features here. Pass them to the call.")
        given = {"directions": directions, "weights": weights, "normals": normals, "batch": batch}
        geometry = geometry_of(
            self, pos, features, faces, given, {"query": query, "query_batch": query_batch}
        )
        return with_description(self, geometry)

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
        typical_size: float = 1.0,
        weight: float = 1.0,
        sensitivity: float = 1.0,
        width: int = 64,
        depth: int = 4,
        channels: int = 8,
        vectors: int = 1,
        near: int | None = None,
        normalize: bool = True,
        deflection: bool = True,
        soft_ends: bool = True,
        smooth: bool = False,
        prior: nn.Module | None = None,
        prior_scale: Sequence[float] | None = None,
        default_weights: DefaultWeights = "estimated",
        size: float | None = None,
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
        resolution, typical_size, weight, sensitivity : float
            Cells in one size of a shape; a typical shape's size and total weight; and how strongly
            departures from those enter. :meth:`settings_for` chooses all four from data.
        width, depth : int
            Each point's scalars (it has a quarter as many vectors), and the number of blocks.
        channels, vectors, near, normalize
            See :class:`~eqops.graph.LatticeBlock`. ``near`` is 16, or 0 in a smooth model.
        deflection, soft_ends : bool
            Whether the :class:`~eqops.graph.ShapeDescriptor` has them.
        smooth : bool
            Whether the output has two continuous derivatives in the queries, as a physics-informed
            loss needs. Each point then sees the inputs averaged over about a cell. Otherwise a
            second derivative by the queries raises.
        prior, prior_scale, default_weights
            See the class.
        size : float, optional
            Another name for ``typical_size``.
        """
        descriptor = ShapeDescriptor(
            f"{directions}x1o" if isinstance(directions, int) else directions,
            gaussian_widths(resolution),
            normals=normals,
            deflection=Deflection() if deflection else None,
            size=typical_size if size is None else size,
            weight=weight,
            sensitivity=sensitivity,
            soft_ends=soft_ends,
            smooth=smooth,
        )
        near = 16 * (not smooth) if near is None else near
        check_sizes(width, depth, conditions, channels=channels, vectors=vectors, near=near)
        irreps_in, state, hidden = (
            Irreps(irreps_in),
            f"{width}x0e + {width // 4}x1o",
            3 * width // 2,
        )
        guess = Irreps(getattr(prior, "irreps_out", ""))
        embedding = Embedding(
            irreps_in + Irreps("1e") * len(descriptor.spins),
            state,
            description=description_irreps(
                descriptor.irreps_out, guess, descriptor.anchors, conditions, irreps_in
            ),
            anchors=descriptor.anchors,
            hidden=hidden,
        )
        sent: Any = {"channels": channels, "vectors": vectors, "near": near, "normalize": normalize}
        gain = 0.3 * min(1, 4 / depth) ** 0.5  # so that the sum of the first updates keeps its size
        blocks = [
            LatticeBlock(state, gaussian_widths(resolution), hidden=hidden, gain=gain, **sent)
            for _ in range(depth)
        ]
        copies = max(width // 4, Irreps(irreps_out).num_irreps)
        last = VectorPerceptron(
            state, f"{copies}x0e + {copies}x1o", hidden=hidden, gain=0.2, normalize=normalize
        )
        head = Sequential(last, Polynomial(last.irreps_out, irreps_out))
        rest: Any = {"prior": prior, "prior_scale": prior_scale, "default_weights": default_weights}
        return cls(
            irreps_in,
            descriptor,
            embedding,
            blocks,
            head,
            resolution=resolution,
            conditions=conditions,
            **rest,
        )

    settings_for = staticmethod(settings_for)
    join = staticmethod(join)
    subset = staticmethod(subset)
