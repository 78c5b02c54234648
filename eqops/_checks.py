"""Input checks shared by operators and models."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor


def values_of(x: Tensor) -> Tensor:
    """The numbers in ``x``, for a check to read. Under ``vmap``, those of all the inputs."""
    return torch.func.debug_unwrap(x).detach()


def numbers(x: Tensor) -> list:
    """``x.tolist()`` of a vector, also inside the transforms of ``torch.func``."""
    return x.tolist() if torch.func.debug_unwrap(x) is x else [value.item() for value in x]


def check_in_graph(holds: Tensor, message: str) -> None:
    """Raise from inside a compiled graph, if this version of PyTorch has a way to."""
    if hasattr(torch, "_assert_async"):
        torch._assert_async(holds, message)


def check_finite(x: Tensor, name: str) -> None:
    """Refuse NaN and infinity. This reads values, so compiled graphs leave it out."""
    if torch.compiler.is_compiling() or not x.numel() or (x := values_of(x)).sum().isfinite():
        return
    bad = (~x.isfinite()).nonzero()
    if len(bad):
        raise ValueError(
            f"{name} has {len(bad)} NaN or infinite values, the first at index "
            f"{tuple(bad[0].tolist())}. Every value must be finite: repair or remove them."
        )


def check_tensor(x: object, name: str, remedy: str = "") -> None:
    """Refuse an array or a list."""
    if not isinstance(x, Tensor):
        raise TypeError(
            f"{name} is of type {type(x).__name__}, but must be a tensor. Convert it with "
            f"torch.as_tensor{remedy}."
        )


def check_points(pos: Tensor, name: str = "pos", ndim: int | None = 3) -> None:
    """Require a non-empty, finite, real ``(N, ndim)`` tensor. ``ndim=None`` allows 2 and 3."""
    check_tensor(pos, name, "; or, if it is prepared geometry, call this model's own prepare")
    if pos.ndim != 2 or pos.shape[1] not in ((ndim,) if ndim else (2, 3)):
        raise ValueError(
            f"{name} has shape {tuple(pos.shape)}, but points are (N, {ndim or 3}). "
            "For several shapes, concatenate their points and pass batch=."
        )
    if not pos.is_floating_point():
        raise ValueError(f"{name} has dtype {pos.dtype}, but points are real. Pass {name}.float().")
    if pos.shape[0] == 0:
        raise ValueError(f"{name} is empty. Pass at least one point.")
    check_finite(pos, name)


def check_width(x: Tensor, irreps: Irreps, name: str = "features") -> None:
    """Require that the last axis of ``x`` holds ``irreps``. Compiled graphs leave this out."""
    if torch.compiler.is_compiling():  # tracing an Irreps fails, since Irrep.__len__ raises
        return
    check_tensor(x, name)
    if x.ndim == 0 or x.shape[-1] != irreps.dim:
        raise ValueError(
            f"{name} has shape {tuple(x.shape)}, but irreps {irreps} need a last axis of width "
            f"{irreps.dim}. Put channels last, or declare the irreps that the tensor holds."
        )


def check_rows(x: Tensor, count: int, name: str, of: str = "points") -> None:
    """Require one row of ``x`` for each of ``count`` things."""
    if x.ndim == 0 or x.shape[0] != count:
        raise ValueError(
            f"{name} has shape {tuple(x.shape)}, but there are {count} {of}. Pass one row for each."
        )


def check_weights(weights: Tensor, count: int) -> None:
    """Require ``count`` finite quadrature weights, none negative."""
    check_tensor(weights, "weights")
    if weights.shape != (count,):
        raise ValueError(
            f"weights has shape {tuple(weights.shape)}, but there are {count} points. "
            f"Pass shape ({count},)."
        )
    values = values_of(weights)
    if not ((values >= 0) & (values < torch.inf)).all():
        check_finite(values, "weights")
        raise ValueError(
            f"weights has the negative value {values.min().item():g}, but weights are areas or "
            "volumes. Pass their absolute values."
        )


def shape_index(batch: Tensor | None, pos: Tensor, name: str = "batch") -> tuple[Tensor, int]:
    """Return each point's shape number, checked, and the number of shapes."""
    if batch is None:
        return torch.zeros(pos.shape[0], dtype=torch.long, device=pos.device), 1
    check_tensor(batch, name)
    fits = batch.shape == pos.shape[:1] and not batch.is_floating_point()
    low, high = numbers(torch.stack(batch.aminmax())) if fits else (-1, -1)
    if low < 0:
        raise ValueError(
            f"{name} has shape {tuple(batch.shape)} and dtype {batch.dtype}, but it must give each "
            f"of the {pos.shape[0]} points the number of its shape, an integer from 0."
        )
    return batch.long(), high + 1


def check_query_batch(query: Tensor | None, query_batch: Tensor | None) -> None:
    """Refuse shape numbers for query points that are not there."""
    if query is None and query_batch is not None:
        raise ValueError("query_batch was passed without query. Pass both, or neither.")


def query_index(query: Tensor, query_batch: Tensor | None, shapes: int, ndim: int = 3) -> Tensor:
    """Check the query points, and return each one's shape number."""
    check_points(query, "query", ndim)
    index, named = shape_index(query_batch, query, "query_batch")
    if named > shapes or (shapes > 1 and query_batch is None):
        raise ValueError(
            f"The batch holds {shapes} shapes, so query_batch must give each query point a "
            f"number from 0 to {shapes - 1}."
        )
    return index


def collapsed(pos: Tensor) -> ValueError:
    """The error for a shape with no extent."""
    return ValueError(
        f"The cloud is collapsed: its {len(pos)} points, or those with a weight, lie at one place. "
        "A shape needs at least two distinct points. Check the coordinates and their dtype."
    )
