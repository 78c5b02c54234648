"""Groups as matrices, and their action on points, features and grids."""

from ._actions import move_cells, transform_features, transform_grid, transform_points
from ._cartesian import irreps_to_tensor, six_to_tensor, tensor_to_irreps, tensor_to_six, von_mises
from ._coupling import clebsch_gordan, harmonic_irrep, harmonics
from ._finite import FiniteGroup, finite_group
from ._layout import join_irreps, split_irreps
from ._matrices import (
    cube_rotations,
    cube_symmetries,
    random_orthogonal,
    random_rotation,
    rotation_about,
)
from ._plane import as_irreps, ndim_of
from ._wigner import irrep_matrix, wigner_d

__all__ = [
    "FiniteGroup",
    "as_irreps",
    "clebsch_gordan",
    "cube_rotations",
    "cube_symmetries",
    "finite_group",
    "harmonic_irrep",
    "harmonics",
    "irrep_matrix",
    "irreps_to_tensor",
    "join_irreps",
    "move_cells",
    "ndim_of",
    "random_orthogonal",
    "random_rotation",
    "rotation_about",
    "six_to_tensor",
    "split_irreps",
    "tensor_to_irreps",
    "tensor_to_six",
    "transform_features",
    "transform_grid",
    "transform_points",
    "von_mises",
    "wigner_d",
]
