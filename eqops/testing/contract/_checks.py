"""The checks. Each raises AssertionError, or returns why it did not apply in full."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import safetensors.torch
import torch
from e3nn.o3 import Irreps
from torch import Tensor
from torch.func import functional_call

from .._check import check_equivariance
from .._specs import Features, Points, Scalars
from ._subject import PER_POINT, Inputs, Subject, run, subject_of

_ROUNDING = 1e-8  # of float64, with room for a deep model
_SIGNATURES = (
    "assert_contract takes a module that is called as model(pos, features, ...), or a factory "
    "(irreps_in, irreps_out, *, conditions, directions). For anything else use check_equivariance."
)


def assert_contract(
    model: Callable[..., Any],
    irreps_in: Irreps | str | None = None,
    irreps_out: Irreps | str | None = None,
    *,
    conditions: int | None = None,
    directions: Irreps | str | int | None = None,
    options: Mapping[str, Any] | None = None,
    group: Any = None,
    only: str | Iterable[str] | None = None,
    points: int = 64,
    size: float = 1.0,
    seed: int = 0,
) -> dict[str, str]:
    """Check a point model, or a factory of them, against the contract in :doc:`/conventions`.

    The checks run on the CPU, on copies with perturbed weights. ``CONTRACT`` names them. The model
    and the random state are left as they were.

    Parameters
    ----------
    model : Module or callable
        A model called ``model(pos, features, ...)``, or a factory as training calls it.
    irreps_in, irreps_out, conditions, directions
        By default a model's own attributes. A factory gets ``0e``, ``0e + 1o``, 1 and ``1o``.
    options : dict, optional
        Further keywords of the factory.
    group : optional
        As for :func:`check_equivariance`. By default the model's ``group``, or ``"E3"``.
    only : str or sequence of str, optional
        The checks to run, if not all.
    points, size
        The number of points of each trial shape, and about its radius.

    Returns
    -------
    dict
        For each check ``"passed"``, or why it did not apply in full.

    Raises
    ------
    AssertionError
        With every check that failed.

    Examples
    --------
    >>> from eqops.graph import RadiusConv
    >>> assert_contract(RadiusConv("0e", "0e + 1o", radius=0.8), only=["batch", "gradients"])
    {'batch': 'passed', 'gradients': 'passed'}
    """
    __tracebackhide__ = True
    names = [only] if isinstance(only, str) else list(CONTRACT if only is None else only)
    if not names or not set(names) <= set(CONTRACT):
        raise ValueError(f"only={only!r} must name some of the checks {', '.join(CONTRACT)}.")
    given: dict[str, Any] = {"irreps_in": irreps_in, "irreps_out": irreps_out}
    given |= {"conditions": conditions, "directions": directions}
    rest = {"options": options or {}, "group": group, "points": points, "size": size}
    results, failures = {}, []
    with torch.random.fork_rng(devices=[]), torch.device("cpu"), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        subject = subject_of(model, given, **rest)
        try:
            y = run(subject.model, subject.shape())
        except TypeError as error:
            error.add_note(_SIGNATURES)
            raise
        if not isinstance(y, Tensor):
            raise TypeError(f"The model returns a {type(y).__name__}. It must return one tensor.")
        for name in names:
            torch.default_generator.manual_seed(seed + 1)
            try:
                results[name] = _CHECKS[name](subject) or "passed"
            except AssertionError as error:
                failures.append(f"{name}: {error}")
    if failures:
        raise AssertionError("The model breaks the contract.\n" + "\n".join(failures))
    return results


def _output(subject: Subject) -> None:
    """One finite row for each point, which depends on every input that the model declares."""
    inputs = subject.shape()
    kept = copy.deepcopy(inputs)
    y, expected = run(subject.model, inputs), (subject.points, subject.irreps_out.dim)
    _require(y.shape == expected, f"The output has shape {tuple(y.shape)}, not {expected}.")
    _require(y.isfinite().all(), "The output holds NaN or infinity.")
    for name in inputs:
        _require(torch.equal(inputs[name], kept[name]), f"The model overwrote its input {name}.")
    _same(run(subject.model, inputs), y, "A second call in eval mode")
    declared = {"pos", "features", "conditions", "directions"}
    declared |= {"normals"} if getattr(subject.model, "uses_normals", False) else set()
    other = subject.shape()
    for name in sorted(declared & set(inputs)):
        changed = _distance(run(subject.model, inputs | {name: other[name]}), y)
        _require(changed > _ROUNDING, f"The output does not depend on {name}.")


def _equivariance(subject: Subject) -> None:
    inputs = subject.shape()
    _require_variation(run(subject.model, inputs), subject.irreps_out)
    specs: dict[str, Any] = {
        "pos": Points(),
        "features": Features(subject.irreps_in),
        "conditions": Scalars(per_point=False),
        "directions": Features(subject.directions, per_point=False),
        "weights": Scalars(),
        "normals": Features("1o"),
    }
    group = subject.group or getattr(subject.model, "group", "E3")
    group = f"{group} + translations" if not subject.group and group in ("O", "Oh") else group
    if "directions" in inputs:
        inputs["directions"] = inputs["directions"].flatten(1)
    report = check_equivariance(
        _WithFlatDirections(subject.model),
        kwargs=inputs,
        kwarg_inputs={name: specs[name] for name in inputs},
        output=Features(subject.irreps_out),
        group=group,
        samples=8,
    )
    _require(report.passed, str(report))


class _WithFlatDirections(torch.nn.Module):
    """Takes the directions side by side, so that polar and axial ones share a spec."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: Tensor) -> Tensor:
        if "directions" in inputs:
            inputs["directions"] = inputs["directions"].unflatten(1, (-1, 3))
        return run(self.model, inputs)


