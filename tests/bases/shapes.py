"""Clouds whose moments tie, or nearly do."""

import torch


def box(*sides, count=5):
    grid = torch.cartesian_prod(*[torch.linspace(-0.5, 0.5, count, dtype=torch.float64)] * 3)
    return grid[grid.abs().amax(1) == 0.5] * torch.tensor(sides, dtype=torch.float64)


def cylinder(height=3.0):
    angle = torch.arange(24, dtype=torch.float64) * torch.pi / 12
    angle, z = torch.cartesian_prod(angle, torch.linspace(0, height, 5, dtype=torch.float64)).T
    return torch.stack([angle.cos(), angle.sin(), z], 1)


def sphere(count=300):
    i = torch.arange(count, dtype=torch.float64)
    z, angle = 1 - (2 * i + 1) / count, i * torch.pi * (3 - 5**0.5)
    return torch.stack([(1 - z**2).sqrt() * angle.cos(), (1 - z**2).sqrt() * angle.sin(), z], 1)


TIED = {
    "cube": box(1, 1, 1),
    "near cube": box(1, 1.001, 1.002),
    "slab": box(2, 2, 1),
    "square": box(1, 1, 0),
    "cylinder": cylinder(),
    "disc": cylinder(0.1),
    "sphere": sphere(),
}
