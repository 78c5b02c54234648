"""Training one model for a fixed budget with ``eqops.training.train``, and scoring it."""

import json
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


def steps_within(seconds: float, cases: int, first: float, later: float) -> int:
    """A step takes ``first`` while each case is still being prepared, and then ``later``."""
    if seconds < cases * first:
        return max(1, int(seconds / first))
    return cases + int((seconds - cases * first) / later)


def _timed(cases: list[Any], keywords: dict[str, Any]) -> tuple[float, float]:
    """The CPU time of a step on a new case, and on one that was seen before."""
    few, clock = cases[:_TIMED_CASES], _Clock()
    with tempfile.TemporaryDirectory() as folder:
        train(few, folder, epochs=3, trainer={"callbacks": [clock]}, **keywords)
    times, count = clock.times, len(few)
    later = (times[-1] - times[count - 1]) / (2 * count)
    return max(later, (times[count - 1] - times[0]) / max(1, count - 1)), later


def trained(
    cases: list[Any], keywords: dict[str, Any], budget: Budget, folder: Path
) -> tuple[Surrogate, int]:
    """Train in ``folder``, or go on from there. Returns the run and its number of steps."""
    plan, keywords = folder / "steps.json", keywords | {"validation": 0}
    if not plan.exists():
        steps = budget.steps or (budget.epochs or 0) * len(cases)
        if budget.seconds:
            steps = steps_within(budget.seconds, len(cases), *_timed(cases, keywords))
        folder.mkdir(parents=True, exist_ok=True)
        plan.write_text(json.dumps(steps))
    steps = json.loads(plan.read_text())
    return train(cases, folder / "run", steps=steps, resume=True, **keywords), steps


def scores(run: Surrogate, cases: list[Any], rotation: str) -> dict[str, float]:
    """Mean errors in physical units, under the keys ``METRIC/TARGET``."""
    errors = evaluate(run, cases, rotate=None if rotation == "none" else rotation).mean_of_all
    return {
        f"{ours}/{name}": found[key]
        for name, found in errors.items()
        for ours, key in _METRICS.items()
    }
