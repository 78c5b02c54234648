"""Abaqus and CalculiX decks and results."""

import pytest
import torch
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import ReadError
from tests.data.formats import writers

NODES = "".join(f"{i},{x},{y},{z}\n" for i, (x, y, z) in enumerate(writers.CORNERS, 1))
CUBE = f"*NODE\n{NODES}*ELEMENT,TYPE=C3D8,ELSET=E\n1,1,2,3,4,5,6,7,8\n"
HELD = CUBE + "*NSET,NSET=BASE,GENERATE\n1,4\n*NSET,NSET=TOP\n5,6,7,8\n*BOUNDARY\nBASE,1,3\n"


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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CUBE + "*NFILL\n", "NFILL"),
        (CUBE + "*NSET,NSET=A\nB\n", "NSET 'B'"),
        (CUBE.replace(",7,8\n", "\n2,1,2,3,4,5,6,7,8\n"), "do not all have 8"),
        (CUBE + "*Include, input=more.inp\n", "more.inp"),
        (CUBE.replace(",7,8\n", ",7,9\n"), "node 9"),
        (CUBE.replace("C3D8", "U1"), "type U1"),
    ],
)
def test_what_is_not_read_is_refused_by_its_name(read, text, message):
    with pytest.raises(ReadError, match=message):
        read(text)


def test_real_plates(real_data):
    plates = data.find_files([real_data / "solvers/calculix"])
    assert [path.suffix for path in plates] == [".frd"] * 19
    plate = data.read(plates[0])
    assert_allclose(plate.field("fixed"), plate.field("FIX"))
    assert plate.field("DISP")[plate.field("fixed") > 0].abs().max() == 0
    # The mean stress is the first moment of the forces, and those at x = 0 add nothing to xx.
    moment = (plate.field("nodal_force")[:, 0] @ plate.pos[:, 0]).item()
    assert_allclose(plate.weights @ plate.field("STRESS")[:, 0], moment, rtol=0.03)


TETRAHEDRON = """*Node
1, 0., 0., 0.
2, 1., 0., 0.
** a comment
*NODE
7, 0., 2., 0.
4, 0., 0., 3.
*Element, type=c3d4h
1, 1, 2,
7, 4
"""


def test_abaqus_instances_are_placed_and_sets_become_arrays(tmp_path):
    (tmp_path / "a.inp").write_text(
        f"*Part, name=P\n{TETRAHEDRON}*End Part\n*Assembly\n"
        "*Instance, name=A, part=P\n*End Instance\n"
        "*Instance, name=B, part=p\n10, 0, 0\n0, 0, 0, 0, 0, 1, 90\n*End Instance\n"
        "*Node\n1, 5, 5, 5\n*Nset, nset=Fixed, instance=B, generate\n1, 2, 1\n*End Assembly\n"
        "*Step\n*Node Output\nU\n*End Step\n"
    )
    sample = data.read(tmp_path / "a.inp")
    assert_allclose(sample.weights, [0.25] * 8 + [0])
    assert_allclose(sample.pos[sample.field("Fixed") > 0], [[0, 10, 0], [0, 11, 0]], atol=1e-12)
