"""Ruling out a module whose output is wrong only because an input vector was not rotated."""

from dataclasses import dataclass

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from .._element import Element
from .._layout import Layout
from .evidence import Evidence, Run
from .explain import State
from .trace import Key

Reading = tuple[Irreps, int]  # what an input may hold, and along which axis


@dataclass(frozen=True)
class WrongInput:
    """The input at fault, and whether its unrotated part is one direction."""

    source: Key
    one_direction: bool


def wrong_input(evidence: Evidence, key: Key) -> WrongInput | None:
    """Run the maker of ``key`` again with its vectors rotated as they should have been."""
    call, element = evidence.nodes[key].call, evidence.element
    if call is None or not element.reorients or (element.mirrors and element.degrees < 1e-6):
        return None
    module, number = call
    if type(module).__module__ == "torch.nn.modules.activation":  # it never acts on vectors
        return None
    found = [
        (source, reading, wrong)
        for source in evidence.inputs(evidence.names[module], number)
        for reading in _readings(evidence, source)
        if (wrong := _misbehaves(evidence, source, reading))
    ]
    together = list({item[0]: item for item in reversed(found)}.values())[::-1]
    for group in [[item] for item in found[:8]] + [together] * (len(together) > 1):
        pairs = []
        for run in evidence.runs[:16]:
            if key in run.before and all(_fits(evidence, run, s, how) for s, how, _ in group):
                swaps = {s: _rotated(evidence, run.before[s], how) for s, how, _ in group}
                if evidence.trial.subject.foreign:
                    evidence.trial.subject.flush()
                replayed = evidence.record(run.rows, element, swaps)
                pairs += [(run.before[key], replayed[key])] if key in replayed else []
        if pairs and evidence.explainer.explain(pairs).state == State.OK:
            return group[0][2]
    return None


def _readings(evidence: Evidence, key: Key) -> list[Reading]:
    x, ndim = evidence.nodes[key].value, evidence.explainer.ndim
    if not x.is_floating_point() or not x.numel():
        return []
    axes = [axis for axis in dict.fromkeys([x.ndim - 1, x.ndim - 2, 1]) if 0 <= axis < x.ndim]
    if (irreps := evidence.declared(key)) and irreps.dim in x.shape:
        return [(irreps, axis) for axis in axes if x.shape[axis] == irreps.dim][:1]
    vectors = [axis for axis in axes if x.shape[axis] in (3, ndim)]
    if not vectors and x.ndim > 1 and ndim == 3 and x.shape[-1] % 3 == 0:
        return [(Irreps(f"{x.shape[-1] // 3}x1o"), x.ndim - 1)]
    return [(Irreps("1o"), axis) for axis in vectors]


def _fits(evidence: Evidence, run: Run, key: Key, reading: Reading) -> bool:
    """In another run the axis may have another length, if it lists edges after all."""
    axis = reading[1]
    length = evidence.nodes[key].value.shape[axis]
    return key in run.before and run.before[key].shape[axis] == length


def _rotated(evidence: Evidence, x: Tensor, reading: Reading) -> Tensor:
    (irreps, axis), sides = reading, evidence.explainer.sides
    rows = x.movedim(axis, -1)
    cells = len(sides) if sides and tuple(rows.shape[-1 - len(sides) : -1]) == sides else 0
    layout = Layout(irreps, -1, planar=rows.shape[-1] == 2 != irreps.dim, grid_ndim=cells)
    return layout.act(Element(evidence.element.matrix), rows).movedim(-1, axis)


def _misbehaves(evidence: Evidence, key: Key, reading: Reading) -> WrongInput | None:
    """Whether this input is distorted, or is unchanged where a vector would have rotated."""
    for before, after in evidence.pairs(key, 1)[:1]:
        expected = _rotated(evidence, before, reading)
        if not before.shape == after.shape == expected.shape:
            return None
        limit = 10 * evidence.explainer.threshold * before.abs().max()
        wrong = (after - expected).abs() > limit
        if not wrong.any():
            return None
        if evidence.state(key) == State.SKEWED:
            return WrongInput(key, False)
        scalars = _rotated(evidence, before, (Irreps(f"{before.shape[reading[1]]}x0e"), reading[1]))
        if ((after - scalars).abs() <= limit)[wrong].all():
            still = (after * wrong).movedim(reading[1], -1)
            sizes = torch.linalg.svdvals(still.reshape(-1, still.shape[-1]).double().cpu())
            return WrongInput(key, bool((sizes[1:] <= 1e-3 * sizes[0]).all()))
    return None
