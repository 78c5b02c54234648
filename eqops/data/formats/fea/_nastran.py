"""Nastran bulk data.

meshio drops cards without a word, and pyNastran holds NumPy below version 2.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy import ndarray

from ...mesh._geometry import Layout
from .._choice import Choice
from .._errors import Refusal
from .._numbers import Labels, groups, numbers
from ..vtk._data_sets import DataSet, build, chosen_cells
from ._elements import as_structure, in_vtk_order, with_midside_nodes
from ._frames import cartesian, frame_through
from ._includes import expanded

Cards = dict[str, list[list[str]]]

# For each card: the field of its first node, its corners, all its nodes, and its dimension.
_ELEMENTS = {
    **dict.fromkeys(["CROD", "CTUBE", "CBAR", "CBEAM", "CBEAM3", "CBEND"], (2, 2, 2, 1)),
    "CONROD": (1, 2, 2, 1),
    **dict.fromkeys(["CTRIA3", "CTRIAR", "CPLSTN3", "CPLSTS3", "CTRAX3"], (2, 3, 3, 2)),
    **dict.fromkeys(["CTRIA6", "CTRIAX", "CPLSTN6", "CPLSTS6", "CTRAX6"], (2, 3, 6, 2)),
    **dict.fromkeys(["CQUAD4", "CQUADR", "CSHEAR", "CPLSTN4", "CPLSTS4", "CQUADX4"], (2, 4, 4, 2)),
    **dict.fromkeys(["CQUAD8", "CPLSTN8", "CPLSTS8", "CQUADX8"], (2, 4, 8, 2)),
    **dict.fromkeys(["CQUAD", "CQUADX"], (2, 4, 9, 2)),
    "CTETRA": (2, 4, 10, 3),
    **dict.fromkeys(["CPYRAM", "CPYRA"], (2, 5, 13, 3)),
    "CPENTA": (2, 6, 15, 3),
    "CHEXA": (2, 8, 20, 3),
}
# Nastran lists the upright edges before the top ones.
_ORDER = {15: np.r_[:9, 12:15, 9:12], 20: np.r_[:12, 16:20, 12:16]}
_SYSTEMS = [f"CORD{points}{kind}" for points in "12" for kind in "RCS"]
_READ = {"GRID", "GRDSET", *_SYSTEMS, *_ELEMENTS}
# Other cards that make, move or copy part of the mesh.
_REFUSED = re.compile(
    r"=.*|C(QUAD|QD|TRI|TRA|TRM|TRP|TAX|QAX|HEX|IHEX|PEN|TET|PYR|WEDGE|RAC|GEN|IF|GASK|ONEAX).*"
    r"|[ES]GRID|GRID[BFGU]|SELOC|SEMPLN|INSTNCE|RELOC|MDLOC|MDMOVE|MDMPLN|MDROT.|MDTRAN|MDMIR."
)
_INCLUDE = re.compile(r"""\n *INCLUDE[ \t,]*(?:'([^']{1,4096})'|"([^"]{1,4096})"|(\S+)).*""", re.I)
_SHORT_EXPONENT = re.compile(r"(?<=[\d.])(?=[-+])")


def _includes(text: str) -> Iterator[tuple[int, int, str]]:
    for match in _INCLUDE.finditer(text):
        yield *match.span(), re.sub(r"\s*\n\s*", "", match[match.lastindex or 0])


def nastran_includes(path: Path) -> list[Path]:
    return expanded(path, _includes)[1]


def _fields(line: str) -> tuple[str, list[str], str]:
    """A line's first field, its data, and the mark of its continuation."""
    if "," in line[:80]:
        head, *data = line.split(",")
        count = 4 if "*" in head else 8
        if len(data) > count + 1 or (data[count:] and re.match(r"\s*[-\d.]", data[count])):
            return head.strip(), data, ""  # free fields may run on
        return head.strip(), (data + [""] * count)[:count], "".join(data[count:]).strip()
    head = line[:8]
    if "*" in head:
        data = [line[8:24], line[24:40], line[40:56], line[56:72]]
    else:
        data = [line[8:16], line[16:24], line[24:32], line[32:40]]
        data += [line[40:48], line[48:56], line[56:64], line[64:72]]
    return head.strip(), data, line[72:80].strip()


def _cards(section: str) -> Cards:
    cards: Cards = defaultdict(list)
    card: list[str] = []
    marked: dict[str, list[str]] = {}  # a sorted deck has continuations far from their cards
    for line in section.split("\n"):
        if not line or line.isspace():
            continue
        head, data, mark = _fields(line)
        if not head or head[0] in "+*":
            card = marked.pop(head[1:], card)
            card += data
        else:
            card, name = data, head.rstrip("* ")
            if name in _READ:
                cards[name].append(card)
            elif (word := name.split()[0]) in _READ:
                raise Refusal(f"Its card {line[:24]!r} has no commas, nor fields of 8 letters.")
            elif _REFUSED.fullmatch(word):
                raise Refusal(
                    f"It has {word!r} cards, which eqops does not read. Export it with plain GRID "
                    "cards and ordinary shell or solid elements."
                )
        if mark[1:]:
            marked[mark[1:]] = card
    return cards


