"""From measured errors to a verdict."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ._element import Element
from ._trial import Precision, Trial
from ._wide import Wide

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

    @property
    def failing(self) -> Tensor:
        return (self.errors > self.allowed) | ~self.errors.isfinite()

    @property
    def failed(self) -> bool:
        return bool(self.failing.any())

    @property
    def error(self) -> float:
        return (self.errors / self.trial.scale).max().item()


def judge(trial: Trial, elements: list[Element]) -> Judgement:
    """Compare errors with noise, and where that leaves doubt, ask again in float64."""
    worst = trial.calibrate(elements)
    errors = torch.stack([trial.errors[element] for element in elements]).amax(0)
    judgement = Judgement(trial, worst, errors, trial.allowance)
    if worst in trial.raised:
        judgement.notes.append(f"The transformed input gave {trial.raised[worst]}")
    elif not errors.isfinite().all():
        judgement.notes.append("The output has NaN or infinite values.")
    elif not trial.wide:
        _ask_in_float64(judgement, elements)
    return judgement


def widened(trial: Trial, *, jitter: bool = False) -> Trial | None:
    """The same trial in float64, if the model can run that way."""
    subject = trial.subject
    if sum(leaf.value.numel() for leaf in subject.leaves) > _WIDE_LIMIT:
        return None
    usual = Precision.of(subject.dtype).floor
    floor = min(usual, 1e-5) if trial.precision.floor == usual else trial.precision.floor
    precision = replace(Precision.of(torch.float64), floor=floor)
    wide = Wide(subject.sandbox.modules, jitter=jitter)
    try:
        result = Trial(subject, trial.rows, trial.generator, precision, wide)
    except Exception:  # an operator or a check in the model insists on its own dtype
        return None
    # Writes to a narrow tensor outside the call are lost, and the output then stands still.
    lost = not result.magnitude.isfinite().all() or (result.idle & ~trial.idle).any()
    return None if lost else result


def _ask_in_float64(judgement: Judgement, elements: list[Element]) -> None:
    trial, errors = judgement.trial, judgement.errors
    double = trial.subject.dtype == torch.float64
    if judgement.failed:
        worth_asking = bool((errors / trial.scale)[judgement.failing].max() <= _ROUNDING_LIMIT)
    else:
        blur = errors.maximum(trial.quantum * ~trial.idle)
        worth_asking = not double and bool(
            (blur > max(1e-4, trial.precision.floor) * trial.signal).any()
        )
    wide = widened(trial) if worth_asking else None
    if not wide or not wide.wide or (double and not (wide.wide.narrow or wide.wide.symbols)):
        _doubt(judgement, judgement)
        return
    # The worst element often settles the matter alone.
    second = judge(wide, [judgement.worst])
    if not (second.failed and judgement.failed):
        second = judge(wide, elements)
    if wide.raised:
        _doubt(judgement, judgement)
        return
    real = second.failing
    if real.any() and not double and (rough := widened(trial, jitter=True)):
        real = real & (rough.measure(second.worst) < 2 * wide.measure(second.worst))
    if real.any() and not judgement.failed:
        judgement.worst = second.worst
        judgement.errors = second.errors.where(real, errors)
        judgement.allowed = second.allowed.where(real, judgement.allowed)
        judgement.notes.append("Rounding noise covers this fault. It was measured in float64.")
    elif not real.any() and judgement.failed:
        judgement.allowed = judgement.allowed.maximum(errors)
        judgement.notes.append(_explain_rounding(wide.wide, second.error, double))
    _doubt(judgement, second)


def _explain_rounding(wide: Wide, error: float, double: bool) -> str:
    if double and wide.symbols and not wide.narrow:
        return (
            "The error comes from 3j symbols that e3nn built in float32: with exact ones it is "
            f"{error:.1e}. For float64 accuracy, build the model under "
            "torch.set_default_dtype(torch.float64)."
        )
    coarsest = max(wide.narrow, key=lambda dtype: torch.finfo(dtype).eps, default=None)
    cause = f"rounding to {coarsest}" if coarsest else "rounding"
    return f"The error is {cause} inside the model: with every step in float64 it is {error:.1e}."


def _doubt(judgement: Judgement, sharpest: Judgement) -> None:
    """Noise proves nothing if it rivals the signal, or for a zero, the other channels' signal."""
    trial = sharpest.trial
    if judgement.failed or trial.idle.all():
        return
    scale = trial.scale.where(~trial.idle, trial.scale[~trial.idle].max())
    blur = sharpest.errors.maximum(trial.quantum * ~trial.idle) / scale
    limit = max(
        1e-3 if trial.precision.eps < 1e-10 else _ROUNDING_LIMIT, 30 * trial.precision.floor
    )
    if blur.max() > limit:
        judgement.doubtful = True
        judgement.notes.append("The model's rounding noise is so large that it could hide a fault.")
