"""Which motions of a case a trained model respects."""

import numpy as np
import torch
from torch import Tensor

from ..groups import rotation_about, transform_features
from ..models import FACTORIES
from ._dataset import TrainingData
from ._metrics import relative_l2
from ._surrogate import SIZE, Surrogate
from ._view import subsample

_POINTS_TO_TRY = 10_000


def symmetry_of(surrogate: Surrogate, data: TrainingData, measure: bool = False) -> dict[str, bool]:
    """The motions of a case that a model respects, or was shown in training.

    It is taken at its word if it states its ``group``, and else tried on a case if ``measure``.
    """
    network, schema, rotate = surrogate.network, surrogate.schema, data.config.rotate
    group = getattr(network.model, "group", "E3" if network.name in FACTORIES else None)
    found = {"translation": bool(group), "quarter": bool(group), "rotation": group in ("E3", "SE3")}
    if measure and not group:
        view = subsample(data.view(data.case(0))[0], _POINTS_TO_TRY, np.random.default_rng(0))

        def output(matrix: Tensor, shift: float) -> Tensor:
            example = schema.encode(schema.transform(view.sample, matrix), targets=False)
            y = network(example._replace(pos=example.pos + shift).to(network.device)).cpu()
            return transform_features(y.double(), schema.irreps_out, matrix.T)

        still = torch.eye(3, dtype=torch.float64)
        motions = (
            (still, surrogate.ranges[SIZE][0]),
            (still.roll(1, 0), 0.0),
            (rotation_about(still.new_tensor([1, 2, 3]), 1), 0.0),
        )
        with torch.no_grad():
            plain = output(still, 0.0)
            for name, motion in zip(found, motions, strict=True):
                try:
                    found[name] = bool(relative_l2(output(*motion), plain) < 0.01)
                except ValueError:  # it refuses such a case, which is no silent fault
                    found[name] = True
    found["quarter"] |= rotate in ("cube", "any")
    found["rotation"] |= rotate in ("any", "any-axis")
    return found
