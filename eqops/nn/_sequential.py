"""A chain of layers whose irreps must agree."""

from itertools import pairwise
from typing import Any, NamedTuple

from torch import Tensor, nn

from .._interface import ANY, POINT_KEYWORDS, Interface, interface, layer_irreps

_OF_POINTS = {"weights", "normals", "batch"}
_QUERIES = {"query", "query_batch"}
_VALUES = ("conditions", "query_features")  # they go to each call, and not to prepare
_ROWS = {"points": "points", "grid": "a grid", "shapes": "whole shapes"}

Call = tuple[Any, dict[str, Any]]  # a layer's points, if it reads any, and its keywords


class SequentialGeometry(NamedTuple):
    """What :meth:`Sequential.prepare` returns: each layer's points, and its other geometry."""

    calls: tuple[Call, ...]


class Sequential(nn.Module):
    """Apply layers in turn, after checking that each expects the irreps that it will get.

    Equal widths prove nothing: ``1o`` and ``3x0e`` are both three wide. Any module with
    ``irreps_in`` and ``irreps_out``, or with ``irreps`` for both, can be a layer, and that
    includes e3nn's. A module with neither and no parameters, such as ``torch.nn.Tanh``, may follow
    a layer that returns only scalars. The chain is equivariant under the group that its layers
    share.

    A chain with a layer that reads points is called ``net(pos, features, ...)``, or
    ``net(features, pos=pos, ...)``. Any other is called ``net(x, ...)``. Keywords go to the layers
    that take them, and one that no layer takes is refused. ``weights``, ``normals`` and ``batch``
    skip the layers on a grid. ``query`` goes only to the last layer that returns values on points.

    Parameters
    ----------
    *layers : torch.nn.Module
        At least one. Each may declare ``maps`` and ``keywords``; see :doc:`/conventions`.

    Examples
    --------
    >>> from eqops.nn import Gate, Linear
    >>> gate = Gate("8x0e + 4x1o")
    >>> net = Sequential(Linear("0e + 1o", gate.irreps_in), gate, Linear(gate.irreps_out, "1o"))
    >>> net(torch.ones(7, 4)).shape
    torch.Size([7, 3])
    >>> Sequential(Linear("1o", "1o"), Linear("3x0e", "0e"))
    Traceback (most recent call last):
    ValueError: Layer 0 (Linear) produces 1x1o but layer 1 (Linear) expects 3x0e...
    """

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        if not layers:
            raise ValueError("Sequential got no layers. Pass at least one.")
        self.irreps_in, current = layer_irreps(layers[0], None, "Layer 0")
        for i, layer in enumerate(layers[1:], 1):
            expected, produced = layer_irreps(layer, current, f"Layer {i}")
            if expected.simplify() != current.simplify():
                raise ValueError(
                    f"Layer {i - 1} ({type(layers[i - 1]).__name__}) produces {current} but layer "
                    f"{i} ({type(layer).__name__}) expects {expected}. Make them equal, or put a "
                    "Linear between them."
                )
            if expected.dim != current.dim:
                raise ValueError(
                    f"Of layers {i - 1} and {i}, one reads {current} in a plane and the other in "
                    "space. Give both the same ndim."
                )
            current = produced
        self.irreps_out = current
        self.layers = nn.ModuleList(layers)
        self._steps, self.maps = _steps(layers)
        self.lattice = _shared_lattice(layers)
        self._readers = [i for i, step in enumerate(self._steps) if step.reads_points]
        self.reads_points = bool(self._readers)
        taken = {name for step in self._steps for name in step.keywords} - _QUERIES - {"pos"}
        if not self._readers or "query_features" not in self._steps[self._readers[-1]].keywords:
            taken.discard("query_features")
        self.keywords = tuple(sorted(taken | _QUERIES if self._answers_queries() else taken))
        changes = [getattr(layer, "changes_spacing", False) for layer in layers]
        self.changes_spacing = any(changes)
        self._one_spacing = not any(
            "spacing" in step.keywords and any(changes[:i]) for i, step in enumerate(self._steps)
        )
        self._without_cell = [
            type(layer).__name__
            for layer, step in zip(layers, self._steps, strict=True)
            if step.reads_points and "cell" not in step.keywords
            if getattr(layer, "uses_positions", True)
        ]
        self.uses_positions = any(getattr(layers[i], "uses_positions", True) for i in self._readers)
        self.uses_normals = any(
            "normals" in step.keywords and getattr(layer, "uses_normals", True)
            for layer, step in zip(layers, self._steps, strict=True)
        )

    def forward(self, x: Any = None, features: Any = None, **keywords: Any) -> Tensor:
        given = {name: value for name, value in keywords.items() if value is not None}
        pos, x = self._inputs([value for value in (x, features) if value is not None], given)
        if isinstance(pos, SequentialGeometry):
            self._check_prepared(pos, given)
            routes = zip(pos.calls, self._route(None, given), strict=True)
            calls = [(at, {**geometry, **rest}) for (at, geometry), (_, rest) in routes]
        else:
            calls = self._searched(self._route(pos, given), every=False)
        for layer, step, (at, taken) in zip(self.layers, self._steps, calls, strict=True):
            if not step.reads_points:
                x = layer(x, **taken)
            elif "pos" in step.keywords:
                x = layer(x, pos=at, **taken)
            else:
                x = layer(at, **taken) if x is None else layer(at, x, **taken)
        return x

    def prepare(
        self, pos: Tensor, *, shapes: int | None = None, **geometry: Any
    ) -> SequentialGeometry:
        """Run each layer's ``prepare``. The result replaces ``pos`` and these keywords.

        ``shapes`` is the number of fields, for a chain from a grid whose points leave some out.
        """
        given = {name: value for name, value in geometry.items() if value is not None}
        if "query_batch" in given and "batch" in given:  # the queries may leave out the last shapes
            shapes = int(given["batch"].max()) + 1
        calls = self._searched(self._route(pos, given), every=True, shapes=shapes)
        return SequentialGeometry(tuple(calls))

    def __getitem__(self, index: int) -> nn.Module:
        return self.layers[index]

    def __len__(self) -> int:
        return len(self.layers)

    def _answers_queries(self) -> bool:
        if not self._readers:
            return False
        last, *later = self._steps[self._readers[-1] :]
        if any({"weights", "normals"} & set(step.keywords) for step in later):
            return False  # queries have neither
        return last.maps == ("grid", "points") or "query" in last.keywords

    def _inputs(self, values: list, given: dict[str, Any]) -> tuple[Any, Any]:
        """The points, which this takes out of ``given`` if they are there, and the features."""
        if not self._readers:
            values = [None, *values] if values else []
        elif "pos" in given:
            values = [given.pop("pos"), *values]
        elif len(values) == 1 and self.irreps_in:
            values = []
        if not 1 <= len(values) <= 2:
            form = "pos, features" if self._readers else "x"
            raise TypeError(f"This chain is called as net({form}, ...), with the rest by keyword.")
        return values[0], values[1] if len(values) == 2 else None

    def _route(self, pos: Any, given: dict[str, Any]) -> list[Call]:
        """Each layer's points and keywords."""
        for name in given:
            if name not in self.keywords:
                which = "The last layer that reads points takes no" if name in _QUERIES else ""
                raise TypeError(
                    f"{which or 'No layer takes'} {name}=. Leave it out, or add a layer that does."
                )
        if "spacing" in given and not self._one_spacing:
            raise ValueError(
                "One layer changes the spacing, so spacing= would be wrong for a later one. Give "
                "each layer its own spacing when you make it."
            )
        if "cell" in given and (bounded := self._without_cell):
            raise ValueError(
                f"cell= makes the points periodic, but {bounded[0]} takes no cell and would read "
                "them as a bounded cloud. Leave out one or the other."
            )
        if {"edges", "query"} <= given.keys() and len(self._readers) > 1:
            raise ValueError(
                "edges= cannot serve both the layers between the points and the last one, which "
                "goes to the queries. Call that layer apart, with its own edges."
            )
        if "query_batch" in given and "query" not in given:
            raise ValueError("query_batch was passed without query. Pass both, or neither.")
        if len(self._readers) > 1 and getattr(pos, "has_queries", False):
            raise ValueError(
                "pos was prepared with queries by one layer, but only the chain's last layer may "
                "move to them. Call the chain's own prepare."
            )
        calls = []
        for i, step in enumerate(self._steps):
            at, offered = pos, {k: v for k, v in given.items() if k not in _QUERIES}
            if "query" in given and i == self._readers[-1] and "query" in step.keywords:
                offered = given
            elif "query" in given and i >= self._readers[-1]:
                at, offered["batch"] = given["query"], given.get("query_batch")
            if self._readers and i != self._readers[-1]:
                offered["query_features"] = None
            taken = {name: offered[name] for name in step.keywords if offered.get(name) is not None}
            calls.append((at if step.reads_points else None, taken))
        return calls

    def _searched(self, calls: list[Call], every: bool, shapes: int | None = None) -> list[Call]:
        """The calls with prepared points: for ``every`` layer, or those with a ``geometry_key``.

        Layers with equal keys share one neighbour search.
        """
        found: dict[Any, Any] = {}
        searched = []
        for layer, step, (at, taken) in zip(self.layers, self._steps, calls, strict=True):
            key, prepare = getattr(layer, "geometry_key", None), getattr(layer, "prepare", None)
            if prepare and isinstance(at, Tensor) and (every or key is not None):
                geometry = {name: taken.pop(name) for name in list(taken) if name not in _VALUES}
                if shapes is not None and step.maps == ("grid", "points"):
                    geometry["shapes"] = shapes
                key = (id(layer) if key is None else key, id(at), *geometry)
                if key not in found:
                    found[key] = prepare(at, **geometry)
                at = found[key]
            searched.append((at, taken))
        return searched

    def _check_prepared(self, geometry: SequentialGeometry, given: dict[str, Any]) -> None:
        prepared = [at is not None for at, _ in geometry.calls]
        if prepared != [step.reads_points for step in self._steps]:
            raise ValueError(
                "pos was prepared by a chain of other layers. Call this one's prepare."
            )
        if again := [name for name in given if name in POINT_KEYWORDS and name not in _VALUES]:
            raise ValueError(f"pos is already prepared. Pass {', '.join(again)} to prepare.")


