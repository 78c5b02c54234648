"""A trained run, ready to predict."""

import logging
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .. import __version__, data
from .._checks import check_finite
from ..data import Sample
from . import _storage
from ._cases import (
    Case,
    Problems,
    Source,
    Sources,
    dataset_cases,
    filled,
    find_cases,
    is_per_case,
    listed,
    with_directions,
)
from ._fields import split_type
from ._network import Network
from ._ranges import OutOfRangeWarning, Ranges, departures, measure
from ._schema import Schema

log = logging.getLogger("eqops")


@dataclass(eq=False, repr=False)
class Surrogate:
    """A trained model with its scaling. Call it on a file or a sample for physical units.

    :func:`eqops.load` and :func:`train` return one. Its symmetry is that of its ``model``.

    Examples
    --------
    >>> from eqops.training import train
    >>> pos = torch.randn(60, 3)
    >>> sample = Sample(pos, torch.ones(60), fields={"T": 300 + pos.norm(dim=1)})
    >>> small = {"model": "eqgino", "options": {"size": 4, "width": 4, "radius": 0.7}}
    >>> surrogate = train([sample], "run", targets="T", steps=2, **small)
    >>> surrogate(sample)["T"].shape
    torch.Size([60])
    """

    network: Network
    schema: Schema
    ranges: Ranges
    settings: dict[str, Any]
    cases: dict[str, dict[str, str]]

    @property
    def model(self) -> nn.Module:
        """The bare model, which works in scaled units."""
        return self.network.model

    def predict(
        self,
        source: Source,
        *,
        directions: Mapping[str, Any] | None = None,
        conditions: Mapping[str, float] | None = None,
    ) -> dict[str, Tensor]:
        """Each target on the case's points, as ``(N,)`` or ``(N, C)`` in float64.

        A direction or condition that is not given is taken from the case, and a direction that
        is not there either is reused from training. A case outside the training range raises an
        :class:`OutOfRangeWarning`. Gradients reach points and inputs that require them.
        """
        sample = source if isinstance(source, Sample) else data.read(source)
        sample = self.complete(sample, directions, conditions)
        fields = self.forward(sample)
        self.check_range(sample)
        return fields

    __call__ = predict

    def write(
        self,
        sources: Sources,
        out: str | os.PathLike[str],
        *,
        table: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        report: Callable[[Sample, dict[str, Tensor]], None] | None = None,
        **given: Any,
    ) -> list[Path]:
        """Write each case's mesh to ``out/STEM.vtp`` or ``.vtu``, with arrays ``NAME_pred`` added.

        ``given`` is the ``directions`` and ``conditions`` of :meth:`predict`, and ``report`` sees
        each case with its prediction. A bad case does not stop the others: all are reported last.
        """
        problems, paths = Problems(), []
        for case in self.find(sources, table):
            with problems.of(case):
                sample = self.complete(case.load(), **given)
                fields = self.forward(sample)
                self.check_range(sample)
                on_points = {f"{name}_pred": values for name, values in fields.items()}
                on_cells = {
                    f"{name}_pred": sample.to_cells(values)
                    for name, values in fields.items()
                    if name in sample.cell_fields and sample.cells is not None
                }
                stem, mesh = Path(out, case.name), case.path or sample
                paths.append(data.add_arrays(mesh, stem, on_points, on_cells, overwrite=overwrite))
                log.info("Wrote %s with %s.", paths[-1], ", ".join(on_points))
                if report:
                    report(sample, fields)
        problems.check()
        return paths

    def to(self, *args: Any) -> Self:
        """Move the model to a device or dtype, as :meth:`torch.nn.Module.to` does."""
        self.network.to(*args)
        return self

    def find(self, sources: Sources, table: str | os.PathLike[str] | None = None) -> list[Case]:
        """The cases in ``sources``. A run from a public data set takes a folder's test split."""
        items = listed(sources)
        layout = self.settings["layout"]
        if (
            layout
            and len(items) == 1
            and not isinstance(items[0], Sample)
            and Path(items[0]).is_dir()
        ):
            if cases := dataset_cases(layout, items).get("test"):
                return cases
            raise ValueError(f"{items[0]} has no test split. Name the files themselves.")
        return find_cases(items, table)

    def complete(
        self,
        sample: Sample,
        directions: Mapping[str, Any] | None = None,
        conditions: Mapping[str, float] | None = None,
    ) -> Sample:
        """The sample with the directions and conditions that :meth:`predict` would use."""
        given = {split_type(spec)[0]: value for spec, value in (directions or {}).items()}
        trained = {
            split_type(spec)[0]: value for spec, value in self.settings["directions"].items()
        }
        _check_known("direction", given, list(trained))
        numbers = [field.name for field in (*self.schema.conditions, *self.schema.inputs)]
        _check_known("condition", conditions or {}, numbers)
        for name, number in (conditions or {}).items():
            if isinstance(number, str):
                raise ValueError(f"The condition {name} needs a number, as in {name}=1.5.")
        for name, value in trained.items():
            if name in given:
                continue
            if name in sample.directions and not _names_other(value, sample):
                value = f"@{name}"
            elif not is_per_case(value):
                shown = value if isinstance(value, str) else ",".join(map(str, value))
                log.info("Reusing the direction %s=%s from training.", name, shown)
            given[name] = value
        sample = with_directions(sample, given)
        return replace(sample, conditions=sample.conditions | dict(conditions or {}))

    def forward(self, sample: Sample) -> dict[str, Tensor]:
        """Predict for a sample from :meth:`complete`, with no check of its range."""
        fine = self._filled(sample)
        example = self.schema.encode(fine, targets=False, dtype=self.network.dtype)
        example = tree_map_only(Tensor, lambda x: x.to(self.network.device), example)
        tracked = any(isinstance(x, Tensor) and x.requires_grad for x in example)
        with torch.set_grad_enabled(tracked and torch.is_grad_enabled()):
            output = self.network(example)[: len(sample.pos)]
        check_finite(output, "The prediction")
        return self.schema.decode(output.to(sample.pos.device))

    def check_range(self, sample: Sample) -> None:
        fine = self._filled(sample)
        for text in departures(measure(fine, self.schema, tilt=True), self.ranges):
            warnings.warn(f"{sample.name or 'The case'}: {text}", OutOfRangeWarning, stacklevel=3)

    def _filled(self, sample: Sample) -> Sample:
        return filled(sample, self.network.weighted, self.network.options.get("resolution", 1.0))

    def describe(self) -> dict[str, Any]:
        network = self.network
        return {
            "eqops": __version__,
            "model": {
                "name": network.name,
                "options": network.options,
                "weighted": network.weighted,
            },
            "schema": self.schema.to_json(),
            "ranges": self.ranges,
            "settings": self.settings,
            "cases": self.cases,
        }

    @classmethod
    def from_description(cls, stored: Mapping[str, Any]) -> Self:
        schema = Schema.from_json(stored["schema"])
        network = Network(**stored["model"], schema=schema)
        return cls(network, schema, stored["ranges"], stored["settings"], stored["cases"])

    def __repr__(self) -> str:
        return f"Surrogate({self.network.name}: {', '.join(map(str, self.schema.targets))})"


