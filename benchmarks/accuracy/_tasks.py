"""The data that models are compared on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from eqops.data import elastic_brackets, find_files, load_dataset, potential_flow
from eqops.training._presets import PRESETS

GENERATED = {"flow": partial(potential_flow, hard=True), "brackets": elastic_brackets}
SPLITS = {"train": range(200), "validation": range(200, 224), "test": range(224, 264)}
SETTINGS: dict[str, dict[str, Any]] = {
    "flow": {"targets": ["pressure", "velocity"], "directions": {"flow": "@flow"}},
    "brackets": {
        "targets": ["displacement", "stress:vtk", "von_mises"],
        "inputs": ["clamped", "loaded"],
        "directions": {"load": "@load"},
    },
    "cars": {"targets": ["pressure"], "directions": {"flow": (0, 0, 1), "up": (0, 1, 0)}},
    "simjeb": {
        "targets": ["ver_displacement", "ver_stress:vtk"],
        "inputs": ["fixed", "loaded"],
        "directions": {"load": (0, 0, 1)},
    },
    "ahmedml": {
        "targets": ["pMean", "wallShearStressMean"],
        "directions": {"flow": (1, 0, 0), "up": (0, 0, 1)},
    },
}


class Fold(NamedTuple):
    """Files or samples to train on and to score. They are made when they are first needed."""

    train: Callable[[], Sequence[Any]]
    scored: Callable[[], Sequence[Any]]


@dataclass(frozen=True)
class Task:
    """What to learn, as keywords of ``train``, and from which cases. Folds are averaged."""

    name: str
    settings: dict[str, Any]
    folds: list[Fold]
    split: str = "test"

    @property
    def is_preset(self) -> bool:
        return self.name in PRESETS

    @property
    def targets(self) -> list[str]:
        return [spec.partition(":")[0] for spec in self.settings["targets"]]


def find_task(name: str, folder: Path | None = None, split: str = "test") -> Task:
    """One of ``SETTINGS``, or a preset of ``eqops train``."""
    if name not in SETTINGS | PRESETS:
        raise ValueError(
            f"There is no data set {name!r}. Choose one of {', '.join(SETTINGS | PRESETS)}."
        )
    if name in GENERATED:
        fold = Fold(*(cache(partial(GENERATED[name], SPLITS[s])) for s in ("train", split)))
        return Task(name, SETTINGS[name], [fold], split)
    if folder is None:
        raise ValueError(f"{name} is read from files. Name their folder after it.")
    if name == "ahmedml":
        return Task(name, SETTINGS[name], _leave_one_out(folder, split))
    if name == "simjeb":
        splits: Any = {part: find_files([folder / part]) for part in ("train", "test")}
    else:
        splits = load_dataset(PRESETS[name]["layout"] if name in PRESETS else "shapenetcar", folder)
    settings = SETTINGS.get(name) or {
        key: PRESETS[name][key]
        for key in ("targets", "inputs", "conditions", "directions", "chiral")
        if key in PRESETS[name]
    }
    train, scored = cache(lambda: list(splits["train"])), cache(lambda: list(splits[split]))
    if split == "validation" and split not in splits:  # the last tenth of the training cases
        kept = len(splits["train"]) * 9 // 10
        return Task(name, settings, [Fold(lambda: train()[:kept], lambda: train()[kept:])], split)
    if split not in splits:
        raise ValueError(f"{name} has no {split} cases. Choose another --split.")
    return Task(name, settings, [Fold(train, scored)], split)


def _leave_one_out(folder: Path, split: str) -> list[Fold]:
    bodies = find_files([folder])
    if len(bodies) < 2 or split != "test":
        raise ValueError(
            f"Leaving one out needs two bodies in {folder}, and has only a test split."
        )
    return [Fold([b for b in bodies if b != out].copy, [out].copy) for out in bodies]
