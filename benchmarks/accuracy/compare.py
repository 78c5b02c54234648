"""Train models for equal time and print their errors under the paper's three protocols.

python -m benchmarks.accuracy.compare flow
python -m benchmarks.accuracy.compare ahmedml FOLDER --protocols unrotated
python -m benchmarks.accuracy.compare shapenetcar-pressure FOLDER --seeds 3
"""

import argparse
from pathlib import Path

import torch

from eqops.training._fields import split_type

from ._entrants import Entrant
from ._results import PROTOCOLS, Results, markdown
from ._settings import MODELS
from ._tasks import find_task
from ._trial import Budget

SECONDS = 60.0


def table(results: Results, entrants: list[Entrant], protocols: list[str], metric: str) -> str:
    targets = [split_type(spec)[0] for spec in results.task.config.targets]
    rows = []
    for entrant in entrants:
        runs = [(results.get(entrant, PROTOCOLS[p][0]), PROTOCOLS[p][1]) for p in protocols]
        cells = [run.cell(rotation, name, metric) for run, rotation in runs for name in targets]
        rows.append([entrant.label, *map(runs[0][0].count, ("parameters", "steps")), *cells])
    columns = [f"{protocol}: {name}" for protocol in protocols for name in targets]
    return markdown(["Model", "Parameters", "Steps", *columns], rows)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", help="flow, brackets, ahmedml, or a preset of eqops train")
    parser.add_argument("folder", nargs="?", type=Path, help="the files, unless they are generated")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--seconds", type=_positive(float), help=f"CPU time a run ({SECONDS:g})")
    budget.add_argument("--epochs", type=_positive(int), help="instead; a preset has its own")
    parser.add_argument("--seeds", type=_positive(int), default=1, help="runs of each model")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--results", type=Path, default=Path("build/accuracy"), help="a folder")
    parser.add_argument("--device", default="cpu")
    return parser


def open_results(args: argparse.Namespace) -> Results:
    task = find_task(args.data, args.folder)
    epochs = None if args.seconds else args.epochs or task.config.epochs
    budget = Budget(None if epochs else args.seconds or SECONDS, epochs)
    if budget.seconds:
        if args.device != "cpu":
            raise ValueError(f"CPU time does not measure work on {args.device}. Pass --epochs.")
        torch.set_num_threads(1)
    path = args.results / f"{task.name}.jsonl"
    return Results(path, task, budget, args.seeds, args.split, args.device)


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
        default=[name for name in MODELS if name != "mlp"],
        help=f"of {', '.join(MODELS)}; a variant is NAME:KEY=VALUE:KEY=VALUE",
    )
    parser.add_argument("--protocols", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--metric", choices=["relative-l2", "per-component"], default="relative-l2")
    parser.add_argument("--again", action="store_true", help="run even what the results hold")
    args = parser.parse_args(arguments)
    try:
        results = open_results(args)
        entrants = [Entrant.parse(spec, results.task) for spec in args.models]
        for entrant in entrants if args.again else []:
            results.forget(entrant)
        print(table(results, entrants, args.protocols, args.metric))
    except ValueError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # attention makes many, and they slow a processor down
    main()
