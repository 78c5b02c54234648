"""The EqGINO paper's eight quantities at its two sizes, as settings of a training run."""

from typing import Any

from ..data import AHMED_CONDITIONS

_RELEASE = {
    "model": "eqgino",
    "weighted": False,
    "loss": "mae",
    "optimizer": "adam",
    "learning_rate": 5e-4,
    "schedule": "constant",
    "epochs": 100,
    "batch": 1,
    "points": 0,
    "check_symmetry": False,  # the directions are known
}
_SIZES = {"": {"size": 32, "groups": 2}, "-large": {"size": 40, "groups": 4}}

_DATA_SETS: dict[str, dict[str, Any]] = {
    "shapenetcar": {
        "validation": 0.1,
        "directions": {"flow": (0, 0, 1), "up": (0, 1, 0)},
        "options": {"radius": 0.15},
    },
    "ahmed": {
        "inputs": list(AHMED_CONDITIONS),
        "conditions": list(AHMED_CONDITIONS),
        "directions": {"flow": (1, 0, 0), "up": (0, 0, 1)},
        "options": {"radius": 0.1},
    },
    "deepjeb": {
        "inputs": ["support_distance", "load_distance", "load_alignment", "load_size"],
        "directions": {"load": "@load"},
        "chiral": True,  # the torque always has the same sense
        "options": {"radius": 10.0, "extent": 100.0, "rescale": False},
    },
}
_TARGETS = {
    "shapenetcar-pressure": "pressure",
    "ahmed-pressure": "p",
    "ahmed-shear": "wallShearStress",
    "ahmed-k": "k",
    "ahmed-omega": "log_omega",
    "ahmed-nut": "log_nut",
    "deepjeb-deflection": "deflection",
    "deepjeb-stress": "von_mises",
}
_ASSUMPTIONS = {
    "shapenetcar": "the flow is +z and up is +y; the validation cases are a random tenth",
    "ahmed": (
        "the flow is +x and up is +z; the distributed splits are used; a logarithm is ln(x + 1e-8)"
    ),
    "deepjeb": (
        "only surface nodes count; the stress is unsigned; supports and load lie at the reference "
        "nodes; load_alignment stands in for the authors' stored dot product; the distributed "
        "test split is used, and every tenth other bracket is for validation"
    ),
}

PRESETS: dict[str, dict[str, Any]] = {}
ASSUMED: dict[str, str] = {}

for _quantity, _target in _TARGETS.items():
    _layout = _quantity.partition("-")[0]
    for _suffix, _size in _SIZES.items():
        PRESETS[_quantity + _suffix] = {
            **_RELEASE,
            **_DATA_SETS[_layout],
            "layout": _layout,
            "targets": [_target],
            "options": _DATA_SETS[_layout]["options"] | _size,
        }
        ASSUMED[_quantity + _suffix] = (
            f"Assumed: {_ASSUMPTIONS[_layout]}. Unlike in the authors' release, inputs and targets "
            "are standardised."
        )
