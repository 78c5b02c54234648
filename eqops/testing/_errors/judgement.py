"""From measured errors to a verdict."""

from collections import Counter
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from .._calls.wide import Wide
from .._element import Element
from .probes import directions, displace
from .trial import Precision, Trial

_WIDE_LIMIT = 2**22  # values in and out, past which a run in float64 may not fit in memory
_ROUNDING_LIMIT = 0.03  # a larger error is a fault, such as a tie, whatever its cause


@dataclass
class Judgement:
    """``errors`` and ``allowed`` are absolute, with one entry for each output channel."""

    trial: Trial
    worst: Element
    errors: Tensor
    allowed: Tensor
    notes: list[str] = field(default_factory=list)
    doubtful: bool = False
    only_rounding: bool = False  # it fails a stated tolerance, but has no fault

    @property
    def failing(self) -> Tensor:
        return (self.errors > self.allowed) | ~self.errors.isfinite()

    @property
    def failed(self) -> bool:
        return bool(self.failing.any())

    @property
    def error(self) -> float:
        return (self.errors / self.trial.scale).max().item()

    def cap(self) -> None:
        """A stated tolerance is a ceiling, whatever explains the error."""
        if (tolerance := self.trial.precision.ceiling) is not None:
            self.allowed = self.allowed.minimum(tolerance * self.trial.scale)


class NoFloat64(Exception):
    """The model cannot be run in float64. The message says why."""


def judge(trial: Trial, elements: list[Element]) -> Judgement:
    """Compare errors with noise, and where that leaves doubt, repeat them in float64."""
    worst = trial.calibrate(elements)
    errors = trial.measure_all(elements).amax(0)
    judgement = Judgement(trial, worst, errors, trial.allowance)
    if worst in trial.raised:
        judgement.notes.append(f"On the transformed input the model raised {trial.raised[worst]}")
    elif not errors.isfinite().all():
        judgement.notes.append("The output has NaN or infinite values.")
    elif not trial.wide:
        try:
            _doubt(judgement, _repeat_in_float64(judgement, elements))
        except NoFloat64 as reason:
            judgement.notes.append(f"The check could not be repeated in float64: {reason}.")
            _allow_for_float32(judgement, elements)
            _doubt(judgement, judgement)
    return judgement


def apply_tolerance(judgement: Judgement, elements: list[Element]) -> None:
    failed = judgement.failed
    judgement.cap()
    if judgement.failed and not failed:
        trial = judgement.trial
        judgement.only_rounding = True
        judgement.worst = elements[(trial.measure_all(elements) / trial.scale).amax(1).argmax()]
        judgement.notes.append("Rounding explains this error, but it exceeds the stated tolerance.")


def widened(trial: Trial, *, jitter: bool = False) -> Trial:
    """The same trial in float64."""
    subject = trial.subject
    if subject.size > _WIDE_LIMIT:
        raise NoFloat64(f"more than {_WIDE_LIMIT:,} values go in and out")
    floor = trial.precision.ceiling or min(trial.precision.floor, 1e-5)
    precision = replace(Precision.of(torch.float64), floor=floor)
    wide = Wide(subject.sandbox.modules, jitter=jitter)
    if subject.foreign:
        subject.flush()
    try:
        result = Trial(subject, trial.rows, trial.generator, precision, wide)
    except Exception as error:  # an operator or a check in the model insists on its own dtype
        raise NoFloat64(f"the model raised {summary(error)}") from error
    if not result.magnitude.isfinite().all():
        raise NoFloat64("the output is then NaN or infinite")
    if (result.idle & ~trial.idle).any():  # writes to a narrow tensor outside the call are lost
        raise NoFloat64("the output is then constant")
    if (subject.foreign or wide.escaped) and _still_rounds(result):
        raise NoFloat64("the model computes in lower precision outside PyTorch")
    return result


def beyond_rounding(trial: Trial, wide: Trial, element: Element) -> Tensor:
    """The channels whose error in float64 is not that of constants rounded to float32."""
    return widened(trial, jitter=True).measure(element) < 2 * wide.measure(element)


def _still_rounds(wide: Trial) -> bool:
    """Whether a change far below float32's last place leaves some non-constant output as it was."""
    changes = directions(wide.subject, wide.rows, wide.generator)
    try:
        outputs = wide.run(displace(wide.rows, changes, 1e-12))
        moved = wide.distance(outputs, wide.base)
    except Exception:
        return True
    lost = (moved == 0) | (moved > 1e-8 * wide.scale)
    return bool((lost & (wide.signal > 1e-3 * wide.magnitude) & ~wide.idle).any())


def summary(error: Exception) -> str:
    """The last line, since TorchScript puts its traceback first."""
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[-1][:200].rstrip('.')}"


