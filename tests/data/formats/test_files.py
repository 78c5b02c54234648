import json
import os
import subprocess
import sys
from dataclasses import replace

import meshio
import numpy as np
import pytest
import pyvista as pv
import torch
from numpy.testing import assert_allclose, assert_array_equal

from eqops import data
from eqops.data import ReadError, Sample
from tests.data.meshes import block_of, box, through_file, torus


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A ring or a cube in every format."""
    folder = tmp_path_factory.mktemp("formats")
    ring = pv.PolyData.from_regular_faces(*torus()[:2])
    ring["p"] = ring.points[:, 0]
    for suffix in ("vtp", "vtk", "stl", "ply"):
        ring.save(folder / f"binary.{suffix}")
        ring.save(folder / f"text.{suffix}", binary=False)
    meshio.write(folder / "text.obj", meshio.Mesh(ring.points, [("triangle", ring.regular_faces)]))
    data.write(data.read(folder / "binary.vtp"), folder / "binary.npz")
    cube = block_of(pv.CellType.TETRA)
    cube.save(folder / "cube.vtu")
    cube.save(folder / "cube.vtk", binary=False)
    solid = meshio.Mesh(cube.points, [("tetra", cube.cells_dict[10].astype(int))])
    meshio.gmsh.write(folder / "cube.msh", solid)
    meshio.write(folder / "cube.bdf", solid)
    meshio.write(folder / "cube.inp", solid)
    return folder


NAMES = [
    f"{kind}.{suffix}" for kind in ("binary", "text") for suffix in ("vtp", "vtk", "stl", "ply")
]
NAMES += ["text.obj", "binary.npz", "cube.vtu", "cube.vtk", "cube.msh", "cube.bdf", "cube.inp"]


@pytest.mark.parametrize("name", NAMES)
def test_every_format_reads_and_takes_predictions(files, name, tmp_path, capfd):
    path = tmp_path / f"CASE.1{name[-4:].upper()}"
    path.write_bytes((files / name).read_bytes())
    sample = data.read(path)
    expected = Sample.from_triangles(*torus()[:2]).weights.sum()
    assert_allclose(sample.weights.sum(), 8 if "cube" in name else expected, rtol=1e-5)
    if "cube" not in name and "stl" not in name:
        assert_allclose(sample.pos, torus()[0], atol=1e-5)
    written = data.add_arrays(path, tmp_path / sample.name, {"z_pred": sample.pos[:, 2]})
    assert written.name == ("CASE.1.vtu" if "cube" in name else "CASE.1.vtp")
    mesh = pv.read(written)
    assert_array_equal(mesh["z_pred"], mesh.points[:, 2])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_gives_one_error_that_names_it(files, name, tmp_path, capfd):
    whole = (files / name).read_bytes()
    cuts = [0, 30, 150, len(whole) // 3, len(whole) * 19 // 20][: 4 if "obj" in name else 5]
    path = tmp_path / f"bad{name[-4:]}"
    for content in [*(whole[:cut] for cut in cuts), b"words\n" * 40, bytes(range(256)) * 9]:
        path.write_bytes(content)
        with pytest.raises(ReadError, match=f"bad{name[-4:]}: "):
            data.read(path)
    assert capfd.readouterr() == ("", "")


def test_missing_unknown_and_oversized_files(tmp_path):
    (tmp_path / "body.step").write_text("ISO-10303-21;")
    (tmp_path / "huge.vtk").write_text(
        "# vtk DataFile Version 3.0\n\nASCII\nPOINTS 999999999 float"
    )
    (tmp_path / "stray.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 4\n")
    (tmp_path / "nan.obj").write_text("v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    (tmp_path / "lfs.vtp").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    for name, message in {
        "lfs.vtp": "git lfs pull",
        "none.vtp": "no such file",
        "body.step": "not one that eqops reads",
        "huge.vtk": "over the limit",
        "stray.obj": "only the points 0 to 2",
        "nan.obj": "NaN",
    }.items():
        with pytest.raises(ReadError, match=message):
            data.read(tmp_path / name)


def test_predictions_keep_the_whole_mesh(tmp_path):
    mesh = block_of(pv.CellType.POLYHEDRON)
    mesh.cell_data["zone"] = np.arange(8, dtype=np.uint16)
    mesh.cell_data["label"] = list("abcdefgh")
    mesh.field_data["speed"], mesh.field_data["flow"] = [30.0], [[0.0, 2, 0]]
    sample = through_file(mesh, tmp_path)
    assert sample.conditions == {"speed": 30}
    assert sample.directions["flow"].tolist() == [0, 2, 0]
    on_cells = {"x_pred": sample.to_cells(sample.pos)}
    written = pv.read(data.add_arrays(tmp_path / "mesh.vtu", tmp_path / "out", {}, on_cells))
    assert_allclose(written.cell_data.pop("x_pred"), mesh.cell_centers().points)
    assert written == pv.read(tmp_path / "mesh.vtu")
    with pytest.raises(ValueError, match="there are 27 points"):
        data.add_arrays(tmp_path / "mesh.vtu", tmp_path / "other", {"p": torch.ones(3)})


def test_legacy_files_keep_every_scalar_and_their_field_data(tmp_path):
    (tmp_path / "a.vtk").write_text(
        "# vtk DataFile Version 2.0\ntitle\nASCII\nDATASET POLYDATA\n"
        "FIELD FieldData 1\nspeed 1 1 float\n30\n"
        "POINTS 3 float\n0 0 0 1 0 0 0 1 0\nPOLYGONS 1 4\n3 0 1 2\nPOINT_DATA 3\n"
        "SCALARS a float\nLOOKUP_TABLE default\n1 2 3\nSCALARS b float\nLOOKUP_TABLE default\n4 5 6"
    )
    sample = data.read(tmp_path / "a.vtk")
    assert {name: x.tolist() for name, x in sample.fields.items()} == {
        "a": [1, 2, 3],
        "b": [4, 5, 6],
    }
    assert sample.conditions == {"speed": 30}


@pytest.mark.parametrize("suffix", [".vti", ".vtk"])
def test_structured_grids(tmp_path, suffix):
    grid = pv.ImageData(dimensions=(3, 4, 5))
    grid["x"] = grid.points[:, 0]
    grid.save(tmp_path / f"grid{suffix}", binary=False)
    sample = data.read(tmp_path / f"grid{suffix}")
    assert_allclose(sample.weights.sum(), 24)
    assert_allclose(sample.field("x"), sample.pos[:, 0])


def test_obj_keeps_shared_vertices_and_counts_backward(tmp_path):
    (tmp_path / "a.obj").write_bytes(
        b"v 0 0 0 1 0 0\r\nv 2 0 0\r\nv 2 1 0\r\nvt 0 0\r\nf -3/1 -2/1 -1/1 # first\r\n"
        b"v 0 1 0\r\nv 5 5 5\r\ng lid\r\nf 1//1 \\\r\n3//1 -2//1\r\n"
    )
    assert_allclose(data.read(tmp_path / "a.obj").weights * 3, [2, 1, 2, 1, 0])


@pytest.mark.parametrize("binary", [False, True])
def test_ply_keeps_doubles_values_and_mixed_faces(tmp_path, binary):
    points = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [2, 0, 0]]) + 1e9
    cells = [("triangle", np.int32([[1, 4, 2]])), ("quad", np.int32([[0, 1, 2, 3]]))]
    mesh = meshio.Mesh(points, cells, {"pressure": np.arange(5.0)})
    meshio.ply.write(tmp_path / "a.ply", mesh, binary=binary)
    sample = data.read(tmp_path / "a.ply")
    assert_allclose(sample.cells.sizes, [0.5, 1])
    assert sample.field("pressure").tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("suffix", [".npz", ".vtp", ".vtu"])
def test_a_sample_survives_writing(tmp_path, suffix):
    sample = replace(
        through_file(box(1), tmp_path),
        fields={"a/b": torch.randn(26, 3), "pos": torch.arange(26), "τ": torch.randn(26)},
        cell_fields={"c": torch.randn(24)},
        conditions={"speed": 0.1, "flow": 7},
        directions={"flow": [1, 2, 3]},
        units={"pos": "mm", "speed": "m/s"},
        types={"a/b": "1e"},
        loads={"pressure": "-c"},
        fluid="inside",
    )
    data.write(sample, tmp_path / f"copy{suffix}")
    copy = data.read(tmp_path / f"copy{suffix}")
    for part in ("pos", "weights", "normals", "faces", "fields", "cell_fields", "conditions"):
        torch.testing.assert_close(getattr(copy, part), getattr(sample, part))
    assert_allclose(copy.field("c"), sample.field("c"))
    assert copy.directions["flow"].tolist() == [1, 2, 3]
    for part in ("units", "types", "loads", "fluid"):
        assert getattr(copy, part) == getattr(sample, part)


def test_a_users_own_archive(tmp_path):
    points, triangles, _ = torus()
    np.savez(
        tmp_path / "a.npz",
        pos=points,
        faces=triangles,
        p=points[:, 0],
        U=3.0,
        flow=[1, 0, 0],
        notes={},
    )
    sample = data.read(tmp_path / "a.npz")
    assert_allclose(sample.weights, Sample.from_triangles(points, triangles).weights)
    assert (list(sample.fields), sample.conditions, list(sample.directions)) == (
        ["p"], {"U": 3}, ["flow"]
    )  # fmt: skip
    np.savez(tmp_path / "b.npz", pos=np.array([{}], dtype=object))
    with pytest.raises(ReadError, match="pickle"):
        data.read(tmp_path / "b.npz")


def test_reading_imports_only_what_it_needs(files):
    script = f"""
