import numpy as np
import pytest
import pyvista as pv
import torch
from numpy.testing import assert_allclose
from pyvista import CellType

from eqops import data
from eqops.data import Sample
from tests.data.meshes import (
    MIRROR,
    SHIFT,
    block_of,
    box,
    scrambled,
    subdivided,
    through_file,
    torus,
)


def awkward_ring(kind):
    points, triangles, normals = torus()
    if kind == "inward":
        triangles = triangles[:, ::-1]
    elif kind == "inconsistent":
        triangles = scrambled(triangles)
    elif kind == "open":
        triangles = scrambled(triangles[points[triangles][..., 0].max(1) < 1.2])
    elif kind == "two bodies":
        triangles = np.r_[triangles, triangles[:, ::-1] + len(points)]
        points, normals = np.r_[points, points / 3 + 4], np.r_[normals, normals]
    elif kind in ("duplicates", "near duplicates"):
        corners = scrambled(triangles).ravel()
        noise = np.random.default_rng(0).normal(size=(len(corners), 3)) * 1e-8 * ("near" in kind)
        points, normals = points[corners] + noise, normals[corners]
        triangles = np.arange(len(corners)).reshape(-1, 3)
    elif kind == "zero areas":
        (a, b, c), middle = triangles[0], len(points)
        points = np.r_[points, points[[a, b]].mean(0, keepdims=True)]
        normals = np.r_[normals, normals[[a]]]
        extra = [[a, middle, c], [middle, b, c], [a, b, middle], [7, 7, 8], [9, 9, 9]]
        triangles = np.r_[triangles[1:], extra]
    elif kind == "hanging nodes":
        chosen = np.random.default_rng(0).random(len(triangles)) < 0.5
        points, triangles = subdivided(points, triangles, chosen)
        triangles = scrambled(triangles)
    return points, triangles, normals


@pytest.mark.parametrize(
    "kind",
    [
        *("inward", "inconsistent", "open", "two bodies"),
        *("duplicates", "near duplicates", "zero areas", "hanging nodes"),
    ],
)
def test_normals_point_outward_and_follow_a_reflection(kind):
    points, triangles, truth = awkward_ring(kind)
    sample = Sample.from_triangles(points, triangles)
    used = np.unique(triangles[triangles < len(truth)])
    assert (sample.normals.numpy()[used] * truth[used]).sum(1).min() > 0.95
    for dtype, tolerance in [(np.float64, 1e-10), (np.float32, 5e-5)]:
        for winding in (triangles, triangles[:, ::-1]):
            moved = Sample.from_triangles((points @ MIRROR.T + SHIFT).astype(dtype), winding)
            assert_allclose(moved.normals, sample.normals.numpy() @ MIRROR.T, atol=tolerance)
            assert_allclose(moved.weights, sample.weights, atol=tolerance / 10)
            assert not np.allclose(moved.normals, sample.normals, atol=0.1)


@pytest.mark.parametrize("share", [1, 0.5])
def test_subdivision_keeps_area_and_old_normals(share):
    points, triangles, _ = torus()
    points = points + np.random.default_rng(0).normal(size=points.shape) / 50
    coarse = Sample.from_triangles(points, triangles)
    chosen = np.arange(len(triangles)) < share * len(triangles)
    fine = Sample.from_triangles(*subdivided(points, triangles, chosen))
    assert_allclose(fine.normals[: len(points)], coarse.normals, atol=1e-12)
    assert_allclose(fine.weights.sum(), coarse.weights.sum())


