"""Following a failure back through the model to the module where it starts."""

import math
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from .._element import Element
from .._errors.judgement import Judgement, NoFloat64, judge, summary, widened
from .._errors.trial import Trial
from .._report import Layer, Report
from .evidence import RESULT, Evidence
from .explain import Explainer, State
from .replay import wrong_input
from .trace import Key, held

_MOST_BYPASSES = 64
_SLIGHT = 0.05  # no one designs a change of basis this close to a rotation


class _NoCulprit(Exception):
    """No single module causes the failure. The message says why."""


def name_culprit(report: Report, judgement: Judgement, wide: Trial | None = None) -> float:
    """Add the culprit, or why there is none, and each module's error to a failed report.

    Returns the error of the tensor where the fault starts, or zero if that is unknown.
    """
    search = None
    try:
        search = _prepare(report, judgement, wide)
        report.layers = search.layers()
        report.culprit, report.inferred = search.culprit()
    except _NoCulprit as reason:
        report.notes.append(f"No culprit was found: {reason}.")
    except Exception as error:  # the verdict stands without a diagnosis
        report.notes.append(f"No culprit was found: tracing raised {summary(error)}.")
    return search.error_at_source if search else 0


def _prepare(report: Report, judgement: Judgement, wide: Trial | None) -> "_Search":
    trial, delicate = judgement.trial, False
    if judgement.worst in trial.raised:
        raise _NoCulprit("the model raised an exception")
    if judgement.only_rounding:
        raise _NoCulprit("rounding errors come from every layer")
    if wide is None:
        with suppress(NoFloat64):
            wide = widened(trial)
            delicate = not judge(wide, [judgement.worst]).failed
    if delicate:
        report.notes.append("This passes in float64: the model amplifies rounding or breaks a tie.")
    names = _visible(trial.subject.sandbox.names())
    if not any(names.values()):
        raise _NoCulprit("the model is one layer" if names else "no PyTorch module is called")
    sharpest = trial if wide is None or delicate or wide.raised else wide
    search = _Search(judgement, sharpest, names, delicate)
    if search.evidence.trace.problem:
        raise _NoCulprit(search.evidence.trace.problem)
    return search


