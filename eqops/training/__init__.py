"""Scaling, losses, metrics, training and saved runs."""

from ._config import Config, parse_assignments
from ._evaluate import Evaluation, evaluate
from ._fields import Field
from ._metrics import componentwise_relative_l2, mean_absolute_error, relative_l2, target_loss
from ._ranges import OutOfRangeWarning
from ._recipe import Muon, set_learning_rate
from ._schema import Example, Schema
from ._surrogate import Surrogate, load
from ._train import train

__all__ = [
    "Config",
    "Evaluation",
    "Example",
    "Field",
    "Muon",
    "OutOfRangeWarning",
    "Schema",
    "Surrogate",
    "componentwise_relative_l2",
    "evaluate",
    "load",
    "mean_absolute_error",
    "parse_assignments",
    "relative_l2",
    "set_learning_rate",
    "target_loss",
    "train",
]
