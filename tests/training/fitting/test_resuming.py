import errno
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import eqops
from eqops.data import write
from eqops.training import train
from tests.training.bodies import SETTINGS, body, same_weights, save
from tests.training.interruptions import at, python

# Subsampling, augmentation and validation must all pick up where they stopped.
LONG = SETTINGS | {"steps": 30, "points": 50, "rotate": "any", "validation": 1}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return save(tmp_path_factory.mktemp("data"), [body(n) for n in range(4)])


@pytest.fixture(scope="module")
def unbroken(files, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    train(files, run, **LONG)
    return run


def assert_resumes_exactly(run, unbroken, start):
    starts = []
    last_step = at(29, lambda module: starts.append(module.start))
    assert same_weights(train(out=run, resume=True, trainer=last_step), eqops.load(unbroken))
    assert starts == [start]
    assert (run / "metrics.csv").read_text() == (unbroken / "metrics.csv").read_text()
    assert sorted(os.listdir(run)) == sorted(os.listdir(unbroken))


def test_resuming_after_kill_without_pyvista(files, unbroken, tmp_path):
    script = f"""
import os, sys
sys.modules.update(pyvista=None, vtkmodules=None, meshio=None)
from tests.training.fitting.test_resuming import LONG, at, train
train({str(files)!r}, {str(tmp_path)!r}, trainer=at(25, lambda _: os.kill(os.getpid(), 9)), **LONG)
"""
    done = python("-c", script)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert_resumes_exactly(tmp_path, unbroken, start=20)


@pytest.mark.parametrize("step", [0, 14])
def test_resuming_after_ctrl_c(step, files, unbroken, tmp_path):
    handler = signal.getsignal(signal.SIGINT)

    def press(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="--resume"):
        train(files, tmp_path, trainer=at(step, press), **LONG)
    assert signal.getsignal(signal.SIGINT) == handler
    with pytest.raises(ValueError, match="cannot change seed"):
        train(out=tmp_path, resume=True, seed=1)
    assert_resumes_exactly(tmp_path, unbroken, start=step // 10 * 10)


def test_a_full_disk_keeps_the_last_checkpoint(files, unbroken, tmp_path, monkeypatch):
    def write_half(path, content):
        with open(path, "wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    fill = at(15, lambda _: monkeypatch.setattr(Path, "write_bytes", write_half))
    with pytest.raises(OSError, match=r"No space left.*safetensors"):
        train(files, tmp_path, trainer=fill, **LONG)
    monkeypatch.undo()
    with pytest.warns(UserWarning, match="not finished.*step 10"):
        eqops.load(tmp_path)
    assert_resumes_exactly(tmp_path, unbroken, start=10)


@pytest.mark.parametrize(("step", "kept"), [(15, 10), (20, 10), (29, 20)])
def test_divergence_stops_and_keeps_the_last_good_checkpoint(step, kept, files, tmp_path):
    def spoil(module):
        list(module.parameters())[-1].data.fill_(torch.nan)

    with pytest.raises(FloatingPointError, match=f"diverged.*from step {kept}"):
        train(files, tmp_path, trainer=at(step, spoil), **SETTINGS | {"steps": 30})
    with pytest.warns(UserWarning, match="not finished"):
        assert eqops.load(tmp_path)(body(0))["p"].isfinite().all()


def test_resuming_refuses_changed_data(tmp_path):
    files = save(tmp_path / "data", [body(0), body(1)])
    with pytest.raises(ZeroDivisionError):
        train(files, tmp_path / "run", trainer=at(1, lambda _: 1 / 0), **SETTINGS)
    write(replace(body(2), name="body1"), files / "body1.npz", overwrite=True)
    with pytest.raises(ValueError, match=r"changed.*body1"):
        train(out=tmp_path / "run", resume=True)


def test_a_run_is_replaced_only_on_request_and_by_good_input(files, unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="--overwrite"):
        train(files, run, **SETTINGS)
    with pytest.raises(ValueError, match="no array"):
        train(files, run, overwrite=True, **SETTINGS | {"targets": ["q"]})
    assert same_weights(train(files, run, resume=True, **LONG), eqops.load(unbroken))
    assert not same_weights(train(files, run, overwrite=True, **SETTINGS), eqops.load(unbroken))
    assert (run / "notes.txt").read_text() == "mine"


def test_two_processes_match_one_and_only_the_first_writes(files, tmp_path):
    from tests.training.two_processes import record

    done = python("-m", "tests.training.two_processes", files, tmp_path)
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    alone = record(files, tmp_path / "alone", batch=2)
    torch.testing.assert_close(first["gradients"], alone["gradients"], rtol=1e-4, atol=1e-6)
    torch.testing.assert_close(second["gradients"], first["gradients"])
    assert first["validation"] == pytest.approx(alone["validation"], rel=1e-3)
    assert first["written"] == alone["written"] != []
    assert second["written"] == []


def test_a_core_install_predicts_and_says_what_training_needs(files, unbroken, tmp_path):
    script = f"""
import sys
extras = "lightning pyvista vtkmodules meshio matplotlib pandas skfem yaml hypothesis"
sys.modules.update(dict.fromkeys(extras.split()))
from eqops.cli import main
assert "torch" not in sys.modules
import eqops
print(eqops.load({str(unbroken)!r})({str(files / "body0.npz")!r})["u"].shape)
main(["train", {str(files)!r}, "--target", "p", "--out", {str(tmp_path)!r}])
"""
    done = python("-c", script)
    assert "[500, 3]" in done.stdout, done.stderr
    assert done.returncode == 2 and "[train]" in done.stderr and "Traceback" not in done.stderr
