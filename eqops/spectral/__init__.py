"""Operators on grids, in a plane or in space."""

from ._block import FourierBlock
from ._blur import GaussianBlur
from ._calculus import Curl, Divergence, Gradient, InverseLaplacian, Laplacian, LerayProjection
from ._conv import IsotropicSpectralConv, SteerableSpectralConv
from ._kernel_orbits import KernelOrbits
from ._local import SteerableGridConv
from ._orbits import OrbitPartition, orbit_partition
from ._profiles import GaussianProfile, SplineProfile
from ._published import PublishedFourierBlock
from ._resample import Resample

__all__ = [
    "Curl",
    "Divergence",
    "FourierBlock",
    "GaussianBlur",
    "GaussianProfile",
    "Gradient",
    "InverseLaplacian",
    "IsotropicSpectralConv",
    "KernelOrbits",
    "Laplacian",
    "LerayProjection",
    "OrbitPartition",
    "PublishedFourierBlock",
    "Resample",
    "SplineProfile",
    "SteerableGridConv",
    "SteerableSpectralConv",
    "orbit_partition",
]
