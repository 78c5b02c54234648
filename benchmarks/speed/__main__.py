"""Time every public feature beside its peer, and print a Markdown table."""

import argparse
import pkgutil
import re
from importlib import import_module

import torch

from . import __path__ as folder
from .harness import measure


def main() -> None:
    areas = sorted({m.name for m in pkgutil.iter_modules(folder)} - {"__main__", "harness"})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=areas, help=f"any of {', '.join(areas)}")
    parser.add_argument("--only", default="", help="a pattern that a row's name or size must hold")
    parser.add_argument("--slow", action="store_true", help="also the rows that take minutes")
    parser.add_argument("--device", type=torch.device, default="cpu")
    args = parser.parse_args()

    print("| Work | Size | Time | First call | Peak memory | Peer | Its time | Speed-up |")
    print("|---|---|--:|--:|--:|---|--:|--:|")
    for area in args.areas:
        for case in import_module(f".{area}", __package__).cases():
            if (case.slow and not args.slow) or not re.search(
                args.only, f"{case.name} {case.size}"
            ):
                continue
            ours = measure(case.ours, args.device)
            row = [case.name, case.size, _duration(ours.seconds), _duration(ours.first_seconds)]
            row.append(f"{ours.peak_bytes / 1e9:.2f} GB")
            if case.peer is None:
                row += [""] * 3
            else:
                peer = measure(case.peer, args.device).seconds
                row += [case.peer_name, _duration(peer), f"{peer / ours.seconds:.3g}x"]
            print("|", " | ".join(row), "|", flush=True)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


if __name__ == "__main__":
    main()
