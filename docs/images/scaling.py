"""Plot time against the number of points, from the tables of docs/speed.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

WORK = [
    "EqGINO, inference",
    "SteerableGINO, inference",
    "Read a surface, with weights and normals",
    "check E3, small MLP",
]


def main():
    page = (Path(__file__).parents[1] / "speed.md").read_text(encoding="utf-8")
    figure, axes = plt.subplots(figsize=(6.5, 4), layout="constrained")
    for work in WORK:
        rows = re.findall(
            rf"\| {work} \| ([\d,]+) points(?:, radius [\d.]+)? \| ([\d.]+) (m?)s", page
        )
        seconds = {int(n.replace(",", "")): float(t) / (1000 if ms else 1) for n, t, ms in rows}
        axes.loglog(*zip(*sorted(seconds.items()), strict=True), "o-", label=work)
    axes.loglog([1e4, 1e7], [0.005, 5], ":", color="grey", label="Proportional")
    axes.set(xlabel="points", ylabel="seconds")
    axes.legend()
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
