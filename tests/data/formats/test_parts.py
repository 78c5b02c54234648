"""Files with pieces, named parts and times."""

import csv
import json

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import ReadError
from tests.data.formats import writers


def cube(x=0, **arrays):
    mesh = pv.ImageData(dimensions=(3, 2, 2), origin=(x, 0, 0)).cast_to_unstructured_grid()
    for name, value in arrays.items():
        mesh.cell_data[name] = np.full(2, value)
    return mesh


def test_blocks_are_chosen_by_name_and_lose_no_array(tmp_path):
    walls = pv.MultiBlock({"top": pv.Plane(), "side": pv.Plane(i_size=2).translate((0, 0, 1))})
    walls["top"].cell_data["q"] = np.ones(100)
    blocks = {"a": cube(p=1), "b": cube(2, p=2.5), "walls": walls}
    pv.MultiBlock(blocks).save(path := tmp_path / "case.vtm")
    assert data.contents(path).parts == ("a", "b", "walls", "top", "side")
    assert data.read(path).cell_fields["p"].tolist() == [1, 1, 2.5, 2.5]
    for patch in ("walls", ["TOP", "s*"]):
        sample = data.read(path, patch=patch)
        assert_allclose([sample.weights.sum(), sample.cell_fields["q"].isnan().sum()], [3, 100])
    copy = data.add_arrays(path, tmp_path / "out", {"w": sample.weights}, patch="walls")
    assert_allclose(data.read(copy).field("w"), sample.weights)
    for choice, message in [({"patch": "c"}, "parts are: a, b"), ({"time": 1}, "no times")]:
        with pytest.raises(ReadError, match=message):
            data.read(path, **choice)
    with pytest.raises(ReadError, match="no named parts"):
        data.read(copy, patch="top")


def test_pieces_and_times_are_one_case_without_its_ghosts(tmp_path):
    for time in (1, 2):
        for piece in (0, 1):
            mesh = cube(piece, p=time)
            mesh.cell_data["vtkGhostType"] = np.uint8([piece, 0])
            mesh.save(tmp_path / f"{time}_{piece}.vtu")
        pieces = "".join(f'<Piece Source="{time}_{piece}.vtu"/>' for piece in (0, 1))
        (tmp_path / f"{time}.pvtu").write_text(f"<VTKFile><P>{pieces}</P></VTKFile>")
    steps = "".join(f'<DataSet timestep="{time / 10}" file="{time}.pvtu"/>' for time in (2, 1))
    (tmp_path / "a.pvd").write_text(f"<VTKFile><Collection>{steps}</Collection></VTKFile>")
    assert data.find_files([tmp_path]) == [tmp_path / "a.pvd"]
    files = [{"name": f"{time}.pvtu", "time": time / 10} for time in (1, 2)]
    (tmp_path / "a.pvtu.series").write_text(json.dumps({"files": files}))
    for path in (tmp_path / "a.pvd", tmp_path / "a.pvtu.series"):
        sample = data.read(path)
        assert (sample.name, list(sample.cell_fields)) == ("a", ["p"])
        assert_allclose([sample.weights.sum(), sample.field("p").mean()], [3, 2])
        assert data.read(path, time=0.1).field("p").mean() == 1
    with pytest.raises(ReadError, match=r"times are: 0\.1, 0\.2"):
        data.read(path, time=0.15)
    (tmp_path / "2_1.vtu").unlink()
    with pytest.raises(ReadError, match=r"2_1\.vtu, which is missing"):
        data.read(path)


@pytest.mark.parametrize(("name", "patch"), [("box.stl", "side[01]"), ("box.obj", "side")])
def test_solids_and_groups_are_parts(tmp_path, name, patch):
    bar = writers.Bar.of(0)
    (tmp_path / name).write_bytes(writers.WRITERS[name](bar))
    area = bar.size[:2].prod() if "stl" in name else bar.size @ np.roll(bar.size, 1)
    assert_allclose(data.read(tmp_path / name, patch=patch).weights.sum(), 2 * area)


@pytest.mark.parametrize(
    ("module", "writer", "name"),
    [("vtkIOHDF", "vtkHDFWriter", "a.vtkhdf"), ("vtkIOExodus", "vtkExodusIIWriter", "a.exo")],
)
def test_formats_that_vtk_reads(tmp_path, module, writer, name, capfd):
    mesh = cube().triangulate()
    mesh["U"] = mesh.points.astype(float)
    writer = getattr(pytest.importorskip(f"vtkmodules.{module}"), writer)()
    writer.SetFileName(str(path := tmp_path / name))
    writer.SetInputData(mesh)
    writer.Write()
    del writer
    sample = data.read(path)
    assert_allclose(sample.weights.sum(), 2)
    assert_allclose(sample.field("U"), sample.pos)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ReadError, match=name):
        data.read(path)
    assert capfd.readouterr() == ("", "")


def test_tecplot_zones_of_other_times_are_left_out(tmp_path):
    text = 'VARIABLES = "x [mm]", "y [mm]", "T [K]"\n'
    for time in (1, 2):
        text += f'ZONE T="wall", I=2, J=2, F=POINT, SOLUTIONTIME={time}\n'
        text += "".join(f"{x} {y} {time}\n" for y in (0, 1) for x in (0, 3))
    (path := tmp_path / "a.dat").write_text(text)
    sample = data.read(path, time=1)
    assert (sample.weights.sum(), sample.field("T").tolist()) == (3, [1] * 4)
    assert sample.units == {"pos": "mm", "T": "K"}
    path.write_text(text[:-3])
    with pytest.raises(ReadError, match="cut short"):
        data.read(path)


def test_a_fluent_wall_is_its_faces(tmp_path):
    points = "".join("{} {} {}\n".format(*xyz) for xyz in writers.CORNERS)
    faces = ["4 {} {} {} {} 1 0\n".format(*np.add(side[::-1], 1)) for side in writers.SIDES]
    (tmp_path / "a.cas").write_text(
        "(2 3)\n(10 (0 1 8 0 3))\n(12 (0 1 1 0 0))\n(13 (0 1 6 0 0))\n"
        f"(10 (1 1 8 1 3)\n(\n{points}))\n(13 (a 1 2 3 0)\n(\n{''.join(faces[:2])}))\n"
        f"(13 (b 3 6 3 0)\n(\n{''.join(faces[2:])}))\n(12 (1 1 1 1 0)(\n4\n)())\n"
        "(39 (1 fluid air)())\n(39 (10 wall lids)())\n(39 (11 wall sides)())\n"
    )
    sizes = [
        data.read(tmp_path / "a.cas", patch=name).weights.sum() for name in (None, "lids", "wall")
    ]
    assert_allclose(sizes, [1, 2, 6])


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
