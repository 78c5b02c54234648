from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import pyvista as pv
import torch
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import Sample
from eqops.data._sample import from_mesh
from eqops.data.mesh._geometry import TRIANGLE, Block, Layout, Mesh
from tests.data.meshes import MIRROR, SHIFT, box, scrambled, surface, through_file, torus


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


def test_frontal_area_has_a_gradient_where_walls_lie_along_the_flow():
    walls = surface(box(2).triangulate())
    assert torch.autograd.gradcheck(
        lambda pos: data.frontal_area(replace(walls, pos=pos), (1, 0, 0)),
        walls.pos.clone().requires_grad_(),
        fast_mode=True,
    )


def test_bad_input_is_refused(brick):
    ones = torch.ones(8)
    for call, message in [
        (lambda: data.force(brick), "nothing to integrate"),
        (lambda: data.force(brick, torch.ones(12)), "to_points"),
        (lambda: data.force(brick, ones / 0), "NaN or infinite"),
        (lambda: data.force(Sample(brick.pos, ones), ones), "has no faces"),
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


def nozzle(capped=False):
    """A square duct along x, from side 2 to side 1 over a length of 4. Its inlet is at x = 0."""
    mesh = pv.Box((0, 4, -1, 1, -1, 1), level=5).triangulate()
    if not capped:
        mesh = mesh.remove_cells(np.abs(mesh.cell_normals[:, 0]) > 0.5).clean()
    mesh.points[:, 1:] *= 1 - mesh.points[:, :1] / 8
    return mesh


def ball(**place):
    return pv.Sphere(theta_resolution=16, phi_resolution=11, **place)


def test_a_duct_needs_its_side_and_then_has_the_right_sign():
    duct = surface(nozzle())
    pressure = 4 - duct.pos[:, 0]
    assert data.fluid_side(duct) is None
    with pytest.raises(ValueError, match=r"open, as a duct.*--fluid"):
        data.force(duct, pressure)
    for side, sign in [("inside", 1), ("outside", -1)]:
        found = data.force(replace(duct, fluid=side), pressure)
        assert_allclose(found, [sign * 20 / 3, 0, 0], atol=1e-6)
    assert data.force(duct, shear=torch.ones_like(duct.pos)).min() > 24
    with pytest.raises(ValueError, match="'outside', 'inside' or None"):
        replace(duct, fluid="within")


@pytest.mark.parametrize("cut", ["half duct", "one cap", "sheet", "tunnel", "two small ports"])
def test_other_unclear_surfaces_are_refused(cut):
    closed = nozzle(capped=True)
    ends = np.abs(closed.cell_normals[:, 0]) > 0.9
    mesh = {
        "half duct": nozzle().clip("y"),
        "one cap": closed.remove_cells(ends & (closed.cell_centers().points[:, 0] > 2)),
        "sheet": pv.Plane().triangulate(),
        "tunnel": closed + ball(radius=0.1, center=(1, 0, 0)),
        "two small ports": closed.remove_cells(np.flatnonzero(ends)[[30, 31, -30, -31]]),
    }[cut]
    assert data.fluid_side(surface(mesh)) is None


def test_a_capped_duct_is_known_by_its_arrays():
    capped = surface(nozzle(capped=True))
    x, y, z = capped.pos.T
    caps = ((x == 0) | (x == 4)) * (2 / (2 - x / 4)) ** 2
    for name, values, side in [
        ("p", (4 - x) * (1 + y * y / 9), None),
        ("U", torch.outer(caps, torch.eye(3)[0]), None),
        ("p", 4 - x, "outside"),  # water at rest
        ("p", (-x).exp() - x * z, "outside"),
        ("U", capped.pos, "outside"),
    ]:
        assert data.fluid_side(replace(capped, fields={name: values})) == side


def test_a_capped_duct_with_no_arrays_is_known_by_the_pressure_that_is_integrated():
    capped = surface(nozzle(capped=True))
    x, y, _ = capped.pos.T
    pipe = surface(pv.Cylinder(center=(3, 0, 0), height=6, resolution=12).triangulate().clean())
    for duct, pressure in [(capped, (4 - x) * (1 + y * y / 9)), (pipe, 6 - pipe.pos[:, 0])]:
        with pytest.raises(ValueError, match="the pressure is uniform on a flat face"):
            data.force(duct, pressure)
        assert data.force(replace(duct, fluid="inside"), pressure)[0] < 0
    assert data.force(capped, 4 - x)[0] > 0  # a stubby body in water at rest
    assert data.force(pipe, -pipe.pos[:, 2])[2] > 0


def test_a_body_within_a_duct_has_the_fluid_outside_it():
    body = ball(radius=0.2, center=(1, 0, 0))
    both = surface(nozzle() + body, fluid="inside")
    assert_allclose(data.force(both, 4 - both.pos[:, 0])[0], 20 / 3 + body.volume, rtol=1e-6)


@pytest.mark.parametrize("kind", ["duct", "body", "both", "wall"])
def test_faces_that_point_out_of_the_fluid_tell_the_side(kind):
    body = ball(radius=0.2, center=(1, 0, 0))
    wall = pv.Plane(center=(3, 0, 0), direction=(1, 0, 0)).triangulate()
    mesh, side, drag = {
        "duct": (nozzle(), "inside", 20 / 3),
        "body": (body.flip_faces(), "outside", body.volume),
        "both": (nozzle() + body.flip_faces(), "inside", 20 / 3 + body.volume),
        "wall": (wall, "outside", 1),
    }[kind]
    faces = mesh.regular_faces
    blocks = [Block(np.arange(len(faces)), faces, [[range(3)]])]
    wound = Mesh(Layout.of_blocks([(TRIANGLE, faces)]), blocks, 2, wound=True)
    sample = from_mesh(torch.tensor(mesh.points).double(), wound)
    assert sample.fluid == side
    found = data.force(sample, 4 - sample.pos[:, 0], reference_pressure=0)
    assert_allclose(found[0], drag, rtol=1e-5)


def test_a_volume_of_fluid_has_no_force(tmp_path):
    block = pv.ImageData(dimensions=(4, 4, 4)).cast_to_unstructured_grid()
    solid = through_file(block, tmp_path)
    depth = -solid.pos[:, 2]
    assert_allclose(data.force(solid, depth), [0, 0, 27], atol=1e-12)
    hollow = through_file(block.remove_cells([13]), tmp_path)
    assert_allclose(data.force(replace(hollow, fluid="outside"), -hollow.pos[:, 2])[2], 26)
    for fluid in (hollow, replace(solid, fluid="inside"), replace(solid, fields={"p": depth})):
        for loads in ({"pressure": fluid.pos[:, 0]}, {"shear": fluid.pos}):
            with pytest.raises(ValueError, match="read the wall alone"):
                data.force(fluid, **loads)


def test_absolute_pressure_needs_its_reference_only_where_that_matters():
    whole = ball().scale((3, 2, 1))
    half = surface(whole.clip("y"))
    gauge = -50 * half.pos[:, 0] - 9 * half.pos[:, 2] ** 2
    drag = data.force(half, gauge)[0]
    assert_allclose(drag, 25 * whole.volume, rtol=1e-5)
    along = {"flow": (1, 0, 0), "area": 2}
    assert_allclose(data.drag_coefficient(half, gauge + 101325, **along), drag, rtol=1e-6)
    for function in (data.force, data.moment):
        shifted = replace(half, pos=half.pos + 1)
        with pytest.raises(ValueError, match="reference_pressure="):
            function(shifted, gauge + 101325)
        found = function(shifted, gauge + 101325, reference_pressure=101325)
        assert_allclose(found, function(shifted, gauge), atol=1e-8)


def test_a_body_on_feet_needs_no_help():
    body = pv.Box((0, 4, -1, 1, 0, 1), level=15).triangulate()
    x, y, z = body.cell_centers().points.T
    feet = (z == 0) & (np.abs(np.abs(x - 2) - 1.375) < 0.125) & (np.abs(np.abs(y) - 0.69) < 0.06)
    standing = surface(body.remove_cells(feet))
    assert data.open_edges(standing) == 16
    assert_allclose(data.force(standing, 2 - standing.pos[:, 0]), [8, 0, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("winding", "gap"),
    [*product(["as meshed", "reversed"], [0, 0.3]), ("one part reversed", 0), ("scrambled", 0)],
)
def test_parts_meshed_apart_keep_one_outside(winding, gap):
    upper = pv.Sphere(radius=1, theta_resolution=17, phi_resolution=12, end_phi=90)
    lower = pv.Sphere(radius=1, theta_resolution=24, phi_resolution=12, start_phi=90).rotate_z(3)
    lower = lower.flip_faces() if winding == "one part reversed" else lower
    parts = [upper.scale((0.5, 1, 0.08)), lower.scale((0.5, 1, 0.08)).translate((0, 0, -gap))]
    car = pv.Box((-4, 0, -1, 1, -2, -1), level=4).triangulate()
    mesh = pv.merge([*parts, car], merge_points=False)
    faces = mesh.regular_faces
    faces = {"reversed": faces[:, ::-1], "scrambled": scrambled(faces)}.get(winding, faces)
    sample = Sample.from_triangles(mesh.points, faces, fluid="outside" if gap else None)
    height, wing = sample.pos[:, 2] + gap / 2, sample.pos[:, 2] > -0.9
    assert (sample.normals[:, 2] * height)[wing & (height.abs() > gap / 2 + 1e-3)].min() > 0
    assert data.force(sample, torch.ones(len(height))).norm() < 0.02


def test_stated_loads_are_used(brick):
    fields = {"p": -brick.pos[:, 2], "wall": -torch.eye(3)[0].expand(8, 3)}
    loaded = replace(brick, fields=fields, loads={"pressure": "p", "shear": "-wall"})
    assert_allclose(data.force(loaded), [22, 0, 6], atol=1e-12)
    assert_allclose(data.force(loaded, fields["p"]), [0, 0, 6], atol=1e-12)
    assert_allclose(data.drag_coefficient(loaded, flow=(0, 0, 1), area=1), 12)


def test_a_real_duct_and_a_real_open_car(real_data):
    (folder,) = real_data.glob("solvers/openfoam/duct/VTK/*/boundary")
    patches = [pv.read(folder / f"{name}.vtp") for name in ("body", "inlet", "outlet")]
    for mesh in (patches[0], pv.merge(patches), patches[0] + patches[1]):
        pressure = {"p": mesh.triangulate().cell_data["p"]}
        assert data.fluid_side(surface(mesh, cell_fields=pressure)) is None
    duct = replace(data.read(folder / "body.vtp"), fluid="inside")
    loads = duct.field("p"), -duct.field("wallShearStress")
    assert_allclose(data.drag_coefficient(duct, *loads, flow=(1, 0, 0), area=1), 8.834, rtol=0.01)
    car = data.read(real_data / "shapes/drivaerml_run1_body.stl")
    gauge = car.pos[:, 0].mean() - car.pos[:, 0]
    assert data.force(car, gauge)[0] == pytest.approx(0.408, rel=0.01)
    assert data.force(car, gauge + 101325)[0] == pytest.approx(0.408, rel=0.01)
