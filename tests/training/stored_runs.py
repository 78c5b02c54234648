"""Store tiny runs in the current format: ``python -m tests.training.stored_runs``.

Runs that are already stored are left alone, since later releases must keep opening them.
"""

from dataclasses import replace
from pathlib import Path

from eqops.data import write
from eqops.training import _storage, train
from tests.training.bodies import SETTINGS, TINY, body

FOLDER = Path(__file__).with_name("runs")


def store(model, run):
    cases = [replace(body(n, 60), conditions={"speed": 20.0 + n}) for n in range(3)]
    settings = SETTINGS | {"model": model, "options": TINY[model], "steps": 20}
    surrogate = train(cases, run, conditions=["speed"], **settings)
    write(replace(cases[1], fields=surrogate(cases[1])), run / "expected.npz")
    for name in (_storage.METRICS, _storage.CURVE):
        (run / name).unlink()


if __name__ == "__main__":
    for model in TINY:
        if not (run := FOLDER / f"format-{_storage.FORMAT}-{model}").exists():
            store(model, run)
