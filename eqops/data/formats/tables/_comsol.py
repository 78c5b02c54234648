"""What is particular to COMSOL's text exports: their header, times, and sections with elements."""

import re
from pathlib import Path

import numpy as np
from numpy import ndarray

from ...mesh._geometry import Layout
from .._choice import Choice
from .._components import join_components
from .._errors import CUT_SHORT, Refusal
from .._numbers import table_of
from ..vtk._data_sets import DataSet, annotate, build
from ._text import read_text

_ENTRY = re.compile(r'^% ([A-Z][A-Za-z ]*?)(?:[:,;][ \t"]*(.*?))?[ ",;]*$', re.M)
_AT_TIME = re.compile(r"(.*) @ t=([-+.\dEe]+)(?: s)?")
# VTK's type, and its nodes in COMSOL's order, which runs along the axes and not round a face.
_ELEMENTS = {
    "tria": (5, [0, 1, 2]),
    "quad": (9, [0, 1, 3, 2]),
    "tetr": (10, [0, 1, 2, 3]),
    "pyra": (14, [0, 1, 3, 2, 4]),
    "pris": (13, [0, 1, 2, 3, 4, 5]),
    "hexa": (12, [0, 1, 3, 2, 4, 5, 7, 6]),
    "segm": (3, [0, 1]),
}


def comsol_header(path: Path) -> dict[str, str]:
    """The entries of the comments at the top, and the name of the last, if COMSOL wrote them."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        comments = re.match(r"% Model\b.*\n(?:%.*\n)*", file.read(2**16))
    entries = dict(_ENTRY.findall(comments[0] if comments else ""))
    if "Grid" in entries:
        raise Refusal("It is in COMSOL's grid format. Export it as a spreadsheet or sectionwise.")
    return entries


def at_time(columns: dict[str, ndarray], choice: Choice) -> dict[str, ndarray]:
    """Of columns such as ``p (Pa) @ t=0.5``, keep those of the chosen time."""
    stamps = {title: match for title in columns if (match := _AT_TIME.fullmatch(title))}
    time = choice.time_among(float(match[2]) for match in stamps.values())
    kept = {title: values for title, values in columns.items() if title not in stamps}
    return kept | {m[1]: columns[title] for title, m in stamps.items() if float(m[2]) == time}


def load_sectionwise(path: Path, choice: Choice) -> DataSet:
    stated, points, blocks, columns = comsol_header(path), np.empty((0, 3)), [], {}
    for section in ("\n" + read_text(path)).split("\n%")[1:]:
        title, _, body = section.strip(" ").partition("\n")
        kind, _, detail = title.strip().removesuffix(")").partition(" (")
        if not body.strip():
            continue
        rows = table_of(body.replace(",", " ").encode(), float)
        if kind == "Coordinates":
            points = np.pad(rows, [(0, 0), (0, 3 - rows.shape[1])])
        elif kind == "Elements" and len(_ELEMENTS.get(detail[:4], (0, []))[1]) == rows.shape[1]:
            code, order = _ELEMENTS[detail[:4]]
            blocks.append((code, rows[:, order].astype(np.int64) - 1))
        elif kind == "Data" and rows.shape == (len(points), 1):
            columns[detail or kind] = rows[:, 0]
        elif kind == "Data":
            raise Refusal(f"Its section {title!r} does not have one value for each node.")
        else:
            raise Refusal(f"It has a section {title!r}, which eqops does not know.")
    cells = sum(len(nodes) for _, nodes in blocks)
    if stated.get("Elements", str(cells)) != str(cells) or not (cells and columns):
        raise Refusal(CUT_SHORT)
    arrays, units, types = join_components(at_time(columns, choice), planar=not points[:, 2].any())
    mesh = build(points, Layout.of_blocks(blocks), arrays)
    length = {"pos": stated["Length unit"]} if "Length unit" in stated else {}
    return annotate(mesh, units=units | length, types=types)
