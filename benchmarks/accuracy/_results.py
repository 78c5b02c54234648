"""Trials that are run once and kept in a file, one line of JSON each."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from ._entrants import Entrant
from ._tasks import Task
from ._trial import Budget, Trial

# For each protocol: whether the training cases are turned, and how the scored ones are.
PROTOCOLS = {"unrotated": (False, "none"), "cube": (False, "cube"), "any": (True, "any")}


@dataclass(frozen=True)
class Result:
    """The records of one model: for each seed, one for each fold."""

    seeds: list[list[dict[str, Any]]]

    def errors(self, rotation: str, target: str, metric: str = "relative-l2") -> list[float]:
        key = f"{rotation}/{metric}/{target}"
        return [fmean(fold["errors"][key] for fold in folds) for folds in self.seeds]

    def error(self, rotation: str, target: str) -> float:
        return fmean(self.errors(rotation, target))

    def cell(self, rotation: str, target: str, metric: str = "relative-l2") -> str:
        errors = self.errors(rotation, target, metric)
        return f"{fmean(errors):.3f}" + (f" ± {stdev(errors):.3f}" if len(errors) > 1 else "")

    def count(self, key: str) -> str:
        return f"{fmean(fold[key] for folds in self.seeds for fold in folds):,.0f}"


@dataclass
class Results:
    """Looks a trial up in ``path``, and runs it if it is missing. The last line of a trial wins."""

    path: Path
    task: Task
    budget: Budget
    seeds: int = 1
    split: str = "test"
    device: str = "cpu"

    def __post_init__(self) -> None:
        if not all(fold.get(self.split) for fold in self.task.folds):
            raise ValueError(f"{self.task.name} has no {self.split} cases. Choose another --split.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()
        self.records = [json.loads(line) for line in self.path.read_text().splitlines()]

    def forget(self, entrant: Entrant) -> None:
        """Have the trials of ``entrant`` run again."""
        model = [entrant.kind, entrant.settings]
        self.records = [record for record in self.records if record["trial"]["model"] != model]

    def get(self, entrant: Entrant, augment: bool = False) -> Result:
        augment = augment and not entrant.is_exact
        folds = range(len(self.task.folds))
        return Result(
            [[self._record(entrant, augment, seed, f) for f in folds] for seed in range(self.seeds)]
        )

    def _record(self, entrant: Entrant, augment: bool, seed: int, number: int) -> dict[str, Any]:
        fold = self.task.folds[number]
        key = {
            "data": self.task.name,
            "cases": [len(fold["train"]), len(fold[self.split])],
            "split": self.split,
            "fold": number,
            "model": [entrant.kind, entrant.settings],
            "augment": augment,
            "budget": self.budget._asdict(),
            "seed": seed,
        }
        for record in reversed(self.records):
            if record["trial"] == key:
                return record
        turned = ", on turned cases" * augment
        print(f"Training {entrant.label}{turned}: seed {seed}, fold {number}", file=sys.stderr)
        trial = Trial(self.task, fold, entrant, seed, self.device)
        record = {
            "trial": key,
            "parameters": sum(p.numel() for p in trial.network.parameters()),
            "steps": trial.train(self.budget, augment),
            "errors": trial.score(self.split),
        }
        with self.path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        self.records.append(record)
        return record


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
