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
    "bare units row": CLEAN.replace("\n", "\nm,m,m,-,m/s,m/s,m/s\n", 1),
    "comments": "# made by a script, today\n" + CLEAN + "# end of block 1\n#done\n",
    "OpenFOAM raw": "# p POINT_DATA 12\n# " + CLEAN.replace(",", " "),
    "COMSOL": "% Model,a.mph\n% Nodes,12\n% Length unit,m\n% " + CLEAN,
    "Fortran": CLEAN.replace(BODY, BODY.replace(",", "D+00,")),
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
    "'3 Pa'": "x,y,z,p\n0,0,0,3 Pa\n1,0,0,4 Pa\n",
    "'#REF!' in row 13": CLEAN + "#REF!,2,3,4,5,6,7\n",
    "not UTF-8": CLEAN.encode("utf-16"),
    "Row 13 below the header lacks a finite coordinate": CLEAN + "1,,3,4,5,6,7\n",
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


def with_columns(folder, names, values=None):
    values = range(1, names.count(",") + 2) if values is None else values
    rows = "".join(",".join(map(str, [*xyz, *values])) + "\n" for xyz in VALUES[:, :3])
    return data.read(saved(folder, f"x,y,z,{names}\n{rows}"))


@pytest.mark.parametrize(
    ("names", "whole"),
    [
        ("SX,SY,SZ,SXY,SYZ,SXZ", "S"),
        ("sx,sy,sz,sxy,syz,szx", "s"),
        ("S11,S22,S33,S12,S23,S13", "S"),
        ("S.S11,S.S22,S.S33,S.S12,S.S23,S.S13", "S"),
        ("solid.sx,solid.sy,solid.sz,solid.sxy,solid.syz,solid.sxz", "solid.s"),
        ("sigma_x,sigma_y,sigma_z,tau_xy,tau_yz,tau_zx", "sigma"),
        ("sigmaxx,sigmayy,sigmazz,sigmayx,sigmazy,sigmazx", "sigma"),
        ("StressX,StressY,StressZ,StressXY,StressYZ,StressXZ", "Stress"),
        ("xx-stress,yy-stress,zz-stress,xy-stress,yz-stress,xz-stress", "stress"),
        ("R_uu,R_vv,R_ww,R_uv,R_vw,R_uw", "R"),
        ("T_00,T_11,T_22,T_01,T_12,T_02", "T"),
        ("T[ii],T[jj],T[kk],T[ij],T[jk],T[ik]", "T"),
        (
            "X Normal Stress,Y Normal Stress,Z Normal Stress,"
            "XY Shear Stress,YZ Shear Stress,XZ Shear Stress",
            "Stress",
        ),
    ],
)
def test_six_columns_are_one_tensor_in_any_order(tmp_path, names, whole):
    order = np.random.default_rng(len(names)).permutation(6)
    sample = with_columns(tmp_path, ",".join(f"{names.split(',')[i]} [MPa]" for i in order), order)
    assert {name: x[0].tolist() for name, x in sample.fields.items()} == {whole: [*range(6)]}
    assert (sample.types, sample.units) == ({whole: "vtk"}, {whole: "MPa"})


def test_nine_columns_are_row_by_row_and_no_order_is_guessed(tmp_path):
    sample = with_columns(tmp_path, ",".join(f"G_{a}{b}" for b in "xyz" for a in "xyz"))
    assert sample.fields["G"][0].tolist() == [1, 4, 7, 2, 5, 8, 3, 6, 9]
    assert sample.types == {"G": "tensor"}
    slopes = with_columns(tmp_path, ",".join(f"d{u}/d{x}" for x in "xyz" for u in "uvw"))
    assert_allclose(slopes.fields["grad(uvw)"], sample.fields["G"])
    for names in ("S:0,S:1,S:2,S:3,S:4,S:5", "LE11,LE22,LE33,LE12,LE13,LE23"):
        sample = with_columns(tmp_path, names)
        assert ([x.shape[1] for x in sample.fields.values()], sample.types) == ([6], {})
    assert len(with_columns(tmp_path, "SX,SY,SZ,SXY").fields) == 4  # and not a vector


