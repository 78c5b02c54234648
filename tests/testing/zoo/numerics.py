"""Scales, offsets, zeros, cancellation and precision."""

import torch
from e3nn import o3
from torch import nn

from eqops.testing import Features, Points, Tensors
from tests.testing.zoo.base import (
    Apply,
    Entry,
    Gate,
    Pull,
    broken,
    centred,
    chain,
    cube_points,
    first_axis,
    inconclusive,
    length,
    mlp,
    on_points,
    on_vectors,
)


def tiny_output(eps):
    return on_vectors(lambda v: 1e-25 * v * length(v))


def tiny_output_with_fault(eps):
    return broken(on_vectors(lambda v: 1e-25 * (v + eps * first_axis(v))))


def huge_output(eps):
    return on_vectors(lambda v: 1e25 * v * length(v))


def huge_output_with_fault(eps):
    return broken(on_vectors(lambda v: 1e25 * (v + eps * v.relu())))


def small_block_beside_large(eps):
    return on_vectors(lambda v: torch.cat([1e8 * length(v), 1e-4 * v], -1), "0e + 1o")


def small_wrong_block_beside_large(eps):
    return broken(
        on_vectors(lambda v: torch.cat([1e8 * length(v), 1e-4 * (v + eps)], -1), "0e + 1o")
    )


def small_wrong_copy_beside_large(eps):
    return broken(on_vectors(lambda v: torch.cat([1e6 * v, v + eps * v**2], -1), "2x1o"))


def large_constant(eps):
    return on_vectors(lambda v: 10 / eps + length(v), "0e")


def fault_under_large_constant(eps):
    return broken(on_vectors(lambda v: 10 / eps + length(v) + eps * v[:, :1], "0e"))


def pooled_large_constant(eps):
    return on_points(lambda p: 1e3 + centred(p).square().mean(), "0e")


def pooled_fault_under_large_constant(eps):
    return broken(
        on_points(lambda p: 1e3 + centred(p).square().mean() + eps * centred(p)[0, 0], "0e")
    )


def pooled_wide_output(eps):
    net = mlp(1, 32, 64)
    return on_points(lambda p: net(length(centred(p))).mean(0), "64x0e")


def one_wrong_row(eps):
    def fn(v):
        v[7, 0] *= 1 + eps
        return v

    return broken(on_vectors(fn, rows=5000))


def exact_zero_block(eps):
    return Entry(o3.Linear("1o", "1o + 2e"), torch.randn(9, 3), "1o", "1o + 2e", "O3")


def block_of_rounding_noise(eps):
    return on_vectors(lambda v: torch.cat([v, torch.linalg.cross(v, v * length(v))], -1), "1o + 1e")


def net_force_beside_forces(eps):
    return on_points(lambda p: (centred(p), centred(p).sum(0)), (Features("1o"), Features("1o")))


def symmetric_tensor(eps):
    return on_points(lambda p: (0.7 * centred(p)).T @ (centred(p) / 0.3), Tensors())


def tensor_with_wrong_parity(eps):
    return broken(on_points(lambda p: centred(p).T @ centred(p), Tensors(axial=True)))


def zero_by_symmetry(eps):
    return on_points(lambda p: (centred(p) * length(centred(p))).sum(0), pos=cube_points())


def chirality_hidden_by_flat_input(eps):
    def fn(p):
        return length(centred(p)) + torch.linalg.det(p[1:4] - p[0])

    return broken(on_points(fn, "0e", pos=torch.randn(12, 3) * torch.tensor([1, 1, 0])))


def fault_hidden_by_zero_input(eps):
    return broken(Entry(torch.relu, torch.zeros(8, 3), "1o", "1o", "SO3"))


def cancellation(eps):
    return on_vectors(lambda v: v * (1e3 + length(v)) - 1e3 * v)


def fault_under_cancellation(eps):
    return broken(on_vectors(lambda v: v * (1e4 + length(v)) - 1e4 * v + 3 * eps * first_axis(v)))


def far_from_the_origin(eps):
    return on_points(lambda p: centred(p) * length(centred(p)), pos=torch.randn(20, 3) + 1e4)


def microscopic_cloud(eps):
    return on_points(lambda p: centred(p) / length(centred(p)), pos=1e-9 * torch.randn(20, 3))


def steep_potential(eps):
    return on_points(lambda p: (torch.pdist(p) ** -12).sum(), "0e")


def nearly_coincident_points(eps):
    pos = torch.randn(12, 3)
    pos[6:] = pos[:6] + 3e-4 * torch.randn(6, 3)
    return on_points(lambda p: (p[6:] - p[:6]) / length(p[6:] - p[:6]), pos=pos)


def high_frequency(eps):
    return on_vectors(lambda v: (500 * length(v)).sin() * v)


def distances_by_matrix_product(eps):
    return on_points(lambda p: (-torch.cdist(p, p)).exp().sum(1), "0e", pos=torch.randn(40, 3))


def deep(eps):
    def step(v):
        return v + 0.15 * v.roll(1, 0) * (v * v.roll(2, 0)).sum(-1, keepdim=True).sin() / (
            1 + length(v)
        )

    return on_vectors(nn.Sequential(*[Apply(step)] * 40))


def ill_conditioned_solve(eps):
    def fn(v):
        return torch.linalg.solve(v[:2].T @ v[:2] + 1e-3 * torch.eye(3).to(v), v.T).T

    return on_vectors(fn)


def fault_that_looks_like_noise(eps):
    return broken(on_vectors(lambda v: v + eps * (v * (30 / eps)).sin()))


def rounded_coordinates(eps):
    return broken(on_points(lambda p: length(centred((p / eps / 4).round() * eps * 4)), "0e"))


def cast_to_float32_inside(eps):
    return on_vectors(lambda v: (v.float() * length(v.float())).to(v))


def fault_beside_a_cast(eps):
    return broken(on_vectors(lambda v: (v.float() * length(v.float())).to(v) + eps * v.abs()))


def bfloat16(eps):
    return Entry(Gate().bfloat16(), torch.randn(30, 3).bfloat16(), "1o", "1o", "O3")


def bfloat16_with_fault(eps):
    model = chain(gate=Gate(), act=nn.ReLU()).bfloat16()
    return broken(Entry(model, torch.randn(30, 3).bfloat16(), "1o", "1o", "O3"), "act")


def float16(eps):
    return Entry(Pull().half(), torch.randn(12, 3).half(), Points(), Points(), "E3")


def all_nan(eps):
    return broken(on_vectors(lambda v: v * torch.nan))


def nan_in_some_orientations(eps):
    return broken(on_vectors(lambda v: v + 0 * v[0, 0].sqrt()))


def all_zero(eps):
    return inconclusive(on_vectors(lambda v: 0 * v))


def constant_scalar(eps):
    return inconclusive(on_vectors(lambda v: length(v / length(v)), "0e"))


def constant_vector(eps):
    return broken(on_vectors(torch.ones_like))


def dead_head_beside_live_one(eps):
    return inconclusive(on_points(lambda p: (length(centred(p)), 0 * p), ("0e", "1o")))
