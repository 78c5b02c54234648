import itertools

import pytest

from eqops.data import write
from eqops.training import Config
from eqops.training.cases._cases import find_cases
from tests.training.bodies import body, same_weights, save

BODIES = [body(n, 300) for n in range(4)]


def table(folder, text):
    (folder / "cases.csv").write_text(text)
    return folder / "cases.csv"


def test_a_column_is_an_input_only_when_named(fit, tmp_path):
    rows = "".join(f"body{n},{n + 1},0.{n},{5 * n}°\n" for n in range(4))
    path = table(tmp_path, f"case,speed,Cd,aoa\n{rows}")
    with pytest.warns(UserWarning, match="differs between cases but is not an input"):
        assert not fit(table=path).schema.conditions
    assert [f.name for f in fit(table=path, conditions="speed").schema.conditions] == ["speed"]
    with pytest.raises(ValueError, match="aoa holds text"):
        fit(table=path, conditions="aoa")


def test_names_and_rows_follow_from_the_path_alone(tmp_path):
    paths = [tmp_path / f"run_{n}" / "VTK" / "wall.npz" for n in (1, 10, 2)]
    for path in paths:
        write(BODIES[0], path)
    config = Config(table=table(tmp_path, "case,speed\nrun_1,1\nrun_2,2\nrun_10,10"))
    for count in (1, 2, 3):
        for chosen in itertools.permutations(paths, count):
            for case in find_cases(chosen, config):
                folder = case.path.parts[-3]
                assert case.load().conditions == {"speed": int(folder[4:])}
                assert case.name == ("wall" if count == 1 else f"{folder}_wall")


@pytest.mark.parametrize(
    ("rows", "message"), [("wall,1", "fits both"), ("a,1\nb,2\nwall,3", "both fit")]
)
def test_an_ambiguous_row_is_refused(rows, message, fit, tmp_path):
    for folder, sample in zip("ab", BODIES, strict=False):
        write(sample, tmp_path / folder / "wall.npz")
    with pytest.raises(ValueError, match=message):
        fit([tmp_path / "a", tmp_path / "b"], table=table(tmp_path, f"case,speed\n{rows}"))


def test_the_order_of_files_changes_nothing(fit, tmp_path):
    files = sorted(save(tmp_path / "data", BODIES).iterdir())
    assert same_weights(fit(files, validation=1), fit(files[::-1], validation=1))
