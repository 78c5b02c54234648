"""A run's settings in layers: those of an earlier run, a preset, a file and keywords."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from .. import _folder
from .._config import Config
from .._storage import DESCRIPTION, Run, upgraded
from ..encoding._fields import name_in

Layers = Sequence[Mapping[str, Any]]

_FIXED_BY_WEIGHTS = ["targets", "volume_targets", "inputs", "conditions", "chiral"]
_FIXED_BY_WEIGHTS += ["weighted", "options"]
_FREE_ON_RESUME = {"data", "validation_data", "volumes", "table"}  # checksums guard what is in them
_FREE_ON_RESUME |= {"model", "device", "workers", "cache_gb", "checkpoint_seconds"}
_FREE_ON_RESUME |= {"check_symmetry", "check_leaks"}


def new_config(layers: Layers, folder: Path) -> Config:
    config = reduce(Config.updated, layers, Config())
    if config.init:
        if Path(config.init).resolve() == folder.resolve():
            raise ValueError(f"Fine-tuning would replace {folder}. Choose another --out.")
        stored = _stored_config(Run.open(_folder.usable(Path(config.init))))
        kept = (*_FIXED_BY_WEIGHTS, "model", "directions", "patch", "units", "check_leaks")
        earlier = Config(**{key: getattr(stored, key) for key in kept})
        config = _on_top(earlier, layers, _FIXED_BY_WEIGHTS, f"Fine-tuning {config.init}")
        if list(config.directions) != list(earlier.directions):
            raise ValueError(f"{config.init} takes the directions {list(earlier.directions)}.")
    if config.steps and config.epochs:
        raise ValueError("Both steps and epochs are given. Give one of them.")
    if not config.targets:
        raise ValueError("No target is named. Pass --target NAME; eqops inspect lists the arrays.")
    for specs in (
        config.targets + config.inputs,
        config.targets + config.conditions,
        config.volume_targets,
    ):
        names = list(map(name_in, specs))
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(
                f"{', '.join(twice)} is named twice, but a target is never an input or a "
                "condition. Name it once."
            )
    return config


def resumed_config(layers: Layers, run: Run) -> Config:
    """Its data has passed the checks once, perhaps those of an earlier release."""
    earlier = _stored_config(run)
    fixed = [key for key in vars(earlier) if key not in _FREE_ON_RESUME]
    config = _on_top(earlier, layers, fixed, "Resuming")
    return replace(config, check_symmetry=False, check_leaks=False)


def _stored_config(run: Run) -> Config:
    try:
        return Config().updated(upgraded(run.description)["settings"])
    except (ValueError, KeyError) as error:
        raise ValueError(f"{run.folder / DESCRIPTION} is damaged: {error}") from error


def _on_top(earlier: Config, layers: Layers, fixed: Iterable[str], action: str) -> Config:
    """The settings of an earlier run under new ones. Its factory may have moved since."""
    moved = replace(earlier, model=reduce(Config.updated, layers, earlier).model)
    config = replace(reduce(Config.updated, layers, moved), model=earlier.model)
    new, old = vars(config), vars(earlier)
    if changed := [f"{key} from {old[key]} to {new[key]}" for key in fixed if new[key] != old[key]]:
        raise ValueError(f"{action} cannot change {'; '.join(changed)}. Leave that setting out.")
    return config