def _columns(
    cards: list[list[str]], start: int, stop: int, dtype: type, blank: str = "0"
) -> ndarray:
    width = stop - start
    rows = (c[start:stop] if len(c) >= stop else (c + [""] * stop)[start:stop] for c in cards)
    text = " ".join([word.strip() or blank for word in chain.from_iterable(rows)])
    if dtype is float:
        text = _SHORT_EXPONENT.sub("E", text.replace("D", "E"))
    values = numbers(text.encode(), dtype)
    if len(values) != width * len(cards):
        raise Refusal("A field holds a blank inside a number. Align the fields, or use commas.")
    return values.reshape(-1, width)


def _points(cards: Cards) -> tuple[Labels, ndarray]:
    """The nodes, in the basic coordinate system."""
    default = "".join(card[1].strip() for card in cards["GRDSET"][:1]) or "0"
    labels = Labels(_columns(cards["GRID"], 0, 1, int)[:, 0], "node")
    systems = _columns(cards["GRID"], 1, 2, int, default)[:, 0]
    local = _columns(cards["GRID"], 2, 5, float)
    definitions: dict[int, tuple[str, list[str]]] = {}
    for name in _SYSTEMS:
        halves = [card[i:] for card in cards[name] for i in ((0, 4) if "1" in name else (0,))]
        definitions |= {int(card[0]): (name, card) for card in halves if "".join(card[:1]).strip()}
    frames = {0: ("R", np.zeros(3), np.eye(3))}

    def to_basic(system: int, points: ndarray) -> ndarray:
        if system not in frames:
            if system not in definitions:  # taken out while in use, so a loop ends here too
                raise Refusal(
                    f"It uses the local coordinate system {system}, which no CORD1 or CORD2 card "
                    "defines. Export it in global coordinates."
                )
            name, card = definitions.pop(system)
            if "1" in name:
                rows = labels.rows(_columns([card], 1, 4, int)[0], f"A {name} card")
                marks = np.concatenate([to_basic(systems[row], local[[row]]) for row in rows])
            else:
                marks = _columns([card], 2, 11, float).reshape(3, 3)
                marks = to_basic(int(card[1].strip() or 0), marks)
            z, x, y = frame_through(*marks)
            frames[system] = name[-1], marks[0], np.stack([x, y, z])
        kind, origin, axes = frames[system]
        return origin + cartesian(points, kind) @ axes if system else points

    points = np.empty_like(local)
    for rows in groups(systems):
        points[rows] = to_basic(int(systems[rows[0]]), local[rows])
    return labels, points


def _elements(cards: Cards) -> Iterator[tuple[int, ndarray, ndarray]]:
    """VTK's type, node labels and property numbers."""
    for name in [name for name in cards if name in _ELEMENTS]:
        first, corners, count, dimension = _ELEMENTS[name]
        nodes = _columns(cards[name], first, first + count, int)[:, _ORDER.get(count, slice(None))]
        named = [[card[1] if card[1].strip().isdigit() else ""] for card in cards[name]]
        properties = _columns(named, 0, 1, int)[:, 0] * (first - 1)
        for code, rows, block in with_midside_nodes(nodes, corners, dimension):
            yield code, block, properties[rows]


def load_nastran(path: Path, choice: Choice) -> DataSet:
    """The mesh of all bulk sections. Its parts are the elements' property numbers."""
    text = expanded(path, _includes)[0].upper().expandtabs()
    text = re.sub(r"\$.*|\n *(?:#|//).*", "", text)
    text, ended, _ = text.partition("\nENDDATA")
    head, *sections = re.split(r"\n *BEGIN\b(.*)", text)
    titles, bulks = (sections[::2], sections[1::2]) if sections else ([""], [head])
    if sections and not ended:
        raise Refusal("It has no closing ENDDATA, so it is cut short. Export it again.")
    # Each superelement numbers its own nodes. A section may be continued under the same title.
    joined: dict[str, str] = defaultdict(str)
    for title, bulk in zip(titles, bulks, strict=True):
        joined[re.sub(r"BULK|SUPER *= *0\b|\s", "", title)] += bulk
    if other := [title for title in joined if title and not re.match("SUPER|MODULE", title)]:
        raise Refusal(f"It has a section BEGIN {other[0][:40]}, which eqops does not read.")
    points, blocks, properties, count = [], [], [], 0
    for cards in map(_cards, joined.values()):
        labels, xyz = _points(cards)
        for code, nodes, numbered in _elements(cards):
            blocks.append((code, in_vtk_order(xyz, code, labels.rows(nodes)) + count))
            properties.append(numbered)
        points.append(xyz)
        count += len(xyz)
    if not blocks:
        raise Refusal(
            "It has no GRID cards with beam, shell or solid elements, so it is cut short or not "
            "Nastran bulk data."
        )
    ids = np.concatenate(properties)
    mesh = build(np.concatenate(points), Layout.of_blocks(blocks), on_cells={"nastran:ref": ids})
    parts = {str(ids[rows[0]]): rows for rows in groups(ids)}
    return chosen_cells(as_structure(mesh), parts, choice)
