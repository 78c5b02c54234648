"""Training a surrogate, from files to a saved run."""

import logging
import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ..._extras import require
from ...data import Sample
from .. import _folder
from .._config import read_settings
from .._devices import choose_device
from .._presets import ASSUMED, PRESETS
from .._storage import CHECKPOINT, DESCRIPTION, WEIGHTS, Run
from ..cases._cases import Sources, listed
from ..cases._processes import Processes
from ..cases._split import Split, stored_split
from ..surrogate._loading import load, rebuild
from ..surrogate._network import Factory, find_factory, name_of
from ..surrogate._surrogate import Surrogate
from ._dataset import TrainingData
from ._settings import new_config, resumed_config
from ._setup import fill_device, new_surrogate, remember_cases, tuned_surrogate

log = logging.getLogger("eqops")


def train(
    data: Sources = (),
    out: str | os.PathLike[str] = "run",
    *,
    model: str | Factory | None = None,
    volumes: Sources = (),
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
    model : str or callable
        ``"steerable"`` (the default), ``"eqgino"``, or the factory of your own model, as a function
        or as ``"package.module:function"``. Pass it again to resume or fine-tune.
    volumes : files, folders or samples
        The volume around each case, which holds the ``volume_targets``.
    preset, config, **settings
        Settings of :class:`Config` from a preset, a file and keywords. The later ones win.
    resume : bool
        Continue the run in ``out``, to the same weights as if it had never stopped.
    overwrite : bool
        Replace the run in ``out``, once the new one has finished.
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
    folder, samples = Path(out), {}
    for key, sources in {"data": listed(data), "volumes": listed(volumes)}.items():
        samples[key] = [item for item in sources if isinstance(item, Sample)]
        if paths := [item for item in sources if not isinstance(item, Sample)]:
            settings[key] = paths
    if model is not None:
        settings["model"] = name_of(model)
    if preset is not None and preset not in PRESETS:
        raise ValueError(f"There is no preset {preset!r}. The presets are {', '.join(PRESETS)}.")
    layers = [PRESETS[preset] if preset else {}, read_settings(config) if config else {}, settings]
    named = model or next((x["model"] for x in reversed(layers) if "model" in x), None)
    names_data = bool(samples["data"]) or any("data" in layer for layer in layers)

    place = _folder.latest(folder)
    resuming = resume and ((place / DESCRIPTION).exists() or not names_data)
    stored = Run.open(place) if resuming else None
    chosen = resumed_config(layers, stored) if stored else new_config(layers, folder)
    factory = find_factory(chosen.model, named)

    def read(processes: Processes | None = None) -> TrainingData:
        return TrainingData(chosen, samples["data"], samples["volumes"], processes, not stored)

    if stored and stored.is_finished:
        if names_data:
            _stored_split(read(), stored)
        if place != folder:
            with _folder.locked(folder):
                _folder.settle(folder)
        log.info("%s has already finished training.", folder)
        return load(folder, model=factory)

    if stored and stored.has(WEIGHTS) and not stored.has(CHECKPOINT):
        raise FileNotFoundError(
            f"{folder} has not finished, and its {CHECKPOINT} is gone. Restore it, go on from "
            "these weights with --init and another --out, or start again with --overwrite."
        )

    device = choose_device(chosen.device)

    def begin(processes: Processes) -> tuple[Surrogate, TrainingData]:
        if preset:
            log.info("Preset %s. %s", preset, ASSUMED[preset])
        cases = read(processes)
        surrogate = _surrogate(cases, stored, factory, bool(preset))
        if device.type == "cuda" and not stored:
            fill_device(surrogate, cases)
        remember_cases(surrogate, cases)
        return surrogate, cases

    require("lightning", "train"), require("matplotlib", "train")
    from ._lightning import SurrogateModule, trainer_for
    from ._recorder import Recorder

    with (
        trainer_for(chosen, device, trainer or {}) as runner,
        _folder.locked(folder) if runner.is_global_zero else nullcontext(),
    ):
        if runner.is_global_zero and not stored:
            _folder.settle(folder)
            _folder.check_free(folder, overwrite, [*chosen.data, chosen.table or ""])
        module = SurrogateModule(begin)
        runner.callbacks.insert(0, Recorder(folder, stored))  # type: ignore[attr-defined]
        try:
            runner.fit(module)
        except SystemExit as stop:  # how Lightning passes on Ctrl-C and SIGTERM
            began = (_folder.latest(folder) / DESCRIPTION).exists() and hasattr(module, "draws")
            advice = f"Continue with: eqops train --resume --out {folder}"
            raise KeyboardInterrupt(advice * began) from stop
    return load(folder, model=factory) if runner.is_global_zero else module.surrogate


def _surrogate(data: TrainingData, stored: Run | None, factory: Factory, preset: bool) -> Surrogate:
    init = data.config.init
    earlier = load(init, model=factory) if init else None
    if stored is None:
        return tuned_surrogate(data, earlier) if earlier else new_surrogate(data, factory, preset)
    data.split = _stored_split(data, stored)
    surrogate = rebuild(stored, factory)
    if earlier:  # it may have stopped before its first checkpoint
        surrogate.network.set_weights(earlier.network.weights())
        surrogate.experience = earlier.experience
    return surrogate


def _stored_split(data: TrainingData, run: Run) -> Split:
    records = data.records
    if run.description["format"] == 1 and data.config.layout and data.config.validation is not None:
        # Such a run left the data set's own validation cases unused.
        records = {c: record for c, record in records.items() if c not in data.named_for_validation}
    return stored_split(records, run.description["cases"])