def test_only_units_are_taken_from_names(tmp_path):
    names = ["mag(U)", "% chord", "Cp (upper)", "grad(T)", "y+ < 1", "f(x)", "# cells"]
    sample = with_columns(
        tmp_path, ",".join([*names, "mag(V) (m/s)", "k (W/(m*K))", "T(K)", "E [J]"])
    )
    assert list(sample.fields) == [*names, "mag(V)", "k", "T", "E"]
    assert sample.units == {"mag(V)": "m/s", "k": "W/(m*K)", "T": "K", "E": "J"}
    for name in ("units row", "bare units row"):
        assert data.read(saved(tmp_path, SAME[name])).units == {"pos": "m", "U": "m/s"}


def test_a_plane_has_no_z(tmp_path):
    sample = data.read(saved(tmp_path, "x,y,U_x,U_y\n0,0,1,2\n1,0,1,2\n0,1,1,2\n"))
    assert (sample.pos[2].tolist(), sample.fields["U"][0].tolist()) == ([0, 1, 0], [1, 2, 0])
    with pytest.raises(data.ReadError, match="no three numeric"):
        data.read(saved(tmp_path, "x,y,z\n0,0,a\n1,0,b\n0,1,c\n"))


COMSOL = "% Model:   a.mph\n% Dimension:   2\n% Nodes:   3\n% Length unit:   mm\n"


def test_comsol_spreadsheet_with_times(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text(
        f"{COMSOL}% x      y      p (Pa) @ t=0 p (Pa) @ t=0.5\n0  0  1 2\n1  0  1 2\n0  1  1 NaN\n"
    )
    assert data.contents(path).times == (0, 0.5)
    assert_allclose(data.read(path).field("p"), [2, 2, np.nan])
    assert data.read(path, time=0).field("p").tolist() == [1, 1, 1]
    assert data.read(path).units == {"p": "Pa", "pos": "mm"}
    assert data.find_files([tmp_path]) == [path]
    path.write_text(path.read_text().replace("1  0  1 2\n", ""))
    with pytest.raises(data.ReadError, match="declares 3 nodes"):
        data.read(path)


def test_comsol_sections_make_a_mesh(tmp_path):
    (tmp_path / "a.txt").write_text(
        f"{COMSOL}% Coordinates\n0 0\n2 0\n0 1\n2 1\n% Elements (quadrilaterals)\n1 2 3 4\n"
        "% Data (T (K))\n1\n2\n3\n4\n"
    )
    sample = data.read(tmp_path / "a.txt")
    assert (sample.weights.tolist(), sample.field("T").tolist()) == ([0.5] * 4, [1, 2, 3, 4])
    assert sample.units == {"T": "K", "pos": "mm"}


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("design,run,speed\n1,2,10\n2,1,20", "design"),
        ("wing,id,speed\na,2,10\nb,1,20", "wing"),
        ("speed,run\n10,1\n20,2", "run"),
        ("id,File\n1,a\n2,b", "File"),
    ],
)
def test_the_column_that_names_the_cases(tmp_path, text, label):
    assert data.read_cases(saved(tmp_path, text)).label == label


def test_two_columns_that_could_name_the_cases_are_refused(tmp_path):
    with pytest.raises(data.ReadError, match="Either 'foil' or 'run'"):
        data.read_cases(saved(tmp_path, "foil,run,speed\n1,2,10\n2,1,20"))


def test_cases_keep_text_units_and_letter_case(tmp_path):
    text = "case,speed [m/s],aoa,fluid\nc2,1,0°,air\nC2,400,5°,water\nd,2,5°,\n"
    cases = data.read_cases(saved(tmp_path, text))
    assert cases.units == {"speed": "m/s"}
    assert {name: column["C2"] for name, column in cases.text.items()} == {
        "aoa": "5°",
        "fluid": "water",
    }
    assert [cases.find(name) for name in ("c2", "C2", "D", "e")] == ["c2", "C2", "d", None]
    with pytest.raises(ValueError, match="both fit"):
        data.read_cases(saved(tmp_path, "case,a\nab,1\nAB,2")).find("Ab")
