"""The commands. Cold rows start a new process, so their peak memory is not the command's.

The peer of ``eqops train`` is a bare loop over the same model, data and optimiser, so its speed-up
is the share of the command's time that goes into the model's own steps.
"""

import contextlib
import io
import subprocess
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from eqops import data, load
from eqops.cli import main
from eqops.training import Muon, target_loss

from .files import surface
from .harness import Case

_FOLDER = TemporaryDirectory()
_SIDES = {"7,000 points": 84, "100,000 points": 316}
_TASK = ["--target", "p", "--target", "shear", "--direction", "flow=1,0,0"]
_TASK += ["--direction", "up=0,0,1", "--chiral"]  # the made-up fields have no symmetry


def _warm(*arguments: object) -> None:
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as said,
    ):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(said.getvalue()) from stop


def _cold(*arguments: object) -> None:
    command = [sys.executable, "-m", "eqops", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def _train_arguments(model: str, steps: int, device: str, out: Path) -> list[object]:
    settings = ["--model", model, "--steps", steps, "--device", device, "--out", out, "--overwrite"]
    return ["train", surface(84), *_TASK, *settings]


@cache
def _run(model: str) -> Path:
    _warm(*_train_arguments(model, 1, "cpu", folder := Path(_FOLDER.name, model)))
    return folder


def _train(device, *, launch, model, steps):
    _run(model)  # imports Lightning
    return partial(launch, *_train_arguments(model, steps, device.type, Path(_FOLDER.name, "run")))


def _bare_steps(device, *, model, steps):
    surrogate = load(_run(model), device)
    network = surrogate.network.requires_grad_().train()
    example = surrogate.schema.encode(surrogate.complete(data.read(surface(84))))
    example = example.to(device)
    geometry, optimizer = network.prepare(example), Muon(network.parameters())

    def call():
        for _ in range(steps):
            optimizer.zero_grad()
            target_loss(network(example, geometry), example.targets).backward()
            optimizer.step()

    return call


def _predict(device, *, launch, model, side):
    out = ["--out", _FOLDER.name, "--overwrite", "--device", device.type]
    return partial(launch, "predict", _run(model), surface(side), *out)


def _evaluate(device, *, side):
    return partial(_warm, "evaluate", _run("steerable"), surface(side), "--device", device.type)


def _inspect(device, *, side):
    return partial(_warm, "inspect", surface(side))


def _demo(device):
    return lambda: _cold("demo", "--out", mkdtemp(dir=_FOLDER.name))


def cases() -> Iterator[Case]:
    yield Case("eqops --help", "cold", lambda device: partial(_cold, "--help"))
    for model in ("steerable", "eqgino"):
        cold = partial(_predict, launch=_cold, model=model, side=84)
        yield Case(f"eqops predict, {model}", "7,000 points, cold", cold)
        large = partial(_predict, launch=_warm, model=model, side=316)
        yield Case(f"eqops predict, {model}", "100,000 points", large)
        for launch, steps, label in [(_warm, 30, "30 steps"), (_cold, 1500, "1,500 steps, cold")]:
            yield Case(
                f"eqops train, {model}",
                f"7,000 points, {label}",
                partial(_train, launch=launch, model=model, steps=steps),
                partial(_bare_steps, model=model, steps=steps),
                "the model's steps alone",
                slow=launch is _cold,
            )
    for size, side in _SIDES.items():
        yield Case("eqops evaluate, steerable", size, partial(_evaluate, side=side))
        yield Case("eqops inspect", size, partial(_inspect, side=side))
    yield Case("eqops demo", "cold", _demo, slow=True)
