"""Training data: checked before the first step, kept while it fits, and drawn reproducibly."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import data
from ..data import Sample
from ._cases import Case, Problems, Source, dataset_cases, find_cases
from ._config import Config
from ._network import Network
from ._progress import progress
from ._queries import with_volume
from ._rotations import rotations
from ._schema import Example, Schema, scaled_arrays, transformed
from ._solver_inputs import with_solver_inputs
from ._split import Split
from ._survey import Record, check_together, examine, read_for_training
from ._view import WIDEST_SPACING, View, rows_of, subsample, view_of

_ORDER, _DRAW = 1, 2  # separate streams of random numbers
_THOROUGH = 16  # cases whose symmetry and side of the fluid are looked into
_FEWEST_AROUND = 2048  # points drawn from a volume


class Processes(NamedTuple):
    """This process among those that train together. ``gather`` lists what each passes to it."""

    rank: int = 0
    size: int = 1

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            torch.distributed.all_gather_object(values, value)
        return values

    def share(self, cases: Sequence[Case], label: str) -> Iterator[tuple[int, Case]]:
        own = list(enumerate(cases))[self.rank :: self.size]
        return iter(progress(own, label, disable=self.rank > 0))

    def problems(self, own: Problems) -> Problems:
        return Problems(line for lines in self.gather(own.lines) for line in lines)


class Draw(NamedTuple):
    example: Example
    number: int | None  # of its case, or None if the geometry was changed
    rows: Tensor | None  # the case's points that it holds, if not all


class Cache:
    """Keeps values until a budget is spent. Nothing is evicted: an epoch visits every case."""

    def __init__(self, gigabytes: float) -> None:
        self.free = gigabytes * 1e9
        self.values: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key in self.values:
            return self.values[key]
        value = make()
        if (size := _bytes(value, set())) <= self.free:
            self.free -= size
            self.values[key] = value
        return value

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Cache, (0,)  # a worker that is sent tensors holds a file open for each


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
        cases, self.named_for_validation = _find(config, samples, volumes)
        if is_new and (chosen := with_solver_inputs(config, cases)) != config:
            config = chosen
            cases, self.named_for_validation = _find(config, samples, volumes)
        self.config, self.cache = config, Cache(config.cache_gb)
        self.split: Split = {}
        self.spacing = WIDEST_SPACING if config.weighted else None
        found, problems = {}, Problems()
        stride = -(-len(cases) // _THOROUGH)
        for number, case in processes.share(cases, "Reading"):
            with problems.of(case):
                found[number] = self._examine(case, number % stride == 0)
        found = {n: record for part in processes.gather(found) for n, record in part.items()}
        self.records = {cases[number]: found[number] for number in sorted(found)}
        self.facts = check_together(self.records, processes.problems(problems))
        self.types = next(iter(self.records.values())).schema
        self.have_normals = all(record.has_normals for record in self.records.values())

    def view(self, case: Case) -> tuple[View, Sample | None]:
        """What a model sees of a case, and the volume around it if that has targets."""
        return self.cache.get(
            case, lambda: self._view(read_for_training(case)[0], case.load_volume(), self.types)
        )

    def respace(self, spacing: float | None) -> None:
        """Make the views again if a model needs more points on their large faces."""
        if spacing != self.spacing:
            self.spacing, kept = spacing, self.cache.values
            for case in [case for case, (view, _) in kept.items() if _is_coarse(view, spacing)]:
                self.cache.free += _bytes(kept.pop(case), set())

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
            matrices = rotations(
                config.rotate, torch.Generator().manual_seed(rng.integers(2**63).item())
            )
            matrix = matrices[rng.integers(len(matrices))]
            sample = schema.transform(sample, matrix)
            volume = volume and transformed(volume, schema.volume_targets, matrix)
        example = schema.encode(sample)
        counts = [1 if field.name in schema.numbers else view.own for field in schema.targets]
        targets = [x[:count] for x, count in zip(example.targets, counts, strict=True)]
        if volume is not None:
            example = with_volume(example, volume.pos)
            targets += [x.float() for x in scaled_arrays(volume, schema.volume_targets)]
        is_fixed = sample is view.sample and volume is None
        return Draw(
            example._replace(targets=tuple(targets)), number if is_fixed else None, view.rows
        )

    def _examine(self, case: Case, thorough: bool) -> Record:
        (sample, lengths), volume = read_for_training(case), case.load_volume()
        record = examine(case, sample, lengths, volume, thorough)
        self.cache.get(case, lambda: self._view(sample, volume, record.schema))
        return record

    def _view(
        self, sample: Sample, volume: Sample | None, schema: Schema
    ) -> tuple[View, Sample | None]:
        view = view_of(sample, [*schema.targets, *schema.inputs], self.spacing)
        return view, volume and view_of(volume, schema.volume_targets, None).sample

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
        cases = self.data.split["train"]
        epoch, place = divmod(draw, len(cases))
        order = np.random.default_rng([self.data.config.seed, _ORDER, epoch]).permutation(
            len(cases)
        )
        return self.data.draw(int(order[place]), self.schema, draw)


def outputs_for(schema: Schema, output: Tensor, example: Example) -> list[Tensor]:
    """The parts of a model's output that a training example's targets go with."""
    counts = [len(target) for target in example.targets]
    return schema.split(output, example, max(counts[: len(schema.targets)]), counts[-1])


def _find(
    config: Config, samples: Sequence[Sample], volumes: Sequence[Sample]
) -> tuple[list[Case], set[Case]]:
    """All cases, and those that are named for validation."""
    if config.layout:
        splits = dataset_cases(config.data, config)
        held = splits.get("validation", [])
        return splits["train"] + held, set(held)
    sources: list[Source] = [*config.data, *samples, *config.validation_data]
    cases = find_cases(sources, config, [*config.volumes, *volumes])
    held_paths = {path.resolve() for path in data.find_files(config.validation_data)}
    return cases, {case for case in cases if case.path and case.path.resolve() in held_paths}


def _is_coarse(view: View, spacing: float | None) -> bool:
    if spacing is None or view.own < len(view.sample.pos):
        return True
    return data.refine(view.sample, spacing) is not view.sample


def _bytes(value: Any, seen: set[int]) -> int:
    """The memory of the tensors within any object, a model's own parts aside."""
    if id(value) in seen or isinstance(value, torch.nn.Module | type):
        return 0
    seen.add(id(value))
    if isinstance(value, Tensor | np.ndarray):
        return value.nbytes if getattr(value, "layout", torch.strided) == torch.strided else 0
    if not isinstance(value, list | tuple):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return sum(_bytes(item, seen) for item in value)
