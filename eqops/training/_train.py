"""Training a surrogate, from files to a saved run."""

import logging
import math
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .._extras import require
from ..data import Sample, read_cases
from . import _storage
from ._cases import Problems, Sources, listed
from ._config import Config, read_settings
from ._dataset import TrainingData, subsample
from ._fields import split_type
from ._network import Network, choose_options
from ._presets import ASSUMED, PRESETS
from ._progress import progress
from ._ranges import measure, span
from ._schema import Schema
from ._surrogate import Surrogate, load

log = logging.getLogger("eqops")

_FIXED_BY_WEIGHTS = ("targets", "inputs", "conditions", "chiral", "weighted", "model", "options")
_FREE_ON_RESUME = {"data", "validation_data", "table"}  # checksums guard what is in them
_FREE_ON_RESUME |= {"device", "workers", "cache_gb", "checkpoint_seconds"}
_CASES_TO_FIT = 256


def train(
    data: Sources = (),
    out: str | os.PathLike[str] = "run",
    *,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    trainer: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Surrogate:
    """Train on files, folders or samples, save the run in ``out`` and return it.

    Parameters
    ----------
    preset, config, **settings
        Settings of :class:`Config` from a preset, a file and keywords. The later ones win.
    resume : bool
        Continue the run in ``out``, to the same weights as if it had never stopped.
    overwrite : bool
        Replace the run in ``out``.
    trainer : dict
        Further arguments of Lightning's ``Trainer``, such as ``logger`` and ``callbacks``.

    Examples
    --------
    >>> pos = torch.randn(60, 3)
    >>> sample = Sample(pos, torch.ones(60), fields={"u": pos})
    >>> train([sample], "run", targets=["u"], directions={"flow": (1, 0, 0)}, steps=2,
    ...       model="eqgino", options={"size": 4, "width": 4, "radius": 0.7})
    Surrogate(eqgino: u:1o)
    """
    folder = Path(out)
    items = listed(data)
    if paths := [item for item in items if not isinstance(item, Sample)]:
        settings["data"] = paths
    layers = [_preset(preset), read_settings(config) if config else {}, settings]
    resuming = resume and ((folder / _storage.DESCRIPTION).exists() or not (items or config))
    stored = _storage.read_description(folder) if resuming else None
    chosen = _resumed_config(stored, layers) if stored else _new_config(layers, folder)
    if resuming and _storage.is_finished(folder):
        log.info("%s has already finished training.", folder)
        return load(folder)

    lightning = require("lightning", "train")
    require("matplotlib", "train")
    from ._lightning import RunWriter, SurrogateModule

    with _quiet_lightning():
        runner = lightning.Trainer(**_trainer_options(chosen) | dict(trainer or {}))
        if not runner.is_global_zero:
            log.setLevel(logging.WARNING)
        elif not resuming:
            _storage.check_free(folder, overwrite)
        if preset:
            log.info("Preset %s. %s", preset, ASSUMED[preset])
        cases = TrainingData(chosen, [item for item in items if isinstance(item, Sample)])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(chosen.seed)
            surrogate = _resumed_surrogate(stored, cases) if stored else _new_surrogate(cases)
        module = SurrogateModule(surrogate, cases, _step_count(chosen, len(cases.train)))
        writer = RunWriter(folder, module, overwrite)
        if resuming:
            writer.restore()
        _announce(surrogate, cases, module.start, module.steps)
        runner.callbacks.insert(0, writer)
        try:
            runner.fit(module)
        except SystemExit as stop:  # how Lightning passes on Ctrl-C and SIGTERM
            raise KeyboardInterrupt(f"Continue with: eqops train --resume --out {folder}") from stop
    notes = _storage.read_tensors(folder / _storage.WEIGHTS)[1] if runner.is_global_zero else {}
    if "validation" in notes:
        log.info("The best validation error was %(validation).4f, at step %(step)d.", notes)
    log.info("Saved %s, with a last training loss of %.4f.", folder, writer.history[-1]["loss"])
    return load(folder) if runner.is_global_zero else surrogate


def _preset(name: str | None) -> Mapping[str, Any]:
    if name is None:
        return {}
    if name not in PRESETS:
        raise ValueError(f"There is no preset {name!r}. The presets are {', '.join(PRESETS)}.")
    return PRESETS[name]


def _layered(config: Config, layers: list[Any]) -> Config:
    for layer in layers:
        config = config.updated(layer)
    return config


def _new_config(layers: list[Any], folder: Path) -> Config:
    config = _layered(Config(), layers)
    if config.init:
        if Path(config.init).resolve() == folder.resolve():
            raise ValueError(f"Fine-tuning would replace {folder}. Choose another --out.")
        stored = _storage.read_description(Path(config.init))["settings"]
        earlier = Config(**{key: stored[key] for key in (*_FIXED_BY_WEIGHTS, "directions")})
        config = _layered(earlier, layers)
        _check_same(config, earlier, _FIXED_BY_WEIGHTS, f"Fine-tuning {config.init}")
        if list(config.directions) != list(earlier.directions):
            raise ValueError(f"{config.init} takes the directions {list(earlier.directions)}.")
    elif config.table and not config.conditions:
        first_row = next(iter(read_cases(config.table).values()))
        config = config.updated({"conditions": list(first_row[0])})
    if not config.targets:
        raise ValueError("No target is named. Pass --target NAME; eqops inspect lists the arrays.")
    names = [split_type(spec)[0] for spec in (*config.targets, *config.inputs)]
    if twice := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"{', '.join(twice)} comes twice in the targets and inputs. Name it once.")
    return config


