"""The syntax of an input deck."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._errors import Refusal
from .._numbers import Lines
from ..fea._includes import expanded

_WITH_INPUT = re.compile(
    r"\n[ \t]*\* *(INCLUDE|NODE|ELEMENT)[ \t]*,(?:[^\n,]*,){0,9}?"
    r'\s*INPUT *= *("[^"\n]*"|[^\n,]*).*',
    re.I,
)
_KEYWORD_LINE = re.compile(
    r"(?:.*,[ \t]*\n(?=[ \t]*(?:[A-Z][A-Z ]*=|(?:GENERATE|INTERNAL|UNSORTED)\b)))*.*", re.I
)
_FIELD = re.compile(r'(?:"[^"]*"|[^,])+')
_AS_NUMBERS = bytes.maketrans(b",dD", b" ee")


class Keyword(NamedTuple):
    """A keyword in capitals without blanks, with its parameters and its data lines."""

    name: str
    parameters: dict[str, str]
    data: str

    def get(self, parameter: str, default: str = "") -> str:
        return self.parameters.get(parameter, default).upper()

    def need(self, parameter: str) -> str:
        if not self.parameters.get(parameter):
            raise Refusal(f"A *{self.name} line has no {parameter}. Add it.")
        return self.parameters[parameter]

    def lines(self, dtype: type) -> Lines:
        """The data as numbers. An empty field is zero."""
        text = re.sub(r",[ \t]*(?=,[ \t,]*[^\s,])", ",0", self.data)
        return Lines.of(text.encode().translate(_AS_NUMBERS), dtype)

    def rows(self, width: int = 0) -> Iterator[list[str]]:
        """The data as words in capitals, at least ``width`` to a line."""
        for line in self.data.upper().replace('"', "").split("\n"):
            if line.strip(" \t,"):
                words = [word.strip() for word in line.split(",")]
                yield words + [""] * (width - len(words))


def real(word: str, default: float = 0.0) -> float:
    try:
        return float(word.replace("D", "E")) if word else default
    except ValueError:
        raise Refusal(f"It has {word[:40]!a} in place of a number. Write the value out.") from None


def _includes(text: str) -> Iterator[tuple[int, int, str]]:
    for match in _WITH_INPUT.finditer(text):
        start = match.start() if match[1].upper() == "INCLUDE" else match.end()
        yield start, match.end(), match[2].strip('"')


def deck_includes(path: Path) -> list[Path]:
    return expanded(path, _includes)[1]


def keywords(path: Path) -> Iterator[Keyword]:
    text = re.sub(r"\n[ \t]*\*\*.*", "", expanded(path, _includes)[0])
    for block in re.split(r"\n[ \t]*\*", text)[1:]:
        end = line.end() if (line := _KEYWORD_LINE.match(block)) else 0
        name, *words = _FIELD.findall(block[:end]) or [""]
        pairs = (word.partition("=") for word in words)
        parameters = {"".join(k.upper().split()): v.strip(' "\t\n') for k, _, v in pairs}
        yield Keyword("".join(name.upper().split()), parameters, block[end:])
