"""The sizes and learning rates of the models that are compared."""

from typing import Any

# For each name: the row's label, the kind of model, and the keywords that make it that row.
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "steerable": ("SteerableGINO", "steerable", {}),
    "mlp": ("Pointwise MLP", "steerable", {"channels": 0}),
    "eqgino": ("EqGINO", "eqgino", {}),
    "eqgino-star": ("EqGINO*", "eqgino", {"size": 32, "groups": 2}),
    "gino": ("GINO", "gino", {}),
    "transolver": ("Transolver", "transolver", {}),
    "transolver-blind": ("Transolver without coordinates", "transolver", {"coordinates": False}),
    "egnn": ("EGNN", "egnn", {}),
}

# On the paper's data sets. The baselines' own defaults are their full sizes.
PUBLISHED: dict[str, dict[str, Any]] = {"eqgino": {"size": 40, "groups": 4}}

# Chosen on validation cases, among sizes that can train in a minute on one core.
_EQGINO = {"size": 16, "width": 16, "depth": 2, "radius": 0.14, "invariants": True, "lr": 0.012}
_GINO = {"size": 10, "modes": 6, "width": 16, "layers": 2, "radius": 1.2, "lr": 0.015}
_GINO_KERNELS = {"encoder": [32], "decoder": [64], "frequencies": 4}
_TRANSOLVER = {"width": 48, "layers": 3, "heads": 2, "slices": 16}
_SMALL: dict[str, dict[str, Any]] = {
    "eqgino": _EQGINO,
    "gino": _GINO | _GINO_KERNELS,
    "transolver": _TRANSOLVER,
    "egnn": {"width": 32, "layers": 4, "neighbours": 8},
}
TUNED = {
    "flow": _SMALL,
    "brackets": _SMALL | {"eqgino": _EQGINO | {"size": 20, "radius": 0.11}},
    # Its meshes have six times the points, so it takes the winner of runs a sixth as long.
    "ahmedml": _SMALL | {"transolver": _TRANSOLVER | {"width": 32, "layers": 2}},
}
