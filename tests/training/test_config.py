import pytest

from eqops.training import Config
from eqops.training._config import read_settings

CLEAN = 'data = "meshes"\ntargets = ["p"]\nlearning_rate = 1e-3\nmodel = "eqgino"\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", CLEAN),
        ("a.TOML", "\ufeff\r\n" + CLEAN.replace("\n", "\r\n\r\n")),
        ("a.toml", 'Data = ["meshes"]\nTARGET = "p"\nlearning-rate = 0.001\nmodel = "EqGINO"'),
        (
            "a.json",
            '{"data": "meshes", "targets": ["p"], "learning_rate": 1e-3, "model": "eqgino"}',
        ),
        ("a.yaml", "data: meshes\ntargets: [p]\nlearning_rate: 1e-3\nmodel: eqgino"),
    ],
)
def test_files_as_people_save_them_give_the_same_settings(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    expected = Config(data=[tmp_path / "meshes"], targets=["p"], learning_rate=1e-3, model="eqgino")
    assert Config().updated(read_settings(tmp_path / name)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stpes = 3", "Did you mean steps"),
        ("steps = 1.5", "whole number"),
        ("steps = 0", "above 0"),
        ("steps = 3\nSteps = 4", "twice"),
        ('learning_rate = "0,001"', "must be a number"),
        ("learning_rate = 0,001", "line 1"),
        ('chiral = "no"', "true or false"),
        ('model = "gino"', "one of steerable, eqgino"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(text, message, tmp_path):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"a\.toml.*{message}"):
        read_settings(tmp_path / "a.toml")


def test_later_settings_win_and_options_belong_to_their_model():
    base = Config(model="eqgino", options={"radius": 0.2, "size": 8}, epochs=5)
    assert base.updated({"options": ["size=4"]}).options == {"radius": 0.2, "size": 4}
    assert base.updated({"model": "steerable"}).options == {}
    assert base.updated({"steps": 7}).epochs is None