def _resumed_config(stored: Mapping[str, Any], layers: list[Any]) -> Config:
    earlier = Config(**stored["settings"])
    config = _layered(earlier, layers)
    _check_same(
        config, earlier, [key for key in vars(config) if key not in _FREE_ON_RESUME], "Resuming"
    )
    return config


def _check_same(config: Config, earlier: Config, keys: Any, action: str) -> None:
    new, old = vars(config), vars(earlier)
    if changed := [f"{key} from {old[key]} to {new[key]}" for key in keys if new[key] != old[key]]:
        raise ValueError(f"{action} cannot change {'; '.join(changed)}. Leave that setting out.")


def _new_surrogate(data: TrainingData) -> Surrogate:
    config = data.config
    some = data.train[:: math.ceil(len(data.train) / _CASES_TO_FIT)]
    if config.init:
        earlier = load(config.init)
        network, schema, ranges = (
            earlier.network.requires_grad_().train(),
            earlier.schema,
            earlier.ranges,
        )
    else:
        schema = Schema.fit(
            map(data.sample, some),
            targets=config.targets,
            inputs=config.inputs,
            conditions=config.conditions,
            directions=list(config.directions),
            chiral=config.chiral,
        )
        options = choose_options(
            config.model, config.options, map(data.sample, some), data.have_normals
        )
        network, ranges = Network(config.model, options, config.weighted, schema), {}

    problems, measures = Problems(), []
    tilt = config.model == "eqgino" and config.rotate != "any"
    for number, case in enumerate(progress([*data.train, *data.validation], "Checking")):
        with problems.of(case), torch.no_grad():
            sample = data.sample(case)
            part, _ = subsample(sample, config.points, np.random.default_rng(0), len(sample.pos))
            example = schema.encode(part)
            geometry = network.prepare(example)
            if number == 0:
                network(example, geometry)
            if number < len(data.train):
                measures.append(measure(sample, schema, tilt=tilt))
    problems.check()
    return Surrogate(network, schema, span(measures, ranges), asdict(config), data.fingerprints)


def _resumed_surrogate(stored: Mapping[str, Any], data: TrainingData) -> Surrogate:
    for split, earlier in stored["cases"].items():
        if list(earlier.values()) != list(data.fingerprints[split].values()):
            changed = sorted(
                {name for name, _ in earlier.items() ^ data.fingerprints[split].items()}
            )
            raise ValueError(
                f"The cases or their order have changed since the run began: {', '.join(changed)}. "
                "Restore them, or start a new run from these weights with --init."
            )
    if stored["settings"]["init"]:
        return _new_surrogate(data)  # it may have stopped before its first checkpoint
    return Surrogate.from_description(stored)


def _step_count(config: Config, cases: int) -> int:
    epoch = cases / (config.batch * config.devices * config.nodes)
    if config.steps or config.epochs:
        return config.steps or math.ceil((config.epochs or 0) * epoch)
    return min(max(1500, math.ceil(50 * epoch)), 30_000)


def _announce(surrogate: Surrogate, data: TrainingData, start: int, steps: int) -> None:
    schema = surrogate.schema
    for label in ("targets", "inputs", "conditions", "directions"):
        if fields := getattr(schema, label):
            log.info("%s: %s", label.capitalize(), ", ".join(map(str, fields)))
    held = ", ".join(case.name for case in data.validation[:5]) + "..." * (len(data.validation) > 5)
    log.info(
        "Cases: %d to train on, %d held out%s",
        len(data.train),
        len(data.validation),
        held and f" ({held})",
    )
    count = sum(p.numel() for p in surrogate.model.parameters())
    log.info("Model: %s with %s parameters", surrogate.network.name, f"{count:,}")
    log.info("Steps: %d%s", steps, f", resuming from step {start}" if start else "")


def _trainer_options(config: Config) -> dict[str, Any]:
    cuda = torch.cuda.device_count() if config.device != "cpu" else 0
    if (cuda or config.device == "cuda") and cuda < config.devices:
        raise ValueError(f"{config.devices} CUDA devices were asked for, but there are {cuda}.")
    several = config.devices * config.nodes > 1
    return {
        "accelerator": "cuda" if cuda else "cpu",
        "devices": config.devices,
        "num_nodes": config.nodes,
        "strategy": "ddp" if several else "auto",
        "precision": config.precision,
        "max_epochs": 1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": False,
        "use_distributed_sampler": False,
    }


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners, and its advice on choices that are made here."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning\.")
        try:
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
