import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose

from eqops import data
from eqops.data import ReadError, load_dataset
from tests.data import layouts


@pytest.mark.parametrize("deeper", [False, True])
def test_cars_lose_their_extra_pressures(tmp_path, deeper):
    layouts.shapenetcar(tmp_path / "data" if deeper else tmp_path)
    splits = load_dataset("shapenetcar", tmp_path)
    assert {name: split.names for name, split in splits.items()} == {
        "train": ["001", "002"],
        "test": ["003"],
    }
    (car,) = splits["train"][1:]
    assert car.name == "002"
    assert_allclose(car.field("pressure"), car.pos[:, 0], atol=1e-6)


def test_scrambled_or_miscounted_pressures_are_refused(tmp_path):
    layouts.shapenetcar(tmp_path)
    np.save(tmp_path / "data/001/press.npy", np.random.default_rng(0).permutation(288))
    np.save(tmp_path / "data/002/press.npy", np.ones(300))
    cars = load_dataset("shapenetcar", tmp_path)["train"]
    with pytest.raises(ReadError, match=r"press.npy: .* do not line up"):
        cars[0]
    with pytest.raises(ReadError, match="300 pressures for the 288 vertices"):
        cars[1]


def test_ahmed_bodies_have_conditions_and_logarithms(tmp_path):
    layouts.ahmed(tmp_path)
    body = load_dataset("ahmed", tmp_path)["test"][0]
    assert list(body.conditions.values()) == [1044, 389, 288, 50, 25, 100, 43, 3e6]
    assert_allclose(body.field("log_omega"), body.pos[:, 0], atol=1e-6)
    assert_allclose(body.field("log_nut"), np.log(body.pos[:, 0].numpy().clip(0) + 1e-8))
    (tmp_path / "test_info/case3_info.txt").write_text("Length : 1044")
    with pytest.raises(ReadError, match="no line for Width"):
        load_dataset("ahmed", tmp_path)["test"][0]


def test_brackets_have_four_loads_and_stay_in_one_split(tmp_path):
    layouts.deepjeb(tmp_path)
    splits = load_dataset("deepjeb", tmp_path)
    assert splits["test"].names == ["2_1_ver", "2_1_hor", "2_1_dia", "2_1_tor"]
    bracket = splits["train"][1]
    pos = bracket.pos.numpy()
    assert (bracket.weights > 0).all()
    assert bracket.directions["load"].tolist() == [-1, 0, 0]
    assert_allclose(bracket.field("deflection"), 2 * pos)
    assert_allclose(bracket.field("load_distance"), np.linalg.norm(pos - layouts.CLEVIS, axis=1))
    nearest = np.linalg.norm(pos[:, None] - layouts.BOLTS, axis=2).min(1)
    assert_allclose(bracket.field("support_distance"), nearest, atol=1e-6)


@pytest.mark.parametrize("listed", ['["1_1"]', '{"train": ["1_2"], "test": ["1_1.vtk"]}'])
def test_brackets_follow_the_paper(tmp_path, listed):
    layouts.deepjeb(tmp_path)
    (tmp_path / "Metadata").mkdir()
    (tmp_path / "Metadata/test_split_random.json").write_text(listed)
    splits = load_dataset("deepjeb", tmp_path)
    assert [split.names[0] for split in splits.values()] == ["1_2_ver", "2_1_ver", "1_1_ver"]
    bracket = splits["test"][2]
    assert (bracket.pos.abs().amax(1) == 20).all()
    assert_allclose(bracket.weights.sum(), 6 * 40**2)
    assert_allclose(bracket.field("von_mises"), 3 * bracket.pos[:, 0].abs())
    force = 1000 * bracket.conditions["load_size"] * bracket.directions["load"]
    assert_allclose(force, [-28276.218, 0, 31403.902])


def test_brackets_as_runs_of_format_1_had_them(tmp_path):
    layouts.deepjeb(tmp_path)
    brackets = load_dataset("deepjeb-volume", tmp_path)["test"]
    assert [bracket.conditions["load_size"] for bracket in brackets] == [35.59, 37.81, 42.26, 0.565]
    assert brackets[2].directions["load"].tolist() == [-0.6691, 0, 0.7431]
    assert_allclose(brackets[0].weights.sum(), 40**3)
    assert_allclose(brackets[0].field("von_mises"), brackets[0].pos[:, 0])


def test_bracket_rows_in_another_order_are_refused(tmp_path):
    layouts.deepjeb(tmp_path)
    path = tmp_path / "Field/1_1.csv"
    pandas.read_csv(path)[::-1].to_csv(path, index=False)
    with pytest.raises(ReadError, match=r"1_1.csv: Its rows do not line up"):
        load_dataset("deepjeb", tmp_path)["train"][0]


def test_ahmedml_cell_values_reach_the_points(tmp_path):
    mesh = layouts.ring()
    centres = mesh.cell_centers().points
    mesh.cell_data.update({"pMean": centres[:, 0], "wallShearStressMean": centres})
    (tmp_path / "run_1").mkdir()
    mesh.save(tmp_path / "run_1/boundary_1.vtp")
    (body,) = load_dataset("ahmedml", tmp_path)["train"]
    assert_allclose(body.fields["pMean"], body.pos[:, 0], atol=0.05)


@pytest.mark.parametrize(
    ("layout", "shown"),
    [
        ("shapenetcar", "data/ID/press.npy"),
        ("ahmed", "train_info/caseN_info.txt"),
        ("deepjeb", "Field/ID.csv"),
        ("ahmedml", "run_N/boundary_N.vtp"),
    ],
)
def test_a_wrong_layout_shows_the_right_one(tmp_path, layout, shown):
    with pytest.raises(ReadError, match=f"(?s)not laid out like {layout}.*{shown}"):
        load_dataset(layout, tmp_path)


def test_real_cars_line_up_and_face_the_flow(real_data):
    splits = load_dataset("shapenetcar", real_data / "shapenetcar")
    cars = [*splits["train"], *splits["test"]]
    assert [len(car.pos) for car in cars] == [3586] * 4
    for car in cars:
        assert data.roughness(car, car.field("pressure")) < 0.2
        assert car.normals[car.field("pressure").argmax()] @ car.directions["flow"] < -0.8


def test_real_ahmedml_bodies(real_data):
    bodies = load_dataset("ahmedml", real_data / "ahmedml")["train"]
    assert [data.open_edges(body) for body in bodies] == [0] * 5
