"""The callable under test, as a function from rows to rows."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from ..._checks import check_finite
from .._arrays import Restore, is_number, is_real, restorer, to_tensor
from .._element import Element
from .._layout import CustomLayout, Layout
from .._specs import Indices, Scalars, Spec, mismatch
from .sandbox import Sandbox
from .tree import MISSING, Slot, Tree
from .wide import Wide

Rows = list[Tensor]


@dataclass(frozen=True)
class Leaf:
    """An array that has a spec, with the value that it had in the first call."""

    path: str
    layout: Layout
    value: Tensor

    @cached_property
    def rows(self) -> Tensor:
        return self.layout.to_rows(self.value.detach())

    @property
    def sides(self) -> tuple[int, ...]:
        """Of a grid. Anything else has none."""
        ndim = self.layout.grid_ndim
        return tuple(self.rows.shape[-1 - ndim : -1]) if ndim else ()

    @property
    def is_real(self) -> bool:
        return is_real(self.value)

    @property
    def name(self) -> str:
        return _last_name(self.path)


class Subject:
    """Calls ``fn`` on fresh copies of its arguments, each time in the same state."""

    def __init__(
        self,
        fn: Callable[..., Any],
        arguments: dict[str, tuple[Any, Any]],
        output: Any,
        sandbox: Sandbox,
        planar: bool,
    ) -> None:
        """``arguments`` maps "args" and "kwargs" each to its values and their specs.

        ``planar`` says whether the group acts within a plane.
        """
        self.fn = fn
        self.sandbox = sandbox
        self.calls = 0
        self.unchecked: list[str] = []
        self.passed_through: list[str] = []
        self.defaulted: list[str] = []  # they look like vectors, but fell to a dict's default
        self.inputs: list[Leaf] = []
        self.outputs: list[Leaf] = []
        self._arguments = arguments
        self._trees = [Tree(*pair, path) for path, pair in arguments.items()]
        self._arrays: dict[str, tuple[Tensor, Restore]] = {}
        self._output_spec = Scalars() if output is None else output
        self._grad = False
        slots = [slot for tree in self._trees for slot in tree.slots]
        _require_specs(slots, "to pass it through unchanged")
        for slot in slots:
            self._add_input(slot)
        self._check_plane(planar)
        self.rows = [leaf.rows for leaf in self.inputs]
        lazy = any(is_lazy(x) for m in sandbox.modules for x in m.parameters(recurse=False))
        with sandbox.discovering():
            for _ in range(1 + lazy):  # drawing the initial weights does not make a model random
                result = self._first_call(self.rows)
        self.random = sandbox.drew_random_numbers()
        results = Tree(result, self._output_spec, "output").slots
        _require_specs(results, "to leave it unchecked")
        for slot in results:
            self._add_output(slot)
        if not self.outputs:
            raise ValueError(
                f"There is nothing to check: the function returned a {type(result).__name__} with "
                "no array that has a spec. Return an array and describe it with output=."
            )
        self._check_plane(planar)
        paths = {leaf.path for leaf in self.leaves}
        self.foreign = any(
            slot.path in paths and not isinstance(slot.value, Tensor) for slot in slots + results
        )
        if not sandbox.called:  # a calculator may have answered from its cache
            with sandbox.discovering(), suppress(Exception):
                self._first_call(self._other_rows())

    def __call__(
        self,
        rows: Rows,
        element: Element | None = None,
        wide: Wide | None = None,
        watch: AbstractContextManager[Any] | None = None,
    ) -> Rows:
        """The output for ``rows``, moved first by ``element``."""
        with watch or nullcontext():
            try:
                result = self._call(rows, element, wide)
            except RuntimeError:
                if not (wide and wide.insist()):
                    raise
                result = self._call(rows, element, wide)
            found = {s.path: s.value for s in Tree(result, self._output_spec, "output").slots}
            return [a.layout.to_rows(to_tensor(found[a.path]).detach()) for a in self.outputs]

    def move(self, element: Element, rows: Rows) -> Rows:
        return [leaf.layout.act(element, x) for leaf, x in zip(self.inputs, rows, strict=True)]

    def flush(self) -> None:
        """Call the model on another input, since it may remember its answer for the last one."""
        with suppress(Exception):
            self._call(self._other_rows())

    def check_delivery(self, element: Element) -> None:
        """Refuse an object or an adapter that does not take the new values."""
        if not any(slot.in_object for tree in self._trees for slot in tree.slots):
            return
        given = self._fresh(self.rows, element, wide=False)
        built = self._build({path: x.clone() for path, x in given.items()})
        for value, (path, (_, specs)) in zip(built, self._arguments.items(), strict=True):
            for slot in Tree(value, specs, path).slots:
                if slot.path in given:
                    old = self._arrays[slot.path][0].detach()
                    moved = not torch.equal(given[slot.path], old)
                    if moved and torch.equal(to_tensor(slot.value).to(old), old):
                        raise ValueError(
                            f"{slot.path} keeps its old values when it is rebuilt with new ones. "
                            "Give an Adapter whose pack uses every array that it is passed."
                        )

    @property
    def leaves(self) -> list[Leaf]:
        return self.inputs + self.outputs

    @property
    def size(self) -> int:
        return sum(leaf.value.numel() for leaf in self.leaves)

    @property
    def has_grids(self) -> bool:
        return any(leaf.layout.grid_ndim for leaf in self.leaves)

    @property
    def custom(self) -> dict[str, CustomLayout]:
        """The user's own representations, which may know only the group under test."""
        return {a.path: a.layout for a in self.leaves if isinstance(a.layout, CustomLayout)}

    @property
    def has_positions(self) -> bool:
        return any(leaf.layout.affine for leaf in self.inputs)

    @property
    def planar(self) -> bool:
        return any(leaf.layout.planar or leaf.layout.grid_ndim == 2 for leaf in self.leaves)

    @property
    def dtype(self) -> torch.dtype:
        """The coarsest floating-point type that goes in or comes out."""
        dtypes = [leaf.value.real.dtype for leaf in self.leaves if leaf.is_real]
        return max(dtypes, key=lambda dtype: torch.finfo(dtype).eps, default=torch.float64)

    def _first_call(self, rows: Rows) -> Any:
        try:
            return self._call(rows)
        except (RuntimeError, AttributeError, TypeError):  # it may take gradients inside
            self._grad = True
        return self._call(rows)

    def _other_rows(self) -> Rows:
        return [x * 1.001 if a.is_real else x for a, x in zip(self.inputs, self.rows, strict=True)]

    def _call(self, rows: Rows, element: Element | None = None, wide: Wide | None = None) -> Any:
        self.calls += 1
        self.sandbox.reset()
        with torch.set_grad_enabled(self._grad):
            args, kwargs = self._build(self._fresh(rows, element, wide is not None))
            with self.sandbox.running(), wide.running() if wide else nullcontext():
                return self.fn(*args, **kwargs)

    def _fresh(self, rows: Rows, element: Element | None, wide: bool) -> dict[str, Tensor]:
        """Every array among the arguments, in memory that the model may write to."""
        moved = self.move(element, rows) if element else rows
        values = {path: (like, False) for path, (like, _) in self._arrays.items()}
        for leaf, original, x in zip(self.inputs, rows, moved, strict=True):
            if leaf.is_real or x is not original:  # large integers would not survive as rows
                values[leaf.path] = leaf.layout.from_rows(x), x is not original
        fresh = {}
        for path, (x, new) in values.items():
            like = self._arrays[path][0]
            dtype = torch.float64 if wide and like.is_floating_point() else like.dtype
            form = torch.contiguous_format if x.layout == torch.strided else torch.preserve_format
            copy = not (new and x.is_contiguous())
            fresh[path] = x.detach().to(dtype, copy=copy, memory_format=form)
        return fresh

    def _build(self, values: dict[str, Tensor]) -> list[Any]:
        def fill(slot: Slot) -> Any:
            known = slot.path in values
            return self._arrays[slot.path][1](values[slot.path]) if known else slot.value

        return [tree.build(fill) for tree in self._trees]

    def _add_input(self, slot: Slot) -> None:
        path, spec = slot.path, slot.spec
        if is_number(slot.value):
            if isinstance(spec, Spec) and slot.listed:
                _check_plain_number(slot.value, spec, path)
            return
        x = to_tensor(slot.value)
        if not is_real(x) and (spec is MISSING or not (slot.listed or isinstance(spec, Indices))):
            spec = Indices() if _names_indices(path) else Scalars()
        if isinstance(spec, Spec) or isinstance(slot.value, Tensor | np.ndarray):
            self._arrays[path] = x, restorer(slot.value)
        if isinstance(spec, Spec) and x.layout != torch.strided:
            raise ValueError(f"{path} is sparse. Pass it dense, or give it the spec None.")
        layout = spec.fit(x, path) if isinstance(spec, Spec) else None
        still = layout is None or bool(layout.scalar_columns.all())
        if still and not slot.listed and is_real(x) and x.shape[-1:] == (3,) and x.any():
            self.defaulted.append(path)
        if layout is None:
            self.passed_through += [path] if is_real(x) and slot.listed else []
            return
        check_finite(x, path)
        if not (is_real(x) or still):
            raise ValueError(
                f"{path} has dtype {x.dtype}, but rotated {layout.irreps} are not integers. "
                "Pass it as floating point."
            )
        self.inputs.append(Leaf(path, layout, x))

    def _add_output(self, slot: Slot) -> None:
        x = to_tensor(slot.value).detach()
        if isinstance(slot.spec, Spec) and (slot.listed or is_real(x)):
            self.outputs.append(Leaf(slot.path, slot.spec.fit(x, slot.path), x))
        elif (slot.listed or slot.spec is MISSING) and not (slot.in_object and not is_real(x)):
            self.unchecked.append(slot.path)

    def _check_plane(self, planar: bool) -> None:
        """Two components make a vector only where the group or a grid says so."""
        if not (planar or any(leaf.layout.grid_ndim == 2 for leaf in self.leaves)):
            for leaf in self.leaves:
                if leaf.layout.planar and leaf.layout.stored.dim != leaf.layout.irreps.dim:
                    raise mismatch(leaf.value, leaf.path, leaf.layout)


def _last_name(path: str) -> str:
    return re.findall(r"\w+", path)[-1]


def _names_indices(path: str) -> bool:
    return _last_name(path).endswith("edge_index") or _last_name(path) == "face"


def _check_plain_number(value: float, spec: Spec, path: str) -> None:
    if not spec.fit(to_tensor(value), path).scalar_columns.all():
        raise ValueError(f"{path} is the number {value}, which cannot be rotated. Pass a tensor.")


def _require_specs(slots: list[Slot], meaning: str) -> None:
    bare = [s for s in slots if s.spec is MISSING and not is_number(s.value)]
    arrays = [(slot, to_tensor(slot.value)) for slot in bare]
    missing = [(s.path, x) for s, x in arrays if is_real(x) and (not s.in_object or x.any())]
    if not missing:
        return
    (path, x), *rest = missing
    others = ", ".join(f"{path} {tuple(x.shape)}" for path, x in rest)
    raise ValueError(
        f"{path} is a floating-point tensor of shape {tuple(x.shape)} with no spec"
        f"{f', and so are {others}' * bool(rest)}. Say how it transforms with Points(), "
        f"Features(irreps) or Grid(irreps), or give None {meaning}. In a dict of specs, the key "
        "... gives the default for all keys that are not listed."
    )