def _batch(subject: Subject) -> str | None:
    """Shapes that overlap in space, differ in size and have their rows mixed."""
    if not subject.takes("batch"):
        return "skipped: the model takes no batch="
    shapes = [subject.shape(subject.points + extra) for extra in (0, 5, 2)]
    shapes[1]["pos"] = 1.1 * shapes[1]["pos"]
    joined = {name: torch.cat([shape[name] for shape in shapes]) for name in shapes[0]}
    joined["batch"] = torch.cat([torch.full((len(x["pos"]),), i) for i, x in enumerate(shapes)])
    order = torch.randperm(len(joined["pos"]))
    loop = torch.cat([run(subject.model, shape) for shape in shapes])
    _same(run(subject.model, _reordered(joined, order)), loop[order], "A batch, against the loop,")
    return None


def _order(subject: Subject) -> None:
    inputs, order = subject.shape(), torch.randperm(subject.points)
    y = run(subject.model, inputs)
    _same(run(subject.model, _reordered(inputs, order)), y[order], "Reordering the points")


def _queries(subject: Subject) -> str | None:
    if not subject.takes("query"):
        return "skipped: the model takes no query="
    inputs, rows = subject.shape(), torch.randperm(subject.points)[::2]
    queries = {"query": inputs["pos"][rows]}
    if subject.takes("query_features"):
        queries["query_features"] = inputs["features"][rows]
    at_queries = run(subject.model, inputs | queries)
    _same(at_queries, run(subject.model, inputs)[rows], "Querying some of the input points", 1e-6)
    return None


def _prepare(subject: Subject) -> str | None:
    if not hasattr(subject.model, "prepare"):
        return "skipped: the model has no prepare"
    inputs, other = subject.shape(), subject.fresh().double()
    values = {name: inputs[name] for name in ("features", "conditions") if name in inputs}
    geometry = {name: x for name, x in inputs.items() if name not in values}
    extra = [values.get("features")] if getattr(other, "prepare_takes_features", False) else []
    prepared = other.prepare(geometry.pop("pos"), *extra, **geometry)  # it must serve any weights
    y = run(subject.model, values | {"pos": prepared})
    _same(y, run(subject.model, inputs), "Geometry prepared with other weights")
    return None


def _gradients(subject: Subject) -> str | None:
    """Autograd agrees with finite differences. A gradient with respect to geometry may raise."""
    inputs, model, refused = subject.shape(), subject.model, []
    weights = {name: x.detach() for name, x in model.named_parameters() if x.requires_grad}
    y = run(model, inputs)
    _require_variation(y, subject.irreps_out)
    probe = torch.randn_like(y)

    def loss(moved: Inputs) -> Tensor:
        state = {name: moved.get(f".{name}", x) for name, x in weights.items()}
        given = {name: moved.get(name, x) for name, x in inputs.items()}
        return (probe * run(lambda *x, **y: functional_call(model, state, x, y), given)).sum()

    if weights:
        _same_slope(loss, {f".{name}": x for name, x in weights.items()}, "the parameters")
    for name, x in inputs.items():
        try:
            _same_slope(loss, {name: x}, name)
        except (RuntimeError, ValueError) as error:
            _require(name not in ("features", "conditions"), f"No gradient for {name}: {error}")
            refused.append(name)
    return f"passed; the gradient for {', '.join(refused)} raises" if refused else None


