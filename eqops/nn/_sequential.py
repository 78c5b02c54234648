"""A chain of layers whose irreps must agree."""

from inspect import signature
from typing import Any

from e3nn.o3 import Irreps
from torch import Tensor, nn


class Sequential(nn.Module):
    """Apply layers in turn, after checking that each expects the irreps that it will get.

    Equal widths prove nothing: ``1o`` and ``3x0e`` are both three wide. Any module with
    ``irreps_in`` and ``irreps_out``, or with ``irreps`` for both, can be a layer, and that
    includes e3nn's. A module with neither and no parameters, such as ``torch.nn.Tanh``, may follow
    a layer that returns only scalars. The chain is exact under the group that its layers share.

    Keywords of a call, such as ``conditions=`` or ``pos=``, go to the layers that name them.

    Parameters
    ----------
    *layers : torch.nn.Module
        At least one.

    Examples
    --------
    >>> from eqops.nn import Gate, Linear
    >>> gate = Gate("8x0e + 4x1o")
    >>> net = Sequential(Linear("0e + 1o", gate.irreps_in), gate, Linear(gate.irreps_out, "1o"))
    >>> net(torch.ones(7, 4)).shape
    torch.Size([7, 3])
    >>> Sequential(Linear("1o", "1o"), Linear("3x0e", "0e"))
    Traceback (most recent call last):
    ValueError: Layer 0 (Linear) produces 1x1o but layer 1 (Linear) expects 3x0e...
    """

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        if not layers:
            raise ValueError("Sequential got no layers. Pass at least one.")
        self.irreps_in, current = _irreps(layers[0], 0, None)
        for i, layer in enumerate(layers[1:], 1):
            expected, produced = _irreps(layer, i, current)
            if expected.simplify() != current.simplify():
                raise ValueError(
                    f"Layer {i - 1} ({type(layers[i - 1]).__name__}) produces {current} but layer "
                    f"{i} ({type(layer).__name__}) expects {expected}. Make them equal, or put a "
                    "Linear between them."
                )
            current = produced
        self.irreps_out = current
        self.layers = nn.ModuleList(layers)
        self._keywords = [_keywords(layer) for layer in layers]

    def forward(self, x: Tensor, **keywords: Any) -> Tensor:
        for name in keywords:
            if not any(name in taken for taken in self._keywords):
                raise TypeError(f"No layer takes {name}=. Leave it out, or add a layer that does.")
        for layer, taken in zip(self.layers, self._keywords, strict=True):
            given = {name: keywords[name] for name in taken if name in keywords}
            x = layer(features=x, **given) if "features" in taken else layer(x, **given)
        return x

    def __getitem__(self, index: int) -> nn.Module:
        return self.layers[index]

    def __len__(self) -> int:
        return len(self.layers)


def _irreps(layer: nn.Module, index: int, given: Irreps | None) -> tuple[Irreps, Irreps]:
    both = getattr(layer, "irreps", None)
    declared = getattr(layer, "irreps_in", both), getattr(layer, "irreps_out", both)
    if declared[0] is not None and declared[1] is not None:
        return Irreps(declared[0]), Irreps(declared[1])
    if given is not None and given.count("0e") == given.dim and not list(layer.parameters()):
        return given, given
    raise ValueError(
        f"Layer {index} ({type(layer).__name__}) does not say how its features transform, so it "
        "may break the symmetry. Give it irreps_in and irreps_out, or use a layer of eqops.nn."
    )


def _keywords(layer: nn.Module) -> list[str]:
    """What a layer takes by name. That includes its ``features`` unless they come first."""
    if isinstance(layer, Sequential):
        return sorted({name for taken in layer._keywords for name in taken} - {"features"})
    names = list(signature(layer.forward).parameters)
    return names if "features" in names[1:] else names[1:]
