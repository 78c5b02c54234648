import numpy as np
import pytest
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import ReadError


def test_nastran_midside_nodes_includes_and_properties(read, tmp_path):
    points = [(0, 0), (2, 0), (2, 2), (0, 2), (1, -0.5), (4, 0)]
    (tmp_path / "n.nas").write_text(
        "".join(f"GRID,{i},,{x},{y}\n" for i, (x, y) in enumerate(points, 1))
    )
    text = "BEGIN BULK\nINCLUDE 'n.nas'\nCQUAD8,1,7,1,2,3,4,5\nCTRIA6,2,8,2,6,3\nENDDATA\n"
    assert_allclose(read(text, "a.bdf").cells.sizes, [4.5, 2])
    assert len(read(text, "a.bdf", patch="8").pos) == 3
    assert data.find_files([tmp_path]) == [tmp_path / "a.bdf"]


def test_nastran_shells_with_material_angles(tmp_path):
    grids = "".join(f"GRID,{i + 1},,{i % 2}.,{i // 2}.,0.\n" for i in range(6))
    quad = "".join(f"{word:8}" for word in ["CQUAD4", *"213465", "45.", "0.1"])
    (tmp_path / "a.nas").write_text(f"begin bulk\n{grids}CTRIA3,1,1,1,2,3,0.,0.\n{quad}\nENDDATA")
    assert_allclose(data.read(tmp_path / "a.nas").cells.sizes, [0.5, 1])


def test_local_systems(read):
    sample = read(
        "CORD2R,1,,1.,0.,0.,1.,0.,1.\n,1.,1.,0.\nCORD2C,2,1,0.,0.,1.,0.,0.,2.\n,1.,0.,1.\n"
        "GRID,1,1,2.\nGRID,2,2,2.,90.,3.\nGRID,3,,1.,2.,7.\nGRID,4,3,1.,90.,0.\nGRID,5,,1.,9.\n"
        "CORD1S,3,1,3,5\nCROD,1,1,1,2\n",
        "a.bdf",
    )
    assert_allclose(sample.pos[[0, 1, 3]], [[1, 2, 0], [-1, 0, 4], [1, 3, 0]], atol=1e-12)


@pytest.mark.parametrize("order", [range(8), [0, 3, 4, 1, 5, 2, 6, 7]], ids=["Nastran", "Gmsh"])
def test_a_quadratic_pyramid_in_either_order_of_its_edges(read, order):
    corners = np.array([[0, 0, 0], [2, 0, 0], [2, 3, 0], [0, 3, 0], [1, 1, 4]])
    edges = np.array([(0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (1, 4), (2, 4), (3, 4)])
    points = np.r_[corners, corners[edges[order]].mean(1)]
    grids = "".join(f"GRID,{i},,{x},{y},{z}\n" for i, (x, y, z) in enumerate(points, 1))
    sample = read(f"{grids}CPYRAM,1,1,1,2,3,4,5,6\n,7,8,9,10,11,12,13\n", "a.bdf")
    assert_allclose(sample.weights.sum(), 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("GRID,1\nCTRIAX6,1,1,1\n", "CTRIAX6"),
        ("GRID,1\n=,*1\n", "'='"),
        ("GRID,1\nGRID,1,,1.\n", "node 1 twice"),
        ("GRID,1,3,0.,0.,0.\nGRID,2,3,1.,0.,0.\nCROD,1,1,1,2\n", "local coordinate"),
    ],
)
def test_what_is_not_read_is_refused_by_its_name(read, text, message):
    with pytest.raises(ReadError, match=message):
        read(text, "a.bdf")
