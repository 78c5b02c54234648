"""Following a failure back through the model to the module where it starts."""

import math
from dataclasses import replace
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ._element import Element
from ._explain import Explainer, Finding, Pair, State
from ._report import Layer, Report
from ._subject import Rows
from ._trace import Key, Node, Trace, tensors
from ._trial import Trial
from ._verdict import Judgement, judge, widened

_MOST_INPUTS = 256  # enough to fit an action on one pooled row of 160 channels
_MOST_BYPASSES = 64
_SLIGHT = 0.05  # nobody designs a change of basis this close to a rotation
_RESULT: Key = ("", "result", 0, 0)


def name_culprit(report: Report, judgement: Judgement) -> None:
    """Add the culprit and each module's unexplained error to a failed report."""
    trial = judgement.trial
    if judgement.worst in trial.raised:
        return
    wide = widened(trial)
    delicate = wide is not None and not judge(wide, [judgement.worst]).failed
    if delicate:
        report.notes.append("In float64 this passes: the model is at a tie, or amplifies rounding.")
    names = _visible(trial.subject.sandbox.names())
    if not any(names.values()):
        return
    search = _Search(judgement, trial if wide is None or delicate or wide.raised else wide, names)
    if search.trace.incomplete:
        return
    module, inferred = (search.abrupt_break(), True) if delicate else search.culprit()
    if module is not None and names[module]:
        report.culprit, report.inferred = names[module], inferred
    report.layers = search.layers()


