"""Opening a saved run."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from ...models import FACTORIES
from .. import _folder
from .._devices import choose_device
from .._storage import TRUST, WEIGHTS, Run
from ..trust._experience import Experience
from ._network import Factory
from ._surrogate import Surrogate

log = logging.getLogger("eqops")

_SAME_OUTPUT = 0.02  # wide enough for another device's rounding


def load(
    run: str | os.PathLike[str],
    device: str | torch.device = "cpu",
    *,
    model: str | Factory | None = None,
) -> Surrogate:
    """Open the folder that ``eqops train`` wrote. This needs no Lightning and unpickles nothing.

    A run's files never cause an import, so for a model of your own, pass its factory again as
    ``model``.
    """
    folder, chosen = Path(run), choose_device(device)
    stored = Run.open(_folder.usable(folder))
    if not stored.has(WEIGHTS):
        raise FileNotFoundError(
            f"{folder} has no {WEIGHTS}. If training was stopped, continue it with "
            f"eqops train --resume --out {folder}."
        )
    surrogate = rebuild(stored, model)
    weights, notes = stored.read(WEIGHTS)
    with fitting(stored):
        surrogate.network.set_weights(weights)
    surrogate.network.eval().requires_grad_(False)
    if notes.get("signature"):
        _check_signature(surrogate, notes["signature"], folder)
    if not stored.is_finished:
        warnings.warn(
            f"{folder} has not finished training. Using its weights from step {notes['step']}.",
            stacklevel=2,
        )
    if _folder.latest(folder) != stored.folder:
        log.warning("%s is the old run: the one that is to replace it has not finished.", folder)
    if stored.has(TRUST):
        surrogate.experience = Experience.from_state(*stored.read(TRUST))
    elif stored.description["format"] > 1:
        raise FileNotFoundError(f"{folder} has no {TRUST}. Copy the whole run again.")
    else:
        log.warning(
            "%s is of format 1, so it gives no bounds and does not judge whether a case is "
            "familiar. For both, train again or fine-tune it with --init.",
            folder,
        )
    return surrogate.to(chosen)


def rebuild(run: Run, model: str | Factory | None) -> Surrogate:
    """The run's surrogate with fresh weights. The caller's random numbers are left alone."""
    with fitting(run), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(run.description["settings"]["seed"])
        return Surrogate.from_description(run.description, model)


def signature_of(surrogate: Surrogate) -> list[float] | None:
    """Outputs that tell whether a user's code is still what was trained. Ours is tested for it."""
    if surrogate.network.name in FACTORIES:
        return None
    return surrogate.network.signature(surrogate.schema, surrogate.ranges.size[0])


def _check_signature(surrogate: Surrogate, stored: list[float], folder: Path) -> None:
    then, now = torch.tensor(stored), torch.tensor(signature_of(surrogate) or torch.inf)
    if not (now - then).norm() <= _SAME_OUTPUT * then.norm() + 1e-6:
        raise ValueError(
            f"This model takes the weights of {folder}, but computes something else than the one "
            f"that was trained, {surrogate.network.name}. Pass that factory, as its code was then."
        )


@contextmanager
def fitting(run: Run) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        if run.description["model"].get("name") in FACTORIES:
            raise ValueError(f"{run.folder} is damaged ({error!r}). Copy the run again.") from error
        raise ValueError(
            f"This model does not fit {run.folder} ({error}). Pass the factory that it was trained "
            "with, as its code was then."
        ) from error
