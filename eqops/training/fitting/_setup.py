"""From checked data to a surrogate that is ready for its first step."""

import logging
import math
from dataclasses import asdict, replace

import torch

from .._config import Config
from ..cases._cases import Case, Problems
from ..cases._facts import Ranges
from ..cases._split import new_split
from ..cases._survey import mention_unused
from ..cases._units import check_size, check_units
from ..surrogate._network import Factory, Network, choose_options
from ..surrogate._surrogate import Surrogate
from ..trust import Reference
from ..trust._experience import Experience
from ._dataset import TrainingData
from ._symmetry import symmetry_of

log = logging.getLogger("eqops")

_CASES_FOR_OPTIONS = 32
_POINTS_FOR_A_GPU, _LARGEST_BATCH = 100_000, 8


def new_surrogate(data: TrainingData, factory: Factory, preset: bool) -> Surrogate:
    config = data.config
    data.split = new_split(data.records, data.named_for_validation, (), config)
    train = data.split["train"]
    schema = data.types.scaled([data.records[case].moments for case in train])
    stride = math.ceil(len(train) / _CASES_FOR_OPTIONS)
    some = [data.draw(number, schema).example for number in range(0, len(train), stride)]
    if not data.have_normals:
        some = [example._replace(normals=None) for example in some]
        if any(record.has_normals for record in data.records.values()):
            log.info("Some cases are bare point clouds, so no case's normals are used.")
    options = choose_options(factory, config.options, schema, some, preset)
    torch.default_generator.manual_seed(config.seed)
    network = Network(factory, schema, config.model, options, config.weighted, data.have_normals)
    return Surrogate(network, schema, _ranges(data), asdict(config), _cases(data), data.facts)


def tuned_surrogate(data: TrainingData, earlier: Surrogate) -> Surrogate:
    """The earlier run's model and scaling, for cases in its units."""
    problems = Problems()
    for case, record in data.records.items():
        with problems.of(case):
            check_units(record.facts.units, earlier.facts.units, f"in {data.config.init}")
            if case.scale != 1:
                check_size(record.ranges.size[0], *earlier.ranges.size)
    problems.check()
    for kind in ("targets", "inputs", "volume_targets"):
        for new, old in zip(vars(data.types)[kind], vars(earlier.schema)[kind], strict=True):
            if new != old:
                raise ValueError(f"These cases hold {new}, but {data.config.init} took {old}.")
    seen = {c: earlier.has_seen(r.fingerprint, r.signature) for c, r in data.records.items()}
    known = [case for case, side in seen.items() if side == "train"]
    data.split = new_split(data.records, data.named_for_validation, known, data.config)
    units, loads = earlier.facts.units | data.facts.units, data.facts.loads or earlier.facts.loads
    facts, ranges = replace(data.facts, units=units, loads=loads), _ranges(data, earlier.ranges)
    earlier.network.requires_grad_().train()
    return replace(
        earlier, ranges=ranges, settings=asdict(data.config), cases=_cases(data), facts=facts
    )


def remember_cases(surrogate: Surrogate, data: TrainingData) -> None:
    """Add the run's cases to any that its first weights were trained on."""
    earlier, records = surrogate.experience, data.records
    none = next(iter(records.values())).signature[None][:0]
    signatures = {
        side: torch.vstack(
            [
                earlier.signatures[side] if earlier else none,
                *(records[case].signature for case in cases),
            ]
        )
        for side, cases in data.split.items()
    }
    descriptions = {case.name: records[case].description for case in data.split["train"]}
    reference = Reference.fit(descriptions, earlier.reference if earlier else None)
    surrogate.experience = Experience(reference, signatures, symmetry=symmetry_of(surrogate, data))


def check_with_model(surrogate: Surrogate, data: TrainingData) -> None:
    """Have the model prepare each case now, so that none stops the run later. The work is kept."""
    network, schema, train = surrogate.network, surrogate.schema, data.split["train"]

    @torch.no_grad()
    def check(number: int, _: Case) -> None:
        draw = data.draw(number, schema, 0 if number < len(train) else None)
        example, prepared = data.prepared(network, schema, draw)
        if number == 0:
            network(example, prepared)

    data.spacing = network.spacing
    network.eval()
    data.processes.map(check, [*train, *data.split["validation"]], "Checking")[1].check()
    network.train()


def fill_device(surrogate: Surrogate, data: TrainingData) -> None:
    """Choose a batch for a GPU, where one small case costs as many launches as several.

    The default number of steps stays that of one case a step, so the model learns no less.
    """
    config, train = data.config, data.split["train"]
    if config.batch or not hasattr(surrogate.model, "join"):
        return
    points = min(len(data.view(train[0])[0].sample.pos), config.points or _POINTS_FOR_A_GPU)
    batch = min(_POINTS_FOR_A_GPU // points, len(train) // data.processes.size, _LARGEST_BATCH)
    steps = None if config.epochs else step_count(config, len(train))
    data.config = replace(config, batch=max(batch, 1), steps=steps)
    surrogate.settings = asdict(data.config)


def step_count(config: Config, cases: int) -> int:
    epoch = cases / ((config.batch or 1) * config.devices * config.nodes)
    if config.steps or config.epochs:
        return config.steps or math.ceil((config.epochs or 0) * epoch)
    return min(max(1500, math.ceil(50 * epoch)), 30_000)


def announce(surrogate: Surrogate, data: TrainingData, start: int, steps: int) -> None:
    mention_unused(data.records.values(), data.config)
    for kind in ("targets", "volume_targets", "inputs", "conditions", "directions"):
        if fields := getattr(surrogate.schema, kind):
            log.info("%s: %s", kind.capitalize().replace("_", " "), ", ".join(map(str, fields)))
    if not surrogate.schema.directions:
        log.info("Directions: none, so the results must follow from the shape and inputs alone")
    train, held = data.split["train"], data.split["validation"]
    names = ", ".join(case.name for case in held[:5]) + "..." * (len(held) > 5)
    log.info("Cases: %d to train on, %d held out%s", len(train), len(held), names and f" ({names})")
    count = sum(p.numel() for p in surrogate.model.parameters())
    network = surrogate.network
    log.info("Model: %s with %s parameters, on %s", network.name, f"{count:,}", network.device)
    log.info("Steps: %d%s", steps, f", resuming from step {start}" if start else "")


def _cases(data: TrainingData) -> dict[str, dict[str, str]]:
    return {
        side: {case.name: data.records[case].fingerprint for case in cases}
        for side, cases in data.split.items()
    }


def _ranges(data: TrainingData, *earlier: Ranges) -> Ranges:
    return Ranges.spanning([*earlier, *(data.records[case].ranges for case in data.split["train"])])
