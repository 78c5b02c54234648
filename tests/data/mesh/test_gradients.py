import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
import torch
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import Sample
from tests.data.meshes import MIRROR, block_of, box, scrambled, surface, through_file, torus


def shaken(mesh):
    mesh.points = mesh.points + np.random.default_rng(0).normal(size=mesh.points.shape) / 30
    return mesh


def stored(sample, folder):
    data.write(sample, folder / "stored.npz")
    return data.read(folder / "stored.npz")


def with_slivers():
    points, triangles, _ = torus(8, 5)
    (a, b, c), middle = triangles[0], len(points)
    points = np.r_[points, points[[a, b]].mean(0, keepdims=True) + 1e-4]
    extra = [[a, middle, c], [middle, b, c], [a, b, middle], [7, 7, 8], [9, 9, 9]]
    return Sample.from_triangles(points, scrambled(np.r_[triangles[1:], extra]))


SAMPLES = {
    "slivers": lambda folder: with_slivers(),
    "quadrilaterals": lambda folder: through_file(shaken(box(1)), folder),
    "tetrahedra": lambda folder: through_file(shaken(block_of(pv.CellType.TETRA)), folder),
    "polyhedra": lambda folder: through_file(shaken(block_of(pv.CellType.POLYHEDRON)), folder),
    "stored triangles": lambda folder: stored(surface(box(1).triangulate()), folder),
    "stored hexahedra": lambda folder: stored(
        through_file(block_of(pv.CellType.HEXAHEDRON), folder), folder
    ),
}


def measures(sample):
    values = torch.arange(len(sample.cells.sizes)).double().sin()
    return sample.weights, sample.normals, sample.cells.sizes, sample.to_points(values)


@pytest.mark.parametrize("kind", SAMPLES)
def test_measures_follow_the_points_with_their_gradient(kind, tmp_path):
    sample = SAMPLES[kind](tmp_path)
    matrix = torch.tensor(MIRROR)
    moved = replace(sample, pos=2 * sample.pos @ matrix.T)
    assert_allclose(moved.weights, sample.weights * 2**sample.cells.dimension)
    assert_allclose(moved.cells.sizes, sample.cells.sizes * 2**sample.cells.dimension, atol=1e-14)
    assert_allclose(moved.normals, sample.normals @ matrix.T, atol=1e-10)
    assert data.force(moved, -moved.pos[:, 0])[0] > 0
    assert torch.autograd.gradcheck(
        lambda pos: measures(replace(sample, pos=pos)),
        sample.pos.clone().requires_grad_(),
        eps=1e-7,
        fast_mode=True,
    )


def test_what_the_user_gave_stays(tmp_path):
    mesh = surface(box().triangulate())
    ones = torch.ones(8).double()
    for sample in (replace(mesh, weights=ones), stored(replace(mesh, weights=ones), tmp_path)):
        moved = replace(sample, pos=-2 * sample.pos)
        assert_allclose(moved.weights, ones)
        assert_allclose(moved.normals, -mesh.normals, atol=1e-12)
    bare = Sample(mesh.pos, mesh.weights)
    assert bare.is_given("weights")
    assert_allclose(replace(bare, pos=2 * mesh.pos).weights, mesh.weights)
    cloud = Sample(torch.randn(50, 3))
    assert_allclose(replace(cloud, pos=2 * cloud.pos).weights, 8 * cloud.weights)
    with pytest.raises(ValueError, match="Build a new sample"):
        replace(mesh, pos=mesh.pos[:5])


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_sample_can_be_optimised_in_place(copied):
    sample = copied(surface(box().triangulate()))
    pos = sample.pos.requires_grad_()
    for factor, area in [(1, 22), (1, 22), (2, 88)]:
        if factor != 1:
            pos.detach().mul_(factor)
        (gradient,) = torch.autograd.grad(sample.weights.sum(), pos)
        assert (gradient * pos).sum().item() == pytest.approx(2 * area)


def test_added_points_are_differentiable_and_cannot_be_moved():
    coarse = surface(shaken(box()).triangulate(), cell_fields={"p": np.arange(12.0)})

    def fine(pos):
        result = data.refine(replace(coarse, pos=pos), 0.5)
        return result.pos, result.weights, result.normals, result.field("p")

    assert torch.autograd.gradcheck(fine, coarse.pos.clone().requires_grad_(), fast_mode=True)
    refined = data.refine(coarse)
    with pytest.raises(ValueError, match="refine afterwards"):
        replace(refined, pos=2 * refined.pos)


def test_another_unit_of_length():
    mesh = surface(box(3).triangulate(), units={"pos": "mm", "p": "Pa"})
    small = data.rescaled(mesh, 0.5)
    assert small.units == {"p": "Pa"}
    assert_allclose(small.cells.sizes.sum(), 5.5)
    assert_allclose(replace(small, pos=mesh.pos).weights, mesh.weights)
    ball = torch.nn.functional.normalize(torch.randn(400, 3))
    for sample in (mesh, Sample(ball), Sample(ball, torch.ones(400)), data.refine(mesh)):
        assert_allclose(data.rescaled(sample, 0.5).weights, sample.weights / 4)


def test_sensitivity_of_area_is_twice_the_mean_curvature():
    ball = surface(pv.Icosphere(radius=2, nsub=3))
    loose = Sample.from_triangles(
        ball.pos[ball.faces].flatten(0, 1), torch.arange(3840).view(-1, 3)
    )
    for sample in (ball, loose):
        raw, smooth = (
            data.shape_sensitivity(sample, lambda s: s.weights.sum(), smoothing=length)
            for length in (0, 0.3)
        )
        assert_allclose(raw, 1, rtol=0.2)
        assert_allclose(smooth, 1, rtol=0.02)
        assert_allclose(sample.weights @ smooth, sample.weights @ raw)
    with pytest.raises(ValueError, match="detach"):
        data.shape_sensitivity(ball, lambda s: ball.weights.sum())
    with pytest.raises(ValueError, match="no faces"):
        data.shape_sensitivity(Sample(ball.pos), lambda s: s.weights.sum())


def test_sensitivity_of_a_solid_is_on_its_boundary(tmp_path):
    solid = through_file(block_of(pv.CellType.HEXAHEDRON), tmp_path)
    found = data.shape_sensitivity(solid, lambda s: s.weights.sum())
    assert found[(solid.pos == 1).all(1)] == 0
    assert (found[(solid.pos != 1).any(1)] > 0.4).all()


def test_a_smooth_peak_lies_just_under_the_maximum():
    sample = surface(box(6).triangulate())
    height = sample.pos[:, 2]
    peak = data.smooth_peak(sample, height, 40)
    assert 2.9 < peak < 3
    assert_allclose(data.smooth_peak(sample, 1e5 + 2 * height, 40), 1e5 + 2 * peak)
    assert_allclose(data.smooth_peak(sample, height[:, None] * -torch.eye(3)[0], 40), peak)
    assert_allclose(data.smooth_peak(sample, 0 * height + 7), 7)
