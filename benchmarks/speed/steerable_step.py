"""SteerableGINO's training step here and in another checkout, at the size of release 0.1.

python -m benchmarks.speed.steerable_step CHECKOUT

The two take turns, each in a process of its own, and the least time of each counts.
"""

import argparse
import inspect
import os
import subprocess
import sys
import time
from pathlib import Path

COUNTS = 5_000, 60_000
FORMAT_1 = {"depth": 3, "vectors": 0, "near": 0, "normalize": False, "soft_ends": False}


def step_seconds(count: int, repeats: int) -> tuple[float, float]:
    """The least CPU time and wall time of a forward and backward pass on prepared geometry."""
    import torch

    from eqops.models import SteerableGINO

    torch.manual_seed(0)
    known = inspect.signature(SteerableGINO.build).parameters
    options = {name: value for name, value in FORMAT_1.items() if name in known}
    resolution = min(24, count**0.5 / 6)
    model = SteerableGINO.build(
        "", "0e + 1o", directions=2, normals=True, resolution=resolution, **options
    )
    normals = torch.nn.functional.normalize(torch.randn(count, 3))
    given = {"directions": torch.eye(3)[:2], "weights": torch.ones(count), "normals": normals}
    geometry, times = model.prepare(normals * torch.tensor([1, 0.4, 0.25]), **given), []
    for _ in range(repeats):
        cpu, wall = time.process_time(), time.perf_counter()
        model(geometry).square().mean().backward()
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    return min(cpu for cpu, _ in times), min(wall for _, wall in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    args, here = parser.parse_args(), Path(__file__)
    script = f"import runpy; f = runpy.run_path({str(here)!r})['step_seconds']; "
    script += f"print(*(t for n in {COUNTS} for t in f(n, 3 + 30_000 // n)))"
    runs: dict[Path, list[list[float]]] = {args.checkout.resolve(): [], here.parents[2]: []}
    for _ in range(args.turns):
        for folder, found in runs.items():
            environment = os.environ | {"PYTHONPATH": str(folder)}
            text = subprocess.check_output(
                [sys.executable, "-c", script], cwd=folder, env=environment
            )
            found.append(list(map(float, text.split())))
    theirs, ours = ([min(x) for x in zip(*found, strict=True)] for found in runs.values())
    labels = [f"{count:,} points, {clock}" for count in COUNTS for clock in ("CPU", "wall")]
    for label, old, new in zip(labels, theirs, ours, strict=True):
        print(f"| {label} | {old * 1e3:.0f} ms | {new * 1e3:.0f} ms | {old / new:.2f}x |")


if __name__ == "__main__":
    main()
