"""What a reader must know to trust a verdict, and the usual reasons for a wrong failure."""

import torch

from ._element import Element
from ._layout import Layout
from ._subject import Leaf
from ._verdict import Judgement


def remarks(judgement: Judgement, tried: list[Element]) -> list[str]:
    subject, notes = judgement.trial.subject, []
    if subject.random:
        notes.append("The model draws random numbers. Every call got the same ones.")
    if subject.unchecked:
        notes.append(f"Not checked, for want of a spec: {', '.join(subject.unchecked)}.")
    if subject.defaulted:
        notes.append(
            f"Not rotated, though they have three components: {', '.join(subject.defaulted)}. "
            "List any that are vectors."
        )
    for leaf in subject.inputs:
        if leaf.layout.grid_ndim and leaf.value.ndim == 4:
            notes.append(f"{leaf.path} was read as a {leaf.layout.grid_ndim}D grid.")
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
            "numbers points."
        )
    faces = [a.path for a in whole if _may_be_faces(a.layout, a.value.shape)]
    if faces and failing and all(g.mirrors for g in failing):
        notes.append(
            f"Only reflections fail. If the model takes an orientation from {', '.join(faces)}, "
            "give Faces(), so that they reverse the winding."
        )
    return notes


def _may_be_indices(leaf: Leaf, count: int) -> bool:
    x = leaf.value.long()
    return not leaf.layout.indices and leaf.value.dtype != torch.bool and 0 < int(x.max()) < count


def _may_be_faces(layout: Layout, shape: torch.Size) -> bool:
    return layout.corner_dim is None and len(shape) > 1 and bool({3, 4} & set(shape[-2:]))
