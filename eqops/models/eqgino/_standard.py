"""The parts of the standard EqGINO, and the sizes that are refused before memory is taken."""

from numbers import Integral
from typing import Any

from e3nn.o3 import Irreps
from torch import nn

from ...bases import LocalFrameHead, PublishedFrame, SmoothFrame, smooth_cutoff
from ...graph import DistanceKernel, GridToPoints, Lattice, PointsToGrid
from ...nn import MLP
from ...spectral import PublishedFourierBlock, orbit_partition

MOST_WEIGHTS = 2**28  # 1 GB, and 4 GB with gradients and an optimiser
MOST_FIELD_VALUES = 2**30  # over all blocks, for one shape
MOST_DEPTH = 256


def encoder_irreps(features: Irreps, constant: bool, directions: Irreps | None) -> Irreps:
    """The constant, the features, and a height along each direction."""
    if features.dim and features.lmax:
        raise ValueError(
            f"irreps_in={features} holds vectors or tensors, but the standard EqGINO's inputs are "
            "scalars. Pass their norms or dot products, or use SteerableGINO."
        )
    heights = Irreps([(copies, (0, -irrep.p)) for copies, irrep in directions or []])
    return Irreps("0e" * constant) + features + heights


def standard_parts(
    inputs: Irreps,
    outputs: Irreps,
    *,
    conditions: int,
    size: int,
    extent: float,
    radius: float,
    groups: int,
    width: int,
    depth: int,
    orbits: Any,
    smoothness: int,
    **integral: Any,
) -> tuple[nn.Module, nn.Module, list[nn.Module], nn.Module, nn.Module, nn.Module]:
    """The arguments of the constructor. The output gets ``smoothness`` derivatives, from 0 to 2."""
    _check_counts(size=(size, 2), groups=(groups, 1), width=(width, 1), depth=(depth, 1))
    _check_counts(conditions=(conditions, 0), irreps_out=(outputs.dim, 1))
    lattice = Lattice.cube(size, extent)
    dense = (4 + 4 * depth) * width**2 + 256 * outputs.dim
    dense += 2 * width * conditions + (2 * width + 80) * inputs.dim
    _check_size(lattice.count, width, depth, dense)
    modes = orbit_partition(size, orbits)
    _check_size(lattice.count, width, depth, dense + 2 * depth * modes.count * width**2 // groups)

    integral["cutoff"] = smooth_cutoff if smoothness else None
    integral["softness"] = lattice.spacing if smoothness == 2 else 0.0
    kernel_in, kernel_out = DistanceKernel(inputs.num_irreps), DistanceKernel(width, (512, 256))
    return (
        PointsToGrid(inputs, lattice, radius, kernel=kernel_in, **integral),
        MLP([inputs.dim + conditions, 2 * width, 2 * width, width]),
        [
            PublishedFourierBlock(width, modes, groups=groups, activation=i < depth - 1)
            for i in range(depth)
        ],
        GridToPoints(f"{width}x0e", lattice, radius, kernel=kernel_out, **integral),
        MLP([width, 256, outputs.dim]),
        LocalFrameHead(outputs, frame=SmoothFrame() if smoothness == 2 else PublishedFrame()),
    )


def _check_counts(**counts: tuple[object, int]) -> None:
    """Require that each ``(value, least)`` is a whole number from ``least``."""
    for name, (value, least) in counts.items():
        if not isinstance(value, Integral) or int(value) < least:
            raise ValueError(f"{name}={value!r} gives no model. Pass a whole number from {least}.")


def _check_size(nodes: int, width: int, depth: int, weights: int) -> None:
    """Refuse a model whose weights, or whose fields for one shape, no machine would train."""
    remedy = "Pass a smaller size, width or depth."
    if depth > MOST_DEPTH:
        raise ValueError(f"depth={depth} is over the limit of {MOST_DEPTH}. Pass fewer blocks.")
    if nodes * width * depth > MOST_FIELD_VALUES:
        raise ValueError(
            f"{nodes:,} nodes, width={width} and depth={depth} make fields of "
            f"{nodes * width * depth:,} values, but the limit is {MOST_FIELD_VALUES:,}. {remedy}"
        )
    if weights > MOST_WEIGHTS:
        raise ValueError(
            f"With width={width} and depth={depth} the model would have over {weights:,} weights, "
            f"but the limit is {MOST_WEIGHTS:,}. {remedy}"
        )
