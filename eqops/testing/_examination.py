"""The course of one check: which elements and inputs are tried, and what is reported."""

from copy import copy

import torch
from torch import Tensor

from ._culprit import name_culprit
from ._element import Element
from ._groups import Group, resolve
from ._report import Block, Report, Verdict
from ._trial import Trial
from ._verdict import Judgement, judge

_SEARCH_STEPS = (0.8, 0.8, 0.4, 0.4, 0.2, 0.2, 0.1, 0.1)  # radians
_LARGEST_FIRST = ("E3", "SE3", "O3", "SO3", "Oh", "O", "translations")


class Examination:
    def __init__(self, trial: Trial, factors: list[Group], samples: int) -> None:
        self.trial = trial
        self.subject = trial.subject
        self.factors = factors
        self.samples = samples
        self.tried: list[Element] = []
        self.off_grid: list[Element] = []
        self.spot_checks: list[Element] = []

    def report(self, *, resample: bool, diagnose: bool) -> Report:
        judgement = self._explore()
        verdict, resampling, exact = self._decide(judgement), None, copy(judgement)
        if verdict == "passed" and self.off_grid:
            verdict = "inconclusive"
            if resample:
                verdict, resampling = self._resample(judgement)
            else:
                judgement.notes.append(
                    "Only the elements that map cells onto cells were tested, and they pass. "
                    "Name their group, or pass resample=True to estimate the rest."
                )
        trial = judgement.trial
        errors = torch.stack([trial.measure(g) / trial.scale for g in self.tried]).amax(1)
        report = Report(
            verdict=verdict,
            group=" + ".join(factor.name for factor in self.factors),
            dtype=str(self.subject.dtype).removeprefix("torch."),
            blocks=_blocks(judgement, resampling),
            worst=judgement.worst,
            samples=list(zip(self.tried, errors.tolist(), strict=True)),
            notes=judgement.notes + self._remarks(judgement),
        )
        if verdict == "failed" and diagnose and resampling is None:
            report.holds = self._largest_that_holds(judgement)
            name_culprit(report, judgement)
        elif self.off_grid and not trial.idle.all() and diagnose:
            report.holds = self._largest_that_holds(exact)
        report.calls = self.subject.calls
        return report

    def _explore(self) -> Judgement:
        trial = self.trial
        if not trial.magnitude.isfinite().all():
            self.tried = [Element()]
            return judge(trial, self.tried)
        for factor in self.factors:
            self._sample(factor)
        if not self.tried:
            if not self.off_grid:
                raise ValueError(
                    f"No element of {self.factors[0].name} moves these arguments. Translations "
                    "need Points, shifts need grids whose sides have a common factor, and "
                    "permutations need a tensor with a row for each point."
                )
            self.tried = [Element()]
        judgement = judge(trial, self.tried)
        return judgement if judgement.failed else self._try_other_inputs(judgement)

    def _sample(self, factor: Group) -> None:
        trial = self.trial
        elements = factor.elements(self.subject, self.samples, trial.generator)
        if self.subject.has_grids and not all(map(self._is_exact, elements)):
            self.off_grid += [g for g in elements if not self._is_exact(g)]
            factor = factor.on_grids()
            elements = factor.elements(self.subject, self.samples, trial.generator)
            elements = list(filter(self._is_exact, elements))
        if not elements:
            return
        self.spot_checks += _pick(elements)
        best = elements[trial.excess(elements).argmax()]
        for step in _SEARCH_STEPS:
            if found := factor.near(best, step, trial.generator):
                elements.append(found)
                best = (best, found)[trial.excess([best, found]).argmax()]
        self.tried += elements

    def _is_exact(self, element: Element) -> bool:
        return not self.subject.has_grids or (element.keeps_grids and element.translation is None)

    def _try_other_inputs(self, judgement: Judgement) -> Judgement:
        """A symmetric or flat input can hide a fault. Two must agree, so a chance tie cannot."""
        trial = self.trial
        for attempt in range(2 if self.spot_checks else 0):
            near = trial.nearby() if attempt else trial.neighbour
            if near is None:
                break
            other = Trial(self.subject, near.rows, trial.generator, trial.precision)
            second = judge(other, self.spot_checks)
            if not second.failed or not second.errors.isfinite().all():
                break
            if attempt:
                self.tried = self.spot_checks
                second.notes.append("The given input hides this fault. Nearby inputs show it.")
                return second
        return judgement

    def _decide(self, judgement: Judgement) -> Verdict:
        trial = judgement.trial
        if not judgement.errors.isfinite().all():
            return "failed"
        drift = trial.measure(Element())
        if (drift > (trial.precision.floor * trial.scale).maximum(2 * trial.quantum)).any():
            judgement.notes.append(
                "Two calls with the same input and the same seed gave different outputs. "
                "Reset the model's state or its own generator inside the function."
            )
            return "inconclusive"
        if judgement.failed:
            return "failed"
        # Beside outputs that respond, rounding noise is a computed zero, and counts may be fixed.
        pieces = zip(
            self.subject.outputs, trial.split(trial.idle & (judgement.errors == 0)), strict=True
        )
        dead = [
            leaf.path
            for leaf, piece in pieces
            if piece.all() and leaf.is_real and leaf.value.numel()
        ]
        if dead or trial.idle.all():
            judgement.notes.append(
                f"Nothing in {', '.join(dead) or 'output'} depends on the input, so nothing is "
                "proved. If weights start at zero, pass random_weights=True."
            )
            return "inconclusive"
        return "inconclusive" if judgement.doubtful else "passed"

    def _resample(self, judgement: Judgement) -> tuple[Verdict, Tensor | None]:
        """Compare the model's error with that of turning its input and output there and back."""
        trial, move = self.trial, self.subject.move
        turns = [Element(g.matrix) for g in self.off_grid if not g.keeps_grids]
        turns = turns[: max(2, self.samples // 3)]
        if not turns:
            judgement.notes.append("A grid has no place in space, so it cannot be translated.")
            return "inconclusive", None
        own = torch.zeros_like(trial.magnitude)
        for g in turns:
            blurred_input = trial.run(move(g.inverse, move(g, trial.rows)), keep=True)
            blurred_output = trial.act(g.inverse, trial.act(g, trial.base))
            for blurred in (blurred_input, blurred_output):
                own = own.maximum(trial.distance(blurred, trial.base, resampled=True))
        errors = torch.stack([trial.measure(g) for g in turns])
        self.tried += turns
        judgement.worst = turns[(errors / trial.scale).amax(1).argmax()]
        judgement.errors = errors.amax(0)
        judgement.allowed = judgement.allowed.maximum(2 * own)
        if judgement.failed:
            return "failed", own
        if (own / trial.scale).max() > 0.25:
            judgement.notes.append(
                "Resampling destroys this field. Pass a smooth one that fades towards the walls."
            )
            return "inconclusive", own
        return "approximate", own

    def _largest_that_holds(self, judgement: Judgement) -> str | None:
        trial = judgement.trial
        if not trial.magnitude.isfinite().all():
            return None
        # A thousandth of the fault forgives constants that were built in float32.
        lenient = min(judgement.error / 1000, 1e-6) * trial.scale
        limit = trial.allowance.maximum(lenient).minimum(judgement.allowed.maximum(lenient))

        def fails(element: Element) -> bool:
            return bool((trial.measure(element) > limit).any())

        known = [g for g in self.tried if fails(g)] + [judgement.worst] * judgement.failed
        moves_points = any(leaf.layout.affine for leaf in self.subject.inputs)
        for name in _LARGEST_FIRST:
            if not moves_points and ("E" in name or name == "translations"):
                continue
            (group,) = resolve(name, self.subject.planar)
            elements = group.elements(self.subject, min(self.samples, 8), trial.generator)
            possible = all(map(self._is_exact, elements)) and not any(map(group.contains, known))
            if possible and not any(map(fails, elements)):
                return group.name
        return None

    def _remarks(self, judgement: Judgement) -> list[str]:
        subject, remarks = self.subject, []
        if subject.random:
            remarks.append("The model draws random numbers. Every call got the same ones.")
        if subject.unchecked:
            remarks.append(f"Not checked, for want of a spec: {', '.join(subject.unchecked)}.")
        for leaf in subject.inputs:
            if leaf.layout.grid_ndim and leaf.value.ndim == 4:
                remarks.append(f"{leaf.path} was read as a {leaf.layout.grid_ndim}D grid.")
        if judgement.failed and subject.passed_through:
            remarks.append(f"Passed through unchanged: {', '.join(subject.passed_through)}.")
        if judgement.failed and subject.dtype == torch.float64 and judgement.error < 1e-6:
            remarks.append("An error of this size can come from a constant built in float32.")
        return remarks


def _pick(elements: list[Element]) -> list[Element]:
    """A few unlike elements: with and without a mirror, from both ends of the list."""
    kinds = [[g for g in elements if g.mirrors == mirrors] for mirrors in (False, True)]
    return list(dict.fromkeys(g for kind in kinds for g in (*kind[:1], *kind[1:][-1:])))


def _blocks(judgement: Judgement, resampling: Tensor | None) -> list[Block]:
    trial, blocks, start = judgement.trial, [], 0
    scale, idle, failing = trial.scale, trial.idle, judgement.failing
    errors, allowed = judgement.errors / scale, (judgement.allowed / scale).nan_to_num(0, 0)
    for leaf in trial.subject.outputs:
        for block in (block for block in leaf.layout.irreps if block.mul):
            part = slice(start, start := start + block.mul)
            fails = bool(failing[part].any())
            copy = int((errors[part].where(failing[part], 0) if fails else errors[part]).argmax())
            i = part.start + copy
            status = "FAILS" if fails else "constant" if idle[part].all() else "ok"
            own = None if resampling is None else (resampling[i] / scale[i]).item()
            figures = errors[i].item(), allowed[i].item()
            blocks.append(Block(leaf.path, str(block), copy, *figures, status, own))
    return blocks
