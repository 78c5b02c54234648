"""Score the equivariance tester on the zoo of correct and broken models in tests/testing/zoo."""

import argparse
import re
import sys
from collections import Counter

from tests.testing.zoo.base import FAULT, score
from tests.testing.zoo.catalogue import MAKERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a pattern that a model's name must hold")
    args = parser.parse_args()
    makers = {name: maker for name, maker in MAKERS.items() if re.search(args.only, name)}

    print("| Precision | Passed | Failed | Inconclusive | Culprit named | Nobody blamed |")
    print("|---|--:|--:|--:|--:|--:|")
    perfect = True
    for dtype in FAULT:
        right, total = Counter[str](), Counter[str]()
        for name, maker in makers.items():
            for seed in range(args.first_seed, args.first_seed + args.seeds):
                entry, report, verdict, culprit = score(maker, dtype, seed)
                blame = "named" if entry.culprit else "nobody"
                total.update([entry.verdict, *[blame] * (entry.verdict == "failed")])
                right.update(
                    [entry.verdict] * verdict + [blame] * (entry.verdict == "failed" and culprit)
                )
                if not (verdict and culprit):
                    perfect = False
                    print(f"Wrong on {name}, seed {seed}:\n{report}", file=sys.stderr)
        columns = ["passed", "failed", "inconclusive", "named", "nobody"]
        print(f"| {dtype} |", " | ".join(f"{right[c]} / {total[c]}" for c in columns), "|")
    sys.exit(not perfect)


if __name__ == "__main__":
    main()
