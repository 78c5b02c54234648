import numpy as np
import pytest
from numpy.testing import assert_allclose

from eqops import data

VALUES = np.random.default_rng(0).normal(size=(12, 7)).round(4)
BODY = "".join(",".join(map(str, row)) + "\n" for row in VALUES)
CLEAN = "x,y,z,p,U_x,U_y,U_z\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def saved(folder, text):
    (folder / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "table.csv"


SAME = {
    "clean": CLEAN,
    "ParaView": '"Points:0","Points:1","Points:2","p","U:0","U:1","U:2"\n' + BODY,
    "Fluent": "x-coordinate, y-coordinate, z-coordinate, p, x-U, y-U, z-U\n" + BODY,
    "STAR-CCM+": "X (m),Y (m),Z (m),P (Pa),U[i] (m/s),U[j] (m/s),U[k] (m/s)\n" + BODY,
    "CFX": "[Name]\nwall\n\n[Data]\nX [ m ], Y [ m ], Z [ m ], p [ K ], U u, U v, U w\n"
    + BODY
    + "\n[Faces]\n0, 1, 2\n",
    "short names": "# X,Y,Z,p,Ux,Uy,Uz\n" + BODY,
    "decimal commas": EUROPEAN,
    "spreadsheet": "\ufeff"
    + ("Run 7;;;;;;\n;;;;;;\n" + EUROPEAN + ";;;;;;\n").replace("\n", "\r\n"),
    "title": "Exported 3 May, by hand\n\n" + CLEAN.replace("\n", "\n\n"),
    "units row": CLEAN.replace("\n", "\n[m],[m],[m],-,[m/s],[m/s],[m/s]\n", 1),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "index": "," + CLEAN.replace("\n", "\n0,").removesuffix("0,"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_point_export_reads_the_same_however_it_was_saved(tmp_path, text):
    sample = data.read(saved(tmp_path, text))
    assert len(sample.fields) == 2
    assert_allclose(np.c_[sample.pos, sample.field("p"), sample.field("U")], VALUES)
    assert (sample.weights > 0).all()


REFUSED = {
    "row of column names": BODY,
    "no three numeric columns": CLEAN.replace("x,y", "a,y"),
    "'#DIV/0!' in row 13": CLEAN + "1,2,3,#DIV/0!,5,6,7\n",
    "cut short": CLEAN + "1,2,3",
    "differ in length": CLEAN + "1,2,3,4,5,6,7,8\n",
    "Two columns are called 'x'": CLEAN.replace("p", "x"),
    "differ in unit": CLEAN.replace("x,y,z", "x [m],y [mm],z [m]"),
    "decimals or thousands": "x\ty\tz\n1,234\t2\t3\n",
    "'1.234,5'": EUROPEAN + "1.234,5;2;3;4;5;6;7\n",
    "not UTF-8": CLEAN.encode("utf-16"),
    "NaN or infinite coordinates": CLEAN + "1,,3,4,5,6,7\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, message):
    with pytest.raises(data.ReadError, match=f"table.csv: .*{message}"):
        data.read(saved(tmp_path, REFUSED[message]))


def test_tensors_join_in_vtk_order_and_a_magnitude_keeps_its_name(tmp_path):
    names = "x,y,z,Sxx,Sxy,Sxz,Syy,Syz,Szz,Velocity,Velocity X,Velocity Y,Velocity Z,flux,zone\n"
    rows = "".join(f"{x},{y},{z},1,4,6,2,5,3,9,7,8,9,0,wall\n" for x, y, z in VALUES[:, :3])
    fields = data.read(saved(tmp_path, names + rows)).fields
    assert {name: values[0].tolist() for name, values in fields.items()} == {
        "S": [1, 2, 3, 4, 5, 6],
        "Velocity vector": [7, 8, 9],
        "Velocity": 9,
        "flux": 0,
    }


def test_cases_keep_their_names(tmp_path):
    text = "speed (m/s);Case;flow_x;flow_y;flow_z;note\n1,5;007;1;0;0;a\n2;NA;0;1;0;b\n"
    cases = data.read_cases(saved(tmp_path, text))
    assert {case: (c, d["flow"].tolist()) for case, (c, d) in cases.items()} == {
        "007": ({"speed": 1.5}, [1, 0, 0]),
        "NA": ({"speed": 2}, [0, 1, 0]),
    }
    with pytest.raises(data.ReadError, match="'007' has more than one row"):
        data.read_cases(saved(tmp_path, text.replace("NA", "007")))
