"""Radial bases and cutoffs, local frames and heads, and a shape's weights, normals and pose."""

from ._frames import PublishedFrame, SmoothFrame
from ._harmonics import SolidHarmonics
from ._head import LocalFrameHead
from ._pose import Pose, pose
from ._radial import GaussianBasis, PolynomialBasis, RadialBasis, SinusoidalEmbedding, smooth_cutoff
from ._surface import estimate_curvature, estimate_normals, principal_direction
from ._weights import estimate_weights

__all__ = [
    "GaussianBasis",
    "LocalFrameHead",
    "PolynomialBasis",
    "Pose",
    "PublishedFrame",
    "RadialBasis",
    "SinusoidalEmbedding",
    "SmoothFrame",
    "SolidHarmonics",
    "estimate_curvature",
    "estimate_normals",
    "estimate_weights",
    "pose",
    "principal_direction",
    "smooth_cutoff",
]
