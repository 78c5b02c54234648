"""Train models for equal time and print their errors under the paper's three protocols.

python -m benchmarks.accuracy.compare flow
python -m benchmarks.accuracy.compare cars FOLDER --seeds 3
python -m benchmarks.accuracy.compare simjeb FOLDER --seeds 3
python -m benchmarks.accuracy.compare ahmedml FOLDER --protocols unrotated
python -m benchmarks.accuracy.compare shapenetcar-pressure FOLDER --seeds 3
"""

import argparse
from pathlib import Path

import torch

import eqops
from eqops.training._presets import PRESETS

from ._entrants import Entrant
from ._results import PROTOCOLS, Results, markdown
from ._settings import COLUMNS, MODELS, ROWS, SECONDS
from ._tasks import find_task
from ._trial import Budget


def table(results: Results, entrants: list[Entrant], protocols: list[str], metric: str) -> str:
    targets, rows = results.task.targets, []
    for entrant in entrants:
        runs = [results.get(entrant, *PROTOCOLS[protocol]) for protocol in protocols]
        cells = [run.cell(name, metric) for run in runs for name in targets]
        costs = map(runs[0].count, ("parameters", "steps", "seconds"))
        rows.append([entrant.label, *costs, *cells])
    columns = [f"{protocol}: {name}" for protocol in protocols for name in targets]
    return markdown(["Model", "Parameters", "Steps", "CPU seconds", *columns], rows)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "data", help="flow, brackets, cars, simjeb, ahmedml, or a preset of eqops train"
    )
    parser.add_argument("folder", nargs="?", type=Path, help="the files, unless they are generated")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--seconds", type=_positive(float), help="CPU time of a run")
    budget.add_argument("--steps", type=_positive(int), help="instead")
    budget.add_argument("--epochs", type=_positive(int), help="instead; a preset has its own")
    parser.add_argument("--seeds", type=_positive(int), default=1, help="runs of each model")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--results", type=Path, default=Path("build/accuracy"), help="a folder")
    parser.add_argument("--device", default="cpu")
    return parser


def open_results(args: argparse.Namespace) -> Results:
    task = find_task(args.data, args.folder, args.split)
    budget = Budget(args.seconds, args.epochs, args.steps)
    if not any(budget):
        seconds = SECONDS.get(task.name, SECONDS[None])
        budget = Budget(None, PRESETS[task.name]["epochs"]) if task.is_preset else Budget(seconds)
    if budget.seconds:
        if args.device != "cpu":
            raise ValueError(f"CPU time does not measure work on {args.device}. Pass --epochs.")
        torch.set_num_threads(1)
    return Results(args.results / task.name, task, budget, args.seeds, args.device)


def _positive(kind: type) -> object:
    def positive(text: str) -> float:
        if not kind(text) > 0:
            raise ValueError(text)
        return kind(text)

    return positive


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        help=f"of {', '.join(MODELS)}; a variant is NAME:KEY=VALUE:KEY=VALUE",
    )
    parser.add_argument("--protocols", nargs="+", choices=PROTOCOLS)
    parser.add_argument("--metric", choices=["relative-l2", "per-component"], default="relative-l2")
    parser.add_argument("--again", action="store_true", help="run even what the results hold")
    args = parser.parse_args(arguments)
    try:
        results = open_results(args)
        specs = args.models or ROWS.get(args.data, ROWS[None])
        protocols = args.protocols or COLUMNS.get(args.data, COLUMNS[None])
        entrants = [Entrant.parse(spec, results.task) for spec in specs]
        for entrant in entrants if args.again else []:
            results.forget(entrant)
        print(table(results, entrants, protocols, args.metric))
    except ValueError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    eqops.tune_process()  # as the command line does
    torch.set_flush_denormal(True)  # attention makes many, and they slow a processor down
    main()
