"""A trained run, ready to predict."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from torch import Tensor, nn

from ... import __version__
from ...data import Sample
from .._config import Config
from .._storage import FORMAT, upgraded
from ..cases._cases import Case, Source, Sources, dataset_cases, find_cases, listed
from ..cases._facts import Facts, Ranges
from ..cases._identity import is_among
from ..cases._units import check_size, check_units, stated_units
from ..encoding._queries import query_sample
from ..encoding._schema import Schema
from ..encoding._values import size_of
from ..trust import Familiarity, describe
from ..trust._experience import Experience
from ..trust._intervals import margin_of
from ._completion import completed, ignored_changes
from ._network import Factory, Network, find_factory
from ._prediction import Inference, Prediction

if TYPE_CHECKING:
    from ..results._forces import Forces

_REMEMBERED = ("layout", "patch", "units", "targets", "volume_targets", "inputs", "conditions")
_READING = ("table", "patch", "time", "scale", "units", "fluid")


class OutOfRangeWarning(UserWarning):
    """A case's shape, orientation, loads or conditions are unlike those of the training cases."""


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
    facts: Facts
    experience: Experience | None = None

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
        query: Any = None,
        **reading: Any,
    ) -> Prediction:
        """Each target on the case's points, as ``(N,)`` or ``(N, C)`` in float64.

        A direction or condition that is not given is taken from the case, and a direction that
        is not there either is reused from training. An unfamiliar case raises an
        :class:`OutOfRangeWarning`. Gradients reach points and inputs that require them.

        Parameters
        ----------
        query : array, Sample or path, optional
            ``(Q, 3)`` other points to predict at: anywhere around the shape if the run has volume
            targets, which are then returned, and else on the shape.
        **reading
            How to read the case: ``table``, ``patch``, ``time``, ``scale``, ``units`` and
            ``fluid``, as in :class:`Config`.
        """
        case, *others = self.find(source, **reading)
        if others:
            raise ValueError(f"{source} holds {len(others) + 1} cases. Name one, or call write.")
        sample, points = self.read(case, directions, conditions), query_sample(query)
        prediction = self.forward(sample, case.convert(points).pos if points else None)
        prediction.familiarity = self.check_range(sample)
        return prediction

    __call__ = predict

    def write(
        self,
        sources: Sources,
        out: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        report: Callable[[Sample, dict[str, Tensor]], None] | None = None,
        forces: "Forces | None" = None,
        summary: str | os.PathLike[str] | None = None,
        sensitivity: str | None = None,
        **given: Any,
    ) -> list[Path]:
        """Write each case's mesh to ``out/STEM.vtp`` or ``.vtu``, with ``NAME_pred`` and
        ``NAME_bound`` added. A bad case does not stop the others: all are reported last.

        Parameters
        ----------
        overwrite : bool
            Replace earlier predictions, but never any other file.
        report : callable, optional
            Sees each case with its prediction.
        forces : Forces, optional
            Which targets load the wall, and the reference values of the coefficients.
        summary : path, optional
            A CSV file for a row on each case: whether it is familiar, its forces and its peaks.
        sensitivity : str, optional
            ``drag``, ``lift`` or a target, whose derivative along the normal is added.
        **given
            The keywords of :meth:`predict`.
        """
        from ..results._forces import Forces
        from ..results._writing import write_predictions

        rest = report, forces or Forces(), Path(summary) if summary else None, sensitivity
        return write_predictions(self, sources, Path(out), overwrite, *rest, **given)

    def to(self, *args: Any) -> Self:
        """Move the model to a device or dtype, as :meth:`torch.nn.Module.to` does."""
        self.network.to(*args)
        return self

    def find(
        self, sources: Sources, table: Any = None, *, volumes: Sources = (), **reading: Any
    ) -> list[Case]:
        """The cases in ``sources``. A run from a public data set takes a folder's test split."""
        if unknown := reading.keys() - set(_READING):
            raise TypeError(f"There is no keyword {', '.join(unknown)}.")
        asked = {key: x for key, x in (reading | {"table": table}).items() if x not in (None, [])}
        kept = {key: self.settings[key] for key in _REMEMBERED if key in self.settings}
        config, items = Config().updated(kept | asked), listed(sources)
        config = replace(config, units=kept.get("units", {}) | config.units)
        if (
            config.layout
            and len(items) == 1
            and not isinstance(items[0], Sample)
            and Path(items[0]).is_dir()
        ):
            if cases := dataset_cases(items, config).get("test"):
                return cases
            raise ValueError(f"{items[0]} has no test split. Name the files themselves.")
        cases = find_cases(items, config, volumes)
        return [replace(case, patch_if_any="patch" not in asked) for case in cases]

    def read(
        self,
        case: Case,
        directions: Mapping[str, Any] | None = None,
        conditions: Mapping[str, float] | None = None,
    ) -> Sample:
        """Read and complete a case, unless its units differ from those of the run."""
        sample = self.complete(case.load(), directions, conditions)
        check_units(stated_units(sample, self.schema), self.facts.units, "in training")
        if case.scale != 1:
            check_size(size_of(sample), *self.ranges.size)
        return sample

    def complete(
        self,
        sample: Sample,
        directions: Mapping[str, Any] | None = None,
        conditions: Mapping[str, float] | None = None,
    ) -> Sample:
        """The sample with the directions and conditions that :meth:`predict` would use."""
        return completed(self, sample, directions or {}, conditions or {})

    def forward(self, sample: Sample, query: Tensor | None = None) -> Prediction:
        """Predict for a sample from :meth:`complete`, with no check of its familiarity."""
        return Inference(self, sample, query).at_query()

    def check_range(self, sample: Sample) -> Familiarity | None:
        """Judge a sample from :meth:`complete`, and warn if it is unfamiliar."""
        name, verdict = sample.name or "The case", None
        if self.experience:
            verdict = self.experience.judge(describe(sample, self.schema, symmetries=()))
            if ignored := tuple(ignored_changes(self, sample)):
                verdict = replace(verdict, familiar=False, unusual=ignored + verdict.unusual)
            unusual = [*verdict.unusual, f"the nearest training case is {verdict.nearest}"]
            unusual *= not verdict.familiar
        else:
            values = {f.name: sample.conditions[f.name] for f in self.schema.conditions}
            unusual = list(filter(None, map(self.ranges.departure, values, values.values())))
        if unusual:
            text = "; ".join(phrase.rstrip(".") for phrase in unusual)
            warnings.warn(f"{name} is unfamiliar: {text}.", OutOfRangeWarning, stacklevel=3)
        return verdict

    def margin(self, terms: dict[str, float]) -> float | None:
        return margin_of(self.experience.misses, terms) if self.experience else None

    def has_seen(self, fingerprint: str, signature: Tensor) -> str | None:
        """``"train"`` or ``"validation"`` if the run used this case, or a copy of it, so."""
        for side, cases in self.cases.items():
            is_copy = self.experience and is_among(signature, self.experience.signatures[side])
            if is_copy or any(map(fingerprint.startswith, cases.values())):
                return side
        return None

    def describe(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "eqops": __version__,
            "model": self.network.describe(),
            "schema": self.schema.to_json(),
            "ranges": self.ranges.to_json(),
            "facts": asdict(self.facts),
            "settings": self.settings,
            "cases": self.cases,
        }

    @classmethod
    def from_description(
        cls, stored: Mapping[str, Any], model: str | Factory | None = None
    ) -> Self:
        stored = upgraded(stored)
        schema, built = Schema.from_json(stored["schema"]), stored["model"]
        network = Network(find_factory(built["name"], model), schema, **built)
        ranges, facts = Ranges.from_json(stored["ranges"]), Facts(**stored["facts"])
        return cls(network, schema, ranges, stored["settings"], stored["cases"], facts)

    def __repr__(self) -> str:
        return f"Surrogate({self.network.name}: {', '.join(map(str, self.schema.targets))})"
