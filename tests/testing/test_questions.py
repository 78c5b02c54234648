"""Representations, faces, six components, and groups with an axis."""

import math

import pytest
import torch
from torch import nn

from eqops.groups import as_irreps, tensor_to_six
from eqops.testing import (
    Faces,
    Grid,
    Indices,
    Points,
    Representation,
    Tensors,
    Vectors,
    check_equivariance,
)
from tests.testing.zoo.base import centred, length


def verdicts(fn, args, *groups, **specs):
    reports = [
        check_equivariance(fn, args, group=g, samples=4, diagnose=False, **specs) for g in groups
    ]
    return [report.verdict for report in reports]


@pytest.mark.parametrize("order", ["vtk", "voigt", "abaqus", "openfoam"])
@pytest.mark.parametrize("engineering", [False, True])
def test_six_components(order, engineering):
    def strain(v):
        outer = v[:, :, None] * v[:, None]
        return tensor_to_six(outer * (2 - torch.eye(3)) if engineering else outer, order)

    def verdict(**how):
        return verdicts(strain, torch.randn(9, 3), "O3", inputs="1o", output=Tensors(**how))

    assert verdict(order=order, engineering=engineering) == ["passed"]
    assert verdict(order=order, engineering=not engineering) == ["failed"]
    assert verdict(order="vtk" if order != "vtk" else "voigt", engineering=engineering) == [
        "failed"
    ]


def test_six_components_go_in_as_they_were_given():
    six, seen = torch.randn(5, 6, dtype=torch.float64), []

    def trace(x):
        seen.append(x)
        return x[:, :3].sum(1)

    spec = Tensors(order="voigt", engineering=True)
    assert verdicts(trace, six, "O3", inputs=spec, output="0e") == ["passed"]
    torch.testing.assert_close(seen[0], six)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("corner_dim", [0, -1])
def test_a_reflection_rewinds_faces(padded, corner_dim):
    def normals(pos, faces):
        a, b, c = pos[faces.movedim(corner_dim, -1)[:, :3]].unbind(1)
        return torch.linalg.cross(b - a, c - a)

    faces = torch.rand(5, 7).argsort(1)[:, :3]
    faces = nn.functional.pad(faces, (0, int(padded)), value=-1).movedim(-1, corner_dim)
    args, group = (torch.randn(7, 3), faces), "E3 + permutations"
    specs = {"inputs": (Points(), Faces(corner_dim)), "output": Vectors()}
    assert verdicts(normals, args, group, **specs) == ["passed"]
    report = check_equivariance(normals, args, inputs=(Points(), Indices()), output=Vectors())
    assert report.verdict == "failed" and "Faces()" in str(report)


def test_indices_that_were_not_relabelled_are_pointed_out():
    args = torch.randn(7, 3), torch.randint(7, (20,))
    specs = {"inputs": (Points(),), "output": "1o", "group": "permutations"}
    assert "Indices()" in str(check_equivariance(lambda p, i: p[i], args, **specs))


def test_regular_representation():
    def lift(image, direction):
        kernels = torch.cat([kernel.rot90(direction * k, (2, 3)) for k in range(4)])
        return nn.functional.conv2d(image, kernels).relu()

    kernel, image = torch.randn(1, 1, 3, 3), torch.randn(2, 1, 7, 7)
    specs = {"inputs": Grid("0e", 1), "output": Grid(Representation.regular("C4"), 1)}
    assert verdicts(lambda x: lift(x, 1), image, "C4", **specs) == ["passed"]
    report = check_equivariance(lambda x: lift(x, -1), image, group="C4", **specs)
    assert (report.verdict, report.holds, report.blocks[0].irreps) == ("failed", "C2", "1x4d")
    with pytest.raises(ValueError, match="no representation of this group"):
        verdicts(lambda x: lift(x, 1), image, "D4", **specs)


def test_poses_are_translated():
    poses = torch.eye(4).repeat(6, 1, 1)
    poses[:, :3] = torch.cat([torch.linalg.qr(torch.randn(6, 3, 3)).Q, torch.randn(6, 3, 1)], 2)
    specs = {"inputs": Representation(lambda g: g, -2, affine=True), "output": "3x0e"}

    def local(x, origin):
        return (x[:, :3, :3].mT @ (x[:, :3, 3:] - origin * x[:1, :3, 3:]))[..., 0]

    assert verdicts(lambda x: local(x, 1), poses, "E3", **specs) == ["passed"]
    assert verdicts(lambda x: local(x, 0), poses, "O3", "E3", **specs) == ["passed", "failed"]


