"""A deck as a mesh with its inputs, and CalculiX's results on it."""

import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...mesh._geometry import Layout
from .._choice import Choice
from .._errors import Refusal, parsing
from .._numbers import Labels
from ..fea._elements import as_structure
from ..vtk._data_sets import DataSet, annotate, build, chosen_cells, set_arrays
from ._deck import CELLS, NODES, Deck
from ._frd import Frd, Increment
from ._keywords import real
from ._loads import step_times, supports_and_loads

_SOLIDS = (10, 12, 13, 14, 24, 25, 26, 27)
_PRINTED_PRECISION = 1e-5  # an .frd file has six digits


def deck_beside(path: Path) -> Path | None:
    decks = (path.with_suffix(suffix) for suffix in (".inp", ".INP"))
    return next((deck for deck in decks if deck.is_file()), None)


def _warn(path: Path, cause: str) -> None:
    warnings.warn(
        f"{path}: {cause}, so it has no inputs loaded, nodal_force, load or load_size. If the "
        "loads differ between your cases, give them as conditions and directions in a table.",
        stacklevel=2,
    )


def _material(deck: Deck) -> dict[str, np.ndarray]:
    """The constants of the deck's one isotropic material, if that is what it has."""
    elastic = [keyword for keyword in deck.model.others if keyword.name == "ELASTIC"]
    rows = {tuple(row[:2]) for keyword in elastic for row in keyword.rows(2)}
    if len(rows) == 1 and all(keyword.get("TYPE", "ISO")[:3] == "ISO" for keyword in elastic):
        with suppress(Refusal):
            modulus, ratio = (np.array([real(word)]) for word in rows.pop())
            return {"youngs_modulus": modulus, "poisson_ratio": ratio}
    return {}


def _mesh(deck: Deck, path: Path, steps: int, at_end: bool = True) -> DataSet:
    mesh = as_structure(build(deck.points, deck.layout))
    try:
        arrays, unread = supports_and_loads(deck, steps)
    except Refusal as refusal:  # the mesh is sound all the same
        arrays, unread = {}, [f"its supports and loads ({refusal})"]
    if unread or not at_end:
        named = f"eqops cannot read {'; '.join(dict.fromkeys(unread))}"
        _warn(path, named if unread else "The chosen time is not the end of a step")
        arrays = {name: x for name, x in arrays.items() if "fixed" in name}
    markers = {f"{name} (set)" if name in arrays else name: x for name, x in deck.markers().items()}
    set_arrays(mesh.GetPointData(), markers | arrays)
    set_arrays(mesh.GetFieldData(), _material(deck))
    forces = arrays.get("nodal_force", np.zeros((1, 3)))
    resultant = forces.sum(0)
    if (size := np.linalg.norm(resultant, axis=0, keepdims=True)) > 1e-6 * np.abs(forces).sum():
        set_arrays(mesh.GetFieldData(), {"load": (resultant / size)[None], "load_size": size})
    return annotate(mesh, types={"fixed_axes": "vtk"} if "fixed_axes" in arrays else {})


def load_deck(path: Path, choice: Choice) -> DataSet:
    """Its times are the ends of its steps, and its parts are its element sets."""
    deck = Deck(path)
    mesh = _mesh(deck, path, choice.step(step_times(deck)) + 1)
    return chosen_cells(mesh, deck.named_sets(CELLS), choice)


def _is_mesh_of(deck: Deck, frd: Frd, path: Path) -> bool:
    rows = deck.model.labels[NODES][0].find(frd.labels)
    tolerance = _PRINTED_PRECISION * np.abs(frd.points).max()
    solids = np.isin(deck.layout.types, _SOLIDS)
    in_place = rows.min() >= 0 and np.abs(deck.points[rows] - frd.points).max() <= tolerance
    written = sum(len(nodes) for code, nodes in frd.elements if code in _SOLIDS)
    if in_place and len(deck.scopes) == 1 and written == solids.sum():
        return True
    if (solids | (deck.layout.types == 1)).all():
        raise Refusal(
            f"Its mesh is not that of {path.name} beside it, so its supports and loads are "
            "unknown. Run the job again, or move that deck away."
        )
    _warn(path, "CalculiX has expanded its shells or beams; *NODE FILE, OUTPUT=2D would keep them")
    return False


def _attach(mesh: DataSet, increment: Increment, nodes: Labels, used: np.ndarray) -> None:
    """A node of the mesh without a value gets NaN."""
    for name, _, block in increment.results:
        labels, values = block.decode()
        full = np.full((len(nodes.labels), block.width), np.nan)
        full[~used] = 0
        full[nodes.rows(labels, f"The result {name}")] = values
        set_arrays(mesh.GetPointData(), {name: full})
    annotate(mesh, types={name: order for name, order, _ in increment.results if order})


def load_frd(path: Path, choice: Choice) -> DataSet:
    """With a deck beside it, the results go on that deck's mesh, as `load_deck` gives it."""
    frd = Frd(path)
    index = choice.step([increment.time for increment in frd.increments])
    increment = frd.increments[index] if frd.increments else Increment(0, 1)
    mesh, parts = None, {}
    if beside := deck_beside(path):
        with parsing(beside):
            deck = Deck(beside)
        if _is_mesh_of(deck, frd, beside):
            later = [other.step for other in frd.increments[index + 1 :]]
            with parsing(beside):
                mesh = _mesh(deck, beside, increment.step, increment.step not in later)
            nodes, parts, layout = deck.model.labels[NODES][0], deck.named_sets(CELLS), deck.layout
    if mesh is None:
        nodes = Labels(frd.labels, "node")
        blocks = [(code, nodes.rows(labels)) for code, labels in frd.elements]
        layout = Layout.of_blocks(blocks) if blocks else Layout.of_points(len(frd.points))
        mesh = as_structure(build(frd.points, layout))
    used = np.zeros(len(nodes.labels), bool)
    used[layout.nodes] = True
    _attach(mesh, increment, nodes, used)
    return chosen_cells(mesh, parts, choice)
