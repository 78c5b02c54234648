"""The parts of a sample that are computed from its points, and follow them."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, overload

import torch
from torch import Tensor

T = TypeVar("T")
Rule = Callable[[Tensor], dict[str, Any]]


class Derived:
    """The parts that ``rule`` gives for the points ``pos``, computed again when out of date.

    That is after ``pos`` was changed in place or began to require a gradient, and after a backward
    pass has used up their graph. ``parts`` are those for ``pos`` as it is, if they are known.
    """

    def __init__(self, rule: Rule, pos: Tensor, parts: dict[str, Any] | None = None) -> None:
        self.rule, self.pos = rule, pos
        if parts is None:
            self._compute()
        else:
            self.parts, self._seen, self._spent = parts, self._state(), list[bool]()

    def __getitem__(self, name: str) -> Any:
        version, tracked = self._seen
        now = self._state()
        if now[0] != version or self._spent or now[1] > tracked or tracked > self.pos.requires_grad:
            self._compute()
        return self.parts[name]

    def _state(self) -> tuple[int, bool]:
        version = 0 if self.pos.is_inference() else self.pos._version
        return version, self.pos.requires_grad and torch.is_grad_enabled()

    def _compute(self) -> None:
        spent: list[bool] = []  # a hook that held self would make a cycle that is never freed
        self.parts, self._seen, self._spent = self.rule(self.pos), self._state(), spent
        for part in self.parts.values():
            for x in part if isinstance(part, tuple) else [part]:
                if isinstance(x, Tensor) and x.grad_fn is not None:
                    x.register_hook(lambda _: spent.append(True))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._seen = self._state()[0], False  # a copy of a tensor counts its versions anew


class Part(Generic[T]):
    """A field of a sample that is read from its ``Derived``, unless the caller gave it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, sample: None, owner: type) -> None: ...
    @overload
    def __get__(self, sample: object, owner: type) -> T: ...
    def __get__(self, sample: Any, owner: type) -> Any:
        if sample is None:
            return None  # the field's default
        derived = sample._derived.get(self.name)
        return sample.__dict__[self.name] if derived is None else derived[self.name]

    def __set__(self, sample: object, value: T | None) -> None:
        sample.__dict__[self.name] = value
