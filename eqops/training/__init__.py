"""Scaling, losses, metrics, training and saved runs."""

from ._config import Config, parse_assignments
from ._evaluate import evaluate
from ._evaluation import Evaluation
from ._fields import Field
from ._forces import Forces
from ._loading import load
from ._metrics import componentwise_relative_l2, mean_absolute_error, relative_l2, target_loss
from ._recipe import Muon, set_learning_rate
from ._schema import Example, Schema
from ._surrogate import OutOfRangeWarning, Prediction, Surrogate
from ._train import train
from .trust import Familiarity

__all__ = [
    "Config",
    "Evaluation",
    "Example",
    "Familiarity",
    "Field",
    "Forces",
    "Muon",
    "OutOfRangeWarning",
    "Prediction",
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
