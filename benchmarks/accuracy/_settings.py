"""The sizes and learning rates of the models that are compared."""

from typing import Any

# For each name: the row's label, the kind of model, and the keywords that make it that row.
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "steerable": ("SteerableGINO", "steerable", {}),
    "mlp": ("Pointwise MLP", "steerable", {"channels": 0, "vectors": 0, "near": 0}),
    "prior": ("The elastic prior alone", "linear", {"prior": "elastic"}),
    "eqgino": ("EqGINO", "eqgino", {}),
    "eqgino-star": ("EqGINO*", "eqgino", {"size": 32, "groups": 2}),
    "gino": ("GINO", "gino", {}),
    "transolver": ("Transolver", "transolver", {}),
    "transolver-blind": ("Transolver without coordinates", "transolver", {"coordinates": False}),
    "egnn": ("EGNN", "egnn", {}),
}

# On the paper's data sets. The baselines' own defaults are their full sizes.
PUBLISHED: dict[str, dict[str, Any]] = {"eqgino": {"size": 40, "groups": 4}}

# Chosen on the generated problems' validation cases, among sizes that train in a minute.
_EQGINO = {"size": 16, "width": 16, "depth": 2, "radius": 0.14, "lr": 0.012}
_GINO = {"size": 10, "modes": 6, "width": 16, "layers": 2, "radius": 1.2, "lr": 0.015}
_GINO_KERNELS = {"encoder": [32], "decoder": [64], "frequencies": 4}
_TRANSOLVER = {"width": 48, "layers": 3, "heads": 2, "slices": 16}
_SMALL: dict[str, dict[str, Any]] = {
    "eqgino": _EQGINO,
    "gino": _GINO | _GINO_KERNELS,
    "transolver": _TRANSOLVER,
    "egnn": {"width": 32, "layers": 4, "neighbours": 8},
}
# For fifteen minutes: about twice those widths. These have not been searched.
_LARGER: dict[str, dict[str, Any]] = {
    "eqgino": {"size": 24, "width": 32, "depth": 3, "radius": 0.1, "lr": 0.008},
    "gino": _GINO | _GINO_KERNELS | {"size": 16, "modes": 8, "width": 32, "layers": 3, "lr": 0.008},
    "transolver": {"width": 96, "layers": 4, "heads": 4, "slices": 32},
    "egnn": {"width": 64, "layers": 4, "neighbours": 8},
}
TUNED = {
    "flow": _SMALL,
    "brackets": _SMALL | {"eqgino": _EQGINO | {"size": 20, "radius": 0.11}},
    # Its meshes have six times the points, so it takes the winner of runs a sixth as long.
    "ahmedml": _SMALL | {"transolver": _TRANSOLVER | {"width": 32, "layers": 2}},
    "cars": _LARGER,
    # In 75 seconds this Transolver beat those of width 64 and 96 on validation brackets.
    "simjeb": _SMALL | {"eqgino": _EQGINO | {"size": 20, "radius": 0.11}},
}

# The rows and protocols of a table, unless the command names others.
_PAPER = ["steerable", "eqgino", "eqgino-star", "gino", "transolver", "transolver-blind", "egnn"]
_WITH_AND_WITHOUT = [f"{name}:prior=elastic" for name in ("eqgino", "gino", "transolver")]
ROWS = {
    "cars": ["steerable", "eqgino", "gino", "transolver"],
    "simjeb": [
        "steerable",
        "steerable:prior=none",
        "prior",
        "eqgino",
        "gino",
        "transolver",
        *_WITH_AND_WITHOUT,
    ],
    None: _PAPER,
}
COLUMNS = {"simjeb": ["unrotated"], None: ["unrotated", "cube", "any"]}
SECONDS = {"cars": 900.0, "simjeb": 180.0, None: 60.0}
