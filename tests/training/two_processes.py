"""Train in two processes, each of which saves what it saw: ``FILES FOLDER``."""

import sys
from pathlib import Path
from unittest.mock import patch

import lightning
import torch

from eqops.training import _storage, train
from tests.training.bodies import SETTINGS


class Recorder(lightning.Callback):
    def on_before_optimizer_step(self, trainer, module, _):
        if module.step == 0:
            self.gradients = [p.grad.clone() for p in module.parameters() if p.grad is not None]

    def on_train_end(self, trainer, _):
        self.rank, self.validation = (
            trainer.global_rank,
            float(trainer.callback_metrics["validation"]),
        )


def record(files, run, **settings):
    recorder = Recorder()
    with patch.object(_storage, "write_bytes", wraps=_storage.write_bytes) as writes:
        more = {"device": "cpu", "validation": 1, "trainer": {"callbacks": [recorder]}}
        train(files, run, **SETTINGS | more | settings)
    written = [call.args[0].name for call in writes.call_args_list]
    return {key: vars(recorder)[key] for key in ("rank", "gradients", "validation")} | {
        "written": written
    }


if __name__ == "__main__":
    seen = record(sys.argv[1], Path(sys.argv[2], "run"), devices=2)
    torch.save(seen, Path(sys.argv[2], f"rank{seen['rank']}.pt"))
