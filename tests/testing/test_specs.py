"""Each spec transforms its values as a known function of them does."""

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
    assert_equivariant,
    check_equivariance,
)
from tests.testing.zoo.base import verdicts


@pytest.mark.parametrize("axial", [False, True])
def test_cartesian_tensors(axial):
    args, specs = (torch.randn(5, 3, 3), torch.randn(5, 3)), (Tensors(axial=axial), Vectors())

    def apply(tensor, v):
        return (tensor @ v[..., None])[..., 0]

    assert_equivariant(apply, args, inputs=specs, output=Vectors(axial=axial))
    assert verdicts(apply, args, "O3", inputs=specs, output=Vectors(axial=not axial)) == ["failed"]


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
    other = "vtk" if order != "vtk" else "voigt"
    assert verdict(order=other, engineering=engineering) == ["failed"]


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
    specs["inputs"] = Points(), Indices()
    report = check_equivariance(normals, args, **specs, samples=2, diagnose=False)
    assert report.verdict == "failed" and "Faces()" in str(report)


def test_regular_representation():
    def lift(image, direction):
        kernels = torch.cat([kernel.rot90(direction * k, (2, 3)) for k in range(4)])
        return nn.functional.conv2d(image, kernels).relu()

    kernel, image = torch.randn(1, 1, 3, 3), torch.randn(2, 1, 7, 7)
    specs = {"inputs": Grid("0e", 1), "output": Grid(Representation.regular("C4"), 1)}
    assert verdicts(lambda x: lift(x, 1), image, "C4", **specs) == ["passed"]
    report = check_equivariance(lambda x: lift(x, -1), image, group="C4", **specs)
    assert (report.verdict, report.holds, report.blocks[0].irreps) == ("failed", "C2", "1x4d")
    with pytest.raises(ValueError, match="not a representation"):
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


@pytest.mark.parametrize(("output", "passes"), [("1e", True), ("0e", False)])
def test_curl_in_a_plane(output, passes):
    def curl(v):
        vx, vy = v.split(1, 1)
        return vy.roll(-1, 2) - vy.roll(1, 2) - vx.roll(-1, 3) + vx.roll(1, 3)

    specs = {"inputs": Grid("1o", 1), "output": Grid(output, 1), "group": "Oh"}
    report = check_equivariance(curl, torch.randn(2, 2, 5, 6), **specs)
    assert (report.group, report.passed, report.holds) == ("D4", passes, None if passes else "C4")


@pytest.mark.parametrize("channel_dim", [-1, 1])
@pytest.mark.parametrize("side", [3, 20])
def test_grids_rotate_like_their_coordinates(channel_dim, side):
    """Independent of the library's actions: x times a scalar field is a vector field."""
    axis = torch.arange(side) - (side - 1) / 2
    place = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij"), -1).expand(
        3, -1, -1, -1, -1
    )
    place = place.movedim(-1, channel_dim)
    field = torch.randn(3, side, side, side, 1).movedim(-1, channel_dim)
    specs = {"inputs": Grid("0e", channel_dim), "output": Grid("1o", channel_dim), "group": "Oh"}
    assert_equivariant(lambda f: f * place, field, **specs)
    assert not check_equivariance(
        lambda f: f * place.roll(1, channel_dim), field, **specs, diagnose=False
    )


def test_a_grid_whose_axes_are_ambiguous_says_how_it_was_read():
    specs = {"inputs": Grid("0e", 1), "output": Grid("0e", 1), "group": "shifts"}
    report = assert_equivariant(torch.tanh, torch.randn(2, 1, 8), **specs)
    assert report.notes == ["args[0] was read as a grid of 2 x 8."]
