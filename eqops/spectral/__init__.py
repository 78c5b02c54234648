"""Operators on grids that act on Fourier modes."""

from ._conv import IsotropicSpectralConv, SteerableSpectralConv
from ._orbits import OrbitPartition, orbit_partition
from ._profiles import GaussianProfile, SplineProfile
from ._published import PublishedFourierBlock

__all__ = [
    "GaussianProfile",
    "IsotropicSpectralConv",
    "OrbitPartition",
    "PublishedFourierBlock",
    "SplineProfile",
    "SteerableSpectralConv",
    "orbit_partition",
]
