from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import Sample
from tests.data.meshes import MIRROR, SHIFT, box, scrambled, torus


@pytest.fixture
def brick():
    mesh = box().triangulate()
    return Sample.from_triangles(mesh.points, scrambled(mesh.regular_faces))


def test_constant_pressure_gives_nothing():
    points, triangles, _ = torus()
    ring = Sample.from_triangles(points + SHIFT, scrambled(triangles))
    pressure = torch.full((len(points),), 1e5)
    assert_allclose(data.force(ring, pressure), 0, atol=1e-8)
    assert_allclose(data.moment(ring, pressure), 0, atol=1e-8)


def test_buoyancy_acts_through_the_centre_of_volume(brick):
    height = brick.pos[:, 2]
    assert_allclose(data.force(brick, height), [0, 0, -6], atol=1e-12)
    assert_allclose(data.moment(brick, height), [-6, 3, 0], atol=1e-12)
    assert_allclose(data.moment(brick, height, about=(0.5, 1, 7)), 0, atol=1e-12)


def test_coefficients_use_the_stated_references(brick):
    pressure, shear = -brick.pos[:, 2:], torch.tensor([1.0, 0, 0]).expand(8, 3)
    air = {"flow": (9, 0, 0), "speed": 2, "density": 1.5}
    assert_allclose(data.drag_coefficient(brick, pressure, shear, **air), 22 / (3 * 6), rtol=1e-6)
    assert_allclose(data.lift_coefficient(brick, pressure, shear, up=(1, 0, 1), area=4, **air), 0.5)


def test_force_is_a_vector_and_moment_an_axial_one(brick):
    matrix = torch.tensor(MIRROR)
    pressure, shear = torch.randn(8), torch.randn(8, 3).double()
    mirrored = Sample.from_triangles(brick.pos @ matrix.T, brick.faces)
    for function, sign in [(data.force, 1), (data.moment, -1)]:
        expected = sign * matrix @ function(brick, pressure, shear)
        assert_allclose(function(mirrored, pressure, shear @ matrix.T), expected)


def test_frontal_area_counts_hidden_parts_once_and_holes_never(brick):
    slanted = np.array([1, 2, 2]) / 3
    assert_allclose(data.frontal_area(brick, slanted), slanted @ [6, 3, 2], rtol=1e-6)
    behind = brick.pos + torch.tensor([5, 1, 0])
    pair = Sample.from_triangles(
        torch.cat([brick.pos, behind]), np.r_[brick.faces, brick.faces + 8]
    )
    assert_allclose(data.frontal_area(pair, (1, 0, 0)), 9, rtol=1e-6)
    ring = Sample.from_triangles(*torus()[:2])
    polygon = 12 * np.sin(np.pi / 12)
    assert_allclose(data.frontal_area(ring, (0, 0, 1)), polygon * (1.4**2 - 0.6**2), rtol=1e-5)


def test_gradients_reach_the_fields_and_the_shape(brick):
    def drag(pos, pressure, shear):
        return data.drag_coefficient(replace(brick, pos=pos), pressure, shear, flow=(1, 0.3, 0.2))

    inputs = brick.pos + torch.randn(8, 3) / 20, torch.randn(8).double(), torch.randn(8, 3).double()
    assert torch.autograd.gradcheck(drag, [x.requires_grad_() for x in inputs], fast_mode=True)


def test_bad_input_is_refused(brick):
    ones = torch.ones(8)
    for call, message in [
        (lambda: data.force(brick), "nothing to integrate"),
        (lambda: data.force(brick, torch.ones(12)), "to_points"),
        (lambda: data.force(brick, ones / 0), "NaN or infinite"),
        (lambda: data.force(Sample(brick.pos, ones), ones), "need faces"),
        (lambda: data.drag_coefficient(brick, ones, flow=(0, 0, 0)), "flow is zero"),
        (lambda: data.drag_coefficient(brick, ones, flow=(1, 0, 0), speed=0), "speed is 0"),
        (
            lambda: data.lift_coefficient(brick, ones, flow=(1, 0, 0), up=(2, 0, 0)),
            "along the flow",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_drag_of_a_real_ahmed_body(real_data):
    body = data.read(real_data / "ahmedml/body_1.vtp")
    fields = body.field("pMean"), -body.field("wallShearStressMean")
    assert data.drag_coefficient(body, *fields, flow=(1, 0, 0)) == pytest.approx(0.306, abs=5e-4)