def _float64(subject: Subject) -> None:
    inputs = subject.shape()
    y = run(subject.model, inputs)
    _require(y.dtype == torch.float64, f"After .double() the output is {y.dtype}.")
    single = run(copy.deepcopy(subject.model).float(), {k: x.float() for k, x in inputs.items()})
    _require(single.dtype == torch.float32, f"After .float() the output is {single.dtype}.")
    _same(single.double(), y, "float32, against float64,", 1e-2)
    for name in sorted({"pos", "features"} & set(inputs)):  # float32 would lose the smaller step
        along = torch.randn_like(inputs[name]) * inputs[name].std()
        coarse, fine = (
            (run(subject.model, inputs | {name: inputs[name] + step * along}) - y) / step
            for step in (1e-8, 1e-10)
        )
        precise = (fine - coarse).norm() <= 0.05 * coarse.norm() + 1e-4 * y.norm()
        _require(precise, f"After .double(), {name} still passes through a lower precision.")


def _saving(subject: Subject) -> None:
    """The ``state_dict`` of one model, through safetensors, makes another the same."""
    inputs, model, other = subject.shape(), subject.fresh().double(), subject.fresh().double()
    state = {name: x.contiguous().clone() for name, x in model.state_dict().items()}
    other.load_state_dict(safetensors.torch.load(safetensors.torch.save(state)))
    _same(run(other, inputs), run(model, inputs), "Loading the state_dict into another model")


_CHECKS = {
    check.__name__[1:]: check
    for check in (
        _output, _equivariance, _batch, _order, _queries, _prepare, _gradients, _float64, _saving
    )
}  # fmt: skip
CONTRACT = tuple(_CHECKS)


def _same_slope(loss: Callable[[Inputs], Tensor], at: Inputs, name: str) -> None:
    leaves = {key: x.clone().requires_grad_() for key, x in at.items()}
    along = {key: torch.randn_like(x) * (x.abs().mean() + 1e-3) for key, x in at.items()}
    value, slope = loss(leaves), 0.0
    if value.requires_grad:
        grads = torch.autograd.grad(value, list(leaves.values()), materialize_grads=True)
        slope = sum((g * along[key]).sum().item() for key, g in zip(at, grads, strict=True))
    for step in (1e-6, 1e-8):  # the first may cross a kink
        ends = [{key: x + h * along[key] for key, x in at.items()} for h in (step, -step)]
        expected = ((loss(ends[0]) - loss(ends[1])) / (2 * step)).item()
        if abs(slope - expected) <= 1e-4 * abs(expected) + 1e-7 * abs(value.item()):
            return
    raise AssertionError(
        f"Along a random change of {name}, autograd gives the slope {slope:.6g}, but finite "
        f"differences {expected:.6g}. A gradient must be complete, or raise."
    )


def _require_variation(y: Tensor, irreps: Irreps) -> None:
    """Zero is equivariant, and so is a constant."""
    for block, columns in zip(irreps, irreps.slices(), strict=True):
        _require(
            not block.dim or (y[:, columns] - y[:1, columns]).norm() > _ROUNDING * y.norm(),
            f"The output's {block} is the same at every point, which proves nothing. If the model "
            "needs denser points or a shape of another size, pass points= or size=.",
        )


def _reordered(inputs: Inputs, order: Tensor) -> Inputs:
    return {name: x[order] if name in (*PER_POINT, "batch") else x for name, x in inputs.items()}


def _distance(y: Tensor, expected: Tensor) -> float:
    return ((y - expected).norm() / expected.norm()).item()


def _same(y: Tensor, expected: Tensor, what: str, tolerance: float = _ROUNDING) -> None:
    _require(y.shape == expected.shape, f"{what} gives shape {tuple(y.shape)}.")
    _require(expected.std(0).any(), "The output is the same at every point, which proves nothing.")
    error = _distance(y, expected)
    _require(error <= tolerance, f"{what} changes the output by {error:.2g} of its size.")


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)
