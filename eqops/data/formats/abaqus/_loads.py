"""A deck's supports and loads, as arrays on its nodes."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from .._errors import Refusal
from .._numbers import groups
from ..fea._elements import EDGES
from ..fea._frames import frame_through
from ._deck import CELLS, NODES, Deck, Scope
from ._keywords import Keyword, real

_HELD = {"ENCASTRE": [0, 1, 2], "PINNED": [0, 1, 2], "XSYMM": [0], "YSYMM": [1], "ZSYMM": [2]}
_HELD |= {"XASYMM": [1, 2], "YASYMM": [0, 2], "ZASYMM": [0, 1]}
_TETRAHEDRON = [[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]]
_WEDGE = [[0, 1, 2], [3, 5, 4], [0, 1, 4, 3], [1, 2, 5, 4], [2, 0, 3, 5]]
_BRICK = [[0, 1, 2, 3], [4, 7, 6, 5], [0, 4, 5, 1], [1, 5, 6, 2], [2, 6, 7, 3], [3, 7, 4, 0]]
# The corners of faces 1, 2 and so on, by VTK's type.
_FACES = {10: _TETRAHEDRON, 24: _TETRAHEDRON, 13: _WEDGE, 26: _WEDGE, 12: _BRICK, 25: _BRICK}
_OTHER_LOADS = {"TEMPERATURE", "CFLUX", "DFLUX", "DSFLUX", "FILM", "SFILM", "RADIATE", "SRADIATE"}
_OTHER_LOADS |= {"PRE-TENSIONSECTION", "CONNECTORLOAD", "CONNECTORMOTION", "INERTIARELIEF"}
_OTHER_LOADS |= {"BASEMOTION", "MODELCHANGE", "LOADCASE"}
_MODIFIERS = {"AMPLITUDE", "USER", "SUBMODEL", "FOLLOWER", "LOADCASE", "SECTOR", "FIXED"}
_TIMED = {"STATIC", "DYNAMIC", "VISCO", "HEATTRANSFER", "MODALDYNAMIC"}
_TIMED |= {"COUPLEDTEMPERATURE-DISPLACEMENT", "UNCOUPLEDTEMPERATURE-DISPLACEMENT"}


class _History:
    """Values that add up within a step, and replace those of earlier steps."""

    def __init__(self, *shape: int) -> None:
        self.values, self.fresh = np.zeros(shape), np.zeros(shape, bool)

    def renew(self, keyword: Keyword) -> None:
        if keyword.get("OP") == "NEW":
            self.values[~self.fresh] = 0

    def put(self, rows: ndarray, column: int, value: float, add: bool = True) -> None:
        where = rows, column
        self.values[where] = value + add * self.values[where] * self.fresh[where]
        self.fresh[where] = True


def step_times(deck: Deck) -> list[float]:
    """The total time at the end of each step."""
    periods: list[float] = []
    for keyword in deck.model.others:
        if keyword.name == "STEP":
            periods.append(1.0)
        elif keyword.name in _TIMED and periods:
            stated = next(keyword.rows(2), ["", ""])[1]
            periods[-1] = real(stated) or 1.0 if "<" not in stated else 1.0
    return np.cumsum(periods).tolist()


class _Loading:
    """Follows a deck's keywords up to the end of a step."""

    def __init__(self, deck: Deck, steps: int) -> None:
        self.deck, self.unread = deck, list[str]()
        self.held, self.moved, self.forces = (_History(len(deck.points), n) for n in (3, 3, 6))
        self.pressures = _History(len(deck.layout.types), 6)
        self.keywords = [(scope, keyword) for scope in deck.scopes for keyword in scope.others]
        surfaces = (pair for pair in self.keywords if pair[1].name == "SURFACE")
        self.surfaces = {(s.name, keyword.get("NAME")): (s, keyword) for s, keyword in surfaces}
        apply = {"BOUNDARY": self._hold, "CLOAD": self._push}
        begun = 0
        for scope, keyword in self.keywords:
            if keyword.name == "STEP":
                if (begun := begun + 1) > steps:
                    break
                for history in (self.held, self.moved, self.forces, self.pressures):
                    history.fresh[:] = False
                if "PERTURBATION" in keyword.parameters and steps > 1:
                    self.unread.append("*STEP, PERTURBATION")
            elif keyword.name in ("BOUNDARY", "CLOAD", "DLOAD", "DSLOAD"):
                modifiers = sorted(_MODIFIERS & keyword.parameters.keys())
                self.unread += [f"*{keyword.name}, {word}" for word in modifiers]
                apply.get(keyword.name, self._press)(scope, keyword)
            elif keyword.name in _OTHER_LOADS:
                self.unread.append(f"*{keyword.name}")

    def _hold(self, scope: Scope, keyword: Keyword) -> None:
        self.held.renew(keyword)
        self.moved.renew(keyword)
        for target, first, last, size, *_ in keyword.rows(4):
            nodes, value = self.deck.find(scope, NODES, target), real(size)
            span = (0, -1) if first in _HELD else (real(first), real(last or first))
            if value and (span[1] > 3 or keyword.get("TYPE", "DISPLACEMENT") != "DISPLACEMENT"):
                self.unread.append("*BOUNDARY with a value that is not a displacement")
            for axis in _HELD.get(first, [i for i in range(3) if span[0] <= i + 1 <= span[1]]):
                self.held.put(nodes, axis, 1, add=False)
                self.moved.put(nodes, axis, value, add=False)

    def _push(self, scope: Scope, keyword: Keyword) -> None:
        self.forces.renew(keyword)
        for target, freedom, size, *_ in keyword.rows(3):
            if 1 <= (column := real(freedom)) <= 6:
                self.forces.put(self.deck.find(scope, NODES, target), int(column) - 1, real(size))
            else:
                self.unread.append(f"*CLOAD on degree of freedom {freedom}")

    def _press(self, scope: Scope, keyword: Keyword) -> None:
        self.pressures.renew(keyword)
        for target, label, size, *_ in keyword.rows(3):
            if label == "P" and (surface := self._surface(scope, target)):
                faces = [(surface[0], row[0], row[1][1:]) for row in surface[1].rows(2)]
            else:
                faces = [(scope, target, label.removeprefix("P") if label[:1] == "P" else "")]
            for owner, cells, face in faces:
                if face in list("123456"):
                    rows = self.deck.find(owner, CELLS, cells)
                    self.pressures.put(rows, int(face) - 1, real(size))
                else:
                    self.unread.append(f"*{keyword.name} of the type {label}")

    def _surface(self, scope: Scope, name: str) -> tuple[Scope, Keyword] | None:
        scope, name = self.deck.within(scope, name)
        return self.surfaces.get((scope.name, name))

    def _faces(self, cells: ndarray, face: int) -> Iterator[tuple[ndarray, ndarray, ndarray, bool]]:
        """Cells, their nodes, those round this face, and whether every other is a midside node."""
        nodes, offsets, types = self.deck.layout
        for same in groups(types[cells]):
            rows = cells[same]
            faces = _FACES.get(int(types[rows[0]]), [])
            if face >= len(faces):
                self.unread.append("a load on the face of an element that is not a solid")
                continue
            block = nodes[offsets[rows, None] + np.arange(offsets[rows[0] + 1] - offsets[rows[0]])]
            ring, edges = faces[face], [set(e) for e in EDGES.get((3, block.shape[1]), [])]
            if edges:
                first = block.shape[1] - len(edges)
                sides = zip(ring, np.roll(ring, -1), strict=True)
                ring = [i for a, b in sides for i in (a, first + edges.index({a, b}))]
            yield rows, block, block[:, ring], bool(edges)

    def pressure_forces(self) -> tuple[ndarray, ndarray]:
        """The nodal forces of the pressures, and the nodes of their faces."""
        points = self.deck.points
        forces, touched = np.zeros_like(points), np.zeros(len(points), bool)
        for face, pressures in enumerate(self.pressures.values.T):
            for cells, block, ring, quadratic in self._faces(np.flatnonzero(pressures), face):
                arms = points[ring] - points[block].mean(1, keepdims=True)
                area = np.cross(arms, np.roll(arms, -1, 1)).sum(1) / 2
                inward = -np.sign((area * arms.mean(1)).sum(1))
                nodes = ring[:, 1::2] if quadratic else ring
                share = area * (inward * pressures[cells] / nodes.shape[1])[:, None]
                np.add.at(forces, nodes, share[:, None])
                touched[ring] = True
        return forces, touched

    def local_axes(self) -> Iterator[tuple[ndarray, ndarray]]:
        """The nodes of each ``*TRANSFORM``, and their axes as rows."""
        for scope, keyword in self.keywords:
            if keyword.name == "TRANSFORM":
                nodes = self.deck.find(scope, NODES, keyword.need(NODES).upper())
                a, b = keyword.lines(float).columns(6)[0].reshape(2, 3)
                if keyword.get("TYPE", "R") == "R":
                    yield nodes, frame_through(np.zeros(3), a, b)
                elif keyword.get("TYPE") == "C" and scope is self.deck.model:
                    nodes = nodes[np.cross(b - a, self.deck.points[nodes] - a).any(1)]
                    yield nodes, frame_through(a, b, self.deck.points[nodes])[:, [1, 2, 0]]
                else:
                    self.unread.append(f"*TRANSFORM, TYPE={keyword.get('TYPE')}")

    def couplings(self) -> Iterator[tuple[int, int | None, ndarray]]:
        """Reference nodes, CalculiX's nodes for their rotation, and the nodes that follow them."""
        find = self.deck.find
        for scope, keyword in self.keywords:
            followers, surface = [np.empty(0, int)], keyword.get("SURFACE")
            if keyword.name == "RIGIDBODY":
                for key in {NODES, "PINNSET", "TIENSET"} & keyword.parameters.keys():
                    followers.append(find(scope, NODES, keyword.get(key)))
                if keyword.get(CELLS):
                    followers.append(self.deck.nodes_of(find(scope, CELLS, keyword.get(CELLS))))
            elif keyword.name in ("KINEMATICCOUPLING", "DISTRIBUTINGCOUPLING"):
                followers += [find(scope, NODES, row[0]) for row in keyword.rows()]
            elif keyword.name == "COUPLING" and (found := self._surface(scope, surface)):
                for name, face, *_ in found[1].rows(2):
                    if found[1].get("TYPE") == "NODE":
                        followers.append(find(found[0], NODES, name))
                    elif face[1:] in list("123456"):
                        faces = self._faces(find(found[0], CELLS, name), int(face[1:]) - 1)
                        followers += [ring.ravel() for _, _, ring, _ in faces]
            if not len(nodes := np.unique(np.concatenate(followers))):
                continue
            reference, rotation = keyword.get("REFNODE"), keyword.get("ROTNODE")
            if keyword.name == "DISTRIBUTINGCOUPLING":
                leaders = self.deck.nodes_of(find(scope, CELLS, keyword.need(CELLS).upper()))
            else:
                leaders = find(scope, NODES, reference) if reference else nodes[:0]
            if len(leaders) == 1:
                yield leaders[0], find(scope, NODES, rotation)[0] if rotation else None, nodes


