"""Trials that are run once, each in a folder of its own."""

import hashlib
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from ._entrants import Entrant
from ._tasks import Task
from ._trial import Budget, scores, trained

# For each protocol: how the training cases are rotated, and how the scored ones are.
PROTOCOLS = {
    "unrotated": (None, "none"),
    "cube": (None, "cube"),
    "any": ("any", "any"),
    "axis": (None, "axis"),
    "any-axis": ("any-axis", "any-axis"),
}


@dataclass(frozen=True)
class Result:
    """The records of one model under one protocol: for each seed, one for each fold."""

    seeds: list[list[dict[str, Any]]]

    def errors(self, target: str, metric: str = "relative-l2") -> list[float]:
        return [
            fmean(fold["errors"][f"{metric}/{target}"] for fold in folds) for folds in self.seeds
        ]

    def cell(self, target: str, metric: str = "relative-l2") -> str:
        errors = self.errors(target, metric)
        return f"{fmean(errors):.3f}" + (f" ± {stdev(errors):.3f}" if len(errors) > 1 else "")

    def count(self, key: str) -> str:
        return f"{fmean(fold[key] for folds in self.seeds for fold in folds):,.0f}"


@dataclass
class Results:
    """Looks a trial up under ``path``, and runs or resumes it if its scores are missing."""

    path: Path
    task: Task
    budget: Budget
    seeds: int = 1
    device: str = "cpu"

    def forget(self, entrant: Entrant) -> None:
        """Have the trials of ``entrant`` run again."""
        shutil.rmtree(self._folder(entrant), ignore_errors=True)

    def get(self, entrant: Entrant, augment: str | None = None, rotation: str = "none") -> Result:
        augment, folds = None if entrant.is_equivariant else augment, range(len(self.task.folds))
        seeds = range(self.seeds)
        return Result(
            [[self._record(entrant, augment, rotation, s, f) for f in folds] for s in seeds]
        )

    def _folder(self, entrant: Entrant) -> Path:
        key = json.dumps([self.task.split, entrant.settings, self.budget], sort_keys=True)
        return self.path / f"{entrant.kind}-{hashlib.sha256(key.encode()).hexdigest()[:10]}"

    def _record(
        self, entrant: Entrant, augment: str | None, rotation: str, seed: int, number: int
    ) -> dict[str, Any]:
        folder = self._folder(entrant) / f"{augment or 'unrotated'}-seed{seed}-fold{number}"
        file, fold = folder / f"{rotation}.json", self.task.folds[number]
        if not file.exists():
            print(f"{entrant.label}: {folder.name}, scored under {rotation}", file=sys.stderr)
            keywords = entrant.keywords(self.task) | {
                "rotate": augment,
                "seed": seed,
                "device": self.device,
            }
            run, cost = trained(list(fold.train()), keywords, self.budget, folder)
            record = {
                "parameters": sum(p.numel() for p in run.network.parameters()),
                **cost,
                "errors": scores(run, list(fold.scored()), rotation),
            }
            file.write_text(json.dumps(record))
        return json.loads(file.read_text())


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
