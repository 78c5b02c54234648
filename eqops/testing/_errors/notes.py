"""What a verdict does not cover, and the mistakes in specs that usually cause a failure."""

import torch

from .._calls.subject import Leaf
from .._element import Element
from .._layout import Layout
from .judgement import Judgement


def remarks(judgement: Judgement, tried: list[Element]) -> list[str]:
    subject, notes = judgement.trial.subject, []
    if subject.random:
        notes.append("The model draws random numbers. Every call got the same ones.")
    if subject.unchecked:
        notes.append(f"Not checked, since they have no spec: {', '.join(subject.unchecked)}.")
    if subject.defaulted:
        notes.append(
            f"Not rotated, though they have three components: {', '.join(subject.defaulted)}. "
            "Give Vectors() to any that are vectors."
        )
    for leaf in subject.inputs:
        if leaf.sides and leaf.value.ndim <= 4:  # the first axis may be a batch or a side
            notes.append(f"{leaf.path} was read as a grid of {' x '.join(map(str, leaf.sides))}.")
    return notes + _hints(judgement, tried) if judgement.failed else notes


def _hints(judgement: Judgement, tried: list[Element]) -> list[str]:
    trial, notes = judgement.trial, []
    subject = trial.subject
    if subject.passed_through:
        notes.append(f"Passed through unchanged: {', '.join(subject.passed_through)}.")
    if subject.dtype == torch.float64 and judgement.error < 1e-6:
        notes.append("An error of this size can come from a constant built in float32.")
    limit = judgement.allowed.maximum(judgement.errors / 100).maximum(trial.allowance)
    failing = [g for g in tried if (trial.measure(g) > limit).any()]
    whole = [leaf for leaf in subject.inputs if not leaf.is_real and leaf.value.numel()]
    counts = [count for g in failing for count in g.orders]
    if counts and (paths := [a.path for a in whole if _may_be_indices(a, max(counts))]):
        notes.append(
            f"Not relabelled by permutations: {', '.join(paths)}. Give Indices() to any that "
            "holds point indices."
        )
    faces = [a.path for a in whole if _may_be_faces(a.layout, a.value.shape)]
    if not (failing and judgement.errors.isfinite().all()):
        return notes
    if all(g.mirrors for g in failing) and any(g.reorients and not g.mirrors for g in tried):
        winding = f" If the winding of {', '.join(faces)} matters, give it Faces()." * bool(faces)
        notes.append(
            "Only reflections fail: the model is chiral, or a parity in the specs is wrong. "
            f"Vorticity, torque and other cross products are 1e, not 1o.{winding}"
        )
    elif all(g.translation is not None for g in failing):
        notes.append(
            "Only translations fail: the model depends on the origin, or a spec is wrong. "
            "Positions are Points(), and differences of positions are Vectors()."
        )
    return notes


def _may_be_indices(leaf: Leaf, count: int) -> bool:
    x = leaf.value.long()
    return not leaf.layout.indices and leaf.value.dtype != torch.bool and 0 < int(x.max()) < count


def _may_be_faces(layout: Layout, shape: torch.Size) -> bool:
    return layout.corner_dim is None and len(shape) > 1 and bool({3, 4} & set(shape[-2:]))
