"""Choosing a device that works."""

import logging
import warnings

import torch

log = logging.getLogger("eqops")


def choose_device(asked: str | torch.device) -> torch.device:
    """The device ``asked`` for, once it has computed something. ``auto`` falls back to the CPU."""
    name = str(asked).lower()
    if name == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if fault := _fault(torch.device("cuda")):
            log.warning("Using the CPU, since PyTorch cannot use the GPU: %s", fault)
        return torch.device("cpu" if fault else "cuda")
    kind, _, index = name.partition(":")
    if kind == "mps":
        log.warning("Using the CPU, since the geometry needs float64, which Apple's MPS lacks.")
        return torch.device("cpu")
    if kind not in ("cpu", "cuda") or (index and not index.isdigit()):
        raise ValueError(f"The device is {asked!r}, but must be auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and (fault := _fault(torch.device(name))):
        raise ValueError(
            f"PyTorch cannot use {name}: {fault} Pass --device cpu, or install a PyTorch that "
            "suits the GPU and its driver."
        )
    return torch.device(name)


def _fault(device: torch.device) -> str | None:
    """A GPU can be listed and still have no kernels in this build, so it is put to work."""
    try:
        with warnings.catch_warnings(action="ignore"):
            x = torch.ones(2, 2, device=device)
            (x @ x).sum().item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().splitlines()[0].rstrip(".") + "."
    return None
