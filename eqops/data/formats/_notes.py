"""What a sample knows besides its numbers, as the JSON that our files carry."""

import json
from dataclasses import fields
from typing import Any

from .._sample import Sample
from ._errors import Refusal

KEY = "eqops notes"
_STORED_OTHERWISE = {"name", "pos", "weights", "normals", "faces", "cells"}
_STORED_OTHERWISE |= {"fields", "cell_fields", "conditions", "directions"}
_NOTES = [
    field.name
    for field in fields(Sample)
    if field.name[0] != "_" and field.name not in _STORED_OTHERWISE
]
# In a mesh: that its faces point out of the fluid, and conditions that share a direction's name.
_OF_MESHES = ["wound", "conditions"]


def notes_of(sample: Sample) -> dict[str, Any]:
    return {name: value for name in _NOTES if (value := getattr(sample, name))}


def parse_notes(text: str) -> dict[str, Any]:
    """Notes as arguments of `Sample`. Those that only a later release knows are left out."""
    try:
        notes = {
            name: value for name, value in json.loads(text).items() if name in _NOTES + _OF_MESHES
        }
        words = [
            word for key in ("units", "types", "loads") for word in notes.get(key, {}).values()
        ]
    except (ValueError, AttributeError):
        words = [None]
    if not all(isinstance(word, str) for word in words):
        raise Refusal(f"Its array {KEY!r} is damaged. Delete that array.")
    return notes