def _repeat_in_float64(judgement: Judgement, elements: list[Element]) -> Judgement:
    """Amend ``judgement``, and return the more precise of the two."""
    trial, errors = judgement.trial, judgement.errors
    double = trial.subject.dtype == torch.float64
    if judgement.failed:
        worth_it = bool((errors / trial.scale)[judgement.failing].max() <= _ROUNDING_LIMIT)
    else:
        blur = errors.maximum(trial.quantum * ~trial.idle)
        visible = max(1e-4, trial.precision.floor) * trial.signal
        worth_it = not double and bool((blur > visible).any())
    if not worth_it:
        return judgement
    wide, elements = widened(trial), _telling(trial, elements)
    mode = wide.wide
    assert mode is not None
    if double and not (mode.narrow or mode.symbols or mode.converted):
        return judgement
    # The worst element often settles the matter alone.
    second = judge(wide, [judgement.worst])
    if not (second.failed and judgement.failed):
        second = judge(wide, elements)
    if wide.raised:
        raise NoFloat64(f"the model raised {next(iter(wide.raised.values()))[:200]}")
    real = second.failing
    if real.any() and (not double or mode.narrow or mode.converted):
        real = real & beyond_rounding(trial, wide, second.worst)
        if judgement.failed and not real.any():  # the other elements have not been tried yet
            second = judge(wide, elements)
            real = second.failing & beyond_rounding(trial, wide, second.worst)
    if real.any() and not judgement.failed:
        judgement.worst = second.worst
        judgement.errors = second.errors.where(real, errors)
        judgement.allowed = second.allowed.where(real, judgement.allowed)
        judgement.notes.append("Rounding noise hides this error, so it was measured in float64.")
    elif not real.any() and judgement.failed:
        judgement.allowed = judgement.allowed.maximum(errors)
        judgement.notes.append(_explain_rounding(mode, second, double))
    return second


def _telling(trial: Trial, elements: list[Element]) -> list[Element]:
    """Calls in float64 are slow, so take the worst of each kind, and for each failing channel."""
    errors = trial.measure_all(elements)
    chosen = errors.argmax(0)[errors.amax(0) > trial.allowance].unique()[:8].tolist()
    counts: Counter[tuple[bool, ...]] = Counter()
    for i in trial.excess(elements).argsort(descending=True).tolist():
        g = elements[i]
        kind = g.reorients, g.keeps_grids, g.mirrors, g.translation is None, bool(g.orders)
        counts[kind] += 1
        chosen += [i] * (counts[kind] <= (8 if g.reorients and trial.subject.has_grids else 2))
    return [elements[i] for i in dict.fromkeys(chosen)]


def _allow_for_float32(judgement: Judgement, elements: list[Element]) -> None:
    """Steps made for float64 are too short to show the noise of a float32 core."""
    trial = judgement.trial
    slight = (judgement.errors <= 1e-4 * trial.magnitude)[judgement.failing].all()
    if not (judgement.failed and slight) or trial.subject.dtype != torch.float64:
        return
    precision = replace(trial.precision, step=Precision.of(torch.float32).step)
    coarse = Trial(trial.subject, trial.rows, trial.generator, precision)
    coarse.errors = trial.errors
    coarse.calibrate(elements)
    if (judgement.errors <= judgement.allowed.maximum(coarse.noise)).all():
        judgement.allowed = judgement.allowed.maximum(coarse.noise)
        judgement.notes.append("The error is within the noise of a float32 step inside the model.")


def _explain_rounding(wide: Wide, second: Judgement, double: bool) -> str:
    remedy = "For float64 accuracy, build the model under torch.set_default_dtype(torch.float64)."
    if double and not wide.narrow and second.failed:
        return f"The error comes from constants that were built in float32. {remedy}"
    if double and not wide.narrow:
        return (
            "The error comes from 3j symbols that e3nn built in float32: with exact ones it is "
            f"{second.error:.1e}. {remedy}"
        )
    coarsest = max(wide.narrow, key=lambda dtype: torch.finfo(dtype).eps, default=None)
    cause = f"rounding to {coarsest}" if coarsest else "rounding"
    return (
        f"The error is {cause} inside the model: with every step in float64 it is "
        f"{second.error:.1e}."
    )


def _doubt(judgement: Judgement, sharpest: Judgement) -> None:
    """Noise proves nothing if it rivals the signal, or for a zero, the other channels' signal."""
    trial = sharpest.trial
    if judgement.failed or trial.idle.all():
        return
    scale = trial.scale.where(~trial.idle, trial.scale[~trial.idle].max())
    blur = sharpest.errors.maximum(trial.quantum * ~trial.idle) / scale
    limit = 1e-3 if trial.precision.eps < 1e-10 else _ROUNDING_LIMIT
    if blur.max() > max(limit, 30 * trial.precision.floor):
        judgement.doubtful = True
        judgement.notes.append("The model's rounding noise is large enough to hide a fault.")