def load(run: str | os.PathLike[str], device: str | torch.device = "cpu") -> Surrogate:
    """Open the folder that ``eqops train`` wrote. This needs no Lightning and unpickles nothing."""
    folder = Path(run)
    stored = _storage.read_description(folder)
    if not (folder / _storage.WEIGHTS).exists():
        raise FileNotFoundError(
            f"{folder} has no {_storage.WEIGHTS}. If training was stopped, continue it with "
            f"eqops train --resume --out {folder}."
        )
    weights, notes = _storage.read_tensors(folder / _storage.WEIGHTS)
    try:
        with torch.random.fork_rng(devices=[]):
            surrogate = Surrogate.from_description(stored)
        surrogate.model.load_state_dict(weights)
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{folder} is damaged ({error!r}). Copy the run again.") from error
    if not _storage.is_finished(folder):
        warnings.warn(
            f"{folder} has not finished training. Using its weights from step {notes['step']}.",
            stacklevel=2,
        )
    surrogate.network.eval().requires_grad_(False)
    return surrogate.to(device)


def _names_other(direction: Any, sample: Sample) -> bool:
    """Whether ``direction`` is ``@ARRAY`` for an array that the sample has."""
    arrays = sample.directions | sample.fields | sample.cell_fields
    return is_per_case(direction) and direction[1:] in arrays


def _check_known(kind: str, given: Mapping[str, Any], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise ValueError(
            f"This run has no {kind} {', '.join(unknown)}. It takes: {', '.join(known) or 'none'}."
        )