def _spread(points: ndarray, at: ndarray, force: ndarray, moment: ndarray) -> ndarray:
    """The smallest forces on the points that add up to a force and a moment at another."""
    arms = points - points.mean(0)
    inertia = (arms**2).sum() * np.eye(3) - arms.T @ arms
    about_centre = moment + np.cross(at - points.mean(0), force)
    return force / len(points) + np.cross(np.linalg.pinv(inertia) @ about_centre, arms)


def supports_and_loads(deck: Deck, steps: int) -> tuple[dict[str, ndarray], list[str]]:
    """The nodal arrays at the end of step ``steps``, from 1, and the loads that they leave out."""
    loading = _Loading(deck, steps)
    held, moved, loads = loading.held.values, loading.moved.values, loading.forces.values
    if not (held.any() or loads.any() or loading.pressures.values.any()):
        return {}, loading.unread
    if not np.isfinite(loads.sum() + moved.sum() + loading.pressures.values.sum()):
        raise Refusal("One of its loads is NaN or infinite. Correct it.")
    projectors = held[:, :, None] * np.eye(3)
    for nodes, axes in loading.local_axes():
        projectors[nodes] = axes.swapaxes(-1, -2) @ projectors[nodes] @ axes
        for vectors in (moved, loads[:, :3], loads[:, 3:]):
            vectors[nodes] = (vectors[nodes, None] @ axes)[:, 0]
    in_mesh = np.zeros(len(deck.points), bool)
    in_mesh[deck.nodes_of(np.flatnonzero(deck.layout.types > 1))] = True
    for leader, rotation, nodes in loading.couplings():
        force, moment = loads[leader].copy().reshape(2, 3)
        if rotation is not None:
            if moved[rotation].any():
                loading.unread.append("*BOUNDARY with a value that is not a displacement")
            moment, loads[rotation] = moment + loads[rotation, :3], 0
        loads[leader] = 0
        loads[nodes, :3] += _spread(deck.points[nodes], deck.points[leader], force, moment)
        if projectors[leader].any():
            projectors[nodes], moved[nodes] = projectors[leader], moved[leader]
    if loads[:, 3:].any():
        loading.unread.append("*CLOAD with a moment at a node of the mesh")
    if loads[~in_mesh].any():
        loading.unread.append("*CLOAD on a node that no element or coupling joins to the mesh")
    forces, loaded = loading.pressure_forces()
    forces += loads[:, :3]
    counts = np.trace(projectors, axis1=1, axis2=2).round() * in_mesh
    arrays = {"fixed": counts > 0} if counts.any() else {}
    if (counts % 3).any():
        arrays["fixed_axes"] = projectors[:, [0, 1, 2, 0, 1, 0], [0, 1, 2, 1, 2, 2]]
    if moved.any():
        arrays["prescribed_displacement"] = moved
    if forces.any():
        arrays |= {"loaded": loaded | forces.any(1), "nodal_force": forces}
    return arrays, loading.unread
