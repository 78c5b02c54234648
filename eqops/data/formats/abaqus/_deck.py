"""The mesh and the sets of an input deck.

meshio keeps only the last ``*NODE`` block and ignores instances, which misplaces an assembly
without an error.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import scipy
from numpy import ndarray

from ...mesh._geometry import Layout
from .._errors import Refusal
from .._limits import check_memory, check_size
from .._numbers import Labels, Lines
from ..fea._elements import with_midside_nodes
from ..fea._frames import cartesian, frame_through, unit
from ._keywords import Keyword, keywords

_SHELLS = {3: 3, 4: 4, 6: 3, 8: 4, 9: 4}
# For each family of elements: its dimension, and the corners for each number of nodes.
_FAMILIES = {
    r"(?:[ADEQ]?C|F|Q|DCC|EMC)3D(\d+)": (3, {4: 4, 5: 5, 6: 6, 8: 8, 10: 4, 13: 5, 15: 6, 20: 8}),
    r"(?:SC|CSS|COH3D|GK3D)(\d)": (3, {6: 6, 8: 8}),
    r"(?:D?S|STRI|CP[SE]G?|[AD]?CG?AX|[AD]C2D|COH2D|COHAX|(?:SF)?M3D|R3D)(\d)": (2, _SHELLS),
}
_LINES = {r"(?:B|PIPE)[23]2|T[23]D3|SAX2|DC1D3": 3, r"(?:B|PIPE)[23][13]|T[23]D2|SAX1|DC1D2": 2}
_WITHOUT_EXTENT = r"CONN|SPRING|DASHPOT|MASS|ROTARYI|HEATCAP|R2D|RAX|RB\dD|D?GAP|JOINT|D$"
_GENERATORS = {"NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY", "IMPORT", "IMPERFECTION"}
_GENERATORS |= {"SYMMETRICMODELGENERATION"}
NODES, CELLS = "NSET", "ELSET"


@dataclass
class Scope:
    """A part, an instance of one, or all that lies outside them. Each numbers its own nodes."""

    name: str = ""
    part: str = ""
    nodes: list[tuple[ndarray, ndarray]] = field(default_factory=list)
    elements: list[tuple[int, ndarray, ndarray]] = field(default_factory=list)
    # Sets in order of definition, as their kind, name and members, and the other keywords.
    definitions: list[tuple[str, str, ndarray | Keyword]] = field(default_factory=list)
    others: list[Keyword] = field(default_factory=list)
    # Once it is placed: by kind, its labels with the row of the first, and its sets as rows.
    labels: dict[str, tuple[Labels, int]] = field(default_factory=dict)
    sets: dict[tuple[str, str], ndarray] = field(default_factory=dict)


def _system(keyword: Keyword) -> tuple[ndarray, ndarray]:
    """The origin and axes of ``*SYSTEM``."""
    given = keyword.lines(float).values
    origin, on_x, in_plane = np.pad(given[:9], (0, max(0, 9 - len(given)))).reshape(3, 3)
    if len(given) <= 3:
        return origin, np.eye(3)
    if len(given) <= 6:
        on_x[2] = origin[2]
        in_plane = origin + np.cross([0, 0, 1], on_x - origin)
    return origin, frame_through(origin, on_x, in_plane)


def _nodes(keyword: Keyword, system: tuple[ndarray, ndarray] | None) -> tuple[ndarray, ndarray]:
    rows, kind = keyword.lines(float).columns(4), keyword.get("SYSTEM", "R")[:1]
    points = rows[:, 1:]
    if kind == "S":  # an azimuth, then an elevation
        points = np.stack([points[:, 0], 90 - points[:, 2], points[:, 1]], 1)
    elif kind not in ("R", "C"):
        raise Refusal(f"Its nodes have SYSTEM={keyword.get('SYSTEM')}, which is not R, C or S.")
    points = cartesian(points, kind)
    return rows[:, 0].astype(np.int64), system[0] + points @ system[1] if system else points


def _records(lines: Lines, width: int, kind: str) -> ndarray:
    """Elements that may run over several lines. As in CalculiX, surplus nodes are passed over."""
    if (lines.counts >= width).all():
        return lines.columns(width)
    starts, lacking = [], 0
    for start, count in zip(lines.starts.tolist(), lines.counts.tolist(), strict=True):
        if not lacking:
            starts.append(start)
            lacking = width
        elif count > lacking and count >= lines.counts[0]:  # the next element, not this one's rest
            break
        lacking = max(0, lacking - count)
    if lacking:
        raise Refusal(f"Its {kind} elements do not all have {width - 1} nodes.")
    return lines.values[np.array(starts)[:, None] + np.arange(width)]


def _elements(keyword: Keyword) -> Iterator[tuple[int, ndarray, ndarray]]:
    """VTK's type, the elements' labels and those of their nodes."""
    kind = keyword.need("TYPE").upper()
    shapes = [(1, n, n) for pattern, n in _LINES.items() if re.match(pattern, kind)]
    for pattern, (dimension, corners) in _FAMILIES.items():
        if (match := re.match(pattern, kind)) and int(match[1]) in corners:
            shapes.append((dimension, int(match[1]), corners[int(match[1])]))
    if kind.startswith("DCOUP"):
        table = _records(keyword.lines(int), 2, kind)
        yield 1, table[:, 0], table[:, 1:]
    elif shapes:
        dimension, count, first = shapes[0]
        table = _records(keyword.lines(int), count + 1, kind)
        for code, rows, nodes in with_midside_nodes(table[:, 1:], first, dimension):
            yield code, table[rows, 0], nodes
    elif not re.match(_WITHOUT_EXTENT, kind):
        raise Refusal(f"It has elements of the type {kind[:40]}, which eqops does not know.")


def _placed(points: ndarray, placement: ndarray) -> ndarray:
    """Apply an instance's translation, and then its rotation about the line through two points."""
    points = points + (placement[0, :3] if len(placement) else 0)
    if len(placement) > 1 and placement[1, 6]:
        origin, axis = placement[1, :3], unit(placement[1, 3:6] - placement[1, :3])
        rotation = scipy.spatial.transform.Rotation.from_rotvec(np.radians(placement[1, 6]) * axis)
        points = rotation.apply(points - origin) + origin
    return points


