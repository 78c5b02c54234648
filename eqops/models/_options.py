"""The options of a model's ``build``, as a training run stores them."""

from collections.abc import Mapping
from typing import Any


def with_given(defaults: Mapping[str, Any], given: Mapping[str, Any], model: str) -> dict[str, Any]:
    """``defaults`` with ``given`` on top. Unknown names and values of another type are refused."""
    if unknown := given.keys() - defaults.keys():
        raise ValueError(
            f"The {model} model has no option {', '.join(sorted(unknown))}. "
            f"Its options are {', '.join(defaults)}."
        )
    for name, value in given.items():
        default = defaults[name]
        kinds = (int, float) if type(default) is float else (type(default),)
        if default is not None and type(value) not in kinds:
            raise ValueError(f"The option {name} is {value!r}, but must be a value like {default}.")
    return {**defaults, **given}
