"""Files with pieces, named parts and times."""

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
