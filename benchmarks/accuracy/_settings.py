"""The sizes and learning rates of the models that are compared."""

from typing import Any

# For each name: the row's label, the kind of model, and the keywords that make it that row.
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "steerable": ("SteerableGINO", "steerable", {}),
    "mlp": ("Pointwise MLP", "steerable", {"resolution": 0}),
    "eqgino": ("EqGINO", "eqgino", {}),
    "eqgino-star": ("EqGINO*", "eqgino", {"size": 32, "groups": 2}),
    "gino": ("GINO", "gino", {}),
    "transolver": ("Transolver", "transolver", {}),
    "transolver-blind": ("Transolver without coordinates", "transolver", {"coordinates": False}),
    "egnn": ("EGNN", "egnn", {}),
}

# On the paper's data sets. The baselines' own defaults are their full sizes.
PUBLISHED: dict[str, dict[str, Any]] = {"eqgino": {"size": 40, "groups": 4}}

# For a minute on one core, where small models beat the published ones.
_FLOW: dict[str, dict[str, Any]] = {
    "eqgino": {"size": 12, "width": 32, "radius": 0.25, "invariants": True},
    "gino": {
        "size": 12,
        "modes": 8,
        "width": 24,
        "radius": 1.2,
        "encoder": [32],
        "decoder": [64],
        "frequencies": 4,
    },
    "transolver": {"width": 64, "layers": 3, "heads": 4, "slices": 32},
    "egnn": {"width": 32, "layers": 4, "neighbours": 8},
}
TUNED = {"flow": _FLOW, "brackets": _FLOW, "ahmedml": _FLOW}
