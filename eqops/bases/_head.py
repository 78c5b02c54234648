"""Vectors and tensors from invariant coefficients in a local frame."""

from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_width
from ..groups import irrep_matrix
from ..nn import Constant
from ._frames import Frame, SmoothFrame
from ._harmonics import harmonic_tensors


class LocalFrameHead(nn.Module):
    r"""Map scalars to any irreps, by reading them as components in a local frame.

    .. math:: y^l = D^l(e_1, e_2, e_3)\, c^l, \qquad y^1 = c_1 e_1 + c_2 e_2 + c_3 e_3

    Scalars pass through. ``head(c, first, second)`` maps ``(..., irreps_in.dim)`` and the frame's
    two fields, each ``(..., 3)`` or ``(3,)``, to ``(..., irreps_out.dim)``.

    A reflection flips some axes, so some coefficients must flip too: those are the ``0o`` inputs.
    With such inputs the head is O(3)-equivariant. A network that gives it ``0e`` in their place,
    as the published EqGINO does, is equivariant to rotations only.

    Parameters
    ----------
    irreps_out : Irreps or str
        For example ``1o`` (vector), ``1e`` (axial vector) or ``0e + 2e`` (symmetric tensor).
    frame : SmoothFrame or PublishedFrame, optional
        By default ``SmoothFrame()``, which makes the output smooth everywhere.
    pseudoscalars : bool
        False leaves out the ``0o`` coefficients, so that any invariant network is equivariant to
        reflections too. The output is then symmetric about the plane of two polar fields.

    Examples
    --------
    >>> head = LocalFrameHead("0e + 1o")
    >>> head.irreps_in
    2x0e+1x0o+1x0e
    >>> flow, normals = torch.tensor([1.0, 0, 0]), torch.randn(7, 3)
    >>> head(torch.ones(7, 4), flow, normals).shape
    torch.Size([7, 4])
    >>> LocalFrameHead("0e + 1o", pseudoscalars=False).irreps_in
    3x0e
    """

    kept: Tensor

    def __init__(
        self, irreps_out: Irreps | str, *, frame: Frame | None = None, pseudoscalars: bool = True
    ) -> None:
        super().__init__()
        self.irreps_out = Irreps(irreps_out)
        self.frame = frame or SmoothFrame()
        # Inverting space multiplies each axis by its parity, which is a rotation of the frame.
        inversion = torch.tensor([float(irrep.p) for _, irrep in self.frame.irreps_out]).diag()
        parities: list[int] = []
        for copies, irrep in self.irreps_out:
            signs = (irrep.p * irrep_matrix(irrep, inversion).diagonal()).round().long().tolist()
            if copies and not pseudoscalars and 1 not in signs:
                raise ValueError(
                    f"No path leads from scalars to the output {irrep} in a frame of "
                    f"{self.frame.irreps_in}. Pass pseudoscalars=True and supply 0o coefficients."
                )
            parities += signs * copies
        kept = [i for i, parity in enumerate(parities) if pseudoscalars or parity == 1]
        self.irreps_in = Irreps([(1, (0, parities[i])) for i in kept]).simplify()
        self.register_buffer("kept", torch.tensor(kept), persistent=False)
        self._degrees = [irrep.l for _, irrep in self.irreps_out]
        self._widths = [copies * irrep.dim for copies, irrep in self.irreps_out]
        self.tensors: Any = nn.ModuleList(Constant(harmonic_tensors(l)) for l in self._degrees)

    def forward(self, coefficients: Tensor, first: Tensor, second: Tensor) -> Tensor:
        check_width(coefficients, self.irreps_in, "coefficients")
        if coefficients.shape[-1] < sum(self._widths):
            zeros = coefficients.new_zeros(*coefficients.shape[:-1], sum(self._widths))
            coefficients = zeros.index_copy(-1, self.kept, coefficients)
        axes = self.frame(first, second).to(coefficients.dtype)
        blocks = zip(coefficients.split(self._widths, -1), self._degrees, self.tensors, strict=True)
        return torch.cat([_rotate(c, axes, l, t.like(c)) if l else c for c, l, t in blocks], -1)


def _rotate(block: Tensor, axes: Tensor, l: int, tensors: Tensor) -> Tensor:
    """Rotate each Cartesian index out of the frame. That stays smooth as axes shrink to zero."""
    e1, e2, e3 = axes[..., None, None, :, :].unbind(-2)
    cartesian = block.unflatten(-1, (-1, 2 * l + 1)) @ tensors
    for _ in range(l):
        c1, c2, c3 = cartesian.unflatten(-1, (3, -1, 1)).unbind(-3)
        cartesian = (c1 * e1 + c2 * e2 + c3 * e3).flatten(-2)
    return (cartesian @ tensors.T).flatten(-2)
