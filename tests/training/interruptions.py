"""Acting on a run while it trains, and training in another process."""

import os
import subprocess
import sys
from pathlib import Path

import lightning


class At(lightning.Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_train_batch_start(self, trainer, module, *_):
        if module.step == self.step:
            self.action(module)


def at(step, action):
    return {"callbacks": [At(step, action)]}


def python(*arguments):
    root = Path(__file__).parents[2]
    loopback = {
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    path = os.pathsep.join([str(root), *sys.path])
    env = (
        os.environ | loopback | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "PYTHONPATH": path}
    )
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
