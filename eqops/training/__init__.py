"""Scaling, losses, metrics, training and saved runs."""

from ._config import Config, parse_assignments
from ._metrics import componentwise_relative_l2, mean_absolute_error, relative_l2, target_loss
from ._recipe import Muon, set_learning_rate
from .encoding._fields import Field
from .encoding._schema import Example, Schema
from .fitting._train import train
from .results._evaluate import evaluate
from .results._evaluation import Evaluation
from .results._forces import Forces
from .surrogate._loading import load
from .surrogate._prediction import Prediction
from .surrogate._surrogate import OutOfRangeWarning, Surrogate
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
