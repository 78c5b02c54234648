"""One call of SteerableGINO on prepared geometry: each part in turn, by its kind."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..._compute.dense import join
from ..._interface import interface
from ...graph import LatticeBlock, ShapeDescriptor
from ...graph._lattice_block import blurred_density, blurred_mean, fine_density
from ...graph._posed_lattice import of_shape
from ...nn import Embedding, Geometric, Sequential, VectorPerceptron
from ._geometry import Points, SteerableGeometry
from ._parts import call
from ._preparation import describe, needs_fine_lattice, shares_lattice
from ._sweeps import Piece, Stage, Sweeps

if TYPE_CHECKING:
    from ._model import SteerableGINO


class Prediction:
    """Features pass between stages as :class:`Geometric`, or flat after a layer of another kind."""

    def __init__(
        self, model: "SteerableGINO", geometry: SteerableGeometry, conditions: Tensor
    ) -> None:
        self.model, self.geometry, self.conditions = model, geometry, conditions
        self.sweeps = Sweeps(geometry, needs_fine_lattice(model), model.fit.state_width)
        self._masses: list[Tensor] = []
        self._densities: dict[tuple[float, ...], Tensor] = {}
        self._near_density: Tensor | None = None
        self._smoothed: Tensor | None = None

    def run(self) -> Tensor:
        try:
            return self._outputs()
        finally:  # the stages refer to this object, and such a cycle would keep every tensor alive
            self.sweeps.stages.clear()

    def _outputs(self) -> Tensor:
        model, add = self.model, self.sweeps.stages.append
        if model.smoothing is not None:
            self._smooth_inputs()
        self._describe()
        self._embed()
        for block in model.blocks:
            if shares_lattice(model, block):
                self._exchange(block)
            else:
                add(self._stage(block))
        head = model.head
        plain = type(head) is Sequential and not head.keywords and not head.reads_points
        last = self._own_head if plain and type(head[0]) is VectorPerceptron else self._stage(head)
        asked = self.geometry.has_queries
        pieces = self.sweeps.queries() if asked else self.sweeps.sources(last=True)
        return join([self._corrected(last(x, piece), x, piece) for x, piece in pieces])

    def _inputs(self, piece: Piece) -> Points:
        """The piece's points, with the features, normals and guess that the network sees there."""
        if "inputs" not in piece.notes:
            points, between, sources = piece.points, self.geometry.between, self.geometry.points
            known = sources.features, sources.normals, sources.guess
            values: Any = points.features, points.normals, points.guess
            if self._smoothed is not None:
                values = piece.sites.stencil.read(self._smoothed).split(
                    [x.shape[1] for x in known], 1
                )
            elif piece.asked and between is not None:
                near = type(between)(*(x[piece.rows] for x in between))
                values = [near.of(x) for x in known]
            piece.notes["inputs"] = points._replace(
                features=values[0], normals=values[1], guess=values[2]
            )
        return piece.notes["inputs"]

    def _smooth_inputs(self) -> None:
        """Make the inputs at the points into smooth fields, which queries read as points do."""
        blur: Any = self.model.smoothing
        points = self.geometry.points
        total: Any = 0
        for _, piece in self.sweeps.sources():
            values = [x[piece.rows] for x in (points.features, points.normals, points.guess)]
            values = [piece.sites.mass, *(x * piece.sites.mass for x in values)]
            total = total + piece.sites.stencil.spread(torch.cat(values, 1))
        mass = total[:, :1].reshape(*self.geometry.lattices.box.shape[:4], 1)
        density = blurred_density(blur["density"], mass)[0]
        self._smoothed = blurred_mean(blur["inputs"], total[:, 1:], density.reciprocal())

    def _describe(self) -> None:
        model, geometry, add = self.model, self.geometry, self.sweeps.stages.append
        kept = geometry.description

        def described(x: Tensor | None, piece: Piece) -> Geometric:
            if kept is not None and not piece.asked:
                return Geometric(kept.scalars[piece.rows], kept.vectors[piece.rows])
            return describe(model, geometry, self._inputs(piece), piece.sites, x)

        if type(model.descriptor) is not ShapeDescriptor:
            add(lambda _, piece: self._inputs(piece).features[:, : model.fit.descriptor_width])
            add(self._stage(model.descriptor))
        add(described)

    def _embed(self) -> None:
        model, geometry = self.model, self.geometry
        # Where each scalar input is strongest, such as the middle of a marked support.
        strength = geometry.points.features.index_select(1, model.marks).square()
        landmarks = geometry.means(geometry.points.offsets[..., None] * strength[:, None])
        landmarks = landmarks / (geometry.means(strength)[:, None] + 1e-6)
        spins = geometry.directions.index_select(1, model.spins).flatten(1)

        def embedded(description: Geometric, piece: Piece) -> Geometric | Tensor:
            offsets, batch, count = (
                piece.sites.offsets,
                piece.sites.batch,
                piece.sites.offsets.shape[0],
            )
            conditions, axial = (
                of_shape(x, batch).expand(count, -1) for x in (self.conditions, spins)
            )
            known = Geometric(conditions, of_shape(landmarks, batch) - offsets[..., None])
            values = torch.cat([self._inputs(piece).features, axial], 1)
            if isinstance(model.embedding, Embedding):
                return model.embedding(values, description.beside(known))
            if not model.fit.embeds_description:
                return values
            return torch.cat([description.beside(known).flat(), values], 1)

        self.sweeps.stages.append(embedded)
        if not isinstance(model.embedding, Embedding):
            self.sweeps.stages.append(self._stage(model.embedding))

    def _exchange(self, block: LatticeBlock) -> None:
        """Sum a block's messages over all the sources, and leave its update for the next sweep."""
        totals: list[Tensor] = []
        scalars = block.scalars
        count, key = 0 if self._masses else 1 + self.sweeps.fine, len(self.sweeps.stages)
        for x, piece in self.sweeps.sources():
            sites = piece.sites
            normalized = piece.notes[key] = block.normalized(_geometric(x, scalars))
            stencils: Any = (sites.stencil, sites.fine)[:count]
            sent = [*(s.spread(sites.mass) for s in stencils), *block.messages(normalized, sites)]
            totals = [a + b for a, b in zip(totals, sent, strict=True)] if totals else sent
        lattices, self._masses = self.geometry.lattices, self._masses or totals[:count]
        if count == 2:
            self._near_density = fine_density(totals[1], lattices)
        if block.widths not in self._densities:
            mass = self._masses[0].view(*lattices.box.shape[:4], 1)
            self._densities[block.widths] = blurred_density(block.density_blur, mass)[0]
        averages = block.averages(totals[count:], self._densities[block.widths], self._near_density)

        def updated(x: Any, piece: Piece) -> Geometric:
            return block.update(
                _geometric(x, scalars), piece.sites, averages, piece.notes.pop(key, None)
            )

        self.sweeps.stages.append(updated)

    def _stage(self, part: nn.Module) -> Stage:
        """Any layer. One that takes more than each point's features gets the cloud whole."""
        geometry, (_, keywords, reads_points) = self.geometry, interface(part)
        if not reads_points and not keywords:
            return lambda x, _: part(_flat(x))
        points, queries = geometry.points, geometry.queries
        x = join([_flat(x) for x, _ in self.sweeps.sources()])
        offered = {
            "conditions": self.conditions if self.conditions.shape[1] else None,
            "directions": geometry.directions if geometry.directions.shape[1] else None,
            "weights": points.weights,
            "normals": points.normals if points.normals.shape[1] else None,
            "batch": geometry.batch_of(points),
        }
        outputs = [call(part, points.pos, x, offered)]
        if queries is not None and "query" in keywords:
            offered |= {"query": queries.pos, "query_batch": geometry.batch_of(queries)}
            outputs.append(call(part, points.pos, x, offered))
        elif queries is not None and not reads_points and not {"weights", "normals"} & {*keywords}:
            x = join([_flat(x) for x, _ in self.sweeps.queries()])
            outputs.append(
                call(part, queries.pos, x, offered | {"batch": geometry.batch_of(queries)})
            )
        elif queries is not None:
            raise ValueError(
                f"query was passed, but the part {type(part).__name__} cannot answer at other "
                "points. Append them to pos with weight zero instead."
            )
        return lambda _, piece: outputs[piece.asked][piece.rows]

    def _own_head(self, x: Any, piece: Piece) -> Tensor:
        first, *rest = self.model.head.layers
        y = first.mix(_geometric(x, self.model.fit.state_scalars)).flat()
        for layer in rest:
            y = layer(y)
        return y

    def _corrected(self, y: Tensor, x: Any, piece: Piece) -> Tensor:
        if self.model.correction is None:
            return y
        amplitudes = of_shape(self.geometry.amplitudes, piece.sites.batch)
        scalars = _geometric(x, self.model.fit.state_scalars).scalars
        return self.model.correction(y, scalars, self._inputs(piece).guess, amplitudes)


def _geometric(x: Geometric | Tensor, scalars: int) -> Geometric:
    return Geometric.split(x, scalars) if isinstance(x, Tensor) else x


def _flat(x: Geometric | Tensor) -> Tensor:
    return x if isinstance(x, Tensor) else x.flat()
