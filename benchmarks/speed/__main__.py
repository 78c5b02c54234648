"""Time every public feature beside its peer, and print a Markdown table."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

from .harness import print_rows


def main() -> None:
    areas = sorted(p.stem for p in Path(__file__).parent.glob("[!_]*.py") if _has_cases(p))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=areas, help=f"any of {', '.join(areas)}")
    parser.add_argument("--only", default="", help="a pattern that a row's name or size must hold")
    parser.add_argument("--slow", action="store_true", help="also the rows that take minutes")
    parser.add_argument("--alone", action="store_true", help="do not time the peers")
    parser.add_argument("--device", type=torch.device, default="cpu")
    args = parser.parse_args()

    print("| Work | Size | Time | First call | Peak memory | Peer | Its time | Speed-up |")
    print("|---|---|--:|--:|--:|---|--:|--:|", flush=True)
    for area in args.areas:  # each in a new process, with a new heap and only its own imports
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(print_rows, area, args.only, args.slow, args.device, args.alone).result()


def _has_cases(module: Path) -> bool:
    """Read, and not imported: each area should load only its own peers."""
    return "\ndef cases(" in module.read_text()


if __name__ == "__main__":
    main()
