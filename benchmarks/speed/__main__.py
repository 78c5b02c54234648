"""Time every public feature beside its peer, and print a Markdown table."""

import argparse
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

from . import __path__ as folder
from .harness import print_rows


def main() -> None:
    areas = sorted({m.name for m in pkgutil.iter_modules(folder)} - {"__main__", "harness"})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=areas, help=f"any of {', '.join(areas)}")
    parser.add_argument("--only", default="", help="a pattern that a row's name or size must hold")
    parser.add_argument("--slow", action="store_true", help="also the rows that take minutes")
    parser.add_argument("--device", type=torch.device, default="cpu")
    args = parser.parse_args()

    print("| Work | Size | Time | First call | Peak memory | Peer | Its time | Speed-up |")
    print("|---|---|--:|--:|--:|---|--:|--:|", flush=True)
    for area in args.areas:  # each in a new process, with a new heap and only its own imports
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(print_rows, area, args.only, args.slow, args.device).result()


if __name__ == "__main__":
    main()