def test_a_transposed_representation_is_refused():
    with pytest.raises(ValueError, match="Check for a transpose"):
        verdicts(torch.neg, torch.randn(4, 3), "O3", inputs=Representation(torch.t), output="1o")


@pytest.mark.parametrize("irreps", ["2e", as_irreps("2e", ndim=2)])
def test_irreps_of_the_plane(irreps):
    def double_angle(v, sign=1):
        return torch.stack([v[:, 0] ** 2 - v[:, 1] ** 2, sign * 2 * v[:, 0] * v[:, 1]], 1)

    v, specs = torch.randn(9, 2), {"inputs": "1o", "output": irreps}
    assert verdicts(double_angle, v, "O2", **specs) == ["passed"]
    assert verdicts(lambda v: double_angle(v, -1), v, "O2", **specs) == ["failed"]
    outer = {"inputs": "1o", "output": Tensors()}
    assert verdicts(lambda v: v[:, None] * v[..., None], v, "O2", **outer) == ["passed"]


def test_named_groups_about_an_axis():
    def sixfold(v):
        return torch.complex(v[:, 1], v[:, 2]).pow(6).real + v[:, 0]

    groups = "D6 about x", "C3 about x", "mirror across z", "C6", "C4 about x", "SO2 about x"
    found = verdicts(sixfold, torch.randn(9, 3), *groups, inputs="1o", output="0e")
    assert found == ["passed"] * 3 + ["failed"] * 3


def test_shifts_and_translations_along_one_axis():
    walls = {"inputs": Grid("0e"), "output": Grid("0e")}
    field, groups = torch.randn(1, 4, 6, 1), ("shifts along x", "shifts along y")
    assert verdicts(lambda f: f.cumsum(2), field, *groups, **walls) == ["passed", "failed"]
    groups = "translations along x + SE2", "translations along z"
    ground = {"inputs": Points(), "output": "0e"}
    assert verdicts(lambda p: p[:, 2], torch.randn(9, 3), *groups, **ground) == ["passed", "failed"]


def _in_frame(fn, axis):
    """``fn`` of coordinates whose z is along ``axis``."""
    frame = torch.linalg.qr(torch.tensor([axis, [0.3, 1, 0], [1, 0.1, 0.7]]).T).Q.roll(-1, 1)
    return lambda p: fn(*(centred(p) @ frame.to(p)).T), frame[:, 2].double()


def _petals(n):
    return lambda x, y, z: (torch.atan2(y, x) * n + z).sin() * (x**2 + y**2) + z


@pytest.mark.parametrize("axis", [[0, 1.0, 0], [1.0, 2, 3], [0.52, -0.31, math.e / 4]], ids=str)
@pytest.mark.parametrize(
    ("fn", "holds"),
    [
        (lambda x, y, z: z + (x**2 + y**2).sin(), "O2 about"),
        (lambda x, y, z: (z**2).sum(), "O2 about"),
        (lambda x, y, z: z + x * y.roll(1) - y * x.roll(1), "SO2 about"),
        (lambda x, y, z: x + y**2 + x * y + z**2 / 2, "mirror across"),
        (_petals(3), "C3 about"),
    ],
)
def test_the_axis_of_the_group_that_holds(fn, holds, axis):
    fn, axis = _in_frame(fn, axis)
    specs = {"args": torch.randn(12, 3), "inputs": Points(), "output": "0e", "samples": 4}
    report = check_equivariance(fn, **specs, group="E3")
    assert report.holds.startswith(holds) and report.holds.endswith("+ translations"), report
    assert abs(report.axis @ axis) == pytest.approx(1, abs=1e-6)
    assert check_equivariance(fn, **specs, group=report.holds, tolerance=1e-4).passed


def test_a_grid_keeps_the_symmetries_about_gravity():
    def buoyant(f):
        return f + length(f) * torch.tensor([0, 1.0, 0])

    specs = {"inputs": Grid("1o"), "output": Grid("1o"), "group": "Oh"}
    assert check_equivariance(buoyant, torch.randn(1, 4, 4, 4, 3), **specs).holds == "D4 about y"
