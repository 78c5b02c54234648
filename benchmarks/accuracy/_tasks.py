"""The data that models are compared on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from eqops.data import Sample, elastic_brackets, potential_flow
from eqops.training import Config
from eqops.training._cases import Case, dataset_cases, find_cases, with_directions
from eqops.training._dataset import TrainingData

Load = Callable[[], Sample]
Fold = dict[str, list[Load]]  # the cases of "train", "validation" and "test"

SPLITS = {"train": range(200), "validation": range(200, 224), "test": range(224, 264)}
GENERATED = {
    "flow": (
        partial(potential_flow, hard=True),
        Config(targets=["pressure", "velocity"], directions={"flow": "@flow"}),
    ),
    "brackets": (
        elastic_brackets,
        Config(
            targets=["displacement", "stress:vtk", "von_mises"],
            inputs=["clamped", "loaded"],
            directions={"load": "@load"},
        ),
    ),
}
AHMEDML = Config(
    targets=["pMean", "wallShearStressMean"], directions={"flow": (1, 0, 0), "up": (0, 0, 1)}
)


@dataclass(frozen=True)
class Task:
    """What to learn, and from which cases. Errors are averaged over the folds."""

    name: str
    config: Config
    folds: list[Fold]

    @property
    def is_preset(self) -> bool:
        return self.config.layout is not None


def find_task(name: str, folder: Path | None = None) -> Task:
    """A generated problem, ``ahmedml``, or one of the presets of ``eqops train``."""
    if name in GENERATED:
        generate, config = GENERATED[name]
        case = cache(lambda number: generate([number])[0])
        fold = {split: [partial(case, i) for i in numbers] for split, numbers in SPLITS.items()}
        return Task(name, config, [fold])

    from eqops.training._presets import PRESETS

    if name not in ("ahmedml", *PRESETS):
        known = ", ".join([*GENERATED, "ahmedml", *PRESETS])
        raise ValueError(f"There is no data set {name!r}. Choose one of {known}.")
    if folder is None:
        raise ValueError(f"{name} is read from files. Name their folder after it.")
    return _leave_one_out(folder) if name == "ahmedml" else _preset(name, PRESETS[name], folder)


def _leave_one_out(folder: Path) -> Task:
    """Test on each body in turn. There are too few to hold any out for validation."""
    bodies = [cache(partial(_load, case, AHMEDML)) for case in find_cases(folder)]
    if len(bodies) < 2:
        raise ValueError(f"{folder} holds one body, but leaving one out needs at least two.")
    folds = [{"train": [b for b in bodies if b is not out], "test": [out]} for out in bodies]
    return Task("ahmedml", AHMEDML, folds)


def _preset(name: str, preset: dict, folder: Path) -> Task:
    config = Config().updated(preset | {"data": [folder]})
    data = TrainingData(config)
    splits = {
        "train": data.train,
        "validation": data.validation,
        "test": dataset_cases(preset["layout"], [folder]).get("test", []),
    }
    fold = {split: [partial(data.sample, c) for c in cases] for split, cases in splits.items()}
    return Task(name, config, [fold])


def _load(case: Case, config: Config) -> Sample:
    return with_directions(case.load(), config.directions)
