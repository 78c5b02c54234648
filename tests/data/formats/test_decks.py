"""Abaqus and CalculiX decks and results, Nastran bulk data and Gmsh files."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import ReadError
from tests.data.formats import writers

NODES = "".join(f"{i},{x},{y},{z}\n" for i, (x, y, z) in enumerate(writers.CORNERS, 1))
CUBE = f"*NODE\n{NODES}*ELEMENT,TYPE=C3D8,ELSET=E\n1,1,2,3,4,5,6,7,8\n"
HELD = CUBE + "*NSET,NSET=BASE,GENERATE\n1,4\n*NSET,NSET=TOP\n5,6,7,8\n*BOUNDARY\nBASE,1,3\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.inp", **choice):
        (tmp_path / name).write_text(text)
        return data.read(tmp_path / name, **choice)

    return read


def resultant(sample):
    return (sample.conditions["load_size"] * sample.directions["load"]).tolist()


def test_results_take_their_inputs_from_the_deck_and_its_includes(tmp_path):
    bar = writers.Bar.of(1)
    mesh, _, rest = writers.abaqus(bar).partition(b"*BOUNDARY")
    (tmp_path / "mesh.msh").write_bytes(mesh)
    (tmp_path / "job.inp").write_bytes(b"*include, input=mesh.msh\n*BOUNDARY" + rest)
    assert data.find_files([tmp_path]) == [tmp_path / "job.inp"]
    (tmp_path / "job.frd").write_bytes(writers.frd(bar, False))
    assert data.find_files(sorted(tmp_path.iterdir())) == [tmp_path / "job.frd"]
    deck, results = data.read(tmp_path / "job.inp"), data.read(tmp_path / "job.frd")
    assert resultant(deck) == resultant(results) == [0, -10, 0]
    torch.testing.assert_close({name: results.fields[name] for name in deck.fields}, deck.fields)
    assert_allclose(deck.field("fixed"), deck.pos[:, 0] == -1)
    assert_allclose(deck.field("loaded"), deck.pos[:, 0] == bar.size[0] - 1)
    assert_allclose(results.field("STRESS"), results.pos.repeat(1, 2))
    assert results.types == {"STRESS": "vtk"}
    (tmp_path / "job.frd").write_bytes(writers.frd(writers.Bar.of(2), False))
    with pytest.raises(ReadError, match=r"not that of job\.inp"):
        data.read(tmp_path / "job.frd")


def test_loads_add_up_within_a_step_and_replace_those_before(read):
    steps = ["*CLOAD\n5,1,1.\n5,1,2.\n6,2,4.", "*CLOAD\n5,1,7.", "*CLOAD,OP=NEW\n7,3,1."]
    text = HELD + "".join(f"*STEP\n*STATIC\n0.1,2.\n{step}\n*END STEP\n" for step in steps)
    found = [resultant(read(text, time=time)) for time in (2, 4, None)]
    assert_allclose(found, [[3, 4, 0], [7, 4, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("more", "force", "moment"),
    [
        ("*STEP\n*DLOAD\nE,P2,3.", [0, 0, -3], [-1.5, 1.5, 0]),
        ("*SURFACE,NAME=S\nE,S4\n*STEP\n*DSLOAD\nS,P,2.", [-2, 0, 0], [0, -1, 1]),
        ("*TRANSFORM,NSET=TOP\n0,1,0,-1,0,0\n*STEP\n*CLOAD\n5,1,2.", [0, 2, 0], [-2, 0, 0]),
        (
            "*TRANSFORM,NSET=TOP,TYPE=C\n.5,.5,0,.5,.5,1\n*STEP\n*CLOAD\nTOP,2,1.",
            [0] * 3,
            [0, 0, 8**0.5],
        ),
        (
            "*NODE\n9,0,0,5\n*SURFACE,NAME=S\nE,S2\n*COUPLING,REF NODE=9,SURFACE=S\n"
            "*STEP\n*CLOAD\n9,1,2.\n9,6,3.",
            [2, 0, 0],
            [0, 10, 3],
        ),
    ],
)
def test_pressures_local_axes_and_couplings_become_nodal_forces(read, more, force, moment):
    sample = read(f"{HELD}{more}\n*END STEP\n")
    forces = sample.field("nodal_force")
    assert_allclose(forces.sum(0), force, atol=1e-12)
    assert_allclose(torch.linalg.cross(sample.pos, forces).sum(0), moment, atol=1e-12)
    assert ("load" in sample.directions) == any(force)
    assert (sample.weights[sample.field("loaded") > 0] > 0).all()


def test_one_isotropic_material_gives_conditions(read):
    steel = "*MATERIAL,NAME=S\n*ELASTIC\n2.1D5,0.3\n"
    assert read(CUBE + steel).conditions == {"youngs_modulus": 210000, "poisson_ratio": 0.3}
    assert read(CUBE + steel + steel.replace("2.1", "0.7")).conditions == {}


def test_rollers_and_prescribed_displacements(read):
    sample = read(f"{HELD}*STEP\n*BOUNDARY\nTOP,3,3,0.1\n*END STEP\n")
    assert sample.field("fixed_axes")[[0, 7]].tolist() == [[1, 1, 1, 0, 0, 0], [0, 0, 1, 0, 0, 0]]
    assert sample.field("prescribed_displacement")[7].tolist() == [0, 0, 0.1]


def test_loads_are_whole_or_absent(read):
    with pytest.warns(UserWarning, match="DLOAD of the type GRAV"):
        sample = read(f"{HELD}*STEP\n*CLOAD\n5,1,1.\n*DLOAD\nE,GRAV,9.8,0,0,-1\n*END STEP\n")
    assert (list(sample.fields), sample.directions) == (["BASE", "TOP", "fixed"], {})


def test_sets_of_one_name_stay_apart(read):
    parts = "".join(
        f"*Part,name={p}\n{CUBE}*Nset,nset=Set-1\n{n}\n*End Part\n" for p, n in ("A1", "B2")
    )
    sample = read(
        f"{parts}*Assembly\n*Instance,name=A-1,part=A\n*End Instance\n*Instance,name=B-1,part=B\n"
        "5,0,0\n*End Instance\n*Nset,nset=Set-1\nB-1.3, A-1.Set-1\n*End Assembly\n"
        "*Boundary\nB-1.Set-1, ENCASTRE\n"
    )
    assert {name: x.nonzero().flatten().tolist() for name, x in sample.fields.items()} == {
        "A-1.Set-1": [0],
        "B-1.Set-1": [9],
        "Set-1": [0, 10],
        "fixed": [9],
    }


def test_local_systems_of_nodes(read):
    beam = "*ELEMENT,TYPE=B31\n1,1,2\n"
    sample = read(
        f"*NODE,SYSTEM=S\n1,2,90,30\n*SYSTEM\n1,0,0,1,1,0\n*NODE,SYSTEM=C\n2,2,90,3\n{beam}"
    )
    assert_allclose(sample.pos, [[0, 3**0.5, 1], [-1, 0, 3]], atol=1e-12)
    sample = read(
        "CORD2R,1,,1.,0.,0.,1.,0.,1.\n,1.,1.,0.\nCORD2C,2,1,0.,0.,1.,0.,0.,2.\n,1.,0.,1.\n"
        "GRID,1,1,2.\nGRID,2,2,2.,90.,3.\nGRID,3,,1.,2.,7.\nGRID,4,3,1.,90.,0.\nGRID,5,,1.,9.\n"
        "CORD1S,3,1,3,5\nCROD,1,1,1,2\n",
        "a.bdf",
    )
    assert_allclose(sample.pos[[0, 1, 3]], [[1, 2, 0], [-1, 0, 4], [1, 3, 0]], atol=1e-12)


def test_nastran_midside_nodes_includes_and_properties(read, tmp_path):
    points = [(0, 0), (2, 0), (2, 2), (0, 2), (1, -0.5), (4, 0)]
    (tmp_path / "n.nas").write_text(
        "".join(f"GRID,{i},,{x},{y}\n" for i, (x, y) in enumerate(points, 1))
    )
    text = "BEGIN BULK\nINCLUDE 'n.nas'\nCQUAD8,1,7,1,2,3,4,5\nCTRIA6,2,8,2,6,3\nENDDATA\n"
    assert_allclose(read(text, "a.bdf").cells.sizes, [4.5, 2])
    assert len(read(text, "a.bdf", patch="8").pos) == 3
    assert data.find_files([tmp_path]) == [tmp_path / "a.bdf"]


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


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.inp", CUBE + "*NFILL\n", "NFILL"),
        ("a.inp", CUBE + "*NSET,NSET=A\nB\n", "NSET 'B'"),
        ("a.inp", CUBE.replace(",7,8\n", "\n2,1,2,3,4,5,6,7,8\n"), "do not all have 8"),
        ("a.bdf", "GRID,1\nCTRIAX6,1,1,1\n", "CTRIAX6"),
        ("a.bdf", "GRID,1\n=,*1\n", "'='"),
        ("a.bdf", "GRID,1\nGRID,1,,1.\n", "node 1 twice"),
        ("a.msh", GMSH + "$Elements\n1\n1 21 0 1 2 3\n$EndElements\n", "type 21"),
    ],
)
def test_what_is_not_read_is_refused_by_its_name(read, name, text, message):
    with pytest.raises(ReadError, match=message):
        read(text, name)


def test_real_plates(real_data):
    plates = data.find_files([real_data / "solvers/calculix"])
    assert [path.suffix for path in plates] == [".frd"] * 19
    plate = data.read(plates[0])
    assert_allclose(plate.field("fixed"), plate.field("FIX"))
    assert plate.field("DISP")[plate.field("fixed") > 0].abs().max() == 0
    # The mean stress is the first moment of the forces, and those at x = 0 add nothing to xx.
    moment = (plate.field("nodal_force")[:, 0] @ plate.pos[:, 0]).item()
    assert_allclose(plate.weights @ plate.field("STRESS")[:, 0], moment, rtol=0.03)
