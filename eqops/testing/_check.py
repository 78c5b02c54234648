"""The two ways in."""

from typing import Any

import torch

from ._groups import resolve
from ._report import Block, Report
from ._sandbox import Sandbox
from ._subject import Subject
from ._trial import Trial


def check_equivariance(
    fn: Any,
    args: Any = (),
    *,
    inputs: Any = (),
    output: Any,
    group: Any = "O3",
    kwargs: Any = None,
    kwarg_inputs: Any = None,
    samples: int = 24,
    seed: int = 0,
) -> Report:
    """Test whether transforming the inputs of ``fn`` transforms its output."""
    args = args if isinstance(args, tuple) else (args,)
    inputs = inputs if type(inputs) in (tuple, list) else (inputs,)
    arguments = {"args": (args, inputs), "kwargs": (kwargs or {}, kwarg_inputs or {})}
    generator = torch.Generator().manual_seed(seed)
    with Sandbox(fn, seed) as sandbox:
        subject = Subject(fn, arguments, output, sandbox)
        factors = resolve(group, subject.planar)
        trial = Trial(subject, subject.rows, generator)
        elements = [g for f in factors for g in f.elements(subject, samples, generator)]
        worst = trial.calibrate(elements)
        errors = torch.stack([trial.errors[g] for g in elements]).amax(0)
        labels = [
            (leaf.path, str(ir), i)
            for leaf in subject.outputs
            for n, ir in leaf.layout.irreps
            for i in range(n)
        ]
        blocks = [
            Block(*label, e / s, a / s, "ok" if e <= a else "FAILS")
            for label, e, a, s in zip(
                labels, errors.tolist(), trial.allowance.tolist(), trial.scale.tolist(), strict=True
            )
        ]
        failed = trial.excess(worst) > 1 or not errors.isfinite().all()
        verdict = "failed" if failed else "inconclusive" if trial.idle.all() else "passed"
        return Report(
            verdict,
            " + ".join(f.name for f in factors),
            blocks,
            worst,
            notes=list(trial.raised.values())[:1],
        )


def assert_equivariant(fn: Any, args: Any = (), **options: Any) -> Report:
    """Run :func:`check_equivariance`, and raise AssertionError unless it passes."""
    __tracebackhide__ = True
    report = check_equivariance(fn, args, **options)
    if not report.passed:
        raise AssertionError(str(report))
    return report
