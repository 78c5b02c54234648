"""The course of one check: which elements and inputs are tried, and what is reported."""

from copy import copy

import torch
from torch import Tensor

from ._calls.subject import Rows
from ._diagnosis.culprit import name_culprit
from ._diagnosis.subgroup import Subgroups
from ._element import Element
from ._errors.judgement import Judgement, apply_tolerance, judge
from ._errors.notes import remarks
from ._errors.trial import Trial
from ._groups import Group
from ._layout import CustomLayout
from ._report import Block, Report, Verdict

_SEARCH_STEPS = (0.8, 0.8, 0.4, 0.4, 0.2, 0.2, 0.1, 0.1)  # radians


class Examination:
    def __init__(self, trial: Trial, factors: list[Group], samples: int) -> None:
        self.trial = trial
        self.subject = trial.subject
        self.factors = factors
        self.samples = samples
        self.tried: list[Element] = []
        self.off_grid: list[Element] = []
        self.spot_checks: list[Element] = []
        self.probes: list[Element] = []  # the fewest elements that show a gross fault
        self.unmoved: list[str] = []  # the groups that leave every input as it is

    def report(self, *, resample: bool = False, diagnose: bool = True) -> Report:
        judgement = self._explore()
        apply_tolerance(judgement, self.tried)
        verdict, resampling, on_grid = self._decide(judgement), None, copy(judgement)
        if verdict == "passed" and self.off_grid:
            verdict = "inconclusive"
            if resample:
                verdict, resampling = self._resample(judgement)
            else:
                judgement.notes.append(
                    "Only the symmetries of the grid were tested, and they pass. Name their "
                    "group, or pass resample=True to estimate the error under other rotations."
                )
        report = self.describe(judgement, verdict, resampling)
        if verdict == "failed" and diagnose and resampling is None:
            self._name_subgroup(report, judgement)
            name_culprit(report, judgement)
        elif self.off_grid and not judgement.trial.idle.all() and diagnose:
            self._name_subgroup(report, on_grid)
        return report

    def describe(
        self, judgement: Judgement, verdict: Verdict, resampling: Tensor | None = None
    ) -> Report:
        trial = judgement.trial
        errors = (trial.measure_all(self.tried) / trial.scale).amax(1)
        return Report(
            verdict=verdict,
            group=" + ".join(factor.name for factor in self.factors),
            dtype=str(self.subject.dtype).removeprefix("torch."),
            blocks=_blocks(judgement, resampling),
            worst=judgement.worst,
            samples=list(zip(self.tried, errors.tolist(), strict=True)),
            notes=judgement.notes + remarks(judgement, self.tried),
        )

    def _name_subgroup(self, report: Report, judgement: Judgement) -> None:
        if judgement.trial.magnitude.isfinite().all() and not judgement.only_rounding:
            report.holds, report.axis = Subgroups(judgement, self.factors, self.tried).largest()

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
        _check_representations(self.subject.custom, elements)
        resampled = self.subject.has_grids and not all(map(self._is_on_grid, elements))
        if resampled:
            self.off_grid += [g for g in elements if not self._is_on_grid(g)]
            factor = factor.on_grids()
            elements = factor.elements(self.subject, self.samples, trial.generator)
            elements = list(filter(self._is_on_grid, elements))
        if not self._moves(elements, trial.rows):
            if trial.neighbour and self._moves(elements, trial.neighbour.rows):
                self.spot_checks += elements  # the given input is a fixed point, such as zero
            elif not resampled:
                self.unmoved.append(factor.name)
        if not elements:
            return
        self.subject.check_delivery(elements[0])
        for mirrors in (False, True):
            self.spot_checks += _ends([g for g in elements if g.mirrors == mirrors])
        self.probes += elements[:1] if factor.rotations else _ends(elements)
        best = elements[trial.excess(elements).argmax()]
        for step in _SEARCH_STEPS if factor.rotations else ():
            elements.append(found := factor.near(best, step, trial.generator))
            best = (best, found)[trial.excess([best, found]).argmax()]
        self.tried += elements

    def _moves(self, elements: list[Element], rows: Rows) -> bool:
        return any(
            y is not x and (y.shape != x.shape or not torch.allclose(x, y, 1e-12, 0))
            for g in elements
            for x, y in zip(rows, self.subject.move(g, rows), strict=True)
        )

    def _is_on_grid(self, element: Element) -> bool:
        return not self.subject.has_grids or (element.keeps_grids and element.translation is None)

    def _try_other_inputs(self, judgement: Judgement) -> Judgement:
        """A symmetric or flat input can hide a fault. Two must agree, so a chance tie cannot."""
        trial = self.trial
        for attempt in range(2 if self.spot_checks else 0):
            near = trial.nearby() if attempt else trial.neighbour
            if near is None:
                break
            second = judge(trial.at(near.rows), self.spot_checks)
            if not second.failed or not second.errors.isfinite().all():
                break
            if attempt:
                self.tried = self.spot_checks
                second.notes.append("The given input passes, but nearby inputs fail.")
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
        if self.unmoved:
            judgement.notes.append(
                f"No element of {' or '.join(self.unmoved)} changes any input, so nothing is "
                "proved about it. Give an input that it acts on, or leave it out of the group."
            )
            return "inconclusive"
        # Beside outputs that respond, rounding noise is a computed zero, and counts may be fixed.
        constant = trial.split(trial.idle & (judgement.errors == 0))
        pieces = zip(self.subject.outputs, constant, strict=True)
        dead = [a.path for a, piece in pieces if piece.all() and a.is_real and a.value.numel()]
        if dead or trial.idle.all():
            judgement.notes.append(
                f"Nothing in {', '.join(dead) or 'output'} depends on the input, so nothing is "
                "proved. If weights start at zero, pass random_weights=True."
            )
            return "inconclusive"
        return "inconclusive" if judgement.doubtful else "passed"

    def _resample(self, judgement: Judgement) -> tuple[Verdict, Tensor | None]:
        """Compare the model's error with that of rotating its input and output there and back."""
        trial, move = self.trial, self.subject.move
        rotations = [Element(g.matrix) for g in self.off_grid if not g.keeps_grids]
        rotations = rotations[: max(2, self.samples // 3)]
        if not rotations:
            judgement.notes.append("A grid has no position, so it cannot be translated.")
            return "inconclusive", None
        own = torch.zeros_like(trial.magnitude)
        for g in rotations:
            blurred_input = trial.run(move(g.inverse, move(g, trial.rows)), keep=True)
            blurred_output = trial.act(g.inverse, trial.act(g, trial.base))
            for blurred in (blurred_input, blurred_output):
                own = own.maximum(trial.distance(blurred, trial.base, resampled=True))
        errors = trial.measure_all(rotations)
        self.tried += rotations
        judgement.worst = rotations[(errors / trial.scale).amax(1).argmax()]
        judgement.errors = errors.amax(0)
        judgement.allowed = judgement.allowed.maximum(2 * own)
        judgement.cap()
        if judgement.failed:
            return "failed", own
        if (own / trial.scale).max() > 0.25:
            judgement.notes.append(
                "The field is too rough to resample. Pass a smooth one that decays at the boundary."
            )
            return "inconclusive", own
        return "approximate", own


def _check_representations(layouts: dict[str, CustomLayout], elements: list[Element]) -> None:
    """A transposed or misordered matrix would make a correct model fail."""
    for path, layout in layouts.items():
        for g, h in zip(elements, elements[1:] + elements[:1], strict=True):
            both = g.homogeneous @ h.homogeneous
            product = layout.represent(Element(both[:3, :3], both[:3, 3]))
            expected = layout.represent(g) @ layout.represent(h)
            gap = min((product - sign * expected).abs().max() for sign in (1, -1))  # or a spinor
            if not gap < 1e-4 * expected.abs().max():
                raise ValueError(
                    f"The matrices of {path} are not a representation of this group: D(g h) is not "
                    f"D(g) D(h) for g = {g} and h = {h}. Check for a transpose, and the group."
                )


def _ends(elements: list[Element]) -> list[Element]:
    return elements[:1] + elements[1:][-1:]


def _blocks(judgement: Judgement, resampling: Tensor | None) -> list[Block]:
    trial, blocks, start = judgement.trial, [], 0
    scale, idle, failing = trial.scale, trial.idle, judgement.failing
    errors, allowed = judgement.errors / scale, (judgement.allowed / scale).nan_to_num(0, 0)
    for leaf in trial.subject.outputs:
        named = zip(leaf.layout.irreps, leaf.layout.labels, strict=True)
        for block, label in (pair for pair in named if pair[0].mul):
            part = slice(start, start := start + block.mul)
            fails = bool(failing[part].any())
            copy = int((errors[part].where(failing[part], 0) if fails else errors[part]).argmax())
            i = part.start + copy
            status = "FAILS" if fails else "constant" if idle[part].all() else "ok"
            own = None if resampling is None else (resampling[i] / scale[i]).item()
            figures = errors[i].item(), allowed[i].item()
            blocks.append(Block(leaf.path, label, copy, *figures, status, own))
    return blocks
