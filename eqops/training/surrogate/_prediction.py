"""One pass of a run's model over a case, read off at the case's own points or at others."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..._checks import check_finite
from ...data import Sample
from ..encoding._queries import check_on_shape, check_reach, mixed, nearest, reach_of, with_volume
from ..encoding._schema import physical_arrays
from ..encoding._values import size_of
from ..encoding._view import Trimmed
from ..trust import Familiarity

if TYPE_CHECKING:
    from ._surrogate import Surrogate

Arrays = dict[str, Tensor]


class Prediction(dict[str, Tensor]):
    """Each target by name, and how far to trust it.

    Attributes
    ----------
    bounds : dict of Tensor
        For each target, the size of error that nine points in ten stay under. It is empty if the
        run had too few held-out cases.
    familiarity : Familiarity or None
        None for a run of format 1.
    """

    familiarity: Familiarity | None = None

    def __init__(self, values: Any = (), bounds: Arrays | None = None) -> None:
        super().__init__(values)
        self.bounds = {name: x.detach() for name, x in (bounds or {}).items()}


class Inference:
    """The model's output on a completed sample and, if it has volume targets, at ``query``."""

    def __init__(self, run: "Surrogate", sample: Sample, query: Tensor | None = None) -> None:
        schema, network = run.schema, run.network
        self.run, self.sample = run, sample
        self.query = query if query is None else query.to(sample.pos)
        self.view = Trimmed.of(sample, schema.inputs).view(network.spacing)
        example, around = schema.encode(self.view.sample, targets=False, dtype=network.dtype), 0
        if self.query is not None and schema.volume_targets:
            check_reach(reach_of(sample, self.query), run.ranges.reach)
            example, around = with_volume(example, self.query), len(self.query)
        self.example = example = example.to(network.device)
        tracked = any(isinstance(x, Tensor) and x.requires_grad for x in example)
        with torch.set_grad_enabled(tracked and torch.is_grad_enabled()):
            output = network(example)
        check_finite(output, "The prediction")
        self.outputs = schema.split(output, example, len(self.view.sample.pos), around)

    def at_own_points(self) -> Prediction:
        """Points without weight were not shown to the model, and are interpolated."""
        own, idle = self.view.own, self.sample.weights == 0
        if own == len(idle):
            return self._on_shape(lambda x: x[:own])
        rows, shares, _ = nearest(self.view.sample.pos, self.sample.pos[idle])
        order = idle.argsort(stable=True).argsort()
        return self._on_shape(lambda x: torch.cat([x[:own], mixed(x, rows, shares)])[order])

    def at_query(self) -> Prediction:
        if self.query is None:
            return self.at_own_points()
        if self.run.schema.volume_targets:
            return Prediction(*self._physical("volume"))
        rows, shares, distance = nearest(self.view.sample.pos, self.query)
        check_on_shape(self.view.sample.pos, rows, distance, size_of(self.sample))
        return self._on_shape(lambda x: mixed(x, rows, shares))

    def _on_shape(self, placed: Callable[[Tensor], Tensor]) -> Prediction:
        (values, bounds), numbers = self._physical("shape"), self.run.schema.numbers
        bounds = {name: placed(x) for name, x in bounds.items()}
        for name in numbers:
            if (margin := self.run.margin({f"number/{name}": 1})) is not None:
                bounds[name] = self.sample.pos.new_tensor(margin)
        return Prediction(
            {k: x[0] if k in numbers else placed(x) for k, x in values.items()}, bounds
        )

    def _physical(self, place: str) -> tuple[Arrays, Arrays]:
        """The values and the bounds at the model's points."""
        schema, experience, device = self.run.schema, self.run.experience, self.sample.pos.device
        if place == "shape":
            values = physical_arrays(self.outputs[: len(schema.targets)], schema.targets)
        else:
            values = physical_arrays(self.outputs[len(schema.targets) :], schema.volume_targets)
        bounds = experience.bound(place, schema, self.example, self.outputs) if experience else {}
        return {k: x.to(device) for k, x in values.items()}, {
            k: x.to(device) for k, x in bounds.items()
        }
