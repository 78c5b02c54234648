import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import ReadError
from tests.data.formats import writers


def write_foam(root, time, x=0):
    """A unit cube of fluid with a wall at each end of z."""

    def put(name, kind, text):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(
            f"FoamFile{{version 2.0;format ascii;class {kind};object {(root / name).name};}}"
            f"\n{text}"
        )

    corners = "".join("({} {} {})".format(*xyz) for xyz in np.add(writers.CORNERS, [x, 0, 0]))
    faces = "".join("4({} {} {} {})".format(*side) for side in writers.SIDES)
    patches = "walls{type wall;nFaces 2;startFace 0;} sides{type patch;nFaces 4;startFace 2;}"
    put("constant/polyMesh/points", "vectorField", f"8({corners})")
    put("constant/polyMesh/faces", "faceList", f"6({faces})")
    put("constant/polyMesh/owner", "labelList", "6(0 0 0 0 0 0)")
    put("constant/polyMesh/neighbour", "labelList", "0()")
    put("constant/polyMesh/boundary", "polyBoundaryMesh", f"2({patches})")
    for name, kind, value, wall in [
        ("p", "Scalar", time, "calculated;value nonuniform List<scalar> 2(3 1)"),
        ("U", "Vector", "(1 2 3)", "slip"),
        ("R", "SymmTensor", "(11 12 13 22 23 33)", "zeroGradient"),
    ]:
        put(
            f"{time}/{name}",
            f"vol{kind}Field",
            f"dimensions [0 2 -2 0 0 0 0];internalField uniform {value};"
            f"boundaryField{{walls{{type {wall};}} sides{{type zeroGradient;}}}}",
        )


def test_openfoam_cases(tmp_path, monkeypatch):
    for time in (0, 20, 100):
        write_foam(tmp_path / "a.1", time)
    (tmp_path / "a.1/case.foam").touch()
    (tmp_path / "cases.csv").touch()
    assert data.find_files([tmp_path, tmp_path / "a.1/case.foam"]) == [tmp_path / "a.1"]
    monkeypatch.chdir(tmp_path / "a.1")
    volume, walls = data.read("."), data.read("case.foam", patch="walls")
    assert (volume.name, walls.name, volume.fluid, walls.fluid) == (
        "a.1",
        "a.1",
        "inside",
        "inside",
    )
    assert data.contents(".") == (("internalMesh", "walls", "sides"), (0, 20, 100))
    assert [data.read(".", time=t).cell_fields["p"].item() for t in (None, 20, 0)] == [100, 20, 0]
    assert (walls.loads, walls.units["p"]) == ({"pressure": "p"}, "m^2 s^-2")
    assert walls.cell_fields["p"].tolist() == [3, 1]
    assert walls.field("U")[0].tolist() == [1, 2, 0]
    assert (walls.field("R")[0].tolist(), walls.types) == ([11, 22, 33, 12, 23, 13], {"R": "vtk"})
    copy = data.read(data.add_arrays(".", tmp_path / "out", {}, patch="walls"))
    assert (copy.fluid, copy.loads, copy.conditions) == ("inside", walls.loads, {})


@pytest.mark.parametrize(
    ("inlet", "speed"),
    [
        ("fixedValue; value $internalField", 5),
        ("freestreamVelocity; freestreamValue uniform (0 6 8); value uniform (1 1 1)", 10),
        ("fixedValue; value nonuniform List<vector> 4((0 3 4)(0 3 4)(0 3 4)(0 0 1))", None),
        ("zeroGradient", None),
    ],
)
def test_a_case_states_its_free_stream(tmp_path, inlet, speed):
    write_foam(tmp_path, 0)
    (tmp_path / "0/initial").write_text("wind (0 3 4); // wind (1 0 0);")
    (tmp_path / "0/U").write_text(
        'FoamFile{version 2.0;format ascii;class volVectorField;object U;}\n#include "initial"\n'
        "dimensions [0 1 -1 0 0 0 0]; internalField uniform $wind; boundaryField"
        f"{{walls{{type fixedValue; value uniform (9 0 0);}} sides{{type {inlet};}}}}"
    )
    (tmp_path / "constant/transportProperties").write_text("// nu 1;\nnu [0 2 -1 0 0 0 0] 1e-05;")
    walls = data.read(tmp_path, patch="walls")
    assert (walls.conditions["nu"], walls.cell_fields) == (1e-5, {})  # it has no results yet
    assert walls.conditions.get("speed") == speed
    assert [x.tolist() for x in walls.directions.values()] == [[0, 0.6, 0.8]] * bool(speed)


def test_the_latest_time_may_be_decomposed(tmp_path):
    write_foam(tmp_path, 0)
    (tmp_path / "system").mkdir()
    for piece in (0, 1):
        write_foam(tmp_path / f"processor{piece}", 5, piece)
    walls = data.read(tmp_path, patch="walls")
    assert (len(walls.pos), walls.weights.sum()) == (12, 4)
    assert data.read(tmp_path).cell_fields["p"].tolist() == [5, 5]
    (tmp_path / "processors2/9").mkdir(parents=True)
    write_foam(tmp_path / "processors2", 9)
    with pytest.raises(ReadError, match="reconstructPar"):
        data.read(tmp_path)


def test_real_forces_agree_with_openfoam(real_data):
    with (real_data / "solvers/openfoam/forces.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        wall = data.read(real_data / "solvers/openfoam" / row["case"], patch="body")
        scales = {name: float(row[name]) for name in ("speed", "area")}
        assert wall.conditions["speed"] == scales["speed"]
        drag = data.drag_coefficient(wall, flow=(1, 0, 0), **scales)
        assert_allclose(drag, float(row["Cd"]), rtol=0.015)
