"""Any point model, built by its factory and called on examples."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..._named import load_named
from ...models import FACTORIES
from ..encoding._schema import Example, Schema
from ..encoding._view import WIDEST_SPACING

Factory = Callable[..., nn.Module]

_BUILD = "factory(irreps_in, irreps_out, *, conditions, directions, **options)"
_CALL = "model(pos, features, conditions=, directions=, weights=, normals=)"
_FAR = 256  # sizes from the origin at which float32 starts to blur a mesh


def name_of(model: str | Factory) -> str:
    if not callable(model):
        return model
    function: Any = getattr(model, "func", model)  # of a partial
    own = f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}"
    return next((name for name, factory in FACTORIES.items() if factory is model), own)


def find_factory(name: str, named: str | Factory | None) -> Factory:
    """The factory of the model ``name``. Only what the user has ``named`` now is ever imported."""
    if named is None and name not in FACTORIES:
        raise ValueError(
            f"The run's model was built by {name}, and eqops imports nothing that a run's files "
            f"name. If you trust that code, name it again: --model {name}, or model= in Python."
        )
    given = name if named is None else name_of(named)
    if (name in FACTORIES or ":" not in given) and given.lower() != name:
        raise ValueError(f"The run's model is {name}, not {given}. Pass that one, or a new --out.")
    return named if callable(named) else FACTORIES.get(name) or load_named(given)


def choose_options(
    factory: Any, given: Mapping[str, Any], schema: Schema, cases: Sequence[Example], preset: bool
) -> dict[str, Any]:
    """The options to store. A factory may fill them in from the data."""
    if not hasattr(factory, "options_for"):
        return dict(given)
    inputs, directions, targets = (
        {field.name: field.irreps for field in fields}
        for fields in (schema.inputs, schema.directions, schema.targets)
    )
    return factory.options_for(cases, inputs, directions, given, targets=targets, preset=preset)


class Network(nn.Module):
    """A point model that takes examples, with what is needed to build it again."""

    def __init__(
        self,
        factory: Factory,
        schema: Schema,
        name: str,
        options: Mapping[str, Any],
        weighted: bool,
        normals: bool,
    ) -> None:
        super().__init__()
        self.name, self.options, self.weighted = name, dict(options), weighted
        self.irreps_out = schema.irreps_out
        counts = {"conditions": len(schema.conditions), "directions": schema.irreps_directions}
        try:
            self.model: Any = factory(schema.irreps_in, schema.irreps_out, **counts, **options)
        except TypeError as error:
            raise ValueError(f"{name} failed: {error}. It is called as {_BUILD}.") from error
        if not isinstance(self.model, nn.Module) or not list(self.parameters()):
            raise ValueError(
                f"{name} returned a {type(self.model).__name__} with no parameters to train. It "
                "must return a torch.nn.Module."
            )
        declared = Irreps(getattr(self.model, "irreps_out", self.irreps_out))
        if declared.simplify() != self.irreps_out.simplify():
            raise ValueError(
                f"The model of {name} gives {declared}, but the targets are {self.irreps_out}. "
                "Build it from the irreps_out that the factory is passed."
            )
        self.normals = normals and getattr(self.model, "uses_normals", True)

    def describe(self) -> dict[str, Any]:
        return {key: vars(self)[key] for key in ("name", "options", "weighted", "normals")}

    def weights(self) -> dict[str, Tensor]:
        """The tensors of the model's state. Anything else in it, the factory makes again."""
        return {key: x for key, x in self.model.state_dict().items() if isinstance(x, Tensor)}

    def set_weights(self, weights: Mapping[str, Tensor]) -> None:
        rest = {key: x for key, x in self.model.state_dict().items() if not isinstance(x, Tensor)}
        self.model.load_state_dict(rest | dict(weights))

    def prepare(self, example: Example) -> Any:
        """What the model can keep of a case from step to step, or None."""
        if not hasattr(self.model, "prepare"):
            return None
        pos, geometry = self._geometry(example)
        if getattr(self.model, "prepare_takes_features", False):
            return self._call(self.model.prepare, pos, example.features, **geometry)
        return self._call(self.model.prepare, pos, **geometry)

    def forward(self, example: Example, prepared: Any = None) -> Tensor:
        # Given the points themselves, a model can work through a large case in pieces.
        pos, geometry = self._geometry(example) if prepared is None else (prepared, {})
        y = self._call(self.model, pos, example.features, conditions=example.conditions, **geometry)
        expected = len(example.pos), self.irreps_out.dim
        if getattr(y, "shape", None) != expected:
            found = f"shape {tuple(y.shape)}" if isinstance(y, Tensor) else type(y).__name__
            raise ValueError(
                f"The model returned {found}, but must return a tensor of shape {expected}: a row "
                f"for each point, holding {self.irreps_out}."
            )
        return y

    def each(self, examples: Sequence[Example], prepared: Sequence[Any]) -> Sequence[Tensor]:
        """The output for each example, in one pass if the model can ``join`` what it prepared."""
        if len(examples) == 1 or not hasattr(self.model, "join"):
            return list(map(self, examples, prepared))
        features, conditions = (
            None if parts[0] is None else torch.cat(parts)
            for parts in zip(*((x.features, x.conditions) for x in examples), strict=True)
        )
        output = self.model(self.model.join(prepared), features, conditions=conditions)
        return output.split([len(example.pos) for example in examples])

    def signature(self, schema: Schema, size: float) -> list[float] | None:
        """Outputs on a fixed made-up case, which show whether the code has changed."""
        generator = torch.Generator().manual_seed(0)

        def draw(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu")

        count, unit = 256, nn.functional.normalize
        sphere, widths = unit(draw(count, 3)), (schema.irreps_in.dim, len(schema.conditions))
        example = Example(
            size * sphere * sphere.new_tensor([1.3, 0.9, 0.7]),
            draw(count, widths[0]).to(self.dtype) if widths[0] else None,
            draw(1, widths[1]).to(self.dtype) if widths[1] else None,
            unit(draw(1, len(schema.directions), 3), dim=2) if schema.directions else None,
            sphere.new_full((count,), 12 * size**2 / count),
            sphere,
            (),
        ).to(self.device)
        with suppress(Exception), torch.no_grad():  # a model may take only its own meshes
            y = self(example)[:16]
            if y.isfinite().all() and torch.allclose(y, self(example)[:16], atol=1e-4):
                return y.flatten().tolist()
        return None

    @property
    def spacing(self) -> float | None:
        """How far apart the points that are added on large faces lie."""
        own = getattr(self.model, "spacing", WIDEST_SPACING)
        return min(own, WIDEST_SPACING) if self.weighted else None

    @property
    def prepares_whole(self) -> bool:
        """Whether a subsampled case is prepared whole, since a part of it has no faces."""
        return getattr(self.model, "uses_faces", False) and hasattr(self.model, "subset")

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype.to_real()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def _geometry(self, example: Example) -> tuple[Tensor, dict[str, Tensor | None]]:
        if self.normals and example.normals is None:
            raise ValueError(
                "This run was trained with surface normals, but the case is a bare point cloud. "
                "Pass a mesh with faces or cells, or train on point clouds."
            )
        pos, dtype = example.pos, getattr(self.model, "geometry_dtype", self.dtype)
        if dtype != pos.dtype:  # bring a far mesh nearer before its digits are rounded away
            stride = _FAR * pos.detach().std(0).norm()
            pos = pos - (pos.detach().mean(0) / stride).round() * stride
        geometry = {
            "directions": example.directions,
            "weights": example.weights if self.weighted else None,
            "normals": example.normals if self.normals else None,
        }
        geometry = {key: x if x is None else x.to(dtype) for key, x in geometry.items()}
        if getattr(self.model, "uses_faces", False):
            geometry["faces"] = example.faces
        return pos.to(dtype), geometry

    def _call(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except TypeError as error:
            raise ValueError(
                f"The model of {self.name} failed: {error}. It is called as {_CALL}, with None for "
                "what a case lacks."
            ) from error