class _Search:
    def __init__(
        self, judgement: Judgement, trial: Trial, names: dict[nn.Module, str], delicate: bool
    ) -> None:
        self.trial, self.names, self.delicate = trial, names, delicate
        self.error = judgement.error
        self.error_at_source = 0.0
        self.element = _simplest(judgement)
        # In float64, constants that were rounded to float32 still leave their trace.
        rounded = trial.wide and (trial.subject.dtype != torch.float64 or self.error > 2e-4)
        least = min(2e-6, self.error / 5) if rounded else 5 * trial.precision.floor
        least = 1e-10 if trial.subject.dtype == torch.float64 and not rounded else least
        self.threshold = max(least, min(self.error / 100, 2e-6))
        explainer = Explainer(trial.subject, self.element, self.threshold)
        failing = [bool(part.any()) for part in trial.split(judgement.failing)]
        self.evidence = Evidence(trial, names, explainer, failing)
        self.nodes = self.evidence.nodes
        self._ran = {key[0] for key in self.evidence.trace.nodes}

    def culprit(self) -> tuple[str, bool]:
        """The module's name, and whether it declares no irreps that it contradicts."""
        key = self._abrupt_break() if self.delicate else self._follow_inputs(self._suspect())
        error = self.evidence.findings.get(key)
        self.error_at_source = error.error if error and math.isfinite(error.error) else 0
        if not self._maker(key):
            raise _NoCulprit("the symmetry breaks in the outermost function, outside its layers")
        return self._maker(key), key not in self.evidence.mistyped

    def layers(self) -> list[Layer]:
        errors: dict[str, float] = {}
        for key in self.evidence.trace.nodes:
            if key[1] == "out" and self._is_leaf(key[0]) and not self._is_unchanged(key):
                error = self.evidence.examine(key).error
                if not math.isnan(error):
                    errors[key[0]] = max(error, errors.get(key[0], 0))
        return [Layer(*item) for item in errors.items()]

    def _suspect(self) -> Key:
        """Only tensors whose error reaches a failing output count. A later layer may undo one."""
        evidence = self.evidence
        suspects = evidence.upstream(RESULT)
        origins = evidence.origins(suspects, State.BROKEN)
        broken = next(iter(origins), None)
        skewed = self._first_skewed(broken or RESULT)
        unsure = broken is None and any(evidence.state(key) == State.UNKNOWN for key in suspects)
        if broken and not self._surely_reaches_the_result(origins):
            raise _NoCulprit("several layers break the symmetry, and the output leaves PyTorch")
        if skewed and skewed in evidence.mistyped:
            return skewed
        if bypassed := self._bypass(broken or RESULT):
            return bypassed
        if skewed and not unsure:
            stock = type(self.nodes[skewed].maker).__module__.startswith("torch.nn")
            slight = 0 < evidence.findings[skewed].skew < _SLIGHT and not stock
            if broken is None or slight or hasattr(self.nodes[broken].maker, "irreps_in"):
                return skewed
        return broken or self._enclosing(suspects)

    def _follow_inputs(self, key: Key) -> Key:
        """Go upstream for as long as the module is equivariant in the inputs that it got."""
        while (wrong := wrong_input(self.evidence, key)) is not None:
            source, name = wrong.source, self._maker(key) or "the model"
            while self._is_unchanged(source):
                (source,) = self.nodes[source].parents
            if self.evidence.state(source) == State.SKEWED:
                key = self._first_skewed(source) or source
            elif wrong.one_direction and self._maker(source):
                key = source
            else:
                what = "a fixed direction, such as gravity," if wrong.one_direction else "values"
                raise _NoCulprit(
                    f"{name} is equivariant, but is given {what} that the group does not "
                    "rotate. Make it an argument with a spec, or test a smaller group"
                )
        return key

    def _enclosing(self, suspects: list[Key]) -> Key:
        """The innermost module with equivariant inputs and a broken output."""
        evidence = self.evidence
        for key in suspects:
            if key[1] == "out" and key[0]:
                inputs = evidence.inputs(key[0], key[2])
                sound = all(evidence.state(k) == State.OK for k in inputs)
                if inputs and sound and evidence.state(key) == State.BROKEN:
                    return key
        unknown = [key for key in suspects[:-1] if evidence.state(key) == State.UNKNOWN]
        if unknown:
            raise _NoCulprit(
                f"the {unknown[0][1]}put of {unknown[0][0] or 'the model'} cannot be compared "
                "between orientations, and the fault is there or after it"
            )
        return RESULT

    def _abrupt_break(self) -> Key:
        """A tie breaks the symmetry in one step. Rounding that grows gradually has no culprit."""
        for key in self.evidence.origins(self.evidence.upstream(RESULT), State.BROKEN)[:1]:
            if self.evidence.findings[key].error > 100 * self.threshold:
                return key
        raise _NoCulprit("the error grows gradually from layer to layer")

    def _maker(self, key: Key) -> str:
        module = self.nodes[key].maker
        return "" if module is None else self.names[module]

    def _first_skewed(self, end: Key) -> Key | None:
        return next(iter(self.evidence.origins(self.evidence.upstream(end), State.SKEWED)), None)

    def _surely_reaches_the_result(self, origins: list[Key]) -> bool:
        """Outside PyTorch, a broken value that is only logged looks like one that is returned."""
        guessed = self.evidence.trace.guessed
        broken = [key for key in guessed if self.evidence.state(key) == State.BROKEN]
        return len(origins) == 1 or all(origins[0] in self.evidence.upstream(k) for k in broken)

    def _is_unchanged(self, key: Key) -> bool:
        """Whether this is its one parent, unchanged."""
        node = self.nodes[key]
        return len(node.parents) == 1 and self.nodes[min(node.parents)].value is node.value

    def _bypass(self, end: Key) -> Key | None:
        """The output of the one leaf before ``end`` without which the model is equivariant.

        A fixed rotation of the axes still has an orthogonal action, so only this finds it.
        """
        keys = [k for k in self.evidence.upstream(end, State.OK) if k[1] == "out" and k != end]
        leaves = {key[0]: key for key in keys if self._changes_action(key)}
        trial, limit = self.trial, max(min(self.error, 1) / 100, self.threshold)
        found = []
        for name, key in list(leaves.items())[:_MOST_BYPASSES]:
            with nn.Module.register_forward_hook(self.evidence.modules[name], _return_input):
                try:
                    outputs = trial.run(trial.rows, self.element, keep=True)
                    expected = trial.act(self.element, trial.run(trial.rows, keep=True))
                    error = trial.distance(outputs, expected)
                except Exception:  # the rest of the model cannot do without it
                    continue
            alive = (trial.peak(expected) > 0) | trial.idle
            if alive.all() and (error <= (limit * trial.scale).maximum(trial.noise)).all():
                found.append(key)
        if len(found) > 1:  # such as one change of layout too many
            names = " or ".join(key[0] for key in found)
            raise _NoCulprit(f"the model is equivariant without any one of {names}")
        return found[0] if found else None

    def _changes_action(self, key: Key) -> bool:
        """Whether a leaf's output moves differently from its input of the same shape."""
        source = (key[0], "in", key[2], 0)
        if source not in self.nodes or not self._is_leaf(key[0]) or self._is_unchanged(key):
            return False
        if self.evidence.state(source) == State.UNKNOWN:
            return False
        sides = zip(self.evidence.pairs(source, 2), self.evidence.pairs(key, 2), strict=False)
        alike = [(x, y) for x, y in sides if x[0].shape == y[0].shape and x[1].shape == y[1].shape]
        if not alike or not alike[0][0][0].is_floating_point():
            return False
        pooled = [pair for both in alike for pair in both]
        return self.evidence.explainer.explain(pooled).state != State.OK

    def _is_leaf(self, name: str) -> bool:
        module = self.evidence.modules[name]
        parts = (part for part in module.modules() if part is not module)
        return not any(self.names.get(part) in self._ran for part in parts)


