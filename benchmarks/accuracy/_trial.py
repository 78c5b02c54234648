"""Training one model for a fixed budget with ``eqops.training.train``, and scoring it."""

import json
import math
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from lightning.pytorch import Callback

from eqops.training import Surrogate, evaluate, train

_TIMED_CASES = 8
_METRICS = {"relative-l2": "relative_l2", "per-component": "componentwise_relative_l2"}


class Budget(NamedTuple):
    """One of CPU seconds, epochs and steps."""

    seconds: float | None
    epochs: int | None = None
    steps: int | None = None


class _Clock(Callback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.times.append(time.process_time())

    def step_seconds(self, skipped: int = 0) -> float:
        """The mean CPU time of a step, after the first and ``skipped`` more."""
        times = self.times[skipped:]
        return (times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else math.nan


def _step_seconds(cases: list[Any], keywords: dict[str, Any]) -> float:
    few, clock = cases[:_TIMED_CASES], _Clock()
    with tempfile.TemporaryDirectory() as folder:
        train(few, folder, epochs=4, trainer={"callbacks": [clock]}, **keywords)
    return clock.step_seconds(skipped=len(few) - 1)


def trained(
    cases: list[Any], keywords: dict[str, Any], budget: Budget, folder: Path
) -> tuple[Surrogate, dict[str, float]]:
    """Train in ``folder``, or go on from there. Returns the run, and its steps and their time."""
    file, keywords, clock = folder / "cost.json", keywords | {"validation": 0}, _Clock()
    if not file.exists():
        steps = budget.steps or (budget.epochs or 0) * len(cases)
        if budget.seconds:
            steps = math.ceil(budget.seconds / _step_seconds(cases, keywords))
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"steps": steps, "seconds": math.nan}))
    cost, trainer = json.loads(file.read_text()), {"callbacks": [clock]}
    run = train(
        cases, folder / "run", steps=cost["steps"], resume=True, trainer=trainer, **keywords
    )
    if clock.times:
        cost["seconds"] = cost["steps"] * clock.step_seconds()
        file.write_text(json.dumps(cost))
    return run, cost


def scores(run: Surrogate, cases: list[Any], rotation: str) -> dict[str, float]:
    """Mean errors in physical units, under the keys ``METRIC/TARGET``."""
    errors = evaluate(run, cases, rotate=None if rotation == "none" else rotation).mean_of_all
    return {
        f"{ours}/{name}": found[key]
        for name, found in errors.items()
        for ours, key in _METRICS.items()
    }
