"""What a sample knows besides its numbers, as the JSON that our files carry."""

import json
from contextlib import suppress
from typing import Any

from .._sample import Sample
from ._errors import Refusal

KEY = "eqops notes"
_WORDS = ("units", "types", "loads")
# In a mesh: that its faces point out of the fluid, and conditions that share a direction's name.
_KNOWN = (*_WORDS, "fluid", "wound", "conditions")


def notes_of(sample: Sample) -> dict[str, Any]:
    return {name: value for name in (*_WORDS, "fluid") if (value := getattr(sample, name))}


def parse_notes(text: str) -> dict[str, Any]:
    """Notes as arguments of `Sample`. Those that only a later release knows are left out."""
    with suppress(ValueError, AttributeError):
        notes = {name: value for name, value in json.loads(text).items() if name in _KNOWN}
        if all(isinstance(word, str) for key in _WORDS for word in notes.get(key, {}).values()):
            return notes
    raise Refusal(f"Its array {KEY!r} is damaged. Delete that array.")
