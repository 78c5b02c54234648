"""What a plain and a transformed run show about each tensor between the modules."""

import math
from dataclasses import dataclass, field, replace

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._calls.subject import Rows
from .._element import Element
from .._errors.trial import Trial
from .explain import Explainer, Finding, Pair, State
from .matching import Matching, match_rows, row_axis
from .trace import Key, Node, Trace

RESULT: Key = ("", "result", 0, 0)
_MOST_INPUTS = 256  # enough to fit an action on one pooled row of 160 channels


@dataclass
class Run:
    """The tensors of f(x) and of f(g x) for one x."""

    rows: Rows
    before: dict[Key, Tensor]
    after: dict[Key, Tensor]
    _matchings: dict[int, Matching | None] = field(default_factory=dict)

    def pair(self, key: Key) -> Pair | None:
        both = key in self.before and key in self.after
        return (self.before[key], self.after[key]) if both else None

    def matching(self, x: Tensor, explainer: Explainer) -> Matching | None:
        """How the rows of tensors as long as this one have been reordered, if they have."""
        if (count := _row_count(x)) is None:
            return None
        if count not in self._matchings:
            pairs = {id(p[0]): p for key in self.before if (p := self.pair(key))}.values()
            alike = [p for p in pairs if _row_count(p[0]) == count and p[0].shape == p[1].shape]
            real = [p for p in alike if p[0].numel() and not p[0].is_complex()]
            matrix, tolerance = explainer.element.matrix, explainer.threshold
            self._matchings[count] = match_rows(real, matrix, tolerance)
        return self._matchings[count]