def test_refining_a_coarse_surface_corrects_its_integrals():
    mesh = box().triangulate()
    coarse = Sample.from_triangles(mesh.points, mesh.regular_faces, fields={"x": mesh.points})
    fine = data.refine(coarse)
    assert_allclose(fine.pos[:8], coarse.pos)
    assert_allclose(fine.field("x"), fine.pos, atol=1e-12)
    assert_allclose(fine.weights.sum(), 22)
    # The rule is of second order: 0.6% off at the default spacing, and 0.1% at 0.05.
    for spacing, bound in [(0.137, 7e-3), (0.05, 1e-3)]:
        finer = data.refine(coarse, spacing)
        assert_allclose(finer.weights @ finer.pos[:, 2] ** 2, 72, rtol=bound / 3)
        assert_allclose(finer.weights @ (finer.normals * finer.pos).sum(1), 3 * 6, rtol=bound)
    assert coarse.weights @ coarse.pos[:, 2] ** 2 > 90
    mirrored = data.refine(Sample.from_triangles(mesh.points @ MIRROR.T, mesh.regular_faces))
    moments = [(s.weights * (s.pos**2).sum(1) ** 2) @ s.normals for s in (fine, mirrored)]
    assert_allclose(moments[1], MIRROR @ moments[0].numpy())
    assert len(data.refine(coarse, spacing=1e-4).pos) < 200_009
    assert data.refine(coarse, spacing=9) is coarse


def test_a_flat_sheet_has_area_but_no_outside(tmp_path):
    sheet = through_file(pv.Plane(direction=(1, 2, 3), i_size=2, j_size=3), tmp_path)
    assert_allclose(sheet.weights.sum(), 6, rtol=1e-6)
    assert not sheet.normals.any()
    assert data.open_edges(sheet) == 40


def test_a_one_sided_band_does_not_depend_on_winding():
    turn = np.arange(30) * np.pi / 15
    spine = np.c_[np.cos(turn), np.sin(turn), np.cos(turn) / 3]
    across = spine * np.cos(turn / 2)[:, None] + np.outer(np.sin(turn / 2), [0, 0, 1])
    points, i = np.r_[spine + across / 4, spine - across / 4], np.arange(30)
    triangles = np.r_[np.c_[i, i + 1, i + 30], np.c_[i + 1, (i + 31) % 60, i + 30]]
    one, other = (Sample.from_triangles(points, scrambled(triangles, seed)) for seed in (0, 1))
    assert_allclose(one.normals, other.normals, atol=1e-12)
    assert one.normals.any(1).all()


def test_warped_quadrilaterals_have_no_favourite_diagonal(tmp_path):
    mesh = box(2)
    points = mesh.points + np.random.default_rng(0).normal(size=mesh.points.shape) / 20
    quads = mesh.regular_faces
    one = through_file(pv.PolyData.from_regular_faces(points, quads), tmp_path)
    mirrored = pv.PolyData.from_regular_faces(points @ MIRROR.T, quads[:, ::-1])
    other = through_file(mirrored, tmp_path)
    assert_allclose(other.weights, one.weights)
    assert_allclose(other.normals, one.normals.numpy() @ MIRROR.T, atol=1e-12)
    assert torch.equal(
        other.faces.sort().values.unique(dim=0), one.faces.sort().values.unique(dim=0)
    )


def test_a_concave_polygon_is_tiled_without_overlap(tmp_path):
    outline = np.array([[2.0, 0, 0], [2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0]])
    sample = through_file(pv.PolyData(outline, [6, *range(6)]), tmp_path)
    assert_allclose(sample.weights.sum(), 3)
    assert_allclose(data.force(sample, shear=torch.ones(6, 3)), [3, 3, 3])


@pytest.mark.parametrize("order", [1, -1])
def test_a_comb_is_tiled_without_overlap(order, tmp_path):
    x, y = [0, 5, 5, 4, 4, 3, 3, 2, 2, 1, 1, 0], [0, 0, 3, 3, 1, 1, 3, 3, 1, 1, 3, 3]
    outline = np.c_[x, y, np.zeros(12)] @ MIRROR.T
    sample = through_file(pv.PolyData(outline, [12, *range(12)[::order]]), tmp_path)
    assert_allclose(data.force(sample, shear=torch.ones(12, 3)), [11] * 3)
    assert_allclose(data.frontal_area(sample, MIRROR[:, 2]), 11, rtol=1e-5)


def test_strips_are_surfaces(tmp_path):
    sample = through_file(box(1).triangulate().strip(), tmp_path)
    assert_allclose(sample.weights.sum(), 22)
    assert data.open_edges(sample) == 0


