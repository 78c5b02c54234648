from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
import torch
from numpy.testing import assert_allclose

from eqops import data
from eqops.bases import pose
from eqops.data import Sample
from tests.data.meshes import MIRROR, SHIFT, box, surface

BODY = pv.Sphere(radius=1, theta_resolution=23, phi_resolution=19).scale((2, 1, 0.6))


def with_part(size, centre, body=BODY):
    part = pv.Tetrahedron(radius=size, center=centre)
    count = body.n_points
    faces = np.r_[body.regular_faces, part.regular_faces + count]
    return Sample.from_triangles(np.r_[body.points, part.points].astype(float), faces)


@pytest.mark.parametrize("centre", [(-20, 0, 0), (0, 0, 2.5), (1e7, 0, 3)])
@pytest.mark.parametrize("bare", [False, True])
def test_a_far_speck_leaves_the_weights_of_the_clean_shape(centre, bare):
    clean, dirty = surface(BODY), with_part(0.01, centre)
    dirty = replace(dirty, pos=dirty.pos @ torch.tensor(MIRROR.T) + torch.tensor(SHIFT))
    if bare:
        clean, dirty = Sample(clean.pos), Sample(dirty.pos)
    assert data.without_specks(clean) is clean
    weights = data.without_specks(dirty).weights
    assert_allclose(weights[:-4], clean.weights, rtol=1e-9)
    assert not weights[-4:].any()


def test_a_far_speck_leaves_the_frontal_area():
    areas = [data.frontal_area(s, (1, 0, 0)) for s in (surface(BODY), with_part(0.01, (0, 1e4, 0)))]
    assert_allclose(*areas)


def test_real_parts_keep_their_weight():
    plate = pv.Box((-2, 2, -2, 2, -0.1, 0)).triangulate()
    wing = BODY + pv.Sphere(radius=0.1, center=(0, 0, 3))
    graded = torch.nn.functional.normalize(torch.randn(3000, 3)) * (4 * torch.rand(3000, 1)).exp()
    for sample in [
        with_part(0.3, (9, 0, 0)),
        with_part(0.01, (2.1, 0, 0)),
        with_part(0.01, (0, 0, 0.02), plate),  # far from every corner
        Sample(wing.points),
        Sample(graded),
        Sample(torch.randn(500, 3)),
    ]:
        assert data.without_specks(sample) is sample


def test_specks_among_loose_triangles_and_tetrahedra():
    corners = with_part(0.01, (9, 0, 0))
    loose = corners.pos[corners.faces].flatten(0, 1)
    loose = Sample.from_triangles(loose, torch.arange(len(loose)).view(-1, 3))
    weights = data.without_specks(loose).weights
    assert torch.equal(weights, loose.weights * (loose.pos[:, 0] < 8))
    two = np.r_[np.eye(4, 3), np.eye(4, 3) / 100 + 5]
    solid = data.without_specks(Sample.from_tetrahedra(two, np.arange(8).reshape(2, 4)))
    assert_allclose(solid.weights, [1 / 24] * 4 + [0] * 4)


def test_a_speck_fades_smoothly_and_follows_the_points():
    def kept(sample):
        return data.without_specks(sample).weights[-1] / sample.weights[-1]

    shares = torch.stack([kept(with_part(0.01, (x, 0, 0))) for x in np.linspace(2.2, 2.7, 26)])
    assert shares[0] == 1
    assert shares[-1] == 0
    assert shares.diff().abs().max() < 0.15
    halfway = data.without_specks(with_part(0.06, (2.45, 0.1, 0)))
    assert torch.autograd.gradcheck(
        lambda pos: replace(halfway, pos=pos).weights[-4:] * 1e3,
        halfway.pos.clone().requires_grad_(),
        fast_mode=True,
    )


def test_weightless_points_change_neither_refinement_nor_pose():
    coarse = box().triangulate()
    clean = surface(coarse)
    dirty = with_part(3, (40, 0, 0), coarse)
    dirty = replace(dirty, weights=dirty.weights * (torch.arange(12) < 8))
    fine = data.refine(dirty)
    assert_allclose(fine.pos[fine.weights > 0], data.refine(clean).pos)
    for one, other in zip(*(pose(s.pos, weights=s.weights) for s in (clean, dirty)), strict=True):
        assert_allclose(one.double().abs(), other.double().abs(), atol=1e-12)
