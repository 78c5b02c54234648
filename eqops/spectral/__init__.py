"""Operators on grids that act on Fourier modes."""

from ._block import FourierBlock
from ._blur import GaussianBlur
from ._calculus import Curl, Divergence, Gradient, InverseLaplacian, Laplacian, LerayProjection
from ._conv import IsotropicSpectralConv, SteerableSpectralConv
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
    "Laplacian",
    "LerayProjection",
    "OrbitPartition",
    "PublishedFourierBlock",
    "Resample",
    "SplineProfile",
    "SteerableSpectralConv",
    "orbit_partition",
]