class _Search:
    def __init__(self, judgement: Judgement, trial: Trial, names: dict[nn.Module, str]) -> None:
        self.names = names
        self.modules = {name: module for module, name in names.items()}
        self.error = judgement.error
        self.element = _simplest(judgement)
        self.trial = trial
        double = self.trial.subject.dtype == torch.float64
        least = 1e-10 if double else 2e-6 if trial.wide else 5 * self.trial.precision.floor
        threshold = max(least, min(self.error / 100, 2e-6))
        self.explainer = Explainer(self.trial.subject, self.element, threshold)
        self.runs: list[tuple[dict[Key, Node], dict[Key, Node]]] = []
        self.findings: dict[Key, Finding] = {}
        self.mistyped: set[Key] = set()
        self.trace = Trace(names)
        with self.trace.hooked():
            outputs = self.trial.subject(self.trial.rows, None, self.trial.wide, self.trace)
        failing = [part.any() for part in self.trial.split(judgement.failing)]
        wrong = [y for y, fails in zip(outputs, failing, strict=True) if fails]
        self.nodes = {**self.trace.nodes, _RESULT: Node(wrong[0], self.trace.sources(wrong), None)}
        self.result_index = failing.index(torch.tensor(True))
        size = sum(node.value.numel() for node in self.nodes.values())
        self.room = min(_MOST_INPUTS, 2**25 // max(1, size))

    def culprit(self) -> tuple[nn.Module | None, bool]:
        """Only tensors that reach a failing output without being mended on the way are suspects."""
        suspects = self._upstream(_RESULT, State.SKEWED)
        broken = self._first(suspects, State.BROKEN)
        skewed = self._first(self._upstream(broken or _RESULT, State.SKEWED), State.SKEWED)
        unsure = broken is None and any(self._state(key) == State.UNKNOWN for key in suspects)
        if skewed and skewed in self.mistyped:
            return self.nodes[skewed].maker, False
        if not unsure and (mended := self._bypass(broken or _RESULT)):
            return mended, True
        if skewed and not unsure:
            stock = type(self.nodes[skewed].maker).__module__.startswith("torch.nn")
            slight = 0 < self.findings[skewed].skew < _SLIGHT and not stock
            if broken is None or slight or hasattr(self.nodes[broken].maker, "irreps_in"):
                return self.nodes[skewed].maker, True
        return (self.nodes[broken].maker, broken not in self.mistyped) if broken else (None, False)

    def abrupt_break(self) -> nn.Module | None:
        """A tie breaks the symmetry in one step. Rounding that grows by degrees has no culprit."""
        broken = self._first(self._upstream(_RESULT, State.SKEWED), State.BROKEN)
        abrupt = broken and self.findings[broken].error > 100 * self.explainer.threshold
        return self.nodes[broken].maker if broken and abrupt else None

    def layers(self) -> list[Layer]:
        errors: dict[str, float] = {}
        for key in self.trace.nodes:
            if key[1] == "out" and self._is_leaf(self.modules[key[0]]):
                error = (self.findings.get(key) or self._examine(key)).error
                if not math.isnan(error):
                    errors[key[0]] = max(error, errors.get(key[0], 0))
        return [Layer(*item) for item in errors.items()]

    def _upstream(self, start: Key, least: State) -> list[Key]:
        """``start`` and what feeds it through tensors in a state of at least ``least``."""
        reached, waiting = {start}, [start]
        while waiting:
            for parent in sorted(self.nodes[waiting.pop()].parents - reached):
                if least == State.TIDY or self._state(parent) >= least:
                    reached.add(parent)
                    waiting.append(parent)
        return [key for key in self.nodes if key in reached]

    def _first(self, keys: list[Key], state: State) -> Key | None:
        """The earliest tensor in this state that was computed from sounder ones."""
        sound = State.SKEWED if state == State.BROKEN else State.TIDY
        found = (key for key in keys if self._state(key) == state and self._has_sources(key, sound))
        return next(found, None)

    def _state(self, key: Key) -> State:
        if key in self.findings:
            return self.findings[key].state
        node, finding = self.nodes[key], self._examine(key)
        # A pooled tensor has few rows. If the fault may start there, more inputs must supply them.
        if (
            finding.state == State.UNKNOWN
            and node.value.is_floating_point()
            and self.explainer.is_readable(self._pairs(key, 1))
            and self._has_sources(key, State.SKEWED)
        ):
            while finding.state == State.UNKNOWN and 2 * len(self.runs) <= self.room:
                finding = self._examine(key, 2 * len(self.runs))
        if finding.state == State.BROKEN and self._is_rearranged(key):
            finding = replace(finding, state=State.UNKNOWN)
        self.findings[key] = finding
        return finding.state

    def _has_sources(self, key: Key, worst: State) -> bool:
        """Whether nothing worse than ``worst`` lies between this tensor and tidy ones."""
        if any(self._state(parent) > worst for parent in self.nodes[key].parents):
            return False
        return all(self._state(k) <= worst for k in self._upstream(key, State.SKEWED)[:-1])

    def _examine(self, key: Key, count: int = 2) -> Finding:
        pairs = self._pairs(key, count)
        if not pairs:
            return Finding(State.UNKNOWN, math.nan)
        error = self._declared_error(key, pairs[0])
        if error is not None and error <= self.explainer.threshold:
            return Finding(State.TIDY, error)
        finding = self.explainer.explain(pairs)
        # Inside a canonical frame, declared vectors stand still, and that is no fault.
        if error is not None and key[1] == "out" and self._takes_declared_input(key):
            self.mistyped.add(key)
            return Finding(max(finding.state, State.SKEWED), error, finding.skew)
        return finding

    def _declared_error(self, key: Key, pair: Pair) -> float | None:
        irreps = getattr(self.modules.get(key[0]), f"irreps_{key[1]}", None)
        if (
            not isinstance(irreps, Irreps | str)
            or not pair[0].is_floating_point()
            or not pair[0].numel()
        ):
            return None
        return self.explainer.declared_error(pair, Irreps(irreps))

    def _takes_declared_input(self, key: Key) -> bool:
        inputs = [k for k in self.nodes if k[:3] == (key[0], "in", key[2])]
        pairs = [(k, pair) for k in inputs for pair in self._pairs(k, 1)[:1]]
        errors = [e for k, pair in pairs if (e := self._declared_error(k, pair)) is not None]
        moves = any(
            not torch.allclose(*pair) for _, pair in pairs if pair[0].shape == pair[1].shape
        )
        turns = moves or self.explainer.sides is not None
        return key[3] == 0 and turns and min(errors, default=0) <= self.explainer.threshold

    def _is_rearranged(self, key: Key) -> bool:
        """A pose permutes a lattice's cells. An average over frames permutes a module's calls."""
        calls = [k for k in self.nodes if (k[:2], k[3]) == (key[:2], key[3])]
        groups = [calls] * (len(calls) > 1) + [[key]] * (self.explainer.sides is None)
        shuffles = self.element.orders or key == _RESULT or math.isinf(self.error)
        return not shuffles and any(
            self.explainer.rearranged([pair for k in keys for pair in self._pairs(k, 1)[:1]])
            for keys in groups
        )

    def _pairs(self, key: Key, count: int) -> list[Pair]:
        while len(self.runs) < count:
            near = self.trial.nearby(0.7) if self.runs else None
            rows = near.rows if near else self.trial.rows
            self.runs.append((self._record(rows), self._record(rows, self.element)))
        pairs = [(a[key].value, b[key].value) for a, b in self.runs if key in a and key in b]
        return [pair for pair in pairs if all(x.isfinite().all() for x in pair) or pair is pairs[0]]

    def _record(self, rows: Rows, element: Element | None = None) -> dict[Key, Node]:
        trace = Trace(self.names)
        with trace.hooked():
            try:
                result = self.trial.run(rows, element, keep=True)[self.result_index]
            except Exception:  # this input has left the model's domain
                return {}
        return {**trace.nodes, _RESULT: Node(result, frozenset(), None)}

    def _bypass(self, end: Key) -> nn.Module | None:
        """The first leaf before ``end`` without which the model is equivariant.

        A fixed twist of the axes is explained by a twisted action, so only this finds it.
        """
        keys = [key for key in self._upstream(end, State.TIDY) if key[1] == "out" and key != end]
        leaves = dict.fromkeys(self.modules[key[0]] for key in keys if self._changes_action(key))
        trial, limit = self.trial, max(min(self.error, 1) / 100, self.explainer.threshold)
        for leaf in list(leaves)[:_MOST_BYPASSES]:
            with nn.Module.register_forward_hook(leaf, _return_input):
                try:
                    expected = trial.act(self.element, trial.run(trial.rows, keep=True))
                    outputs = trial.run(trial.rows, self.element)
                    error = trial.distance(outputs, expected)
                except Exception:  # the rest of the model cannot do without it
                    continue
            alive = (trial.peak(expected) > 0) | trial.idle
            if alive.all() and (error <= (limit * trial.scale).maximum(trial.noise)).all():
                return leaf
        return None

    def _changes_action(self, key: Key) -> bool:
        """Whether a leaf's output moves differently from its input of the same shape."""
        source = (key[0], "in", key[2], 0)
        if source not in self.nodes or not self._is_leaf(self.modules[key[0]]):
            return False
        sides = zip(self._pairs(source, 2), self._pairs(key, 2), strict=False)
        alike = [(x, y) for x, y in sides if x[0].shape == y[0].shape and x[1].shape == y[1].shape]
        if not alike or not alike[0][0][0].is_floating_point():
            return False
        pooled = [pair for both in alike for pair in both]
        return self.explainer.explain(pooled).state != State.TIDY

    def _is_leaf(self, module: nn.Module) -> bool:
        ran = {key[0] for key in self.trace.nodes}
        return not any(
            self.names.get(part) in ran for part in module.modules() if part is not module
        )


def _return_input(module: nn.Module, args: Any, result: Any) -> Any:
    given = tensors(args)[:1]
    fits = given and isinstance(result, Tensor) and given[0].shape == result.shape
    return given[0] if fits else result


def _simplest(judgement: Judgement) -> Element:
    """The worst element's rotation or translation alone, if that fails too."""
    worst, trial = judgement.worst, judgement.trial
    if worst.turns and worst.translation is not None:
        for part in (Element(worst.matrix), Element(translation=worst.translation)):
            if (trial.measure(part) > judgement.allowed.maximum(judgement.errors / 100)).any():
                return part
    return worst


def _visible(names: dict[nn.Module, str]) -> dict[nn.Module, str]:
    """Leave out the generated insides of e3nn's layers, which no user has named."""
    layers = [m for m in names if type(m).__module__.startswith("e3nn.")]
    layers = [m for m in layers if not type(m).__module__.startswith("e3nn.nn.models")]
    layers += [m for m in names if isinstance(m, torch.jit.ScriptModule)]
    hidden = {part for layer in layers for part in layer.modules() if part is not layer}
    return {module: name for module, name in names.items() if module not in hidden}