class Evidence:
    def __init__(
        self, trial: Trial, names: dict[nn.Module, str], explainer: Explainer, failing: list[bool]
    ) -> None:
        """``failing`` says which outputs are wrong."""
        self.trial, self.names, self.explainer = trial, names, explainer
        self.modules = {name: module for module, name in names.items()}
        self.element: Element = explainer.element
        self.runs: list[Run] = []
        self.findings: dict[Key, Finding] = {}
        self.mistyped: set[Key] = set()
        self._result_index = failing.index(True)
        self.trace = Trace(names)
        trial.subject.flush()
        with self.trace.hooked():
            outputs = trial.subject(trial.rows, None, trial.wide, self.trace.following())
        wrong = [y for y, fails in zip(outputs, failing, strict=True) if fails]
        self.nodes = {**self.trace.nodes, RESULT: Node(wrong[0], self.trace.sources(wrong))}
        shapes = [node.value.shape for node in self.nodes.values()]
        explainer.counts |= {s[0] for s in shapes if s[1:] == (3,)}  # fixed lattices too
        size = sum({id(node.value): node.value.numel() for node in self.nodes.values()}.values())
        self._room = min(_MOST_INPUTS, 2**25 // max(1, size))

    def upstream(self, start: Key, least: State = State.SKEWED) -> list[Key]:
        """``start`` and what feeds it through tensors in a state of at least ``least``."""
        reached, waiting = {start}, [start]
        while waiting:
            for parent in sorted(self.nodes[waiting.pop()].parents - reached):
                if least == State.OK or self.state(parent) >= least:
                    reached.add(parent)
                    waiting.append(parent)
        return [key for key in self.nodes if key in reached]

    def origins(self, keys: list[Key], state: State) -> list[Key]:
        """The tensors in this state whose sources are in a better one, earliest first."""
        sound = State.SKEWED if state == State.BROKEN else State.OK
        return [key for key in keys if self.state(key) == state and self._has_sources(key, sound)]

    def state(self, key: Key) -> State:
        if key in self.findings:
            return self.findings[key].state
        node, finding = self.nodes[key], self.examine(key)
        # A pooled tensor has few rows. If the fault may start there, more inputs must supply them.
        if (
            finding.state == State.UNKNOWN
            and not finding.reordered
            and node.value.is_floating_point()
            and 2 * len(self.runs) <= (enough := self._enough(key))
            and self._has_sources(key, State.SKEWED)
        ):
            while finding.state == State.UNKNOWN and 2 * len(self.runs) <= enough:
                finding = self.examine(key, 2 * len(self.runs))
        if finding.state == State.BROKEN and self._is_rearranged(key, finding.error):
            finding = replace(finding, state=State.UNKNOWN)
        self.findings[key] = finding
        return finding.state

    def examine(self, key: Key, count: int = 2) -> Finding:
        pairs = self.pairs(key, count)
        if not pairs:
            return Finding(State.UNKNOWN, math.nan)
        finding, mistyped = self._judge(key, pairs)
        if finding.state != State.OK and (matched := self._matched(key)):
            pairs, unique = matched
            finding, mistyped = min((finding, mistyped), self._judge(key, pairs))
            if finding.state != State.OK and not unique:
                return Finding(State.UNKNOWN, math.nan, reordered=True)
        self.mistyped |= {key} if mistyped else set()
        return finding

    def inputs(self, name: str, call: int) -> list[Key]:
        return [key for key in self.nodes if key[:3] == (name, "in", call)]

    def declared(self, key: Key) -> Irreps | None:
        """The irreps that a module says that this tensor has."""
        module = self.modules.get(key[0])
        names = [f"irreps_{key[1]}", *[f"irreps_in{key[3] + 1}"] * (key[1] == "in")]
        found = [x for name in names if isinstance(x := getattr(module, name, None), Irreps | str)]
        return Irreps(found[-1]) if found else None

    def pairs(self, key: Key, count: int) -> list[Pair]:
        while len(self.runs) < count:
            near = self.trial.nearby(0.7) if self.runs else None
            rows = near.rows if near else self.trial.rows
            if self.trial.subject.foreign or not self.runs:
                self.trial.subject.flush()
            self.runs.append(Run(rows, self.record(rows), self.record(rows, self.element)))
        return _finite([pair for run in self.runs if (pair := run.pair(key))])

    def record(
        self, rows: Rows, element: Element | None = None, swaps: dict[Key, Tensor] | None = None
    ) -> dict[Key, Tensor]:
        trace = Trace(self.names, swaps)
        with trace.hooked():
            try:
                result = self.trial.run(rows, element, keep=True)[self._result_index]
            except Exception:  # this input has left the model's domain
                return {}
        return {key: node.value for key, node in trace.nodes.items()} | {RESULT: result}

    def _enough(self, key: Key) -> float:
        return min(self._room, self.explainer.inputs_needed(self.pairs(key, 1)))

    def _judge(self, key: Key, pairs: list[Pair]) -> tuple[Finding, bool]:
        """Also whether the tensor contradicts the irreps that its module declares."""
        error = self._declared_error(key, pairs[0])
        if error is not None and error <= self.explainer.threshold:
            return Finding(State.OK, error), False
        finding = self.explainer.explain(pairs)
        # Inside a canonical frame, declared vectors are invariant, which is no fault.
        if error is not None and key[1] == "out" and self._takes_declared_input(key):
            return Finding(max(finding.state, State.SKEWED), error, finding.skew), True
        return finding, False

    def _matched(self, key: Key) -> tuple[list[Pair], bool] | None:
        """The pairs with their rows in the same order, and whether that order is certain."""
        if self.explainer.sides is not None or key == RESULT:
            return None
        pairs, found = [], []
        for run in self.runs:
            if (pair := run.pair(key)) and pair[0].shape == pair[1].shape:
                before, after = pair
                if matching := run.matching(before, self.explainer):
                    order = matching.order.to(after.device)
                    after = after.index_select(row_axis(after) or 0, order)
                    found.append(matching.unique)
                pairs.append((before, after))
        return (_finite(pairs), all(found)) if found else None

    def _has_sources(self, key: Key, worst: State) -> bool:
        """Whether nothing worse than ``worst`` lies between this tensor and equivariant ones."""
        if any(self.state(parent) > worst for parent in self.nodes[key].parents):
            return False
        return all(self.state(k) <= worst for k in self.upstream(key)[:-1])

    def _declared_error(self, key: Key, pair: Pair) -> float | None:
        irreps = self.declared(key)
        if irreps is None or not pair[0].is_floating_point() or not pair[0].numel():
            return None
        return self.explainer.declared_error(pair, irreps)

    def _takes_declared_input(self, key: Key) -> bool:
        pairs = [(k, pair) for k in self.inputs(key[0], key[2]) for pair in self.pairs(k, 1)[:1]]
        errors = [e for k, pair in pairs if (e := self._declared_error(k, pair)) is not None]
        moves = any(x.shape == y.shape and not torch.allclose(x, y) for _, (x, y) in pairs)
        moves = moves or self.explainer.sides is not None
        return key[3] == 0 and moves and min(errors, default=0) <= self.explainer.threshold

    def _is_rearranged(self, key: Key, error: float) -> bool:
        """A pose permutes a lattice's cells. An average over frames permutes a module's calls."""
        if self.element.orders or key == RESULT or math.isinf(error):
            return False
        calls = [k for k in self.nodes if (k[:2], k[3]) == (key[:2], key[3])]
        points = self.explainer.sides is None
        groups = [calls] * (len(calls) > 1) + [[key]] * points
        framed = points and error > 0.1 and self.explainer.in_local_frames(self.pairs(key, 2))
        return framed or any(
            self.explainer.rearranged([pair for k in keys for pair in self.pairs(k, 1)[:1]])
            for keys in groups
        )


def _row_count(x: Tensor) -> int | None:
    return None if (axis := row_axis(x)) is None else x.shape[axis]


def _finite(pairs: list[Pair]) -> list[Pair]:
    return pairs[:1] + [pair for pair in pairs[1:] if all(x.isfinite().all() for x in pair)]
