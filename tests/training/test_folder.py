import json
import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from eqops import training
from eqops.data import write
from eqops.training import _folder
from tests.training.bodies import body, same_weights, save
from tests.training.interruptions import at
from tests.training.own_model import OWN, factory

train, load = (partial(function, model=factory) for function in (training.train, training.load))
LONG = OWN | {"steps": 30}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return save(tmp_path_factory.mktemp("data"), [body(n, 200) for n in range(2)])


@pytest.fixture(scope="module")
def finished(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train(files, folder, **LONG)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def stop(files, run, **settings):
    with pytest.raises(ZeroDivisionError):
        train(files, run, trainer=at(25, lambda _: 1 / 0), **LONG | settings)


def test_the_old_run_stays_until_its_replacement_has_finished(files, finished, run, tmp_path):
    stop(files, run, overwrite=True, seed=1)
    assert same_weights(load(run), load(finished))
    expected = train(files, tmp_path / "unbroken", **LONG, seed=1)
    assert same_weights(train(out=run, resume=True), expected)
    assert sorted(os.listdir(run)) == sorted(os.listdir(finished))


def test_a_replacement_that_was_cut_short_while_moving_in_still_opens(files, run, monkeypatch):
    written, old = [], load(run)

    def fail_at_the_second(path, content):
        written.append(1 / (1 - len(written)))
        path.write_bytes(content)

    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(_folder, "write_bytes", fail_at_the_second)
        train(files, run, overwrite=True, **OWN)
    new = load(run)
    assert not same_weights(new, old) and same_weights(train(out=run, resume=True), new)
    assert not list(run.glob(".*"))


@pytest.mark.parametrize("name", ["metrics.csv", "loss.png", "run.json", "model.safetensors"])
def test_overwriting_spares_what_eqops_did_not_write(name, files, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=f"would replace.*{name}"):
        train(files, tmp_path, overwrite=True, **OWN)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_text() == "mine"


def test_a_folder_is_locked_while_it_trains(files, tmp_path):
    def intrude(_):
        for more in ({"overwrite": True}, {"resume": True}):
            with pytest.raises(FileExistsError, match="Another process"):
                train(files, tmp_path, **OWN | more)
        (tmp_path / ".tried.partial").touch()

    train(files, tmp_path, trainer=at(1, intrude), **OWN)
    train(files, tmp_path, overwrite=True, **OWN)
    assert [path.name for path in tmp_path.glob(".*")] == [".tried.partial"]


def test_weights_are_checksummed_and_tied_to_their_description(run):
    weights, description = run / "model.safetensors", run / "run.json"
    good = weights.read_bytes()
    weights.write_bytes(good[:-64] + bytes(63) + b"\1")
    with pytest.raises(ValueError, match="checksum"):
        load(run)
    weights.write_bytes(good)
    stored = json.loads(description.read_text())
    description.write_text(json.dumps(stored, indent=8).replace("\n", "\r\n"))
    load(run)
    stored["schema"]["targets"][0]["shift"] = [0.0]
    description.write_text(json.dumps(stored))
    with pytest.raises(ValueError, match=r"not saved with this run\.json"):
        load(run)


def test_a_lost_checkpoint_does_not_finish_a_run(files, tmp_path):
    stop(files, tmp_path)
    (tmp_path / "checkpoint.safetensors").unlink()
    with pytest.warns(UserWarning, match="not finished"):
        load(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"checkpoint\.safetensors is gone"):
        train(out=tmp_path, resume=True)


def test_resuming_follows_moved_data_and_refuses_changed_faces(files, finished, run, tmp_path):
    stop(files, tmp_path / "stopped")
    moved = save(tmp_path / "moved", [replace(body(n, 200), name=f"{9 - n}") for n in range(2)])
    assert same_weights(train(moved, tmp_path / "stopped", resume=True), load(finished))
    whole = body(0, 200)
    cut = type(whole).from_triangles(whole.pos, whole.faces[1:], fields=whole.fields)
    write(cut, moved / "9.npz", overwrite=True)
    with pytest.raises(ValueError, match=r"changed.*body0"):
        train(moved, run, resume=True)


def test_a_table_that_is_open_elsewhere_does_not_stop_training(files, tmp_path, monkeypatch):
    original = Path.replace

    def as_on_windows(self, target):
        if target.name == "metrics.csv":
            raise PermissionError(13, "Access is denied")
        return original(self, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    train(files, tmp_path, **LONG)
    assert (tmp_path / "step-30-metrics.csv").read_text().splitlines()[-1].startswith("30,")
