"""Faults that a passing check can miss, because of eval mode or small initial weights."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import torch
from torch import Tensor

from ._calls.sandbox import Weigh
from ._diagnosis.culprit import name_culprit
from ._errors.judgement import Judgement, NoFloat64, beyond_rounding, judge, summary, widened
from ._errors.randomness import SmoothDropout, differs_in_distribution
from ._examination import Examination
from ._report import Report

_GAINS = (2, 6)
_GROSS = 1e-4  # a relative error that no rounding and no small regulariser accounts for
_FAINT = 1e-6  # above this, a passing error is worth two calls in float64
_SMALL = 2**16  # values in and out, up to which those calls are cheap


def find_hidden_faults(examination: Examination, report: Report, diagnose: bool) -> Report:
    """A failed report for a hidden fault, or else ``report``, perhaps with more notes."""
    search = _Search(examination, report, diagnose)
    found = search.in_training_mode()
    if examination.trial.precision.ceiling is None:  # else the user has said what is acceptable
        for way in (search.with_larger_weights, search.inside):
            found = way() if found is None else found
    if found is None:
        search.with_zero_weights_set()
    examination.subject.flush()
    return report if found is None else found


class _Search:
    def __init__(self, examination: Examination, report: Report, diagnose: bool) -> None:
        self.examination, self.report, self.diagnose = examination, report, diagnose
        self.trial, self.subject = examination.trial, examination.subject
        self.sandbox, self.probes = self.subject.sandbox, examination.probes

    def in_training_mode(self) -> Report | None:
        dropout = SmoothDropout()
        try:
            with self.sandbox.varied(training=True):
                if not self._suspicious():
                    return None
                with self._within(dropout):
                    found = self._examine() if self._suspicious() else None
                    if found is not None and self._is_only_noise(found):
                        return None
        except Exception as error:
            self.report.notes.append(f"Training mode was not checked: it raised {summary(error)}.")
            return None
        if found is None:
            return None
        if not self.sandbox.training:
            where = f" at {found.culprit}" if found.culprit else ""
            self.report.notes.append(
                f"The model is in eval mode. In training mode it fails{where}, with an error of "
                f"{found.error:.1e}."
            )
            return None
        smooth = " Dropout was replaced by a smooth gain on the same entries." * dropout.used
        found.notes.insert(
            0,
            "The model was given in training mode, and fails only there. To test eval mode alone, "
            f"call model.eval() first.{smooth}",
        )
        return found

    def with_larger_weights(self) -> Report | None:
        if not any(True for module in self.sandbox.modules for _ in module.parameters(False)):
            return None
        for gain in _GAINS:
            larger = partial(self.sandbox.varied, partial(_amplify, gain=gain))
            with suppress(Exception):  # these weights are outside the model's domain
                with larger():
                    gross = self._suspicious(_GROSS / 3) and self._stands_out()
                # A model that is equivariant by the very values of its weights must not fail.
                if not gross or (error := self._error_in_float64()) < 1e-13:
                    continue
                with larger():
                    found = self._examine()
                if found is not None:
                    found.notes.insert(
                        0,
                        f"Small weights hide this fault: as given, the error is {error:.1e}. The "
                        f"table is for weights at least {gain} times as large.",
                    )
                    return found
        return None

    def inside(self) -> Report | None:
        """A layer that is grossly wrong, behind a small factor that is no weight."""
        trial, worst = self.trial, self.report.worst
        if not _FAINT < self.report.error <= trial.precision.floor or self.subject.size > _SMALL:
            return None
        try:
            wide = widened(trial)
            errors = wide.measure(worst)
            real = (errors > _FAINT / 2 * wide.scale) & errors.isfinite() & ~trial.idle
            if not real.any() or not (real := real & beyond_rounding(trial, wide, worst)).any():
                return None
        except NoFloat64:
            return None
        errors = trial.measure_all(self.examination.tried).amax(0)
        allowed = (errors / 100).where(real, errors.maximum(trial.allowance))
        judgement = Judgement(trial, worst, errors, allowed)
        found = self.examination.describe(judgement, "failed")
        source = name_culprit(found, judgement, wide)
        if source < 100 * _GROSS:
            return None
        found.notes.insert(
            0,
            "The error in the output is small, but it is not rounding: it remains in float64, and "
            f"is {source:.1e} where it starts.",
        )
        return found

    def with_zero_weights_set(self) -> None:
        """The function as given is equivariant, so this is only a note."""
        weights = [item for m in self.sandbox.modules for item in m.named_parameters(recurse=False)]
        if any(_is_switched_off(x, name) for name, x in weights):
            with suppress(Exception), self.sandbox.varied(_switch_on(self.trial.generator)):
                if self._suspicious(_GROSS / 3) and self._stands_out():
                    self.report.notes.append(
                        "Some weights are zero. With other values the model is not equivariant. "
                        "Pass random_weights=True to see where."
                    )

    def _suspicious(self, least: float = 0) -> bool:
        """Whether the probes show an error that deserves a closer look."""
        given = self.trial
        moved = [given.run(given.rows, g, keep=True) for g in self.probes]
        base = given.run(given.rows, keep=True)
        signal = given.spread(base).maximum(given.signal)
        limit = max(3 * given.precision.floor, least) * signal
        limit = limit.maximum(16 * given.precision.eps * given.peak(base))
        pairs = zip(self.probes, moved, strict=True)
        errors = torch.stack([given.distance(y, given.act(g, base)) for g, y in pairs])
        return bool(((errors > limit + 4 * given.measure_all(self.probes)) & ~given.idle).any())

    def _stands_out(self) -> bool:
        """Whether the error is far above the rounding noise, which large weights amplify too."""
        trial = self.trial.at(self.trial.rows)
        judgement = judge(trial, self.probes)
        gross = judgement.errors > (_GROSS * trial.scale).maximum(3 * judgement.allowed)
        if not (gross.any() and judgement.errors.isfinite().all()):
            return False
        with suppress(NoFloat64):  # a tie that rounding broke is gone in float64
            gross &= widened(trial).measure(judgement.worst) > judgement.errors / 10
        return bool(gross.any())

    def _error_in_float64(self) -> float:
        self.subject.flush()
        try:
            wide = widened(self.trial)
        except NoFloat64:
            return self.report.error
        return (wide.measure_all(self.probes) / wide.scale).max().item()

    def _is_only_noise(self, found: Report) -> bool:
        """Random numbers do not rotate with the input, so only their distribution can be judged."""
        if differs_in_distribution(self.trial.at(self.trial.rows), found.worst) is not False:
            return False
        self.report.notes.append(
            "In training mode the model draws random numbers. The means and variances of its "
            "outputs are consistent with equivariance."
        )
        return True

    def _examine(self) -> Report | None:
        given, trial = self.examination, self.trial.at(self.trial.rows)
        report = Examination(trial, given.factors, given.samples).report(diagnose=self.diagnose)
        return report if report.verdict == "failed" else None

    @contextmanager
    def _within(self, mode: SmoothDropout) -> Iterator[None]:
        fn = self.subject.fn
        self.subject.fn = partial(mode.call, fn)
        try:
            yield
        finally:
            self.subject.fn = fn


def _usual_size(x: Tensor) -> float:
    return 0.3 * (x.numel() / len(x) if x.ndim > 1 else 1) ** -0.5


def _amplify(x: Tensor, name: str, gain: float) -> Tensor:
    """Scaling keeps linear relations between entries, such as the symmetry of a kernel."""
    size = x.abs().mean().item()
    return x * (gain * max(1, _usual_size(x) / size)) if size else x


def _is_switched_off(x: Tensor, name: str) -> bool:
    return "bias" not in name and x.numel() > 0 and not x.any()


def _switch_on(generator: torch.Generator) -> Weigh:
    def weigh(x: Tensor, name: str) -> Tensor:
        if not _is_switched_off(x, name):
            return x
        return _usual_size(x) * torch.randn(x.shape, generator=generator).to(x)

    return weigh
