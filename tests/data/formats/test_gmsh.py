import numpy as np
import pytest
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import ReadError

GMSH = "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n"

GMSH += "$Nodes\n4\n1 0 0 0\n2 1 0 0\n3 0 1 0\n4 0 0 1\n$EndNodes\n"


def test_gmsh_groups_times_and_values_on_elements(read, tmp_path):
    text = GMSH + '$PhysicalNames\n1\n2 3 "wall"\n$EndPhysicalNames\n$Elements\n3\n'
    text += "9 2 2 3 1 1 2 3\n5 4 2 1 1 1 2 3 4\n6 4 2 2 1 1 2 3 4\n$EndElements\n"
    for step in range(2):
        text += f'$ElementData\n1\n"c"\n1\n{step / 2}\n3\n{step}\n1\n1\n6 {step}\n$EndElementData\n'
    text += '$ElementNodeData\n1\n"n"\n1\n0\n3\n0\n1\n1\n5 4 1 2 3 4\n$EndElementNodeData\n'
    sample = read(text, "a.msh")
    assert_allclose(sample.cells.sizes, [0, 1 / 6])
    assert_allclose(sample.cell_fields["c"], [np.nan, 1])
    assert read(text, "a.msh", time=0).field("c").tolist() == [0] * 4
    assert read(text, "a.msh", patch="wall").field("n").tolist() == [1, 2, 3]
    assert data.contents(tmp_path / "a.msh") == (("wall", "1", "2"), (0, 0.5))


def test_third_order_elements_are_refused(read):
    with pytest.raises(ReadError, match="type 21"):
        read(GMSH + "$Elements\n1\n1 21 0 1 2 3\n$EndElements\n", "a.msh")
