"""The rotations that training draws from and evaluation runs through."""

import math

import torch
from torch import Tensor

from ..groups import cube_rotations, random_rotation, rotation_about

_RANDOM = 8


def rotations(kind: str, generator: torch.Generator) -> Tensor:
    """All the rotations of a finite ``kind``, or eight random ones, as ``(n, 3, 3)``.

    The kinds with ``axis`` rotate about one coordinate axis at a time, as EqGINO's authors do.
    """
    if kind == "cube":
        return cube_rotations()
    if kind == "axis":  # the ten that keep an axis
        return cube_rotations()[cube_rotations().diagonal(0, 1, 2).amax(1) == 1]
    if kind == "any":
        return random_rotation(_RANDOM, generator=generator)
    if kind == "any-axis":
        axes = torch.eye(3)[torch.randint(3, (_RANDOM,), generator=generator)]
        angles = (math.tau * torch.rand(_RANDOM, generator=generator)).tolist()
        return torch.stack(list(map(rotation_about, axes, angles)))
    raise ValueError(f"rotate is {kind!r}, but must be cube, any, axis or any-axis.")
