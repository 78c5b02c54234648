"""The callable under test, as a function from rows to rows."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._checks import check_finite
from ._element import Element
from ._layout import Layout
from ._sandbox import Sandbox
from ._specs import Indices, Scalars, Spec, mismatch
from ._tree import MISSING, is_array, walk
from ._wide import EagerMode, Wide

Rows = list[Tensor]


@dataclass(frozen=True)
class Leaf:
    """A tensor that has a spec, with the value that it had in the first call."""

    path: str
    layout: Layout
    value: Tensor

    @property
    def is_real(self) -> bool:
        return self.value.is_floating_point() or self.value.is_complex()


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
        self.inputs: list[Leaf] = []
        self.outputs: list[Leaf] = []
        self._arguments = arguments
        self._output_spec = Scalars() if output is None else output
        self._grad = False
        for path, (values, specs) in arguments.items():
            walk(values, specs, path, self._add_input)
        self._check_plane(planar)
        self.rows = [leaf.layout.to_rows(leaf.value.detach()) for leaf in self.inputs]
        with sandbox.discovering():
            result = self._first_call()
        self.random = sandbox.drew_random_numbers()
        walk(result, self._output_spec, "output", self._add_output)
        if not self.outputs:
            raise ValueError(
                f"The function returned {type(result).__name__} with no tensor that has a spec, "
                "so there is nothing to check. Return a tensor and describe it with output=."
            )
        self._check_plane(planar)

    def __call__(
        self,
        rows: Rows,
        element: Element | None = None,
        wide: Wide | None = None,
        watch: EagerMode | None = None,
    ) -> Rows:
        """The output for ``rows``, moved first by ``element``."""
        found: dict[str, Any] = {}
        with watch or nullcontext():
            result = self._call(rows, element, wide)
            walk(result, self._output_spec, "output", lambda x, _, path: found.setdefault(path, x))
            return [a.layout.to_rows(_tensor(found[a.path]).detach()) for a in self.outputs]

    def move(self, element: Element, rows: Rows) -> Rows:
        return [leaf.layout.act(element, x) for leaf, x in zip(self.inputs, rows, strict=True)]

    @property
    def leaves(self) -> list[Leaf]:
        return self.inputs + self.outputs

    @property
    def has_grids(self) -> bool:
        return any(leaf.layout.grid_ndim for leaf in self.leaves)

    @property
    def planar(self) -> bool:
        return any(leaf.layout.planar or leaf.layout.grid_ndim == 2 for leaf in self.leaves)

    @property
    def dtype(self) -> torch.dtype:
        """The coarsest floating-point type that goes in or comes out."""
        dtypes = [leaf.value.real.dtype for leaf in self.leaves if leaf.is_real]
        return max(dtypes, key=lambda dtype: torch.finfo(dtype).eps, default=torch.float64)

    def _first_call(self) -> Any:
        try:
            return self._call(self.rows)
        except (RuntimeError, AttributeError, TypeError):  # it may take gradients inside
            self._grad = True
        return self._call(self.rows)

    def _call(self, rows: Rows, element: Element | None = None, wide: Wide | None = None) -> Any:
        moved = self.move(element, rows) if element else rows
        parts = list(zip(self.inputs, rows, moved, strict=True))
        typed = {leaf.path: leaf.layout.from_rows(x) for leaf, _, x in parts}
        new = {leaf.path for leaf, original, x in parts if x is not original}

        def fresh(value: Any, _: Any, path: str) -> Any:
            if not is_array(value):
                return value
            like = _tensor(value)
            x = typed.get(path, like).detach()
            dtype = torch.float64 if wide and like.is_floating_point() else like.dtype
            form = torch.contiguous_format if x.layout == torch.strided else torch.preserve_format
            x = x.to(dtype, copy=not (path in new and x.is_contiguous()), memory_format=form)
            if isinstance(value, np.ndarray):
                return x.numpy()
            x.requires_grad_(like.requires_grad)
            return x if like.is_leaf else x.clone()

        self.calls += 1
        self.sandbox.reset()
        with torch.set_grad_enabled(self._grad):
            args, kwargs = (walk(*pair, path, fresh) for path, pair in self._arguments.items())
            with wide or nullcontext():
                return self.fn(*args, **kwargs)

    def _add_input(self, value: Any, spec: Any, path: str) -> Any:
        if not is_array(value):
            if isinstance(spec, Spec) and isinstance(value, float | int):
                _check_plain_number(value, spec, path)
            return value
        x = _tensor(value)
        real = x.is_floating_point() or x.is_complex()
        if spec is MISSING:
            if real:
                raise _no_spec(x, path, "to pass it through unchanged")
            spec = Indices() if path.endswith(("edge_index']", "'face']")) else Scalars()
        if spec is None:
            self.passed_through += [path] if real else []
            return value
        check_finite(x, path)
        leaf = Leaf(path, spec.fit(x, path), x)
        if not real and not leaf.layout.scalar_columns.all():
            raise ValueError(
                f"{path} has dtype {x.dtype}, which cannot hold turned {leaf.layout.irreps}. "
                "Pass it as floating point."
            )
        self.inputs.append(leaf)
        return value

    def _add_output(self, value: Any, spec: Any, path: str) -> Any:
        if is_array(value) or (
            isinstance(spec, Spec) and isinstance(value, float | int | np.number)
        ):
            x = _tensor(value).detach()
            if isinstance(spec, Spec):
                self.outputs.append(Leaf(path, spec.fit(x, path), x))
            elif spec is MISSING and x.is_floating_point():
                raise _no_spec(x, path, "to leave it unchecked")
            else:
                self.unchecked.append(path)
        return value

    def _check_plane(self, planar: bool) -> None:
        """Two components make a vector only where the group or a grid says so."""
        if not (planar or any(leaf.layout.grid_ndim == 2 for leaf in self.leaves)):
            for leaf in self.leaves:
                if leaf.layout.planar:
                    raise mismatch(leaf.value, leaf.path, leaf.layout)


def _tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.from_numpy(np.array(value, order="C"))


def _check_plain_number(value: float, spec: Spec, path: str) -> None:
    if not spec.fit(_tensor(value), path).scalar_columns.all():
        raise ValueError(f"{path} is the number {value}, which cannot be turned. Pass a tensor.")


def _no_spec(x: Tensor, path: str, meaning: str) -> ValueError:
    return ValueError(
        f"{path} is a floating-point tensor of shape {tuple(x.shape)} with no spec. Say how it "
        f"transforms with Points(), Features(irreps) or Grid(irreps), or give None {meaning}."
    )
