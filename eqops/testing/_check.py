"""The entry points of the tester."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ._calls.sandbox import Sandbox
from ._calls.subject import Subject
from ._errors.trial import Precision, Trial
from ._examination import Examination
from ._groups import resolve
from ._hidden import find_hidden_faults
from ._report import Report

_collected: ContextVar[list[Report] | None] = ContextVar("collected", default=None)


def check_equivariance(
    fn: Callable[..., Any],
    args: Any = (),
    *,
    inputs: Any = (),
    output: Any,
    group: Any = None,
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

    Modules run in eval mode. One that passes is also tried in training mode and with larger
    weights. Modules, arguments and the random state are left as they were.

    Parameters
    ----------
    fn : callable
        A module or any function.
    args : tuple
        Its positional arguments, or the only one: arrays of any library, in containers and plain
        objects.
    inputs, output : specs
        Nested like the arguments and the result. None passes an argument through, and leaves one
        of several results unchecked. A dict names keys, attributes or parameters, and its key
        ``...`` gives the default for the rest.
    group : str or FiniteGroup
        "O3" by default. Also "SO3", "SE3", "E3", "O", "Oh", "translations", "permutations" or
        "shifts"; about z "C6", "D6" or another order, "SO2", "O2", "SE2" or "E2"; about another
        axis as in "SO2 about x". Join several with "+" or in a list.
    kwargs, kwarg_inputs : dict
        Keyword arguments and their specs.
    samples : int
        Random elements of a continuous group. A search for the worst one follows them.
    seed : int
        Fixes the elements, and the random numbers that the model draws.
    tolerance : float, optional
        The largest relative error to accept, whatever its cause.
    random_weights : bool
        Test a copy with every parameter perturbed, since zero initialisation hides faults.
    resample : bool
        Interpolate grids for elements that do not map cells onto cells.
    diagnose : bool
        After a failure, look for the module that causes it and for a subgroup that holds. This
        takes a few hundred more calls of the model.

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
    if not callable(fn) or (isinstance(fn, type) and issubclass(fn, nn.Module)):
        raise TypeError(f"fn must be a function or an instance of a module, not {fn!r:.60}.")
    if not isinstance(samples, Integral) or samples < 1:
        raise ValueError(f"samples={samples} is not a count of elements. Pass an integer above 0.")
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise ValueError(f"tolerance={tolerance} is not a relative error. Pass a positive number.")
    arguments = _pair(fn, args, inputs, dict(kwargs or {}), dict(kwarg_inputs or {}))
    if isinstance(fn, nn.Module) and (random_weights or any(map(is_lazy, fn.parameters()))):
        fn = copy.deepcopy(fn)  # the first call would give a lazy module its weights for good
    named = "O3" if group is None else group
    with Sandbox(fn, seed, random_weights) as sandbox:
        planar = all(factor.planar for factor in resolve(named, planar=False))
        subject = Subject(fn, arguments, output, sandbox, planar)
        precision = Precision.of(subject.dtype, tolerance)
        trial = Trial(subject, subject.rows, torch.Generator().manual_seed(seed), precision)
        examination = Examination(trial, resolve(named, subject.planar), samples)
        report = examination.report(resample=resample, diagnose=diagnose)
        if report.passed and sandbox.called:
            report = find_hidden_faults(examination, report, diagnose)
    report.calls = subject.calls
    if group is None and subject.has_positions:
        report.notes.append(
            'The default group, O3, has no translations. To test them too, pass group="E3".'
        )
    elif not subject.has_positions and any(factor.translates for factor in examination.factors):
        report.notes.append("No input is Points(), so nothing was translated.")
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
    """Put the arguments and their specs in one form, however they were given."""
    names = _parameters(fn)
    if isinstance(args, Mapping) and args and set(args) <= set(names):
        args, kwargs = (), {**args, **kwargs}
    several = type(args) is tuple or (type(args) is list and len(names) != 1)
    args = tuple(args) if several else (args,)
    if isinstance(inputs, Mapping) and set(inputs) <= {*names[: len(args)], *kwargs, ...}:
        rest: dict[Any, Any] = {...: inputs[...]} if ... in inputs else {}
        specs = {**rest, **{key: inputs[key] for key in inputs if key in kwargs}, **specs}
        inputs = {i: inputs[name] for i, name in enumerate(names[: len(args)]) if name in inputs}
        inputs |= rest
    elif type(inputs) not in (tuple, list) or (len(args) == 1 and len(inputs) > 1):
        inputs = (inputs,)
    return {"args": (args, inputs), "kwargs": (kwargs, specs)}


def _parameters(fn: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(getattr(fn, "forward", fn)).parameters.values()
    except ValueError:  # built-in functions have no signature
        return []
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
