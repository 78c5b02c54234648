"""The Lightning module, and the callback that keeps the run's folder up to date."""

import io
import logging
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .._extras import require
from . import _storage
from ._dataset import Draws, TrainingData
from ._metrics import relative_l2, target_loss
from ._progress import progress
from ._recipe import make_optimizer, set_learning_rate
from ._surrogate import Surrogate

log = logging.getLogger("eqops")

_LOG_EVERY = 10  # steps; reading the loss waits for the device
_DIVERGED = 1e4  # the loss of a fresh model is about 1


class SurrogateModule(lightning.LightningModule):
    """Trains a surrogate from step ``start`` to step ``steps``."""

    def __init__(self, surrogate: Surrogate, data: TrainingData, steps: int) -> None:
        super().__init__()
        self.surrogate, self.network, self.data = surrogate, surrogate.network, data
        self.config, self.steps, self.start = data.config, steps, 0
        self.optimizer_state: dict[int, dict[str, Tensor]] = {}
        self.losses: list[Tensor] = []

    @property
    def step(self) -> int:
        return self.start + self.global_step

    def train_dataloader(self) -> Any:
        draws = Draws(self.data, self.surrogate.schema, self.global_rank, self.trainer.world_size)
        return torch.utils.data.DataLoader(
            draws,
            batch_size=None,
            sampler=range(self.start, self.steps),
            num_workers=self.config.workers,
            generator=torch.Generator(),  # leaves the caller's random numbers alone
        )

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        # Geometry is prepared here, on the device and outside autocast.
        prepared = []
        for index, example in tree_map_only(Tensor, lambda x: x.to(device), batch):
            prepare = partial(self.network.prepare, example)
            geometry = prepare() if index is None else self.data.cache.get(index, prepare)
            prepared.append((geometry, example))
        return prepared

    def training_step(self, batch: Any, _: int) -> Tensor:
        losses = [
            target_loss(
                self.network(example, geometry)[: len(example.targets[0])],
                example.targets,
                self.config.loss,
            )
            for geometry, example in batch
        ]
        loss = torch.stack(losses).mean()
        self.losses.append(loss.detach())
        if self.trainer.world_size > 1:  # DDP waits for the gradient of every parameter
            return loss + 0 * sum(p.sum() for p in self.parameters())
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.optimizer = make_optimizer(self.parameters(), self.config)
        self.optimizer.load_state_dict(
            self.optimizer.state_dict() | {"state": self.optimizer_state}
        )
        return self.optimizer

    def on_train_batch_start(self, *_: Any) -> None:
        if self.config.schedule == "linear":
            set_learning_rate(self.optimizer, (self.step + 0.5) / self.steps)

    def mean_loss(self) -> float:
        """The mean over all processes of the losses since the last call."""
        loss = self.trainer.strategy.reduce(torch.stack(self.losses).mean())
        self.losses.clear()
        return float(loss)

    def validate(self) -> dict[str, float]:
        """Each target's relative L2 error in physical units, and their mean."""
        fields, cases = list(self.surrogate.schema.targets), self.data.validation
        total = torch.zeros(len(fields), dtype=torch.float64)
        for case in cases[self.global_rank :: self.trainer.world_size]:
            sample, known = self.data.sample(case), self.data.own_points[case]
            predicted = self.surrogate.forward(sample)
            for i, (field, scaling) in enumerate(self.surrogate.schema.targets.items()):
                pair = (field.to_irreps(x[field.name][:known]) for x in (predicted, sample.fields))
                total[i] += relative_l2(*pair, floor=1e-3 * max(scaling.scale))
        errors = self.trainer.strategy.reduce(total.to(self.device), reduce_op="sum") / len(cases)
        named = {f"validation/{f.name}": e for f, e in zip(fields, errors.tolist(), strict=True)}
        return {"validation": errors.mean().item()} | named


