"""Keeping a run's folder up to date while it trains.

Lightning's own checkpoints are pickles, and hold weights that may give no finite loss. Its CSV
logger starts a new file when a run resumes. Hence this callback.
"""

import csv
import io
import logging
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import lightning
import torch
from torch import Tensor

from .. import _folder, _storage
from .._progress import progress
from .._storage import CHECKPOINT, CURVE, METRICS, TRUST, WEIGHTS, Run
from ..results._pictures import loss_curve
from ..surrogate._loading import fitting, signature_of
from ._lightning import LOG_EVERY, SurrogateModule
from ._setup import announce
from ._symmetry import symmetry_of

log = logging.getLogger("eqops")

_DIVERGED = 1e4  # the loss of a fresh model is about 1


class Recorder(lightning.Callback):
    """Logs and saves in ``folder``, continuing any ``resumed`` run. Only the first process writes.

    It acts just before an update, when the weights have shown that they give a finite loss.
    """

    def __init__(self, folder: Path, resumed: Run | None) -> None:
        self.folder, self.resumed = folder, resumed
        self.history: list[dict[str, float]] = []
        self.saved_step, self.saved_at = 0, time.monotonic()

    def setup(self, trainer: lightning.Trainer, module: Any, stage: str) -> None:
        self.module: SurrogateModule = module
        module.prepare_run()
        place = _folder.place_for_new(self.folder)
        self.run = self.resumed or Run(place, module.surrogate.describe())
        if self.resumed and self.run.has(CHECKPOINT):
            self._restore()
        announce(module.surrogate, module.data, module.start, module.steps)
        trainer.strategy.barrier()

    def on_train_start(self, trainer: lightning.Trainer, module: Any) -> None:
        silent = not trainer.is_global_zero
        self.bar = progress(
            None, "Training", total=module.steps, initial=module.start, disable=silent
        )
        if trainer.is_global_zero:
            _folder.tidy(self.run.folder, everything=not self.resumed)
            if not self.resumed:
                self.run.save_description()
            self.run.save(TRUST, *module.surrogate.experience.state())
            if not self.run.has(CHECKPOINT):
                self._save_checkpoint()

    def on_before_optimizer_step(self, trainer: lightning.Trainer, module: Any, _: Any) -> None:
        step = module.step
        self.bar.update()
        if step % LOG_EVERY:
            return
        if self.history and self.history[-1]["step"] == step:  # logged before the restart
            module.losses.clear()
            return
        self._record(trainer)
        overdue = time.monotonic() - self.saved_at >= module.config.checkpoint_seconds
        if trainer.is_global_zero and (overdue or (step and step % module.interval == 0)):
            self._save_checkpoint()
            if not module.held_out:
                self._save_weights()

    def on_train_end(self, trainer: lightning.Trainer, module: Any) -> None:
        with torch.no_grad():  # the last update may have diverged too
            batch = module.transfer_batch_to_device(module.draws[module.step], module.device, 0)
            module.training_step(batch, 0)
        self._record(trainer)
        self.bar.close()
        if trainer.is_global_zero:
            self._finish()
        trainer.strategy.barrier()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    def _record(self, trainer: lightning.Trainer) -> None:
        module = self.module
        row = {"loss": module.mean_loss(), "learning_rate": module.optimizer.param_groups[0]["lr"]}
        if not row["loss"] < _DIVERGED:
            kept = f"the last good checkpoint, from step {self.saved_step}"
            kept = kept if self.run.folder == self.folder else "the run that was there"
            raise FloatingPointError(
                f"The loss diverged to {row['loss']:.3g} by step {module.step}. {self.folder} "
                f"keeps {kept}. Train again with a --learning-rate below "
                f"{module.optimizer.defaults['lr']:g}."
            )
        row, module.validated = row | module.validated, {}
        if trainer.is_global_zero and row.get("validation", torch.inf) < self._best():
            self._save_weights(validation=row["validation"])
        self.history.append({"step": module.step} | row)
        trainer.callback_metrics.update({key: torch.tensor(value) for key, value in row.items()})
        for logger in trainer.loggers:
            logger.log_metrics(row, module.step)
        shown = sorted(trainer.callback_metrics.keys() & {"loss", "validation"})
        self.bar.set_postfix({key: float(trainer.callback_metrics[key]) for key in shown}, False)

    def _best(self) -> float:
        return min((row.get("validation", torch.inf) for row in self.history), default=torch.inf)

    def _finish(self) -> None:
        """Calibrate the best weights on the held-out cases, and only then call the run finished."""
        module, surrogate = self.module, self.module.surrogate
        notes: dict[str, Any] = {}
        if self._best() < torch.inf:
            weights, notes = self.run.read(WEIGHTS)
            if notes["step"] < module.step:
                surrogate.network.set_weights(weights)
                module.outcomes.clear()
            log.info("The best validation error was %(validation).4f, at step %(step)d.", notes)
        surrogate.network.eval()
        experience, held = surrogate.experience, module.held_out
        assert experience is not None
        experience.symmetry = symmetry_of(surrogate, module.data, measure=True)
        outcomes = [module.outcomes.get(n) or module.outcome(n) for n in range(len(held))]
        familiar = [experience.judge(module.data.records[c].description).familiar for c in held]
        experience.calibrate(surrogate.schema, outcomes, familiar, module.config.seed)
        self.run.save(TRUST, *experience.state())
        self._save_beside(METRICS, _table(self.history), last=True)
        self._save_beside(CURVE, loss_curve(self.history), last=True)
        self._save_weights(**notes | {"finished": True, "signature": signature_of(surrogate)})
        (self.run.folder / CHECKPOINT).unlink(missing_ok=True)
        _folder.settle(self.folder)
        log.info(
            f"Saved {self.folder}, with a last training loss of {self.history[-1]['loss']:.4f}."
        )

    def _save_weights(self, **notes: Any) -> None:
        weights = self.module.surrogate.network.weights()
        self.run.save(WEIGHTS, weights, {"step": self.module.step, "finished": False} | notes)

    def _save_checkpoint(self) -> None:
        module = self.module
        groups = {"model": module.surrogate.network.weights()}
        groups |= module.optimizer.state_dict()["state"]
        tensors = {
            f"{group}/{key}": x for group, state in groups.items() for key, x in state.items()
        }
        self.run.save(CHECKPOINT, tensors, {"step": module.step, "history": self.history})
        self._save_beside(METRICS, _table(self.history), last=False)
        self.saved_step, self.saved_at = module.step, time.monotonic()

    def _save_beside(self, name: str, content: bytes, last: bool) -> None:
        try:
            _storage.write_bytes(self.run.folder / name, content)
        except PermissionError:  # Windows replaces no file that a spreadsheet has open
            if last:
                other = self.folder / f"step-{self.module.step}-{name}"
                _storage.write_bytes(other, content)
                log.warning("%s is open in another program. The last one is %s.", name, other)

    def _restore(self) -> None:
        tensors, notes = self.run.read(CHECKPOINT)
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            groups[group][name] = tensor
        with fitting(self.run):
            self.module.surrogate.network.set_weights(groups.pop("model"))
        self.module.optimizer_state = {int(index): state for index, state in groups.items()}
        self.module.start = self.saved_step = notes["step"]
        self.history = notes["history"]


def _table(rows: list[dict[str, float]]) -> bytes:
    writer = csv.DictWriter(text := io.StringIO(), list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()