def _scopes(path: Path) -> list[tuple[Scope, ndarray]]:
    """Each instance with its placement, then whatever lies outside all parts."""
    model = current = Scope()
    parts: dict[str, Scope] = {}
    instances, system, unmoved = [], None, np.empty((0, 7))
    for keyword in keywords(path):
        if keyword.name in _GENERATORS:
            raise Refusal(f"It uses *{keyword.name}. Export it with every node and element listed.")
        if keyword.name == "PART":
            current = parts[keyword.get("NAME")] = Scope(keyword.need("NAME"), keyword.get("NAME"))
            system = None
        elif keyword.name == "INSTANCE":
            if (part := parts.get(keyword.need("PART").upper())) is None:
                raise Refusal(f"It places the part {keyword.get('PART')}, which is not defined.")
            lists = part.nodes, part.elements, part.definitions, part.others
            current = Scope(keyword.need("NAME"), part.part, *map(list, lists))  # type: ignore[arg-type]
            lines = keyword.lines(float)
            placement = lines.columns(7) if len(lines.counts) else unmoved
            rotates_only = lines.counts.tolist() == [7]
            placement = np.r_[0 * placement, placement] if rotates_only else placement
            instances.append((current, placement))
        elif keyword.name in ("ENDPART", "ENDINSTANCE"):
            current, system = model, None
        elif keyword.name == "SYSTEM":
            system = _system(keyword)
        elif keyword.name == "NODE" and keyword.data.strip():
            labels, points = _nodes(keyword, system)
            current.nodes.append((labels, points))
            current.definitions.append((NODES, keyword.parameters.get(NODES, ""), labels))
        elif keyword.name == "ELEMENT" and keyword.data.strip():
            name, blocks = keyword.parameters.get(CELLS, ""), list(_elements(keyword))
            current.elements += blocks
            labels = np.concatenate([np.empty(0, int), *(block[1] for block in blocks)])
            current.definitions.append((CELLS, name, labels))
        elif keyword.name in (NODES, CELLS):
            current.definitions.append((keyword.name, keyword.need(keyword.name), keyword))
        else:
            current.others.append(keyword)
    if current is not model:
        raise Refusal("It ends inside a part, so it is cut short. Export it again.")
    if len(parts) == 1 and not instances and not model.nodes:  # CalculiX passes over *PART
        (part,) = parts.values()
        both = part.elements + model.elements, part.definitions + model.definitions
        return [(Scope("", "", part.nodes, *both, part.others + model.others), unmoved)]
    return [*(instances or [(part, unmoved) for part in parts.values()]), (model, unmoved)]


