"""The pictures of an evaluation, and the loss curve of a run."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from torch import Tensor

from ... import data
from ..._extras import require
from ...data import Sample
from .._storage import check_replaceable, write_bytes

_COLUMNS = 4


def draw_fields(
    sample: Sample, truth: Mapping[str, Tensor], prediction: Mapping[str, Tensor], folder: Path
) -> None:
    for target, values in prediction.items():
        if values.ndim:
            # The last underscore always parts the case from the target, so no two names meet.
            stem = f"{quote(sample.name, ' ')}_{quote(target, ' ').replace('_', '+')}"
            title = f"{sample.name}: {target}"
            data.plot_comparison(sample, truth[target], values, _free(folder, stem), title=title)


def draw_parity(pairs: Mapping[str, Sequence[tuple[float, float]]], folder: Path) -> None:
    columns, rows = min(len(pairs), _COLUMNS), -(-len(pairs) // _COLUMNS)
    figure = _figure(3.2 * columns, 3.2 * rows)
    for number, (name, values) in enumerate(pairs.items(), 1):
        axes = figure.add_subplot(rows, columns, number, xlabel="truth", ylabel="prediction")
        predicted, truth = zip(*values, strict=True)
        axes.axline((truth[0], truth[0]), slope=1, color="gray", linewidth=0.8)
        axes.scatter(truth, predicted, s=12)
        axes.set_title(name, parse_math=False)
    write_bytes(_free(folder, "parity"), _png(figure))


def loss_curve(history: Sequence[Mapping[str, float]]) -> bytes:
    # Automatic layout and labels in mathematical type would take most of the time.
    figure = _figure(6.5, 4, layout=None)
    axes = figure.add_axes((0.1, 0.12, 0.87, 0.85), xlabel="step", yscale="log")
    labels = {"loss": "training loss (scaled targets)", "validation": "validation error"}
    for (key, label), style in zip(labels.items(), ("-", ".-"), strict=True):
        if points := [(row["step"], row[key]) for row in history if key in row]:
            axes.plot(*zip(*points, strict=True), style, label=label)
    locator = require("matplotlib.ticker", "train").LogLocator(subs=(1, 2, 5), numticks=99)
    axes.yaxis.set(major_locator=locator, major_formatter="{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="upper right")
    return _png(figure)


def _figure(*size: float, layout: str | None = "constrained") -> Any:
    return require("matplotlib.figure", "train").Figure(size, layout=layout)


def _png(figure: Any) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=110, metadata={"Software": "eqops"})
    return picture.getvalue()


def _free(folder: Path, stem: str) -> Path:
    path = folder / f"{stem}.png"
    check_replaceable(path, lambda p: b"Software\0eqops" in p.read_bytes()[:512])
    return path