def _steps(layers: tuple[nn.Module, ...]) -> tuple[list[Interface], tuple[str, str]]:
    """Each layer's interface at its place in the chain, and what the whole chain maps."""
    steps, first, rows = [], None, "any"
    for i, layer in enumerate(layers):
        maps, keywords, reads_points = interface(layer)
        if maps is None:
            raise ValueError(
                f"Layer {i} ({type(layer).__name__}) does not map one tensor of features to "
                "another, so it cannot be in a Sequential. Call it from a module of your own."
            )
        if "any" not in (maps[0], rows) and maps[0] != rows:
            raise ValueError(
                f"Layer {i} ({type(layer).__name__}) takes values on {_ROWS[maps[0]]}, but would "
                f"get them on {_ROWS[rows]}. PointsToGrid and GridToPoints, or their steerable "
                "forms, move values between points and a grid."
            )
        if maps != ANY or reads_points:
            first, rows = first or maps[0], maps[1]
        steps.append((Interface(maps, keywords, reads_points), rows if first else None))
    placed = []
    for step, where in steps:  # a pointwise layer's rows are those of its neighbours
        if (where or first) in ("grid", "shapes") and not step.reads_points:
            step = step._replace(keywords=tuple(k for k in step.keywords if k not in _OF_POINTS))
        placed.append(step)
    return placed, (first or "any", rows)


def _shared_lattice(layers: tuple[nn.Module, ...]) -> Any:
    """The lattice of the layers that have one, or None if resampling changes it on the way."""
    owners = [layer for layer in layers if getattr(layer, "lattice", None) is not None]
    lattices = [layer.lattice for layer in owners]
    for layer, (one, other) in zip(owners, pairwise(lattices), strict=False):
        on_grid = (interface(layer).maps or ANY)[1] == "grid"
        if on_grid and one != other and getattr(one, "shape", 0) == getattr(other, "shape", 1):
            raise ValueError(
                f"One layer has {one} and the next {other}, so the values would be read at other "
                "places than they were written. Give both the same lattice."
            )
    return lattices[0] if lattices and lattices.count(lattices[0]) == len(lattices) else None
