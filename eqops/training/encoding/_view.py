"""The points of a case that a model sees, and random parts of them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ... import data
from ...data import Sample
from ._fields import Field
from ._schema import irreps_of
from ._values import is_number

_SURELY_FINE = 1_000_000  # points
WIDEST_SPACING = 0.137  # in root mean square radii


class View(NamedTuple):
    """The case's own points that have weight, followed by points added on its large faces."""

    sample: Sample
    weights: Tensor  # of the own points, before they shared them with the added ones
    rows: Tensor | None = None  # of the whole view, if this is a part

    @property
    def own(self) -> int:
        return len(self.weights)


class Trimmed(NamedTuple):
    """A case without its cells and spare arrays. It is kept until the model's spacing is known."""

    sample: Sample
    is_surface: bool

    @classmethod
    def of(cls, sample: Sample, arrays: Iterable[Field]) -> "Trimmed":
        named = (f for f in arrays if not is_number(sample, f.name))
        fields = {f.name: f.from_irreps(irreps_of(sample, f)) for f in named}
        parts = ("pos", "weights", "normals", "faces", "conditions", "directions", "name")
        bare = Sample(**{name: getattr(sample, name) for name in parts}, fields=fields)
        return cls(bare, sample.cells is None or sample.cells.dimension == 2)

    def view(self, spacing: float | None) -> View:
        """Points are added ``spacing`` apart, unless that is None."""
        sample = fine = self.sample
        if spacing and self.is_surface and len(sample.pos) < _SURELY_FINE:
            fine = data.refine(sample, spacing)
        counted, faces = sample.weights > 0, sample.faces
        if not counted.all():
            faces = None if faces is None else (counted.cumsum(0) - 1)[faces[counted[faces].all(1)]]
        elif fine is sample:
            return View(sample, sample.weights)
        kept = torch.cat([counted, fine.weights[len(counted) :] > 0])
        return View(rows_of(fine, kept, faces=faces), sample.weights[counted])


def rows_of(
    sample: Sample, rows: Tensor, weight: float = 1.0, faces: Tensor | None = None
) -> Sample:
    return Sample(
        sample.pos[rows],
        sample.weights[rows] * weight,
        None if sample.normals is None else sample.normals[rows],
        fields={name: values[rows] for name, values in sample.fields.items()},
        conditions=sample.conditions,
        directions=sample.directions,
        faces=faces,
        name=sample.name,
    )


def subsample(view: View, count: int, rng: np.random.Generator) -> View:
    """At most ``count`` random own points, and as large a share of the added ones.

    They have the same total weight on average. With ``count`` 0 all are kept.
    """
    own, added = view.own, len(view.sample.pos) - view.own
    if not 0 < count < own:
        return view
    drawn = [
        rng.choice(own, count, replace=False),
        own + rng.choice(added, added * count // own, replace=False),
    ]
    kept = torch.from_numpy(np.sort(np.concatenate(drawn)))
    return View(rows_of(view.sample, kept, own / count), view.weights[kept[:count]], kept)
