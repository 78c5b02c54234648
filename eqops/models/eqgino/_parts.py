"""Whether some modules fit together as an EqGINO."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

from e3nn.o3 import Irreps
from torch import nn

from ..._interface import interface, layer_irreps
from ...bases import LocalFrameHead
from ...spectral import OrbitPartition

_CALLS = {
    ("points", "grid"): "part(pos, features) and return a field (shapes, X, Y, Z, channels)",
    ("grid", "grid"): "part(field) and return a field",
    ("grid", "points"): "part(pos, field) and return (points, channels)",
    ("any", "any"): "part(x) on the last axis",
}


def check_parts(
    encoder: nn.Module,
    lifting: nn.Module,
    blocks: Sequence[nn.Module],
    decoder: nn.Module,
    projection: nn.Module,
    head: nn.Module | None,
) -> tuple[Irreps, int, Irreps]:
    """Return the encoder's irreps in, the number of conditions, and the model's irreps out."""
    _check_call(encoder, "The encoder", ("points", "grid"))
    irreps_in, encoded = layer_irreps(encoder, None, "The encoder")
    _check_call(lifting, "The lifting", ("grid", "grid"))
    expected, current = layer_irreps(lifting, encoded, "The lifting")
    conditions = max(expected.dim - encoded.dim, 0)
    given = encoded + Irreps(f"{conditions}x0e")
    _check_irreps(_as_scalars(given), _as_scalars(expected), "The lifting")

    later = [(x, f"Block {i}", ("grid", "grid")) for i, x in enumerate(blocks)]
    later += [(decoder, "The decoder", ("grid", "points"))]
    later += [(projection, "The projection", ("any", "any"))]
    if head is not None and not takes_frame(head):
        later += [(head, "The head", ("any", "any"))]
    for part, name, maps in later:
        _check_call(part, name, maps)
        expected, produced = layer_irreps(part, current, name)
        _check_irreps(current, expected, name)
        current = produced
    if head is not None and takes_frame(head):
        expected, produced = layer_irreps(head, None, "The head")
        _check_irreps(_as_scalars(current), _as_scalars(expected), "The head")
        current = produced
    _check_lattices(encoder, decoder, blocks)
    return irreps_in, conditions, current


def takes_frame(head: nn.Module | None) -> bool:
    """Whether a head is called ``head(x, first, second)``, with the two fields of a frame."""
    if head is None or isinstance(head, LocalFrameHead):
        return head is not None
    return interface(head).keywords[:2] == ("first", "second")


def _check_call(part: Any, name: str, maps: tuple[str, str]) -> None:
    if not isinstance(part, nn.Module):
        raise TypeError(
            f"{name} is {part!r}, but EqGINO takes modules. For irreps, call EqGINO.build."
        )
    declared, keywords, reads_points = interface(part)
    fits = declared in (maps, ("any", "any")) and reads_points == ("points" in maps)
    offered = {k: None for k in keywords if k in ("conditions", "weights", "batch")}
    try:
        signature(part.forward).bind(*[None] * (1 + reads_points), **offered)
    except TypeError:
        fits = False
    except ValueError:  # a scripted module may have no signature
        pass
    if not fits or "pos" in keywords:
        raise ValueError(
            f"{name} ({type(part).__name__}) cannot have that place: it must be called "
            f"{_CALLS[maps]}."
        )


def _check_irreps(given: Irreps, expected: Irreps, name: str) -> None:
    if given.simplify() != expected.simplify():
        raise ValueError(
            f"{name} expects {expected.simplify()}, but would get {given.simplify()}. Make them "
            "equal, or put a Linear between the two parts."
        )


def _as_scalars(irreps: Irreps) -> Irreps:
    """EqGINO's group has no reflections, so the published model reads pseudoscalars as scalars."""
    return Irreps([(copies, irrep if irrep.l else "0e") for copies, irrep in irreps])


def _check_lattices(encoder: nn.Module, decoder: nn.Module, blocks: Sequence[nn.Module]) -> None:
    one, other = (getattr(part, "lattice", None) for part in (encoder, decoder))
    if None not in (one, other) and one != other:
        raise ValueError(f"The encoder has {one}, but the decoder {other}. They must share it.")
    shape = getattr(one or other, "shape", None)
    for i, block in enumerate(blocks):
        orbits = getattr(getattr(block, "conv", block), "radial", None)
        if isinstance(orbits, OrbitPartition) and orbits.modes is None and shape:
            resampled = any(hasattr(earlier, "factor") for earlier in blocks[:i])
            if orbits.shape != shape and not resampled:
                raise ValueError(
                    f"Block {i} has orbits for a grid of shape {orbits.shape}, but the lattice "
                    f"has {shape}. Pass orbit_partition({shape})."
                )


def direction_irreps(directions: Irreps | str | int | None) -> Irreps | None:
    """A model's declared directions, each ``1o`` or ``1e``."""
    if directions is None:
        return None
    irreps = Irreps(f"{directions}x1o" if isinstance(directions, int) else directions)
    if any(irrep.l != 1 for _, irrep in irreps):
        raise ValueError(
            f"directions={irreps} are not vectors. Pass a count, or 1o or 1e for each."
        )
    return irreps


def feature_irreps(encoded: Irreps, constant: bool, heights: int, geometry_only: bool) -> Irreps:
    """What is left of the encoder's inputs, after the constant before and the heights after."""
    copies = [irrep for count, irrep in encoded for _ in range(count)]
    end = len(copies) - heights
    features = copies[constant:end]
    ours = copies[:constant] + copies[max(end, 0) :]
    if end < constant or any(irrep.l for irrep in ours) or (geometry_only and features):
        raise ValueError(
            f"The encoder takes {encoded}, but would get {int(constant)} scalar for the constant, "
            f"then {'no' if geometry_only else 'the'} features, then {heights} for the directions."
        )
    return Irreps([(1, irrep) for irrep in features]).simplify()
