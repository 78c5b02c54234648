"""The ways in."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ._examination import Examination
from ._groups import resolve
from ._report import Report
from ._sandbox import Sandbox
from ._subject import Subject
from ._trial import Precision, Trial

_collected: ContextVar[list[Report] | None] = ContextVar("collected", default=None)


def check_equivariance(
    fn: Callable[..., Any],
    args: Any = (),
    *,
    inputs: Any = (),
    output: Any,
    group: Any = "O3",
    kwargs: Mapping[str, Any] | None = None,
    kwarg_inputs: Mapping[str, Any] | None = None,
    samples: int = 24,
    seed: int = 0,
    tolerance: float | None = None,
    random_weights: bool = False,
    resample: bool = False,
    diagnose: bool = True,
) -> Report:
    r"""Test whether :math:`f(g x) = g f(x)` for the elements g of a group.

    Modules run in eval mode. They, the arguments and the random state are left as they were.

    Parameters
    ----------
    fn : callable
        A module or any function.
    args : tuple
        Its positional arguments, or the only one. Tuples, lists, dicts, dataclasses and PyTorch
        Geometric's ``Data`` may nest.
    inputs, output : specs
        Nested like the arguments and the result. None passes an argument through, and leaves one
        of several results unchecked. ``inputs`` may also be a dict by parameter name.
    group : str or FiniteGroup
        "O", "Oh", "SO3", "O3", "SE3", "E3", "translations", "permutations" or "shifts"; in a
        plane also "C4", "D4", "SO2", "O2", "SE2" or "E2". Join several with "+" or in a list.
    kwargs, kwarg_inputs : dict
        Keyword arguments and their specs.
    samples : int
        Random elements of a continuous group. A search for the worst one follows them.
    seed : int
        Fixes the elements, and the random numbers that the model draws.
    tolerance : float, optional
        A relative error to accept, for models that are only meant to be nearly equivariant.
    random_weights : bool
        Test a copy with every parameter perturbed, since zero initialisation hides faults.
    resample : bool
        Interpolate grids for elements that do not map cells onto cells.
    diagnose : bool
        After a failure, look for the culprit and for a smaller group that holds.

    Examples
    --------
    >>> from eqops.testing import Features, Points
    >>> pos = torch.randn(16, 3)
    >>> specs = {"inputs": Points(), "output": Features("1o")}
    >>> check_equivariance(lambda p: p - p.mean(0), pos, **specs, group="E3").passed
    True
    >>> report = check_equivariance(lambda p: (p - p.mean(0)).tanh(), pos, **specs, group="E3")
    >>> report.passed, report.holds
    (False, 'Oh')
    """
    if samples < 1:
        raise ValueError(f"samples={samples} tests nothing. Pass at least 1.")
    if tolerance is not None and not tolerance > 0:
        raise ValueError(f"tolerance={tolerance} is not a relative error. Pass a positive number.")
    arguments = _pair(fn, args, inputs, dict(kwargs or {}), dict(kwarg_inputs or {}))
    if isinstance(fn, nn.Module) and (random_weights or any(map(is_lazy, fn.parameters()))):
        fn = copy.deepcopy(fn)  # the first call would give a lazy module its weights for good
    planar = all(factor.planar for factor in resolve(group, planar=False))
    # Freeing one large block tells glibc to keep smaller ones, whose pages would else fault anew.
    torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")
    with Sandbox(fn, seed, random_weights) as sandbox:
        subject = Subject(fn, arguments, output, sandbox, planar)
        precision = Precision.of(subject.dtype)
        precision = replace(precision, floor=tolerance or precision.floor)
        trial = Trial(subject, subject.rows, torch.Generator().manual_seed(seed), precision)
        examination = Examination(trial, resolve(group, subject.planar), samples)
        report = examination.report(resample=resample, diagnose=diagnose)
    if (reports := _collected.get()) is not None:
        reports.append(report)
    return report


def assert_equivariant(fn: Callable[..., Any], args: Any = (), **options: Any) -> Report:
    """Run :func:`check_equivariance`, and raise AssertionError with the report unless it passes.

    With ``resample=True`` the verdict "approximate" is accepted too.

    Examples
    --------
    >>> assert_equivariant(torch.relu, torch.randn(8, 3), inputs="1o", output="1o", group="O")
    Traceback (most recent call last):
    AssertionError: FAILED: equivariance under O...
    """
    __tracebackhide__ = True
    report = check_equivariance(fn, args, **options)
    if report.verdict not in ("passed", "approximate"):
        raise AssertionError(str(report))
    return report


@contextmanager
def collect_reports() -> Iterator[list[Report]]:
    """Gather the report of every check that runs in this block.

    Examples
    --------
    >>> with collect_reports() as reports:
    ...     _ = assert_equivariant(torch.neg, torch.randn(8, 3), inputs="1o", output="1o")
    >>> [report.verdict for report in reports]
    ['passed']
    """
    reports: list[Report] = []
    token = _collected.set(reports)
    try:
        yield reports
    finally:
        _collected.reset(token)


def _pair(
    fn: Callable[..., Any], args: Any, inputs: Any, kwargs: dict[str, Any], specs: dict[str, Any]
) -> dict[str, tuple[Any, Any]]:
    """Put the arguments and their specs in one form, however they were spelled."""
    names = _parameters(fn)
    if isinstance(args, Mapping) and args and set(args) <= set(names):
        args, kwargs = (), {**args, **kwargs}
    several = type(args) is tuple or (type(args) is list and len(names) != 1)
    args = tuple(args) if several else (args,)
    if isinstance(inputs, Mapping) and set(inputs) <= {*names[: len(args)], *kwargs}:
        specs = {**{key: inputs[key] for key in inputs if key in kwargs}, **specs}
        inputs = {i: inputs[name] for i, name in enumerate(names[: len(args)]) if name in inputs}
    elif type(inputs) not in (tuple, list) or (len(args) == 1 and len(inputs) > 1):
        inputs = (inputs,)
    return {"args": (args, inputs), "kwargs": (kwargs, specs)}


def _parameters(fn: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(getattr(fn, "forward", fn)).parameters.values()
    except ValueError:  # built-in functions have no signature
        return []
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
