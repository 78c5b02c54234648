"""Training one model for a fixed budget, and scoring it."""

import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from eqops.data import Sample
from eqops.groups import cube_rotations, random_rotation
from eqops.training import (
    Config,
    Example,
    Schema,
    componentwise_relative_l2,
    relative_l2,
    set_learning_rate,
    target_loss,
)
from eqops.training._recipe import make_optimizer

from ._entrants import Entrant, with_invariants
from ._tasks import Fold, Load, Task

_LEARNING_RATE = 5e-3
_CASES_TO_FIT = 256
_POINTS_TO_KEEP = 500_000  # the geometry of more than these is prepared again at each step


class Budget(NamedTuple):
    """CPU seconds or, if they are None, epochs."""

    seconds: float | None
    epochs: int | None = None


class Trial:
    """A fresh model, with the scaling that its training cases give."""

    def __init__(self, task: Task, fold: Fold, entrant: Entrant, seed: int, device: str) -> None:
        self.config, self.fold, self.entrant, self.device = task.config, fold, entrant, device
        torch.manual_seed(seed)
        samples = [self._sample(load) for load in fold["train"][:_CASES_TO_FIT]]
        inputs = list(self.config.inputs)
        if entrant.settings.get("invariants"):
            inputs.append(f"invariants:{samples[0].fields['invariants'].shape[1]}x0e")
        self.schema = Schema.fit(
            samples,
            targets=self.config.targets,
            inputs=inputs,
            conditions=self.config.conditions,
            directions=list(self.config.directions),
        )
        self.network: Any = entrant.build(task, self.schema, samples).to(device)
        self.keeps_geometry = len(samples[0].pos) * len(fold["train"]) <= _POINTS_TO_KEEP

    def train(self, budget: Budget, augment: bool) -> int:
        """Train on one case at a time, and return the number of steps.

        The clock runs for the model's own work on the geometry and for the step. It stops while
        a case is read, turned and scaled, so augmentation costs a baseline no time.
        """
        settings, cases = self.entrant.settings, self.fold["train"]
        # A preset's loss and schedule go with its optimiser.
        published = settings.get("optimizer") == self.config.optimizer == "adam"
        loss = self.config.loss if published else "relative-l2"
        optimizer = _optimizer(self.network, self.entrant)
        kept: dict[int, tuple[Example, Any]] = {}
        spent, steps = 0.0, 0
        for number in _shuffled(len(cases)):
            progress = (
                spent / budget.seconds if budget.seconds else steps / len(cases) / budget.epochs
            )
            if progress >= 1:
                break
            example, geometry = kept.get(number, (None, None))
            if example is None:
                sample = self._sample(cases[number])
                example = self._encode(
                    self.schema.transform(sample, random_rotation()) if augment else sample
                )
            start = time.process_time()
            geometry = self.network.prepare(example) if geometry is None else geometry
            if not (published and self.config.schedule == "constant"):
                set_learning_rate(optimizer, progress)
            optimizer.zero_grad()
            target_loss(self.network(example, geometry), example.targets, loss).backward()
            optimizer.step()
            spent += (time.process_time() - start) * (steps > 0)  # the first step imports modules
            steps += 1
            if self.keeps_geometry and not augment:
                kept[number] = example, geometry
        return steps

    @torch.no_grad()
    def score(self, split: str) -> dict[str, float]:
        """Mean errors in physical units, under the keys ``ROTATION/METRIC/TARGET``.

        Each case is scored as it is, under one of the cube's rotations and under any rotation.
        Every model meets the same rotations.
        """
        self.network.eval()
        torch.manual_seed(0)
        identity = torch.eye(3, dtype=torch.float64)
        turns = [matrix for matrix in cube_rotations() if not matrix.equal(identity)]
        errors = defaultdict(list)
        for load in self.fold[split]:
            original = self._sample(load)
            cube = turns[torch.randint(len(turns), ())]
            for rotation, matrix in {
                "none": identity,
                "cube": cube,
                "any": random_rotation(),
            }.items():
                sample = self.schema.transform(original, matrix)
                example = self._encode(sample)
                predicted = self.schema.decode(self.network(example).cpu())
                for field in self.schema.targets:
                    pair = predicted[field.name], sample.fields[field.name]
                    whole = relative_l2(*map(field.to_irreps, pair))
                    apart = componentwise_relative_l2(*pair)
                    errors[f"{rotation}/relative-l2/{field.name}"].append(whole.item())
                    errors[f"{rotation}/per-component/{field.name}"].append(apart.item())
        return {key: fmean(values) for key, values in errors.items()}

    def _sample(self, load: Load) -> Sample:
        if self.entrant.settings.get("invariants"):
            return with_invariants(load(), self.config.directions)
        return load()

    def _encode(self, sample: Sample) -> Example:
        return tree_map_only(Tensor, lambda x: x.to(self.device), self.schema.encode(sample))


def _optimizer(network: nn.Module, entrant: Entrant) -> torch.optim.Optimizer:
    """The optimiser of ``eqops train``. SteerableGINO also keeps that command's learning rate."""
    rate = entrant.settings.get("lr", None if entrant.kind == "steerable" else _LEARNING_RATE)
    config = Config(optimizer=entrant.settings.get("optimizer", "muon"), learning_rate=rate)
    return make_optimizer(network.parameters(), config)


def _shuffled(count: int) -> Iterator[int]:
    while True:
        yield from torch.randperm(count).tolist()
