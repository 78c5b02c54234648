"""Scaling, losses, metrics, training and saved runs."""

from ._fields import Field
from ._metrics import componentwise_relative_l2, mean_absolute_error, relative_l2, target_loss
from ._recipe import Muon, set_learning_rate
from ._schema import Example, Schema

__all__ = [
    "Example",
    "Field",
    "Muon",
    "Schema",
    "componentwise_relative_l2",
    "mean_absolute_error",
    "relative_l2",
    "set_learning_rate",
    "target_loss",
]
