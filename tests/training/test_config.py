import pytest

from eqops.training import Config, parse_assignments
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
        ("steps = 1.5", "valid integer"),
        ("steps = 0", "greater than 0"),
        ("steps = 3\nSteps = 4", "twice"),
        ('learning_rate = "0,001"', "must be a valid number"),
        ("learning_rate = 0,001", "line 1"),
        ('chiral = "left"', "valid boolean"),
        ("batch = 1000000000", "less than or equal to 4096"),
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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "direction: flow=1,0,0\ndirection:\n  up: [0, 0, 1]\n{0}: 3\n{1}: 4"),
        (
            "a.json",
            '{{"direction": "flow=1,0,0", "direction": {{"up": [0,0,1]}}, "{0}": 3, "{1}": 4}}',
        ),
    ],
)
def test_a_repeated_key_adds_as_its_flag_does_or_is_refused(name, text, tmp_path):
    (tmp_path / name).write_text(text.format("steps", "seed"))
    config = Config().updated(read_settings(tmp_path / name))
    assert config.directions == {"flow": "1,0,0", "up": [0, 0, 1]}
    (tmp_path / name).write_text(text.format("steps", "steps"))
    with pytest.raises(ValueError, match="steps is given twice"):
        read_settings(tmp_path / name)


def test_a_repeated_option_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("options:\n  width: 8\n  width: 16")
    with pytest.raises(ValueError, match="width is given twice"):
        read_settings(tmp_path / "a.yaml")


def test_values_are_read_as_people_type_them():
    typed = ["a=.5", "b=+2", "c=1E3", "d=True", 'e=["Clamp"]', "f=Clamp"]
    assert [*parse_assignments(typed).values()] == [0.5, 2, 1000, True, ["Clamp"], "Clamp"]