@pytest.mark.parametrize(
    "kind",
    [
        *("TETRA", "HEXAHEDRON", "VOXEL", "WEDGE", "PYRAMID", "POLYHEDRON"),
        *("QUADRATIC_TETRA", "QUADRATIC_HEXAHEDRON", "QUADRATIC_WEDGE", "QUADRATIC_PYRAMID"),
        *("TRIQUADRATIC_HEXAHEDRON", "LAGRANGE_HEXAHEDRON"),
    ],
)
def test_solids_have_their_volume_and_only_an_outer_boundary(kind, tmp_path):
    mesh = block_of(CellType[kind])
    sample = through_file(mesh, tmp_path)
    assert_allclose(sample.weights.sum(), 8)
    assert (sample.weights > 0).all()
    assert_allclose(data.force(sample, -sample.pos[:, 2]), [0, 0, 8], atol=1e-12)
    offsets = sample.pos - 1
    outer = offsets.abs().amax(1) > 1 - 1e-9
    assert not sample.normals[~outer].any()
    assert ((sample.normals * offsets).sum(1)[outer] > 0.99).all()


def test_collapsed_hexahedra_and_unmerged_pieces_have_no_inner_walls(tmp_path):
    wedges = block_of(CellType.WEDGE)
    nodes = wedges.cells_dict[CellType.WEDGE]
    collapsed = np.r_[nodes[::2, [0, 1, 2, 2, 3, 4, 5, 5]], nodes[1::2, [0, 1, 1, 2, 3, 4, 4, 5]]]
    hexahedra = pv.UnstructuredGrid({CellType.HEXAHEDRON: collapsed}, wedges.points)
    for mesh in (hexahedra, wedges.separate_cells()):
        sample = through_file(mesh, tmp_path)
        assert_allclose(data.force(sample, shear=torch.ones_like(sample.pos)), [24] * 3)
        assert_allclose(sample.weights.sum(), 8)


def test_tetrahedra_stored_as_collapsed_hexahedra_keep_their_normals(tmp_path):
    solid = block_of(CellType.TETRA)
    nodes = solid.cells_dict[CellType.TETRA][:, [0, 1, 2, 2, 3, 3, 3, 3]]
    bricks = pv.UnstructuredGrid({CellType.HEXAHEDRON: nodes}, solid.points)
    assert_allclose(*(through_file(mesh, tmp_path).normals for mesh in (solid, bricks)), atol=1e-12)


def test_the_wall_of_a_cavity_faces_into_it(tmp_path):
    solid = pv.ImageData(dimensions=(4, 4, 4)).cast_to_unstructured_grid().remove_cells([13])
    sample = through_file(solid, tmp_path)
    offsets = sample.pos - 1.5
    inner = offsets.abs().amax(1) < 1
    assert_allclose(sample.normals[inner], -offsets[inner] / 0.75**0.5)


def test_inside_out_tetrahedra_and_unused_points():
    points = np.r_[np.eye(4, 3), [[9, 9, 9]]]
    one, other = (Sample.from_tetrahedra(points, [order]) for order in ([0, 1, 2, 3], [1, 0, 2, 3]))
    assert_allclose(one.weights, [1 / 24] * 4 + [0])
    assert_allclose(one.normals, other.normals, atol=1e-15)
    assert_allclose(one.normals[3], [-(3**-0.5)] * 3)


def test_a_mesh_without_area_is_refused():
    with pytest.raises(ValueError, match="no area"):
        Sample.from_triangles([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [[0, 1, 2]])


@pytest.mark.parametrize("name", ["drivaerml_run1_body.stl", "idler_riser.STL", "ahmedml_1.stl"])
def test_real_shapes_follow_a_reflection_in_single_precision(real_data, name):
    shape = data.read(real_data / "shapes" / name)
    points = (shape.pos.numpy() @ MIRROR.T + SHIFT).astype(np.float32)
    moved = Sample.from_triangles(points, scrambled(shape.faces.numpy()))
    assert (moved.normals - shape.normals @ torch.tensor(MIRROR.T)).square().mean().sqrt() < 1e-4
    assert shape.weights @ (shape.normals * (shape.pos - shape.pos.mean(0))).sum(1) > 0
