import shlex

import numpy as np
import pytest
import pyvista as pv

from eqops.cli import main
from tests.data.formats import writers
from tests.data.meshes import box


def inspected(capsys, *paths):
    with pytest.raises(SystemExit) as stop:
        main(["inspect", *map(str, paths)])
    return stop.value.code, *capsys.readouterr()


def test_counts_types_and_a_command_that_survives_the_shell(tmp_path, capsys):
    mesh = box(1)
    mesh["Normals"], mesh["U"], mesh["stress"] = mesh.points, mesh.points, np.full((26, 6), np.nan)
    mesh.cell_data["static(p) $x"] = np.arange(24.0)
    mesh.field_data["wind"] = [[0.0, 1, 0]]
    mesh.save(tmp_path / "my box.vtp")
    status, out, err = inspected(capsys, tmp_path / "my box.vtp")
    assert (status, err) == (0, "")
    for fact in ("points   26", "24, a closed surface of area 22", "1 x 2 x 3", "1o", "156 NaN"):
        assert fact in out
    assert shlex.split(out.splitlines()[-1]) == [
        *("eqops", "train", str(tmp_path / "my box.vtp")),
        *("--target", "static(p) $x", "--target", "U", "--direction", "wind=@wind", "--out", "run"),
    ]


def test_an_order_is_shown_if_stated_and_never_guessed(tmp_path, capsys):
    mesh = box()
    mesh["S"] = np.tile(mesh.points, 2)
    pv.MultiBlock({"lid": mesh}).save(tmp_path / "a.vtm")
    out = inspected(capsys, tmp_path / "a.vtm", "--patch", "lid")[1]
    for fact in ("parts    lid", ":abaqus    xx yy zz xy xz yz", "--patch lid --target S:ORDER"):
        assert fact in out
    (tmp_path / "a.frd").write_bytes(writers.frd(writers.Bar.of(0), False))
    out = inspected(capsys, tmp_path / "a.frd")[1]
    assert [x in out for x in ("times    1", "STRESS:vtk", "abaqus")] == [True, True, False]


def test_good_files_are_shown_beside_bad_ones(tmp_path, capsys):
    box().remove_cells([0]).save(tmp_path / "open.vtk")
    (tmp_path / "empty.stl").touch()
    status, out, err = inspected(capsys, tmp_path)
    assert status == 2
    assert "open surface (4 free edges)" in out
    assert "no results here" in out
    assert "empty.stl: It is empty" in err
