"""Faults that only some elements show, ties, and other groups."""

import math

import torch
from torch import nn

from eqops.testing import Features, FiniteGroup, Grid, Points, Scalars, Vectors
from tests.testing.zoo.base import (
    Entry,
    Pull,
    broken,
    centred,
    cube_points,
    first_axis,
    inconclusive,
    length,
    on_grid,
    on_points,
    on_vectors,
    symmetric_conv,
)


def _twisted(v, eps):
    return v + eps * torch.linalg.cross(v, v.roll(1, 0))


def chiral_under_rotations(eps):
    return on_vectors(lambda v: _twisted(v, eps), group="SO3")


def chiral_under_mirrors(eps):
    return broken(on_vectors(lambda v: _twisted(v, eps)))


def axial_output(eps):
    return on_points(
        lambda p: torch.linalg.cross(centred(p), centred(p).roll(1, 0)), Vectors(axial=True)
    )


def moved_points(eps):
    return on_points(nn.Sequential(Pull(), Pull()), Points(), "E3 + permutations")


def points_that_leak_the_origin(eps):
    return broken(on_points(lambda p: p * (1 + eps), Points()))


def fault_under_translation_only(eps):
    return broken(on_points(lambda p: centred(p) + eps * p, group="SE3"))


def cubic_under_the_cube(eps):
    return on_vectors(lambda v: v**3, group="Oh")


def cubic_under_rotations(eps):
    return broken(on_vectors(lambda v: v + eps * v**3, group="SO3"))


def fault_near_a_pole(eps):
    return broken(on_vectors(lambda v: v * (1 + eps * (v[:, 2:] / length(v) > 0.999)), rows=1))


def fault_for_one_cube_element(eps):
    v = torch.randn(5, 3)
    flipped = v * torch.tensor([1, -1, -1])
    return broken(
        Entry(lambda x: x * (1 + eps * torch.equal(x.to(v), flipped)), v, "1o", "1o", "O")
    )


def _neighbours(pos):
    return (pos[:, None] - pos).square().sum(-1).topk(4, largest=False).indices


def nearest_neighbours(eps):
    return on_points(lambda p: p[_neighbours(p)].mean(1) - p)


def nearest_neighbours_with_ties(eps):
    return broken(on_points(lambda p: p[_neighbours(p)].mean(1) - p, pos=cube_points()))


def hard_cutoff(eps):
    return on_points(lambda p: ((p[:, None] - p) * (length(p[:, None] - p) < 1.5)).sum(1))


def box_shaped_cutoff(eps):
    return broken(on_points(lambda p: ((p[:, None] - p).abs().amax(-1) < 1.5).sum(1), "0e"))


def _main_axis(pos):
    axis = torch.linalg.eigh(centred(pos).T @ centred(pos)).eigenvectors[:, -1]
    return (centred(pos) @ axis).abs()


def principal_axis(eps):
    return on_points(_main_axis, "0e")


def principal_axis_of_a_cube(eps):
    return broken(on_points(_main_axis, "0e", pos=cube_points()))


def integer_labels(eps):
    return on_points(lambda p: length(centred(p)).argmax(), "0e")


def wrong_boolean_mask(eps):
    return broken(on_points(lambda p: centred(p)[:, 0] > 0, Scalars()))


def order_dependent(eps):
    return broken(on_points(lambda p: centred(p) + eps * (p - p[0]), group="permutations"))


def _sixfold(v):
    return torch.complex(v[:, 0], v[:, 1]).pow(6).real


def hexagonal(eps):
    c, s = math.cos(math.pi / 3), math.sin(math.pi / 3)
    return on_vectors(_sixfold, "0e", FiniteGroup([[[c, -s], [s, c]]]))


def hexagonal_under_c4(eps):
    return broken(on_vectors(_sixfold, "0e", FiniteGroup([[[0, -1], [1, 0]]])))


def points_in_a_plane(eps):
    return on_points(lambda p: centred(p) * length(centred(p)), group="E2", pos=torch.randn(9, 2))


def channels_first_vectors(eps):
    spec = Features("1o", channel_dim=1)
    return Entry(lambda v: v * v.norm(dim=1, keepdim=True), torch.randn(2, 3, 7), spec, spec, "O3")


def symmetric_convolution(eps):
    return on_grid(symmetric_conv(), group="Oh + shifts")


def convolution_with_one_wrong_tap(eps):
    conv = symmetric_conv()
    conv.weight.data[0, 0, 0, 1, 1] += 3 * eps
    return broken(on_grid(conv))


def zero_padding_under_shifts(eps):
    return broken(on_grid(symmetric_conv(padding_mode="zeros"), group="shifts"))


def box_that_is_not_a_cube(eps):
    return on_grid(symmetric_conv(), (2, 2, 4, 5, 6))


def square_convolution(eps):
    return on_grid(symmetric_conv(ndim=2), (1, 2, 7, 7), group="D4")


def plain_square_convolution(eps):
    return broken(on_grid(nn.Conv2d(2, 2, 3, padding=1), (1, 2, 7, 7), group="O"))


def pooling_of_even_grid(eps):
    return on_grid(nn.MaxPool3d(2), group="Oh + shifts")


def pooling_of_odd_grid(eps):
    return broken(on_grid(nn.AvgPool3d(2), (1, 2, 7, 7, 7)))


def _gradient(f, central=True):
    return torch.cat([f.roll(-1, d) - (f.roll(1, d) if central else f) for d in (2, 3, 4)], 1)


def central_differences(eps):
    return on_grid(_gradient, (1, 1, 5, 5, 5), "0e", "1o")


def slightly_one_sided_differences(eps):
    return broken(
        on_grid(lambda f: _gradient(f) + eps * _gradient(f, False), (1, 1, 5, 5, 5), "0e", "1o")
    )


def _fourier_filter(f, per_side):
    sides = f.shape[2:]
    k = torch.meshgrid(
        *[torch.fft.fftfreq(n, dtype=f.dtype) * (n if per_side else 1) for n in sides],
        indexing="ij",
    )
    weight = 1 / (1 + k[0] ** 2 + k[1] ** 2 + k[2] ** 2 * (1.01 if per_side else 1))
    return torch.fft.ifftn(torch.fft.fftn(f, dim=(2, 3, 4)) * weight, dim=(2, 3, 4)).real


def fourier_filter(eps):
    return on_grid(lambda f: _fourier_filter(f, False), (1, 2, 4, 6, 8))


def stretched_fourier_filter(eps):
    return broken(on_grid(lambda f: _fourier_filter(f, True)))


def vector_field_with_fault(eps):
    field = torch.randn(1, 4, 4, 4, 3)
    return broken(Entry(lambda v: v + eps * first_axis(v), field, Grid("1o"), Grid("1o"), "O"))


def grid_under_all_rotations(eps):
    return inconclusive(on_grid(symmetric_conv(), group="SO3"))
