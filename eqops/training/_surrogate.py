"""A trained run, ready to predict."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from .. import __version__, data
from .._checks import check_finite
from ..data import Sample
from ._cases import Case, Source, Sources, dataset_cases, find_cases, listed
from ._completion import completed, outside, unheeded
from ._config import Config
from ._experience import Experience
from ._identity import is_among
from ._network import Factory, Network, find_factory
from ._queries import check_on_shape, check_reach, mixed, nearest, reach_of, with_volume
from ._schema import Schema, physical_arrays
from ._storage import FORMAT, settings_of
from ._survey import Facts, stated_units
from ._units import check_size, check_units, size_of
from ._view import Trimmed
from .trust import Familiarity

if TYPE_CHECKING:
    from ._forces import Forces

SIZE = "size (root mean square radius)"
REACH = "reach of the volume (in sizes)"
_REMEMBERED = ("layout", "patch", "units", "targets", "volume_targets", "inputs", "conditions")
_READING = ("table", "patch", "time", "scale", "units", "fluid")


class OutOfRangeWarning(UserWarning):
    """A case's shape, attitude, loads or conditions are unlike those of the training cases."""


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

    bounds: dict[str, Tensor]
    familiarity: Familiarity | None = None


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
    ranges: dict[str, list[float]]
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
        sample = self.read(case, directions, conditions)
        prediction = self.forward(sample, None if query is None else query_points(query, case))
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
        from ._writing import write_predictions

        return write_predictions(
            self, sources, Path(out), overwrite, report, forces, summary, sensitivity, **given
        )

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
        if config.layout and len(items) == 1 and _is_folder(items[0]):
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
            check_size(size_of(sample), *self.ranges[SIZE])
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
        schema, network, device = self.schema, self.network, sample.pos.device
        view = Trimmed.of(sample, schema.inputs).view(network.spacing)
        example = schema.encode(view.sample, targets=False, dtype=network.dtype)
        around = len(query) if query is not None and schema.volume_targets else 0
        if query is not None and around:
            check_reach(reach_of(sample, query), self.ranges[REACH][1])
            example = with_volume(example, query.to(device))
        example = example.to(network.device)
        tracked = any(isinstance(x, Tensor) and x.requires_grad for x in example)
        with torch.set_grad_enabled(tracked and torch.is_grad_enabled()):
            output = network(example)
        check_finite(output, "The prediction")

        count = len(schema.targets)
        outputs = schema.split(output, example, len(view.sample.pos), around)
        place, fields = ("volume", schema.volume_targets) if around else ("shape", schema.targets)
        values = physical_arrays(outputs[count:] if around else outputs[:count], fields)
        bounds = self.experience.bound(place, schema, example, outputs) if self.experience else {}
        placed = _placing(sample, view.sample.pos, view.own, query) if not around else lambda x: x
        prediction = Prediction()
        prediction.bounds = {name: placed(x.to(device)).detach() for name, x in bounds.items()}
        for name, x in values.items():
            is_number = not around and name in schema.numbers
            prediction[name] = x[0].to(device) if is_number else placed(x.to(device))
            if is_number and (margin := self.margin({f"number/{name}": 1})) is not None:
                prediction.bounds[name] = sample.pos.new_tensor(margin)
        return prediction

    def check_range(self, sample: Sample) -> Familiarity | None:
        """Judge a sample from :meth:`complete`, and warn if it is unfamiliar."""
        name, verdict = sample.name or "The case", None
        if self.experience:
            verdict = self.experience.judge(sample, self.schema)
            if ignored := tuple(unheeded(self, sample)):
                verdict = replace(verdict, familiar=False, unusual=ignored + verdict.unusual)
            unusual = [*verdict.unusual, f"the nearest training case is {verdict.nearest}"]
            unusual *= not verdict.familiar
        else:
            found = (
                outside(self, f.name, sample.conditions[f.name]) for f in self.schema.conditions
            )
            unusual = list(filter(None, found))
        if unusual:
            text = "; ".join(phrase.rstrip(".") for phrase in unusual)
            warnings.warn(f"{name} is unfamiliar: {text}.", OutOfRangeWarning, stacklevel=3)
        return verdict

    def margin(self, terms: dict[str, float]) -> float | None:
        return self.experience.margin(terms) if self.experience else None

    def has_seen(self, fingerprint: str, signature: Tensor) -> str | None:
        """``"train"`` or ``"validation"`` if the run met this case, or a copy of it, there."""
        for side, cases in self.cases.items():
            stored = self.experience and self.experience.signatures[side]
            if any(map(fingerprint.startswith, cases.values())) or (
                isinstance(stored, Tensor) and is_among(signature, stored)
            ):
                return side
        return None

    def describe(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "eqops": __version__,
            "model": self.network.describe(),
            "schema": self.schema.to_json(),
            "ranges": self.ranges,
            "facts": asdict(self.facts),
            "settings": self.settings,
            "cases": self.cases,
        }

    @classmethod
    def from_description(
        cls, stored: Mapping[str, Any], model: str | Factory | None = None
    ) -> Self:
        schema, built = Schema.from_json(stored["schema"]), stored["model"]
        if stored["format"] == 1:
            built = built | {"normals": built["options"].get("normals", False)}
            facts = Facts({}, [field.name for field in schema.directions], {}, None, {}, [])
        else:
            facts = Facts(**stored["facts"])
        network = Network(find_factory(built["name"], model), schema, **built)
        return cls(network, schema, stored["ranges"], settings_of(stored), stored["cases"], facts)

    def __repr__(self) -> str:
        return f"Surrogate({self.network.name}: {', '.join(map(str, self.schema.targets))})"


def query_points(query: Any, case: Case) -> Tensor:
    """Points that are in the units of the case's file."""
    if isinstance(query, str | os.PathLike):
        query = data.read(query)
    if not isinstance(query, Sample):
        query = Sample(query, torch.ones(len(query)))
    return case.convert(query).pos


def _placing(
    sample: Sample, seen: Tensor, own: int, query: Tensor | None
) -> Callable[[Tensor], Tensor]:
    """A map from values on the points that the model has ``seen`` to the points asked for."""
    idle = sample.weights == 0
    if query is None and own == len(idle):
        return lambda x: x[:own]
    rows, shares, distance = nearest(seen, sample.pos[idle] if query is None else query.to(seen))
    if query is not None:
        check_on_shape(seen, rows, distance, size_of(sample))

    def placed(x: Tensor) -> Tensor:
        between = mixed(x.view(len(x), -1), rows, shares).view(-1, *x.shape[1:])
        if query is not None:
            return between
        return torch.cat([x[:own], between])[idle.argsort(stable=True).argsort()]

    return placed


def _is_folder(source: Source) -> bool:
    return not isinstance(source, Sample) and Path(source).is_dir()
