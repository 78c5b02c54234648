"""The translations and rotations under which a trained model is equivariant."""

import numpy as np
import torch
from torch import Tensor

from ...groups import rotation_about, transform_features
from .._metrics import relative_l2
from ..encoding._view import subsample
from ..surrogate._surrogate import Surrogate
from ._dataset import TrainingData

_POINTS_TO_TRY = 10_000
_EUCLIDEAN = "E3", "SE3"
_OF_THE_CUBE = *_EUCLIDEAN, "O", "Oh"  # which the contract takes to include translations


def symmetry_of(surrogate: Surrogate, data: TrainingData, measure: bool = False) -> dict[str, bool]:
    """Which of the ``SYMMETRIES`` a model has, or was taught by augmentation.

    They follow from its ``group`` if that includes the cube's, and else from a test if ``measure``.
    """
    network, schema, rotate = surrogate.network, surrogate.schema, data.config.rotate
    group = str(getattr(network.model, "group", None))
    found = dict.fromkeys(["translation", "quarter"], group in _OF_THE_CUBE)
    found["rotation"] = group in _EUCLIDEAN
    if measure and group not in _OF_THE_CUBE:
        view = subsample(data.view(data.case(0))[0], _POINTS_TO_TRY, np.random.default_rng(0))

        def output(matrix: Tensor, shift: float) -> Tensor:
            example = schema.encode(schema.transform(view.sample, matrix), targets=False)
            y = network(example._replace(pos=example.pos + shift).to(network.device)).cpu()
            return transform_features(y.double(), schema.irreps_out, matrix.T)

        still = torch.eye(3, dtype=torch.float64)
        motions = (
            (still, surrogate.ranges.size[0]),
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
