from dataclasses import replace

import pytest
import pyvista as pv
import torch
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull

from eqops import data
from eqops.data import Sample
from tests.data.meshes import MIRROR, SHIFT, block_of, box, surface, through_file

X, Y, Z = torch.eye(3).double()
FLOW, UP = (X, "1o"), (Z, "1o")


def ellipsoid(*radii, count=1500):
    """A mesh with no symmetry of its own."""
    unit = torch.nn.functional.normalize(torch.randn(count, 3).double())
    return Sample.from_triangles(unit * torch.tensor(radii), ConvexHull(unit).simplices)


def cylinder(sides):
    mesh = pv.CylinderStructured(height=3, theta_resolution=sides + 1, z_resolution=15)
    return surface(mesh.rotate_x(17).extract_surface(algorithm=None).triangulate().clean())


SHAPES = {
    "ellipsoid": lambda: ellipsoid(1.5, 1, 0.7),
    "spheroid": lambda: ellipsoid(2, 1, 1),
    "sphere": lambda: ellipsoid(1, 1, 1),
    "coarse ellipsoid": lambda: ellipsoid(1.5, 1, 0.7, count=300),
    "cloud": lambda: Sample(ellipsoid(1.5, 1, 0.7, count=4000).pos),
    "large": lambda: ellipsoid(1.5, 1, 0.7, count=12000),
    "cube": lambda: surface(pv.Box(level=6).triangulate()),
    "114 points": lambda: surface(
        pv.Sphere(theta_resolution=14, phi_resolution=10).scale((3, 2, 1))
    ),
    "CAD box": lambda: surface(box(1).triangulate().translate((-0.5, -1, -1.5))),
    "pipe": lambda: cylinder(40),
}


def broken(sample, values, irreps="0e", *directions, **rest):
    return data.broken_symmetries(
        sample, targets={"p": (values, irreps)}, directions=directions, **rest
    )


@pytest.mark.parametrize("name", SHAPES)
def test_a_forgotten_direction_is_named(name):
    shape = SHAPES[name]()
    x, y, z = (shape.pos / shape.pos.std(0)).T
    drag, lift = x + y * y + z * z, 0.7 * z
    assert abs(broken(shape, drag)[0].direction @ X) > 0.95
    assert not broken(shape, drag, "0e", FLOW)
    worst = broken(shape, drag + lift, "0e", FLOW)[0]
    assert abs(worst.direction @ Z) > 0.95
    assert "--direction" in worst.remedy
    assert not broken(shape, drag + lift, "0e", FLOW, UP)


@pytest.mark.parametrize("name", ["ellipsoid", "spheroid", "sphere", "cube", "pipe"])
def test_a_swirl_is_chiral(name):
    shape = SHAPES[name]()
    swirl = X + torch.linalg.cross(X[None], shape.pos)
    found = broken(shape, swirl, "1o", FLOW)
    assert {x.kind for x in found} == {"reflection"}
    assert found[0].direction is None
    assert "--chiral" in found[0].remedy
    assert not broken(shape, swirl, "1o", FLOW, chiral=True)
    assert not broken(shape, swirl, "1o", FLOW, (X, "1e"))
    assert broken(shape, swirl + Z, "1o", FLOW, chiral=True)[0].kind == "rotation"


def test_the_error_is_that_of_the_best_symmetric_guess_in_any_frame():
    shape = surface(pv.Sphere(theta_resolution=60, phi_resolution=40).scale((3, 2, 1)))
    x, _, z = shape.pos.T
    expected = (shape.weights @ z**2 / (shape.weights @ (x + z) ** 2)).sqrt()
    matrix = torch.tensor(MIRROR)
    moved = replace(shape, pos=1e3 * shape.pos @ matrix.T + torch.tensor(SHIFT))
    worst = broken(moved, 101325 + x + z, "0e", (matrix @ X, "1o"))[0]
    assert worst.kind == "reflection"
    assert worst.error == pytest.approx(expected.item(), rel=0.15)
    assert_allclose((worst.axis @ matrix @ Z).abs(), 1, atol=1e-5)


def test_noise_unevenness_and_weightless_points_pass():
    shape = SHAPES["cube"]()
    x, y, _ = shape.pos.T
    assert not broken(shape, x + 0.05 * y + 0.1 * torch.randn(len(x)), "0e", FLOW)
    assert not broken(shape, torch.full_like(x, 101325), "0e")
    more = Sample.from_triangles(torch.cat([shape.pos, 9 * Y[None]]), shape.faces)
    assert not broken(more, torch.cat([x, x.new_tensor([torch.nan])]), "0e", FLOW)


def test_one_marked_node_or_a_small_bump_tells_the_sides_apart():
    shape = SHAPES["large"]()
    x, top = shape.pos[:, 0], shape.pos[:, 0].argmax()
    marker = torch.zeros_like(x).index_fill(0, top, 1)
    assert broken(shape, x, inputs=[(x * x, "0e")])
    assert not broken(shape, x, inputs=[(marker, "0e")])
    assert not broken(replace(shape, pos=shape.pos + 0.1 * marker[:, None] * X), x)


def test_a_volume(tmp_path):
    solid = through_file(block_of(pv.CellType.TETRA).scale((3, 2, 1)), tmp_path)
    stretch = solid.pos[:, :1] * X
    assert broken(solid, stretch, "1o")
    assert not broken(solid, stretch, "1o", FLOW)


def test_mistakes_are_named():
    shape = SHAPES["CAD box"]()
    with pytest.raises(ValueError, match="p has 3 components"):
        broken(shape, shape.pos)
    with pytest.raises(ValueError, match="not all zero"):
        broken(shape, shape.pos, "1o", (0 * X, "1o"))


def test_real_bodies_pass_with_their_directions(real_data):
    body = data.read(real_data / "ahmedml/body_1.vtp")
    shear = body.field("wallShearStressMean")
    assert not broken(body, shear, "1o", FLOW, UP)
    assert broken(body, shear + shear.abs().mean() * Y, "1o", FLOW, UP)
    (path,) = real_data.glob("solvers/openfoam/duct/VTK/*/internal.vtu")
    duct = data.read(path)
    assert not broken(duct, duct.field("U"), "1o", FLOW)
