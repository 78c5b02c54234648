"""Whether the parts of a SteerableGINO fit together, and how any of them is called."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..._interface import interface, layer_irreps
from ...nn import Embedding
from ...nn._perceptron import scalars_and_vectors
from ._correction import described_irreps


@dataclass(frozen=True)
class Fit:
    """What passes between the parts."""

    descriptor_width: int  # the columns of the features that the descriptor reads: all or none
    described_scalars: int
    anchors: int
    prior_reads_features: bool
    guess: Irreps  # the prior's output
    irreps_described: Irreps
    embeds_description: bool
    state_scalars: int  # of the head's input
    state_width: int
    irreps_out: Irreps


def fit_parts(
    irreps_in: Irreps,
    conditions: int,
    spins: int,
    descriptor: nn.Module,
    prior: nn.Module | None,
    embedding: nn.Module,
    blocks: Iterable[nn.Module],
    head: nn.Module,
) -> Fit:
    """Refuse any part that does not take the irreps that it would get."""
    nothing = Irreps("")
    reads, described = _part_irreps(descriptor, "The descriptor", nothing, irreps_in)
    scalars, vectors = scalars_and_vectors(described)
    anchors, prior_reads, guess = getattr(descriptor, "anchors", min(vectors, 1)), 0, nothing
    if prior is not None:
        prior_reads, guess = _part_irreps(prior, "The prior", nothing, irreps_in)
        if list(prior.parameters()):
            raise ValueError(
                "The prior has learned weights, but runs once a shape. Make it a block."
            )
    description = description_irreps(described, guess, anchors, conditions, irreps_in)
    values = irreps_in + Irreps("1e") * spins
    if isinstance(embedding, Embedding):
        _matching(embedding.irreps_in, "The embedding expects", values)
        _matching(embedding.description, "The embedding expects the description", description)
        whole, state = 1, embedding.irreps_out
    else:
        whole, state = _part_irreps(embedding, "The embedding", values, description + values)
    for i, block in enumerate(blocks):
        state = _part_irreps(block, f"Block {i}", state)[1]
    if prior is not None:
        scalars_and_vectors(state)  # its gates read the scalars
    return Fit(
        reads * irreps_in.dim,
        scalars,
        anchors,
        bool(prior_reads),
        guess,
        description + values,
        bool(whole),
        state.count("0e"),
        state.dim,
        _part_irreps(head, "The head", state)[1],
    )


def _part_irreps(part: Any, name: str, *offered: Irreps) -> tuple[int, Irreps]:
    """Which of the ``offered`` irreps a layer on points takes, and what it returns."""
    maps = interface(part).maps
    if maps is None or not set(maps) <= {"any", "points"}:
        raise ValueError(
            f"{name} ({type(part).__name__}) does not map features on points to features on "
            "points. Pass a pointwise layer, or one that is called as layer(pos, features)."
        )
    takes, gives = layer_irreps(part, offered[0], name)
    return _matching(takes, f"{name} ({type(part).__name__}) expects", *offered), gives


def _matching(irreps: Irreps, claim: str, *offered: Irreps) -> int:
    """Which of the ``offered`` irreps equal ``irreps``."""
    for i, other in enumerate(offered):
        if irreps.simplify() == other.simplify():
            return i
    listed = " or ".join(f"'{other.simplify()}'" for other in offered)
    raise ValueError(f"{claim} '{irreps}', but would get {listed}. Build it for those irreps.")


def description_irreps(
    described: Irreps, guess: Irreps, anchors: int, conditions: int, irreps_in: Irreps
) -> Irreps:
    irreps = described + described_irreps(guess, anchors)
    return Irreps(
        f"{irreps.count('0e') + conditions}x0e + {irreps.count('1o') + irreps_in.count('0e')}x1o"
    )


def names_normals(part: nn.Module) -> bool:
    """Whether a layer that declares nothing has an argument for normals."""
    return not hasattr(part, "keywords") and "normals" in interface(part).keywords


def call(part: Any, pos: Tensor, features: Tensor | None, offered: dict[str, Any]) -> Tensor:
    """Call any layer, with those of the ``offered`` keywords that it takes."""
    _, keywords, reads_points = interface(part)
    unused = {"normals": "uses_normals", "directions": "directions", "conditions": "conditions"}
    given = {
        name: offered[name]
        for name in keywords
        if offered.get(name) is not None
        and (name not in unused or getattr(part, unused[name], True))
    }
    if not reads_points:
        return part(features, **given)
    if "pos" in keywords:
        return part(features, pos=pos, **given)
    return part(pos, features if features is not None and features.shape[1] else None, **given)
