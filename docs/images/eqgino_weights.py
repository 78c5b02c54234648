"""Plot a trained EqGINO's spectral weights against |k|.

python docs/images/eqgino_weights.py RUN [--out PICTURE]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import torch

import eqops
from eqops.models import EqGINO


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a folder written by eqops train --model eqgino")
    parser.add_argument("--out", default=Path(__file__).with_suffix(".png"))
    args = parser.parse_args()
    model = eqops.load(args.run).model
    if not isinstance(model, EqGINO):
        parser.error(f"{args.run} holds a {type(model).__name__}, not an EqGINO.")

    figure, axis = plt.subplots(figsize=(6.5, 3.2), layout="constrained")
    for number, block in enumerate(model.blocks, 1):
        (weight,) = block.conv.weights
        gain = weight.square().sum(2).mean((1, 2)).sqrt()
        axis.plot(block.conv.radial.radii, gain, ".", markersize=3, label=f"block {number}")
    axis.set(xlabel="|k|, cycles per box", ylabel="root-mean-square gain of W(k)")
    figure.legend(loc="outside upper center", ncols=4, markerscale=3, frameon=False)
    figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