def _return_input(module: nn.Module, args: Any, result: Any) -> Any:
    given = held(args)[:1]
    fits = given and isinstance(result, Tensor) and given[0].shape == result.shape
    return given[0] if fits else result


def _simplest(judgement: Judgement) -> Element:
    """The worst element, or a plainer one that fails too: a rotation or a translation alone."""
    worst, trial = judgement.worst, judgement.trial

    def fails(g: Element, share: float) -> bool:
        return bool((trial.measure(g) > judgement.allowed.maximum(judgement.errors * share)).any())

    if worst.mirrors:
        generic = (g for g in list(trial.errors) if g.reorients and not g.mirrors)
        worst = next((g for g in generic if g not in trial.raised and fails(g, 0.3)), worst)
    if worst.reorients and worst.translation is not None:
        parts = (Element(worst.matrix), Element(translation=worst.translation))
        return next((part for part in parts if fails(part, 0.01)), worst)
    return worst


def _visible(names: dict[nn.Module, str]) -> dict[nn.Module, str]:
    """Leave out the generated insides of e3nn's layers, which no user has named."""
    layers = [m for m in names if type(m).__module__.startswith("e3nn.")]
    layers = [m for m in layers if not type(m).__module__.startswith("e3nn.nn.models")]
    layers += [m for m in names if isinstance(m, torch.jit.ScriptModule)]
    hidden = {part for layer in layers for part in layer.modules() if part is not layer}
    return {module: name for module, name in names.items() if module not in hidden}
