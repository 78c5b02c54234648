"""Print the table of errors at equal training time.

Every model gets the same data, loss and optimiser, the same search on validation cases, and final
runs from three seeds. Finished runs are kept in a file, so an interrupted command resumes.
"""

import argparse
import json
import re
import sys
from functools import partial
from pathlib import Path
from statistics import mean, stdev

import torch
from neuralop.models import FNO
from torch import Tensor, nn

from eqops.models import EqFNO

from ._problems import PROBLEMS, Problem
from ._training import Standardised, rollout_error, step_error, train

Size = tuple[int, int, int]  # width, modes, layers
RATES = (1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 3e-1)
SIZES: dict[str, dict[str, tuple[Size, ...]]] = {
    "2D Navier-Stokes": {
        "EqFNO": ((4, 16, 2), (4, 16, 3), (8, 16, 1), (8, 16, 2), (4, 24, 2), (8, 24, 2)),
        "FNO": ((8, 8, 2), (8, 12, 2), (12, 8, 2), (12, 12, 2), (24, 8, 2), (16, 12, 3)),
    },
    "2D Darcy": {
        "EqFNO": ((3, 6, 2), (4, 6, 2), (4, 8, 2), (6, 6, 2), (8, 6, 2), (4, 6, 3)),
        "FNO": ((8, 6, 2), (8, 10, 2), (12, 6, 2), (12, 6, 4), (24, 6, 2), (16, 10, 3)),
    },
    "3D Navier-Stokes": {
        "EqFNO": ((2, 12, 2), (2, 12, 3), (4, 12, 2)),
        "FNO": ((12, 6, 2), (8, 8, 2), (12, 8, 2)),
    },
}


class PeerFNO(nn.Module):
    """neuraloperator's FNO with channels last. Between walls it gets coordinates and padding."""

    def __init__(self, problem: Problem, width: int, modes: int, layers: int) -> None:
        super().__init__()
        channels = problem.data()["train"].shape[-1]
        options = {"positional_embedding": None} if problem.periodic else {"domain_padding": 0.125}
        self.fno = FNO((2 * modes,) * problem.ndim, channels, channels, width, layers, **options)

    def forward(self, x: Tensor) -> Tensor:
        return self.fno(x.movedim(-1, 1).contiguous()).movedim(1, -1)


def eqfno(problem: Problem, width: int, modes: int, layers: int) -> EqFNO:
    return EqFNO.build(
        problem.irreps,
        problem.irreps,
        hidden=f"{width}x1o + {width}x{'1e' if problem.periodic else '0e'}",
        modes=modes,
        depth=layers,
        gate=False,
        boundary="periodic" if problem.periodic else "wall",
        ndim=problem.ndim,
    )


MODELS = {"EqFNO": eqfno, "FNO": PeerFNO, "FNO, augmented": PeerFNO}


def run(
    log: Path, task: str, name: str, size: Size, rate: float, seconds: float, seed: int | None
) -> dict:
    """Train and score a model: on the test cases, or without a seed on the validation cases."""
    key = str((task, name, size, rate, seconds, seed))
    done = dict(map(json.loads, log.read_text().splitlines())) if log.exists() else {}
    if key in done:
        return done[key]
    problem = PROBLEMS[task]
    cases = problem.data()["validation" if seed is None else "test"]
    torch.manual_seed(99 if seed is None else seed)
    model = Standardised(MODELS[name](problem, *size), problem)
    result = {
        "parameters": sum(p.numel() * (1 + p.is_complex()) for p in model.parameters()),
        "steps": train(model, problem, seconds, rate, augment="augmented" in name),
        "error": step_error(model, cases),
    }
    if problem.periodic and seed is not None:
        result["rollout"] = rollout_error(model, cases)
    print(key, result, file=sys.stderr, flush=True)
    with log.open("a") as file:
        print(json.dumps([key, result]), file=file)
    return result


def search(log: Path, task: str, name: str, seconds: float) -> tuple[Size, float]:
    """Short runs rank the sizes and find the rate. They favour small models, so the better half
    of the sizes then trains for the full time.
    """

    def error(size: Size, i: int, time: float = seconds / 4) -> float:
        return run(log, task, name, size, RATES[i], time, None)["error"]

    at, best = None, RATES.index(3e-2)
    sizes = sorted(SIZES[task][name.split(",")[0]], key=partial(error, i=best))
    while at != best:
        at = best
        best = min(range(max(at - 1, 0), min(at + 2, len(RATES))), key=partial(error, sizes[0]))
    finalists = sizes[: (len(sizes) + 1) // 2]
    return min(finalists, key=partial(error, i=best, time=seconds)), RATES[best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="CPU time of each final run")
    parser.add_argument("--only", default="", help="a pattern that 'PROBLEM MODEL' must hold")
    parser.add_argument("--log", type=Path, default=Path("build/fno.jsonl"), help="finished runs")
    args = parser.parse_args()
    torch.set_num_threads(1)
    args.log.parent.mkdir(parents=True, exist_ok=True)
    print(
        "| Problem | Model | Width, modes, layers | Rate | Parameters | Steps | Error | Rollout |"
    )
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for task in PROBLEMS:
        names = [name for name in MODELS if re.search(args.only, f"{task} {name}")]
        chosen = {name: search(args.log, task, name, args.seconds) for name in names}
        # The models alternate, so that a change in the machine's speed affects all of them.
        seeds = [
            {name: run(args.log, task, name, *chosen[name], args.seconds, seed) for name in names}
            for seed in range(3)
        ]
        for name in names:
            runs = [each[name] for each in seeds]
            row = [task, name, *chosen[name], f"{runs[0]['parameters']:,}"]
            row.append(round(mean(each["steps"] for each in runs)))
            for score in ("error", "rollout"):
                values = [each[score] for each in runs if score in each]
                row.append(f"{mean(values):.4f} ± {stdev(values):.4f}" if values else "")
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
