"""Training data: checked before the first step, kept while it fits, and drawn reproducibly."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from ..data import Sample
from ..groups import cube_rotations, random_rotation
from ._cases import Case, Problems, dataset_cases, filled, find_cases, fingerprint, with_directions
from ._config import Config
from ._fields import split_type
from ._progress import progress
from ._schema import Example, Schema, condition_value, point_values, unit_direction

log = logging.getLogger("eqops")

_SPLIT, _ORDER, _DRAW = range(3)  # separate streams of random numbers
_FEWEST_TO_SPLIT = 10


class Cache:
    """Keeps values until a budget is spent. Nothing is evicted: an epoch visits every case."""

    def __init__(self, gigabytes: float) -> None:
        self.free = gigabytes * 1e9
        self.values: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key in self.values:
            return self.values[key]
        value = make()
        leaves = tree_leaves(vars(value) if isinstance(value, Sample) else value)
        size = sum(x.nbytes for x in leaves if isinstance(x, Tensor))
        if size <= self.free:
            self.free -= size
            self.values[key] = value
        return value


class TrainingData:
    """The cases of a run, each cut down to what ``config`` names."""

    def __init__(self, config: Config, samples: Sequence[Sample] = ()) -> None:
        self.config, self.cache = config, Cache(config.cache_gb)
        self.train, self.validation = _split(config, samples)
        self.arrays = [split_type(spec)[0] for spec in (*config.targets, *config.inputs)]
        self.directions = [split_type(spec)[0] for spec in config.directions]
        self.have_normals = True
        self.fingerprints: dict[str, dict[str, str]] = {"train": {}, "validation": {}}
        self.own_points: dict[Case, int] = {}  # those with known targets, which come first
        self._survey()

    def sample(self, case: Case) -> Sample:
        return self.cache.get(case, lambda: self._trim(self._load(case)))

    def _load(self, case: Case) -> Sample:
        return with_directions(case.load(), self.config.directions)

    def _trim(self, sample: Sample) -> Sample:
        sample = filled(sample, self.config.weighted)
        return Sample(
            sample.pos,
            sample.weights,
            sample.normals,
            fields={name: point_values(sample, name) for name in self.arrays},
            conditions=sample.conditions,
            directions={name: sample.directions[name] for name in self.directions},
            name=sample.name,
        )

    def _survey(self) -> None:
        """Read every case once, and report everything that is wrong with any of them."""
        problems = Problems()
        widths: dict[str, dict[int, list[Case]]] = defaultdict(lambda: defaultdict(list))
        numbers, vectors, clouds = defaultdict(set), defaultdict(set), []
        cases = [("train", c) for c in self.train] + [("validation", c) for c in self.validation]
        for split, case in progress(cases, "Reading"):
            with problems.of(case):
                sample = self._inspect(case, problems, widths)
                if problems.lines:
                    continue
                self.cache.get(case, partial(self._trim, sample))
                self.own_points[case] = len(sample.pos)
                self.fingerprints[split][case.name] = fingerprint(sample, vars(self.config))
                clouds += [case] * (sample.normals is None)
                for name, value in sample.conditions.items():
                    numbers[name].add(f"{value:.3g}")
                for name, vector in sample.directions.items():
                    vectors[name].add(tuple(vector.tolist()))
        for name, groups in widths.items():
            if len(groups) > 1:
                common, *others = sorted(groups, key=lambda width: -len(groups[width]))
                problems.lines += [
                    f"{case}: {name} has {width} components, but {common} in {groups[common][0]}. "
                    "An array must have one width in every case."
                    for width in others
                    for case in groups[width]
                ]
        problems.check()
        self.have_normals = not clouds
        if 0 < len(clouds) < len(cases):
            log.info("%s is a bare point cloud, so no case's normals are used.", clouds[0])
        self._mention_unused("condition", numbers, [*self.config.conditions, *self.arrays])
        read_from = [str(value).removeprefix("@") for value in self.config.directions.values()]
        self._mention_unused("direction", vectors, [*self.directions, *read_from])

    def _inspect(self, case: Case, problems: Problems, widths: Any) -> Sample:
        sample = case.load()
        if not sample.weights.any() or (sample.pos == sample.pos[0]).all():
            raise ValueError("The shape has collapsed: it has no extent, area or volume.")
        for spec, name in zip(self.config.directions, self.directions, strict=True):
            with problems.of(case):
                sample = with_directions(sample, {spec: self.config.directions[spec]})
                unit_direction(sample, name)
        for name in self.arrays:
            with problems.of(case):
                widths[name][point_values(sample, name)[0].numel()].append(case)
        for name in self.config.conditions:
            with problems.of(case):
                condition_value(sample, name)
        return sample

    def _mention_unused(self, kind: str, seen: dict[str, set[Any]], used: list[str]) -> None:
        for name, values in seen.items():
            if len(values) > 1 and name not in used:
                what = f"The length of {name}" if name in self.directions else name
                log.info("%s differs between cases but is not used: see --%s %s.", what, kind, name)


class Draws(torch.utils.data.Dataset[list[tuple[int | None, Example]]]):
    """The examples of each step, as a function of the seed and the step alone.

    Each comes with its case's number, or None if its geometry was changed and cannot be reused.
    """

    def __init__(self, data: TrainingData, schema: Schema, rank: int, processes: int) -> None:
        self.data, self.schema, self.rank, self.processes = data, schema, rank, processes

    def __getitem__(self, step: int) -> list[tuple[int | None, Example]]:
        batch = self.data.config.batch
        first = (step * self.processes + self.rank) * batch
        return [self._draw(draw) for draw in range(first, first + batch)]

    def _draw(self, draw: int) -> tuple[int | None, Example]:
        config, count = self.data.config, len(self.data.train)
        epoch, place = divmod(draw, count)
        index = int(np.random.default_rng([config.seed, _ORDER, epoch]).permutation(count)[place])
        case = self.data.train[index]
        whole = self.data.sample(case)
        rng = np.random.default_rng([config.seed, _DRAW, draw])
        sample, known = subsample(whole, config.points, rng, self.data.own_points[case])
        if config.rotate == "cube":
            sample = self.schema.transform(sample, cube_rotations()[rng.integers(24)])
        elif config.rotate == "any":
            generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
            sample = self.schema.transform(sample, random_rotation(generator=generator))
        example = self.schema.encode(sample)
        example = example._replace(targets=tuple(x[:known] for x in example.targets))
        return index if sample is whole else None, example


def subsample(sample: Sample, count: int, rng: np.random.Generator, own: int) -> tuple[Sample, int]:
    """At most ``count`` random points of the first ``own``, and as large a share of the others.

    Returns them, with the same total weight on average, and how many are of the first ``own``.
    """
    if not 0 < count < own:
        return sample, own
    others = len(sample.pos) - own
    drawn = [
        rng.choice(own, count, replace=False),
        own + rng.choice(others, others * count // own, replace=False),
    ]
    kept = torch.from_numpy(np.sort(np.concatenate(drawn)))
    part = replace(
        sample,
        pos=sample.pos[kept],
        weights=sample.weights[kept] * (own / count),
        normals=None if sample.normals is None else sample.normals[kept],
        fields={name: values[kept] for name, values in sample.fields.items()},
    )
    return part, count


def _split(config: Config, samples: Sequence[Sample]) -> tuple[list[Case], list[Case]]:
    if config.layout:
        if config.table or config.validation_data:
            raise ValueError(f"The {config.layout} data set brings its own conditions and splits.")
        splits = dataset_cases(config.layout, config.data)
        cases, held = splits["train"], splits.get("validation", [])
    else:
        cases, held = (
            find_cases([*config.data, *samples, *config.validation_data], config.table),
            [],
        )
    if config.validation_data:
        paths = {case.path for case in find_cases(config.validation_data)}
        held = [case for case in cases if case.path in paths]
        cases = [case for case in cases if case.path not in paths]
    elif config.validation is not None or not held:
        share = config.validation
        if share is None:
            share = 0.1 if len(cases) >= _FEWEST_TO_SPLIT else 0
        count = int(share) if share >= 1 or not share else max(1, round(share * len(cases)))
        chosen = set(np.random.default_rng([config.seed, _SPLIT]).permutation(len(cases))[:count])
        held = [case for i, case in enumerate(cases) if i in chosen]
        cases = [case for i, case in enumerate(cases) if i not in chosen]
    if not cases:
        raise ValueError(
            f"No case is left to train on, with {len(held)} held out for validation. "
            "Add cases, or pass --validation 0."
        )
    return cases, held