class Deck:
    """A deck's instances as one mesh. Sets and labels resolve to its rows."""

    def __init__(self, path: Path) -> None:
        placed = _scopes(path)
        self.scopes = [scope for scope, _ in placed]
        self.model = self.scopes[-1]
        self._instances = {scope.name.upper(): scope for scope in self.scopes[:-1]}
        check_size(
            sum(len(block[0]) for scope in self.scopes for block in scope.nodes),
            sum(len(block[1]) for scope in self.scopes for block in scope.elements),
        )
        points, blocks, count, cells = [], [], 0, 0
        for scope, placement in placed:
            labels = np.concatenate([np.empty(0, int), *(block[0] for block in scope.nodes)])
            xyz = np.concatenate([np.empty((0, 3)), *(block[1] for block in scope.nodes)])
            # A node that is defined again moves.
            latest = np.sort(len(labels) - 1 - np.unique(labels[::-1], return_index=True)[1])
            nodes = Labels(labels[latest], "node")
            numbers = np.concatenate([np.empty(0, int), *(block[1] for block in scope.elements)])
            scope.labels = {NODES: (nodes, count), CELLS: (Labels(numbers, "element"), cells)}
            blocks += [(code, nodes.rows(block) + count) for code, _, block in scope.elements]
            points.append(_placed(xyz[latest], placement))
            count, cells = count + len(latest), cells + len(numbers)
        if not blocks:
            raise Refusal("It has no *ELEMENT data, so it is cut short or not a whole deck.")
        self.points, self.layout = np.concatenate(points), Layout.of_blocks(blocks)
        for scope in self.scopes:
            for kind, name, members in scope.definitions:
                if name:
                    key, rows = (kind, name.upper()), self._members(scope, kind, members)
                    scope.sets[key] = np.union1d(scope.sets.get(key, rows[:0]), rows)

    def _members(self, scope: Scope, kind: str, members: ndarray | Keyword) -> ndarray:
        """A set may list labels that are not in use."""
        named = []
        if isinstance(keyword := members, Keyword):
            if instance := keyword.get("INSTANCE"):
                scope = self._instance(instance)
            if kind == NODES and keyword.get(CELLS):
                return self.nodes_of(self.find(scope, CELLS, keyword.get(CELLS)))
            if "GENERATE" in keyword.parameters:
                members = _generated(scope.labels[kind][0].sorted, keyword.lines(int))
            elif re.search(r"[^\d\s,]", keyword.data):
                words = {word for row in keyword.rows() for word in row if word}
                named = [self.find(scope, kind, word) for word in words if not word.isdigit()]
                members = np.array([int(word) for word in words if word.isdigit()], int)
            else:
                members = keyword.lines(int).values
        labels, first = scope.labels[kind]
        rows = labels.find(np.asarray(members))
        return np.concatenate([rows[rows >= 0] + first, *named])

    def _instance(self, name: str) -> Scope:
        if name not in self._instances:
            raise Refusal(f"It refers to the instance {name[:80]}, which is not defined.")
        return self._instances[name]

    def within(self, scope: Scope, word: str) -> tuple[Scope, str]:
        """The scope and the rest of a name such as ``PART-1.TOP``."""
        *owners, rest = word.split(".")
        owner = self._instances.get(owners[-1]) if owners else None
        return (owner, rest) if owner else (scope, word)

    def find(self, scope: Scope, kind: str, word: str) -> ndarray:
        """The rows of a label or a set."""
        if (kind, word) not in scope.sets:
            scope, word = self.within(scope, word)
        if (kind, word) in scope.sets:
            return scope.sets[kind, word]
        if not word.isdigit():
            raise Refusal(f"It refers to the {kind} {word[:80]!r}, which is not defined before.")
        labels, first = scope.labels[kind]
        return labels.rows(np.array([int(word)]), "A set, support or load") + first

    def nodes_of(self, cells: ndarray) -> ndarray:
        chosen = np.zeros(len(self.layout.types), bool)
        chosen[cells] = True
        return np.unique(self.layout.nodes[np.repeat(chosen, np.diff(self.layout.offsets))])

    def named_sets(self, kind: str) -> dict[str, ndarray]:
        """An instance's set has its name after the instance's, where another set has it too."""
        found = []
        for scope in self.scopes[::-1]:
            names = {n.upper(): n for k, n, _ in scope.definitions[::-1] if k == kind and n}
            found += [(scope, names[key], scope.sets[kind, key]) for key in reversed(names)]
        uses = Counter(name.upper() for _, name, _ in found)
        owners = Counter(key for key, _ in {(name.upper(), scope.part) for scope, name, _ in found})
        sets: dict[str, ndarray] = {}
        for scope, name, rows in found:
            if scope.name and uses[name.upper()] > 1:
                sets[f"{scope.name}.{name}"] = rows
            if not scope.name or owners[name.upper()] == 1:  # then all are copies of one part
                sets[name] = np.concatenate([sets.get(name, rows[:0]), rows])
        return sets

    def markers(self) -> dict[str, ndarray]:
        """Node sets as arrays of ones and zeros."""
        sets = self.named_sets(NODES)
        check_memory(9 * len(sets) * len(self.points), f"{len(sets):,} node sets")
        return {k: np.bincount(rows, minlength=len(self.points)) > 0 for k, rows in sets.items()}


def _generated(labels: ndarray, lines: Lines) -> ndarray:
    """Those of the sorted labels that lie in ranges, which may be far longer."""
    found = [labels[:0]]
    for first, last, step in lines.columns(3) if len(lines.counts) else ():
        inside = labels[labels.searchsorted(first) : labels.searchsorted(last or first, "right")]
        found.append(inside[(inside - first) % max(step, 1) == 0])
    return np.concatenate(found)