import sys
from eqops.data import read
read({str(files / "binary.npz")!r})
print([*sys.modules.keys() & ("vtkmodules", "pyvista")])
read({str(files / "binary.vtp")!r})
print([*sys.modules.keys() & ("pyvista", "pandas", "meshio", "matplotlib")])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n[]\n"


@pytest.mark.parametrize("suffix", [".npz", ".vtp"])
def test_nothing_is_overwritten_or_half_written(tmp_path, monkeypatch, suffix):
    sample, path = Sample.from_triangles(*torus()[:2]), tmp_path / f"a{suffix}"
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        data.write(sample, path)

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        data.write(sample, path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_folders_give_their_cases_in_order(tmp_path):
    with pytest.raises(ReadError, match="no file ending"):
        data.find_files([tmp_path])
    for name in ("c10.VTP", "c2.vtp", "._c2.vtp", "cases.csv", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in data.find_files([tmp_path])] == ["c2.vtp", "c10.VTP"]


def test_real_files_read_as_expected(real_data):
    for name, expected in json.loads((real_data / "formats/expected.json").read_text()).items():
        sample = data.read(real_data / "formats" / name)
        assert len(sample.pos) == expected["points"], name
        assert (len(sample.cells.sizes) if sample.cells else 0) == expected["cells"], name
        bounds = torch.stack(tuple(sample.pos.aminmax(dim=0)), 1).flatten()
        assert_allclose(bounds, expected["bounds"], atol=1e-6, err_msg=name)
        for arrays, kind in [(sample.fields, "point_arrays"), (sample.cell_fields, "cell_arrays")]:
            for key, array in expected[kind].items():
                means = arrays[key].double().mean(0).reshape(-1)
                assert_allclose(means, array["component_means"], atol=1e-9, err_msg=name)
        for key, count in expected.get("point_sets", {}).items():
            assert sample.field(key).sum() == count
