"""The axis in a group's name, as in "C6 about x" or "mirror across (1, 1, 0)"."""

import math
import re

import torch
from torch import Tensor


def split_axis(text: str) -> tuple[str, Tensor | None, str]:
    """The bare name in lower case, the unit axis if there is one, and the words that gave it."""
    name, *rest = re.split(r"\s+(about|across|along)\s+", text.strip().lower(), maxsplit=1)
    key = re.sub(r"[\s()_]", "", name)
    if not rest:
        return key, None, ""
    word, given = rest
    try:
        if given in ("x", "y", "z"):
            values = [float(given == letter) for letter in "xyz"]
        else:
            values = [float(part) for part in given.strip("()[]").split(",")]
    except ValueError:
        values = []
    if len(values) not in (2, 3) or not 0 < math.hypot(*values) < math.inf:
        raise ValueError(
            f"{given!r} in group={text!r} is not a direction. Write x, y, z or a non-zero vector "
            "such as (1, 1, 0)."
        )
    axis = torch.tensor([*values, 0][:3], dtype=torch.float64, device="cpu")
    return key, axis / axis.norm(), f" {word} {given}"


def frame_about(axis: Tensor) -> Tensor:
    """A rotation that takes z to the unit ``axis``. Coordinate axes go to coordinate axes."""
    start = torch.eye(3).to(axis)[(int(axis.abs().argmax()) + 1) % 3]
    first = start - (start @ axis) * axis
    first = first / first.norm()
    return torch.stack([first, torch.linalg.cross(axis, first), axis], 1)
