"""Abaqus and CalculiX input files.

meshio keeps only the last ``*NODE`` block and ignores instances, which misplaces an assembly
without an error, so the few keywords that define a mesh are read here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..mesh._geometry import Layout
from ._errors import Refusal
from ._vtk import DataSet, build, set_arrays

# For each family of elements, the VTK cell type that goes with each number of nodes.
_FAMILIES = {
    r"(?:[ADEQ]?C|F)3D(\d+)": {4: 10, 5: 14, 6: 13, 8: 12, 10: 24, 15: 26, 20: 25},
    r"(?:SC|CSS|COH3D)(\d)": {6: 13, 8: 12},
    r"(?:D?S|CP[SE]|D?CAX|DC2D|(?:SF)?M3D|R3D)(\d)": {3: 5, 4: 9, 6: 22, 8: 23, 9: 28},
    r"STRI(\d)": {3: 5, 6: 22},
}
_WITHOUT_AREA = r"B\d|T\dD|PIPE|CONN|SPRING|DASHPOT|MASS|ROTARYI|R2D|RB\dD|GAP|DCOUP"


@dataclass
class _Part:
    """Nodes as rows of (number, x, y, z), and elements and sets in those numbers."""

    nodes: list[ndarray] = field(default_factory=list)
    elements: list[tuple[int, ndarray]] = field(default_factory=list)
    sets: list[tuple[str, ndarray]] = field(default_factory=list)


def _keywords(path: Path) -> Iterator[tuple[str, dict[str, str], str]]:
    """Each keyword in upper case, with its parameters and its data lines."""
    text = re.sub(r"^[ \t]*\*\*.*", "", path.read_text("utf-8-sig", "replace"), flags=re.M)
    for block in re.split(r"^[ \t]*\*", text, flags=re.M)[1:]:
        line, _, data = block.partition("\n")
        keyword, *words = line.split(",")
        pairs = (word.partition("=") for word in words)
        parameters = {key.strip().upper(): value.strip(' "\t') for key, _, value in pairs}
        keyword = keyword.strip().upper()
        if "INPUT" in parameters and keyword in ("INCLUDE", "NODE", "ELEMENT"):
            raise Refusal(
                f"It takes data from {parameters['INPUT']!r}, which is not followed. Read that "
                "file, or export the model as one file."
            )
        if keyword in ("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY") or (
            keyword == "SYSTEM" and data.strip()
        ):
            raise Refusal(f"It uses *{keyword}. Export it with every node and element listed.")
        yield keyword, parameters, data


def _numbers(data: str, dtype: type) -> ndarray:
    return np.array(data.replace(",", " ").split(), dtype)


def _nodes(data: str) -> ndarray:
    rows = np.loadtxt(data.replace(",", " ").splitlines(), ndmin=2)[:, :4]
    return np.pad(rows, [(0, 0), (0, 4 - rows.shape[1])])


def _elements(kind: str, data: str) -> list[tuple[int, ndarray]]:
    for pattern, codes in _FAMILIES.items():
        if (match := re.match(pattern, kind)) and (count := int(match[1])) in codes:
            numbers = _numbers(data, np.int64)
            if len(numbers) % (count + 1):
                raise Refusal(f"Its {kind} elements do not all have {count} nodes.")
            return [(codes[count], numbers.reshape(-1, count + 1)[:, 1:])]
    if re.match(r"B[23]1|T[23]D2", kind):
        return [(3, np.loadtxt(data.replace(",", " ").splitlines(), int, usecols=(1, 2), ndmin=2))]
    if re.match(_WITHOUT_AREA, kind):
        return []
    raise Refusal(f"It has elements of the type {kind}, which eqops does not know.")


def _place(nodes: ndarray, placement: ndarray) -> ndarray:
    """Apply an instance's shift, and then its turn about the line through two points."""
    from scipy.spatial.transform import Rotation

    points = nodes[:, 1:] + (placement[:3] if len(placement) else 0)
    if len(placement) > 3:
        origin, axis = placement[3:6], placement[6:9] - placement[3:6]
        turn = Rotation.from_rotvec(placement[9] * axis / np.linalg.norm(axis), degrees=True)
        points = turn.apply(points - origin) + origin
    return points


def _parts(path: Path) -> list[tuple[_Part, ndarray]]:
    """Each instance with its placement, then whatever lies outside all parts."""
    model = current = _Part()
    parts: dict[str, _Part] = {}
    instances: dict[str, tuple[_Part, ndarray]] = {}
    for keyword, parameters, data in _keywords(path):
        name = parameters.get("NAME", "").upper()
        if keyword == "PART":
            current = parts[name] = _Part()
        elif keyword == "INSTANCE":
            part = parts[parameters["PART"].upper()]
            current = _Part([*part.nodes], [*part.elements], [*part.sets])
            instances[name] = current, _numbers(data, float)
        elif keyword in ("END PART", "END INSTANCE"):
            current = model
        elif keyword == "NODE" and data.strip():
            current.nodes.append(_nodes(data))
        elif keyword == "ELEMENT":
            current.elements += _elements(parameters["TYPE"].upper(), data)
        elif keyword == "NSET" and re.fullmatch(r"[\d\s,]+", data):
            numbers = _numbers(data, np.int64)
            if "GENERATE" in parameters:
                ranges = [[*_numbers(line, int), 1] for line in data.splitlines() if line.strip()]
                numbers = np.concatenate([np.arange(r[0], r[1] + 1, r[2]) for r in ranges])
            owner = instances.get(parameters.get("INSTANCE", "").upper(), (current,))[0]
            owner.sets.append((parameters["NSET"], numbers))
    if current is not model:
        raise Refusal("It ends inside a part, so it is cut short. Export it again.")
    placed = [*instances.values()] or [(part, np.empty(0)) for part in parts.values()]
    return [(part, placement) for part, placement in [*placed, (model, np.empty(0))] if part.nodes]


def load_abaqus(path: Path) -> DataSet:
    """Node sets become point arrays of ones and zeros."""
    points, blocks, members, count = [], [], [], 0
    for part, placement in _parts(path):
        nodes = np.concatenate(part.nodes)
        labels = nodes[:, 0].astype(np.int64)
        order = np.argsort(labels)
        for code, numbers in part.elements:
            rows = order[np.searchsorted(labels, numbers, sorter=order) % len(labels)]
            if len(missing := numbers[labels[rows] != numbers]):
                raise Refusal(f"An element uses node {missing[0]}, which is not defined.")
            blocks.append((code, rows + count))
        members += [(name, np.isin(labels, ids).nonzero()[0] + count) for name, ids in part.sets]
        points.append(_place(nodes, placement))
        count += len(nodes)
    if not blocks:
        raise Refusal("It lacks *NODE or *ELEMENT data, so it is cut short or not Abaqus input.")
    mesh = build(np.concatenate(points), Layout.of_blocks(blocks))
    masks = {name: np.zeros(count, bool) for name, _ in members}
    for name, rows in members:
        masks[name][rows] = True
    set_arrays(mesh.GetPointData(), masks)
    return mesh
