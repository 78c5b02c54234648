"""Training and validation steps, as Lightning runs them."""

import logging
import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from ...data import Sample
from .._config import Config
from .._metrics import centred_relative_l2, one_loss
from .._recipe import make_optimizer, set_learning_rate
from ..cases._processes import Processes
from ..surrogate._surrogate import Surrogate
from ..trust._intervals import Outcome
from ._dataset import Draws, TrainingData, outputs_for
from ._setup import check_with_model, step_count

LOG_EVERY = 10  # steps; reading the loss waits for the device


class SurrogateModule(lightning.LightningModule):
    """Trains the surrogate that ``begin`` makes, from step ``start`` to step ``steps``.

    One of Lightning's epochs is the stretch between two validations.
    """

    def __init__(self, begin: Callable[[Processes], tuple[Surrogate, TrainingData]]) -> None:
        super().__init__()
        self.begin, self.start = begin, 0
        self.optimizer_state: dict[int, dict[str, Tensor]] = {}
        self.losses: list[Tensor] = []
        self.errors: dict[int, list[float]] = {}
        self.outcomes: dict[int, Outcome] = {}  # of the last validation, if training ends with it
        self.validated: dict[str, float] = {}

    @property
    def step(self) -> int:
        return self.start + self.global_step

    def prepare_run(self) -> None:
        """Read the data and build the model. All processes have started, and share the work."""
        self.surrogate, self.data = self.begin(Processes(self.global_rank, self.trainer.world_size))
        self.network = self.surrogate.network.to(self.trainer.strategy.root_device)
        self.config, self.held_out = self.data.config, self.data.split["validation"]
        check_with_model(self.surrogate, self.data)
        self.draws = Draws(self.data, self.surrogate.schema)
        self.steps = step_count(self.config, len(self.data.split["train"]))
        # At most twenty validations, evenly spaced, which take about a twentieth of the time.
        count = min(max(self.steps // (8 * len(self.held_out) or 1), 1), 20)
        self.interval = math.ceil(self.steps / count / LOG_EVERY) * LOG_EVERY

    def train_dataloader(self) -> Any:
        stop = (self.step // self.interval + 1) * self.interval if self.held_out else self.steps
        in_memory = any(isinstance(case.source, Sample) for case in self.data.records)
        return torch.utils.data.DataLoader(
            self.draws,
            batch_size=None,
            sampler=range(self.step, min(stop, self.steps)),
            collate_fn=list,
            num_workers=0 if in_memory else self.config.workers,
            generator=torch.Generator(),  # leaves the model's random numbers alone
        )

    def val_dataloader(self) -> Any:
        count, processes = len(self.held_out), self.trainer.world_size
        return range(self.global_rank, -(-count // processes) * processes, processes)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, _: int) -> Any:
        # Geometry is prepared here, on the device and outside autocast.
        if isinstance(batch, int):
            return batch
        return [self.data.prepared(self.network, self.surrogate.schema, draw) for draw in batch]

    def on_train_batch_start(self, *_: Any) -> None:
        if self.config.schedule == "linear":
            set_learning_rate(self.optimizer, (self.step + 0.5) / self.steps)
        # A model's own random numbers, as in dropout, must be the same after resuming.
        seed = hash((self.config.seed, self.step, self.global_rank))
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def training_step(self, batch: Any, _: int) -> Tensor:
        schema, (examples, prepared) = self.surrogate.schema, zip(*batch, strict=True)
        losses = [
            one_loss(part.to(target.dtype), target, self.config.loss)
            for example, output in zip(examples, self.network.each(examples, prepared), strict=True)
            for part, target in zip(
                outputs_for(schema, output, example), example.targets, strict=True
            )
        ]
        loss = torch.stack(losses).mean()
        self.losses.append(loss.detach())
        if self.trainer.world_size > 1:  # DDP waits for the gradient of every parameter
            return loss + 0 * sum(p.sum().real for p in self.parameters())
        return loss

    def validation_step(self, number: int, _: int) -> None:
        number %= len(self.held_out)  # every process takes as many steps
        schema, outcome = self.surrogate.schema, self.outcome(number)
        if self.step >= self.steps:
            self.outcomes[number] = outcome
        example = outcome.example
        outputs = outputs_for(schema, outcome.output, example)
        self.errors[number] = [
            centred_relative_l2(output, target, field.irreps).item()
            for field, output, target in zip(schema.outputs, outputs, example.targets, strict=True)
        ]

    def on_validation_epoch_end(self) -> None:
        schema = self.surrogate.schema
        rows = self.data.processes.merged(self.errors).values()
        errors = torch.tensor(list(rows), dtype=torch.float64).mean(0)
        names = [f"validation/{f.name}" for f in schema.targets]
        names += [f"validation/{f.name} (volume)" for f in schema.volume_targets]
        self.validated = {"validation": errors.mean().item()}
        self.validated |= zip(names, errors.tolist(), strict=True)
        self.log_dict(self.validated, logger=False)

    def on_train_epoch_end(self) -> None:
        self.trainer.should_stop |= self.step >= self.steps

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.optimizer = make_optimizer(self.surrogate.model, self.config)
        state = self.optimizer.state_dict() | {"state": self.optimizer_state}
        self.optimizer.load_state_dict(state)
        return self.optimizer

    def mean_loss(self) -> float:
        """The mean over all processes of the losses since the last call."""
        loss = self.trainer.strategy.reduce(torch.stack(self.losses).mean())
        self.losses.clear()
        return float(loss)

    @torch.no_grad()
    def outcome(self, number: int) -> Outcome:
        """The prediction for a held-out case, in full precision as after training."""
        schema = self.surrogate.schema
        draw = self.data.draw(len(self.data.split["train"]) + number, schema)
        with torch.autocast(self.device.type, enabled=False):
            example, prepared = self.data.prepared(self.network, schema, draw)
            output = self.network(example, prepared)
        view, _ = self.data.view(self.held_out[number])
        return Outcome(example, view.weights.to(self.device), output)


@contextmanager
def trainer_for(
    config: Config, device: torch.device, arguments: Mapping[str, Any]
) -> Iterator[lightning.Trainer]:
    """Lightning's trainer, without its banners or its advice on choices that are made here."""
    present = torch.cuda.device_count() if device.type == "cuda" else max(os.cpu_count() or 1, 2)
    if config.devices > present:
        raise ValueError(
            f"devices is {config.devices}, but this machine has {present} ({device.type})."
        )
    several = config.devices * config.nodes > 1
    options: dict[str, Any] = {
        "accelerator": device.type,
        "devices": config.devices,
        "num_nodes": config.nodes,
        "strategy": "ddp" if several else "auto",
        "plugins": None if several else [LightningEnvironment()],  # whatever SLURM has allotted
        "precision": config.precision,
        "max_epochs": -1,
        "reload_dataloaders_every_n_epochs": 1,
        "num_sanity_val_steps": 0,
        "inference_mode": False,  # prepared geometry is kept
        "logger": False,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": False,
        "use_distributed_sampler": False,
    }
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"lightning\.")
        for name in ("lightning.pytorch", "lightning.fabric"):
            _quieten(logging.getLogger(name), stack)
        if device.type == "cpu" and torch.cuda.is_available():
            # Lightning and the optimisers would start CUDA, which may be why the CPU was chosen.
            stack.enter_context(patch("torch.cuda.is_available", lambda: False))
        trainer = lightning.Trainer(**options | dict(arguments))
        if not trainer.is_global_zero:
            _quieten(logging.getLogger("eqops"), stack)
        stack.enter_context(torch.random.fork_rng(devices=[]))
        yield trainer


def _quieten(logger: logging.Logger, stack: ExitStack) -> None:
    stack.callback(logger.setLevel, logger.level)
    logger.setLevel(logging.WARNING)
