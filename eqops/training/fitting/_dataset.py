"""Training data: checked before the first step, kept while it fits, and drawn reproducibly."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ... import data
from ...data import Sample
from .._config import Config
from .._rotations import rotations
from ..cases._cases import Case, Source, dataset_cases, find_cases
from ..cases._facts import Facts
from ..cases._processes import Processes
from ..cases._record import Record, examine, for_training
from ..cases._solver_inputs import with_solver_inputs
from ..cases._split import Split
from ..cases._survey import check_together
from ..encoding._queries import with_volume
from ..encoding._schema import Example, Schema, scaled_arrays, transformed
from ..encoding._view import WIDEST_SPACING, Trimmed, View, rows_of, subsample
from ..surrogate._network import Network
from ._cache import Cache

_ORDER, _DRAW = 1, 2  # separate streams of random numbers
_THOROUGH = 16  # cases whose symmetry and side of the fluid are looked into
_FEWEST_AROUND = 2048  # points drawn from a volume


class Draw(NamedTuple):
    example: Example
    number: int | None  # of its case, or None if the geometry was changed
    rows: Tensor | None  # the case's points that it holds, if not all


class TrainingData:
    """The cases of a run. Each process reads its share, and learns of the rest from the others."""

    def __init__(
        self,
        config: Config,
        samples: Sequence[Sample] = (),
        volumes: Sequence[Sample] = (),
        processes: Processes | None = None,
        is_new: bool = True,
    ) -> None:
        self.processes = processes = processes or Processes()
        self.cache = Cache(config.cache_gb)
        cases, held = _find(config, samples, volumes)
        if is_new:
            config = with_solver_inputs(config, cases, self._read_ahead, processes)
        cases = [replace(case, config=config) for case in cases]
        self.named_for_validation = {cases[number] for number in held}
        self.config = config
        self.split: Split = {}
        self.spacing = WIDEST_SPACING if config.weighted else None  # until a model has its own
        stride = -(-len(cases) // _THOROUGH)
        self.records, problems = processes.map(
            lambda number, case: self._examine(case, number % stride == 0), cases, "Reading"
        )
        check_together(self.records, problems, config)
        self.facts = Facts.common([record.facts for record in self.records.values()])
        self.types = next(iter(self.records.values())).schema
        self.have_normals = all(record.has_normals for record in self.records.values())

    def view(self, case: Case) -> tuple[View, Sample | None]:
        """What a model sees of a case, and the volume around it if that has targets."""
        shape, volume = self.cache.get(
            case,
            lambda: _trimmed(for_training(case, case.load())[0], case.load_volume(), self.types),
        )
        return self.cache.get((case, self.spacing), lambda: shape.view(self.spacing)), volume

    def prepared(self, network: Network, schema: Schema, draw: Draw) -> tuple[Example, Any]:
        """The example on the model's device, and its geometry, kept if it can serve again."""
        example, key, rows = draw.example.to(network.device), draw.number, draw.rows
        with torch.no_grad():
            if key is None or (rows is not None and not network.prepares_whole):
                return example, network.prepare(example)
            if rows is None:
                return example, self.cache.get(key, lambda: network.prepare(example))
            whole = self.cache.get(
                key, lambda: network.prepare(self.draw(key, schema).example.to(network.device))
            )
            return example, network.model.subset(whole, rows.to(network.device))

    def case(self, number: int) -> Case:
        """Cases are numbered from the training ones on to the held-out ones."""
        train, held = self.split["train"], self.split["validation"]
        return train[number] if number < len(train) else held[number - len(train)]

    def draw(self, number: int, schema: Schema, draw: int | None = None) -> Draw:
        """A whole case, or the random part and rotation of it for the ``draw`` of that number."""
        config, (whole, volume) = self.config, self.view(self.case(number))
        rng = np.random.default_rng([config.seed, _DRAW, draw or 0])
        view = whole if draw is None else subsample(whole, config.points, rng)
        sample = view.sample
        if volume is not None:
            count = min(len(volume.pos), max(view.own, _FEWEST_AROUND))
            rows = rng.choice(len(volume.pos), count, replace=False)
            volume = rows_of(volume, torch.from_numpy(rows))
        if config.rotate and draw is not None:
            generator = torch.Generator().manual_seed(rng.integers(2**63).item())
            matrices = rotations(config.rotate, generator)
            matrix = matrices[rng.integers(len(matrices))]
            sample = schema.transform(sample, matrix)
            volume = volume and transformed(volume, schema.volume_targets, matrix)
        example = schema.encode(sample)
        counts = [1 if field.name in schema.numbers else view.own for field in schema.targets]
        targets = [x[:count] for x, count in zip(example.targets, counts, strict=True)]
        if volume is not None:
            example = with_volume(example, volume.pos)
            targets += [x.float() for x in scaled_arrays(volume, schema.volume_targets)]
        key = number if sample is view.sample and volume is None else None
        return Draw(example._replace(targets=tuple(targets)), key, view.rows)

    def _read_ahead(self, case: Case) -> Sample:
        return self.cache.get(case.name, case.read)

    def _examine(self, case: Case, thorough: bool) -> Record:
        sample, lengths = for_training(case, case.load(self.cache.pop(case.name)))
        record = examine(case, sample, lengths, volume := case.load_volume(), thorough)
        self.cache.get(case, lambda: _trimmed(sample, volume, record.schema))
        return record

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"records": {}}  # of no use to a worker


class Draws(torch.utils.data.Dataset[list[Draw]]):
    """The examples of each step, as a function of the seed and the step alone."""

    def __init__(self, data: TrainingData, schema: Schema) -> None:
        self.data, self.schema = data, schema

    def __getitem__(self, step: int) -> list[Draw]:
        batch, (rank, processes) = self.data.config.batch or 1, self.data.processes
        first = (step * processes + rank) * batch
        return [self._draw(draw) for draw in range(first, first + batch)]

    def _draw(self, draw: int) -> Draw:
        count = len(self.data.split["train"])
        epoch, place = divmod(draw, count)
        order = np.random.default_rng([self.data.config.seed, _ORDER, epoch]).permutation(count)
        return self.data.draw(int(order[place]), self.schema, draw)


def outputs_for(schema: Schema, output: Tensor, example: Example) -> list[Tensor]:
    """The parts of a model's output that a training example's targets go with."""
    counts = [len(target) for target in example.targets]
    return schema.split(output, example, max(counts[: len(schema.targets)]), counts[-1])


def _find(
    config: Config, samples: Sequence[Sample], volumes: Sequence[Sample]
) -> tuple[list[Case], Sequence[int]]:
    """All cases, and the numbers of those that are meant for validation."""
    if config.layout:
        splits = dataset_cases(config.data, config)
        cases = splits["train"] + splits.get("validation", [])
        return cases, range(len(splits["train"]), len(cases))
    sources: list[Source] = [*config.data, *samples, *config.validation_data]
    cases = find_cases(sources, config, [*config.volumes, *volumes])
    held_paths = {path.resolve() for path in data.find_files(config.validation_data)}
    return cases, [n for n, c in enumerate(cases) if c.path and c.path.resolve() in held_paths]


def _trimmed(
    sample: Sample, volume: Sample | None, schema: Schema
) -> tuple[Trimmed, Sample | None]:
    around = volume and Trimmed.of(volume, schema.volume_targets).view(None).sample
    return Trimmed.of(sample, [*schema.targets, *schema.inputs]), around