class RunWriter(lightning.Callback):
    """Logs, validates and saves. Only the first process writes.

    It acts just before an update, when the weights have shown that they give a finite loss.
    """

    def __init__(self, folder: Path, module: SurrogateModule, overwrite: bool) -> None:
        self.folder, self.module, self.overwrite = folder, module, overwrite
        self.history: list[dict[str, float]] = []
        self.resumed = False
        self.saved_step, self.saved_at = 0, time.monotonic()
        # Validation takes under a twentieth of the time.
        steps = max(module.steps // 20, 8 * len(module.data.validation))
        self.interval = -(-max(steps, 1) // _LOG_EVERY) * _LOG_EVERY

    def restore(self) -> None:
        self.resumed = True
        if not (self.folder / _storage.CHECKPOINT).exists():
            return
        tensors, notes = _storage.read_tensors(self.folder / _storage.CHECKPOINT)
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            groups[group][name] = tensor
        self.module.surrogate.model.load_state_dict(groups.pop("model"))
        self.module.optimizer_state = {int(index): state for index, state in groups.items()}
        self.module.start = self.saved_step = notes["step"]
        self.history = notes["history"]

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        module, silent = self.module, not trainer.is_global_zero
        self.bar = progress(
            None, "Training", total=module.steps, initial=module.start, disable=silent
        )
        if trainer.is_global_zero:
            if not self.resumed:
                _storage.start_run(self.folder, module.surrogate.describe(), self.overwrite)
            for remnant in self.folder.glob(".*.partial"):  # of a process killed while saving
                remnant.unlink()
            self._save_checkpoint()  # its presence marks the run as unfinished

    def on_before_optimizer_step(self, trainer: lightning.Trainer, *_: Any) -> None:
        step = self.module.step
        self.bar.update()
        if step % _LOG_EVERY:
            return
        if self.history and self.history[-1]["step"] == step:  # logged before the restart
            self.module.losses.clear()
            return
        milestone = step > 0 and step % self.interval == 0
        self._record(trainer, milestone)
        overdue = time.monotonic() - self.saved_at >= self.module.config.checkpoint_seconds
        if trainer.is_global_zero and (milestone or overdue):
            self._save_checkpoint()
            if not self.module.data.validation:
                self._save_weights()

    def on_train_end(self, trainer: lightning.Trainer, _: Any) -> None:
        module = self.module
        with torch.no_grad():  # no loss has vouched for the last update yet
            batch = trainer.train_dataloader.dataset[module.step]  # type: ignore[union-attr]
            module.training_step(module.transfer_batch_to_device(batch, module.device, 0), 0)
        self._record(trainer, True)
        self.bar.close()
        if trainer.is_global_zero:
            if not module.data.validation:
                self._save_weights()
            _storage.write_metrics(self.folder / _storage.METRICS, self.history)
            _storage.write_bytes(self.folder / _storage.CURVE, _loss_curve(self.history))
            (self.folder / _storage.CHECKPOINT).unlink()
        trainer.strategy.barrier()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    def _record(self, trainer: lightning.Trainer, validate: bool) -> None:
        module = self.module
        row = {"loss": module.mean_loss(), "learning_rate": module.optimizer.param_groups[0]["lr"]}
        if not row["loss"] < _DIVERGED:
            raise FloatingPointError(
                f"The loss diverged to {row['loss']:.3g} by step {module.step}. {self.folder} "
                f"keeps the last good checkpoint, from step {self.saved_step}. Train again with a "
                f"--learning-rate below {module.optimizer.defaults['lr']:g}."
            )
        if validate and module.data.validation:
            row |= module.validate()
            best = min(
                (old.get("validation", torch.inf) for old in self.history), default=torch.inf
            )
            if row["validation"] < best and trainer.is_global_zero:
                self._save_weights(validation=row["validation"])
        self.history.append({"step": module.step} | row)
        trainer.callback_metrics.update({key: torch.tensor(value) for key, value in row.items()})
        for logger in trainer.loggers:
            logger.log_metrics(row, module.step)
        shown = trainer.callback_metrics.keys() & {"loss", "validation"}
        self.bar.set_postfix(
            {key: float(trainer.callback_metrics[key]) for key in sorted(shown)}, False
        )

    def _save_weights(self, **notes: float) -> None:
        weights = self.module.surrogate.model.state_dict()
        _storage.write_tensors(
            self.folder / _storage.WEIGHTS, weights, {"step": self.module.step} | notes
        )

    def _save_checkpoint(self) -> None:
        module = self.module
        groups = {"model": module.surrogate.model.state_dict()} | module.optimizer.state_dict()[
            "state"
        ]
        tensors = {
            f"{group}/{name}": x for group, state in groups.items() for name, x in state.items()
        }
        notes = {"step": module.step, "history": self.history}
        _storage.write_tensors(self.folder / _storage.CHECKPOINT, tensors, notes)
        _storage.write_metrics(self.folder / _storage.METRICS, self.history)
        self.saved_step, self.saved_at = module.step, time.monotonic()


def _loss_curve(history: list[dict[str, float]]) -> bytes:
    figure = require("matplotlib.figure", "train").Figure((6, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="step", yscale="log")
    lines = {
        "loss": ("training loss (scaled targets)", "-"),
        "validation": ("validation error", ".-"),
    }
    for key, (label, style) in lines.items():
        if rows := [row for row in history if key in row]:
            axes.plot([row["step"] for row in rows], [row[key] for row in rows], style, label=label)
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
