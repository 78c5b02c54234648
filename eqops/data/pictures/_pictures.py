"""Pictures of a true field, a predicted one and their difference."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray
from torch import Tensor

from eqops._extras import require

from .._sample import Sample, as_array, as_field, dimension_of
from ..formats._replacing import replacing
from ._views import View, cloud_view, project, section_view, surface_view

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _views(sample: Sample, up: ndarray) -> list[View]:
    pos, used = as_array(sample.pos), as_array(sample.weights > 0).nonzero()[0]
    used = used if len(used) else np.arange(len(pos))
    # The shape's principal axes, so that the picture shows its broad sides in any orientation.
    offsets = pos[used] - pos[used].mean(0)
    level = offsets - np.outer(offsets @ up, up)
    bias = np.diag([3e-9, 2e-9, 1e-9]) * (np.square(offsets).sum() + 1e-100)
    flatten = np.eye(3) - np.outer(up, up)
    long = np.linalg.eigh(level.T @ level + flatten @ bias @ flatten)[1][:, -1]
    long *= np.sign(long[np.abs(long).argmax()])
    side = np.cross(long, up)
    eye = side - 0.8 * long + 0.7 * up
    sides = [project(pos, used, sign * eye, up) for sign in (1, -1)]
    if sample.faces is None:
        return [cloud_view(xyz) for xyz in sides]
    faces = as_array(sample.faces)
    views = [surface_view(xyz, faces) for xyz in sides]
    if dimension_of(sample) == 3:
        thin = (up, side) if np.ptp(offsets @ up) < np.ptp(offsets @ side) / 2 else (side, up)
        views.append(section_view(project(pos, used, *thin), faces, used))
    return views


def _limits(values: ndarray) -> tuple[float, float]:
    """The range without its outer half percent, so that one hot spot does not take every colour."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0.0, 1.0
    low, high = np.quantile(finite, [0.005, 0.995])
    return (low, high) if low < high else (finite.min(), finite.max() + 1e-30)


def plot_comparison(
    sample: Sample,
    truth: Tensor,
    prediction: Tensor,
    path: str | os.PathLike[str] | None = None,
    *,
    title: str = "",
    up: Tensor | Sequence[float] | None = None,
) -> "Figure":
    """Draw truth, prediction and error side by side, and save the figure if given a path.

    The rows are two opposite views and, for a volume mesh, a cut through its middle. A field with
    several components is shown by its length, and its error by the length of the difference. ``up``
    defaults to the sample's direction of that name, or else to z. No display is needed.

    Examples
    --------
    >>> body = Sample.from_tetrahedra(np.eye(4, 3), [[0, 1, 2, 3]])
    >>> figure = plot_comparison(body, body.pos[:, 0], body.pos[:, 0] ** 2 / 2, "errors.png")
    """
    matplotlib = require("matplotlib", "train")
    true, predicted = (
        as_array(as_field(x, name, len(sample.pos))).astype(float).reshape(len(x), -1)
        for name, x in {"truth": truth, "prediction": prediction}.items()
    )
    if true.shape != predicted.shape:
        raise ValueError(f"truth has shape {true.shape}, but prediction has {predicted.shape}.")
    upward = as_array(sample.directions.get("up", (0, 0, 1)) if up is None else up).astype(float)
    if upward.shape != (3,) or not 0 < np.linalg.norm(upward) < np.inf:
        raise ValueError(f"up is {upward.tolist()}, but must be a direction, such as (0, 0, 1).")

    signed = true.shape[1] == 1
    columns = [
        x[:, 0] if signed else np.linalg.norm(x, axis=1)
        for x in (true, predicted, predicted - true)
    ]
    used = as_array(sample.weights > 0)
    scalable, norm = require("matplotlib.cm", "train").ScalarMappable, matplotlib.colors.Normalize
    field = scalable(norm(*_limits(columns[0][used])), "viridis")
    worst = _limits(np.abs(columns[2][used]))[1]
    error = scalable(norm(-worst * signed, worst), "coolwarm" if signed else "magma")

    views = _views(sample, upward / np.linalg.norm(upward))
    heights = [min(1, view.light.shape[0] / view.light.shape[1]) + 0.05 for view in views]
    figure = require("matplotlib.figure", "train").Figure(
        figsize=(12, 1.3 + 3.8 * sum(heights)), layout="constrained"
    )
    axes = figure.subplots(len(views), 3, height_ratios=heights)
    for row, view in zip(axes, views, strict=True):
        for panel, values, colours in zip(row, columns, (field, field, error), strict=True):
            image = colours.to_rgba(view.show(values))
            image[..., :3] *= view.light[..., None]
            panel.imshow(image, origin="lower")
            panel.set_axis_off()
    names = "Truth", "Prediction", "Prediction minus truth" if signed else "Length of the error"
    for panel, name in zip(axes[0], names, strict=True):
        panel.set_title(name)
    bar = partial(figure.colorbar, location="bottom", fraction=0.05, pad=0.02)
    bar(field, ax=axes[:, :2], aspect=50, extend="both", extendfrac=0.025)
    ticks = matplotlib.ticker.MaxNLocator(4)
    bar(error, ax=axes[:, 2], aspect=25, extend="both" if signed else "max", ticks=ticks)
    figure.suptitle(title or sample.name, parse_math=False)
    if path is not None:
        with replacing(Path(path), overwrite=True) as file:
            kind = Path(path).suffix[1:].lower() or "png"
            mark = {"metadata": {"Software": "eqops"}} if kind == "png" else {}
            figure.savefig(file, format=kind, dpi=110, **mark)
    return figure
