"""The whole ``eqops train`` command on ShapeNetCar, here and in another checkout.

python -m benchmarks.speed.train_cars CHECKOUT DATA --steps THEIRS OURS

Each trains its default model in a new process, and is then scored on the test cars. With one step,
the default, the time is that of everything else: imports, reading, preparing, validating, saving.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

_TASK = ["--target", "pressure", "--direction", "flow=0,0,1", "--direction", "up=0,1,0"]


def _eqops(checkout: Path, *arguments: object) -> bytes:
    command = [sys.executable, "-m", "eqops", *map(str, arguments)]
    return subprocess.check_output(command, cwd=checkout, env=os.environ | {"PYTHONPATH": "."})


def _first_cars(source: Path, folder: Path, count: int) -> Path:
    (folder / "data").symlink_to(source.resolve() / "data")
    for name, kept in {"train.txt": count, "test.txt": count // 4}.items():
        cars = re.findall(r"[^,\s]+", (source / name).read_text())
        (folder / name).write_text(",".join(cars[:kept]))
    (folder / "cars.toml").write_text('layout = "shapenetcar"')
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, nargs=2, default=(1, 1))
    parser.add_argument("--cars", type=int, default=500, help="Use only the first cars.")
    args, seconds = parser.parse_args(), []
    for checkout, steps in zip((args.checkout, Path(__file__).parents[2]), args.steps, strict=True):
        with TemporaryDirectory() as place:
            cars, run = _first_cars(args.data, Path(place), args.cars), Path(place, "run")
            settings = ["--config", cars / "cars.toml", "--steps", steps, "--out", run]
            start, before = time.perf_counter(), os.times()
            _eqops(checkout, "train", cars, *_TASK, *settings)
            seconds.append(time.perf_counter() - start)
            cpu = sum(os.times()[2:4]) - sum(before[2:4])
            line = f"{checkout}: {steps} steps, {seconds[-1]:.1f} s, {cpu:.1f} CPU seconds"
            if steps > 1:
                errors = json.loads(_eqops(checkout, "evaluate", run, cars, "--json"))["overall"]
                line += f", test error {errors['pressure']['relative_l2']:.4f}"
            print(line, flush=True)
    print(f"Speed-up: {seconds[0] / seconds[1]:.2f}x")


if __name__ == "__main__":
    main()
