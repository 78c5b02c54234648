"""The pictures of an evaluation."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from torch import Tensor

from .. import data
from .._extras import require
from ..data import Sample
from ._storage import write_bytes
from ._writing import check_replaceable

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
    size = 3.2 * columns, 3.2 * rows
    figure = require("matplotlib.figure", "train").Figure(size, layout="constrained")
    for number, (name, values) in enumerate(pairs.items(), 1):
        axes = figure.add_subplot(rows, columns, number, xlabel="truth", ylabel="prediction")
        predicted, truth = zip(*values, strict=True)
        axes.axline((truth[0], truth[0]), slope=1, color="gray", linewidth=0.8)
        axes.scatter(truth, predicted, s=12)
        axes.set_title(name, parse_math=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110, metadata={"Software": "eqops"})
    write_bytes(_free(folder, "parity"), picture.getvalue())


def _free(folder: Path, stem: str) -> Path:
    path = folder / f"{stem}.png"
    check_replaceable(path, True, set(), lambda p: b"Software\0eqops" in p.read_bytes()[:512])
    return path
