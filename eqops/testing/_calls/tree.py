"""Nested arguments and results, matched with their specs. No spec is ever dropped."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from e3nn.o3 import Irrep, Irreps

from .._arrays import is_array, is_number, is_real, to_tensor
from .._specs import Adapter, Features, Scalars, Spec
from .containers import Route, attributes_of, contents, is_setting, items_of, rebuild

MISSING: Any = object()
_DEPTH = 2  # of plain objects in each other, searched for arrays that were given no spec


@dataclass(frozen=True)
class Slot:
    """An array or a number. Its ``spec`` is a :class:`Spec`, None, or ``MISSING``.

    Unless it is ``listed``, the spec is the default of a dict's other keys. A slot ``in_object``
    belongs to a plain object, whose unused arrays of zeros need no spec.
    """

    path: str
    value: Any = None
    spec: Any = MISSING
    listed: bool = True
    in_object: bool = False


Fill = Callable[[Slot], Any]
Build = Callable[[Fill], Any]


class Tree:
    """The ``slots`` of a value. ``build(fill)`` copies it, with ``fill(slot)`` in each."""

    def __init__(self, value: Any, spec: Any, path: str) -> None:
        self.slots: list[Slot] = []
        self.build = self._named(Slot(path, value, spec))

    def _named(self, node: Slot) -> Build:
        """Open a value whose spec the user wrote for it."""
        node, count = replace(node, spec=_as_spec(node.spec, node.path)), len(self.slots)
        build = self._open(node)
        if isinstance(node.spec, Spec) and node.listed and len(self.slots) == count:
            raise _unreached(node)
        return build

    def _open(self, node: Slot) -> Build:
        value, spec = node.value, node.spec
        if isinstance(spec, Adapter):
            return self._adapt(node)
        items = None if _is_list_of_numbers(value, spec) else items_of(value)
        if items is not None:
            return self._open_items(node, items, "[{!r}]")
        if isinstance(spec, tuple | list) and len(spec) == 1:
            return self._named(replace(node, spec=spec[0]))
        bare = is_number(value) or is_array(value) or _is_list_of_numbers(value, spec)
        if (
            isinstance(spec, Mapping)
            and not is_setting(value)
            and (attributes_of(value) or not bare)
        ):
            return self._open_object(node)
        if isinstance(spec, tuple | list | Mapping):
            raise ValueError(
                f"{node.path} is one {type(value).__name__}, but its spec is {spec}. Specs nest "
                "like the values: give it one spec, or a dict of them for an object's attributes."
            )
        if bare:
            self.slots.append(node)
            return lambda fill: fill(node)
        if isinstance(spec, Spec) and node.listed and not is_setting(value):
            return self._open_object(replace(node, spec=_spec_of_its_array(node)))
        if spec is MISSING:  # it is left alone, but its arrays must not be forgotten
            private = node.in_object and node.path.rpartition(".")[2].startswith("_")
            depth = 0 if private else _DEPTH - node.in_object
            self.slots += [
                Slot(node.path + _dotted(route), found, in_object=True)
                for route, found in contents(value, depth)
                if _is_real_array(found) and to_tensor(found).any()
            ]
        return lambda fill: value

    def _open_items(self, node: Slot, items: dict[Any, Any], step: str) -> Build:
        nested = isinstance(node.spec, tuple | list | Mapping)
        specs = _match(node.spec, list(items), node.path) if nested else {}
        builds = {}
        for key, item in items.items():
            child = replace(node, path=node.path + step.format(key), value=item)
            if key in specs:
                builds[key] = self._named(replace(child, spec=specs[key], listed=True))
            elif nested:
                default = specs.get(..., MISSING)
                builds[key] = self._named(replace(child, spec=default, listed=False))
            else:  # one spec for a container covers all that it holds
                builds[key] = self._open(child)
        return lambda fill: rebuild(node.value, {key: b(fill) for key, b in builds.items()})

    def _open_object(self, node: Slot) -> Build:
        """A property is traced to where it is stored, since its setter may write in place."""
        items, specs, computed = attributes_of(node.value), {}, []
        default = {key: spec for key, spec in node.spec.items() if key is ...}
        for name, spec in node.spec.items():
            if name is ... or name in items:
                specs[name] = spec
                continue
            if not (isinstance(name, str) and hasattr(node.value, name)):
                raise ValueError(
                    f"There is a spec for {name!r}, but {node.path}, a "
                    f"{type(node.value).__name__}, has no such attribute. It stores {list(items)}."
                )
            if route := _where_stored(node.value, getattr(node.value, name)):
                _insert(specs, route, spec, default)
            else:
                items[name], specs[name] = getattr(node.value, name), spec
                computed.append(name)
        build = self._open_items(replace(node, spec=specs, in_object=True), items, ".{}")

        def refuse(fill: Fill) -> Any:
            raise TypeError(
                f"{node.path}.{computed[0]} is computed, not stored, so the tester cannot replace "
                "it. Say how to build the object with Adapter(spec, unpack, pack)."
            )

        return refuse if computed else build

    def _adapt(self, node: Slot) -> Build:
        adapter = node.spec
        unpacked = adapter.unpack(node.value)
        inner = self._named(replace(node, value=unpacked, spec=adapter.spec, in_object=True))

        def build(fill: Fill) -> Any:
            if adapter.pack is None:
                raise TypeError(
                    f"The Adapter of {node.path} has no pack, which an argument needs. Pass a "
                    "function that builds a new object from what unpack returns."
                )
            return adapter.pack(inner(fill))

        return build


def _as_spec(spec: Any, path: str) -> Any:
    if isinstance(spec, str | Irreps | Irrep):
        return Features(Irreps(spec))
    if spec is None or spec is MISSING or isinstance(spec, Spec | Adapter | tuple | list | Mapping):
        return spec
    if (items := items_of(spec)) is not None:
        return items
    raise TypeError(
        f"The spec of {path} is {spec!r}. Pass Points(), Features(irreps), Grid(irreps) or "
        "another spec, or None to pass the value through."
    )


def _match(spec: Any, keys: list[Any], path: str) -> Mapping[Any, Any]:
    if hasattr(spec, "_asdict") or not isinstance(spec, Mapping):
        if len(spec) > len(keys):
            raise ValueError(
                f"{path} has length {len(keys)}, but its specs have length {len(spec)}. "
                "Specs nest like the values: give one for each."
            )
        return dict(zip(keys, spec, strict=False))
    if unknown := [key for key in spec if key not in keys and key is not ...]:
        raise ValueError(f"There is a spec for {unknown[0]!r}, but {path} has only {keys}.")
    return spec


def _is_list_of_numbers(value: Any, spec: Any) -> bool:
    """Whether this is an array written as a list, such as ``[0.0, 0.0, -9.8]``."""

    def shape(x: Any) -> tuple[int, ...] | None:
        if type(x) not in (list, tuple):
            return () if is_number(x) else None
        inner, *others = {shape(item) for item in x} or {None}
        return None if others or inner is None else (len(x), *inner)

    if isinstance(spec, Features) and Irreps(spec.irreps) == Irreps("0e"):
        return False  # each number is judged alone
    return isinstance(spec, Spec) and not isinstance(spec, Scalars) and bool(shape(value))


def _is_real_array(value: Any) -> bool:
    return is_array(value) and is_real(to_tensor(value))


def _spec_of_its_array(node: Slot) -> dict[Any, Any]:
    """One spec for a plain object means the one array that it wraps."""
    arrays = {route: to_tensor(x) for route, x in contents(node.value, _DEPTH) if is_array(x)}
    real = [route for route, x in arrays.items() if is_real(x)]
    routes = [route for route in real if arrays[route].any()] or real or list(arrays)
    if not routes:
        raise _unreached(node)
    if len(routes) > 1 and not isinstance(node.spec, Scalars):
        raise ValueError(
            f"{node.path} is a {type(node.value).__name__} with several arrays "
            f"({', '.join(map(_dotted, routes))}), so one spec is ambiguous. Give a dict of specs "
            'by attribute, such as {"positions": Points(), "cell": Vectors()}.'
        )
    specs: dict[Any, Any] = {}
    for route in routes:
        _insert(specs, route, node.spec, {})
    return specs


def _where_stored(value: Any, wanted: Any) -> Route | None:
    held = list(contents(value, _DEPTH + 1, private=True))
    routes = sorted((route for route, x in held if x is wanted), key=len)
    if not routes and is_array(wanted):  # the property may return a view or a copy
        x = to_tensor(wanted).cpu()
        routes = [r for r, y in held if is_array(y) and torch.equal(to_tensor(y).cpu(), x)]
        routes = routes if len(routes) == 1 else []
    return routes[0] if routes else None


def _insert(specs: dict[Any, Any], route: Route, spec: Any, default: dict[Any, Any]) -> None:
    for key in route[:-1]:
        specs = specs.setdefault(key, dict(default))
    specs[route[-1]] = spec


def _dotted(route: Route) -> str:
    return "".join(f".{key}" for key in route)


def _unreached(node: Slot) -> TypeError:
    return TypeError(
        f"{node.path} has a spec but holds no array: its type is {type(node.value).__name__}. Name "
        "its attributes in a dict, describe it with Adapter(spec, unpack, pack), or give None."
    )
