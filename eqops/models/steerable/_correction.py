"""How SteerableGINO sees a prior's rough answer, and corrects it."""

import math
from collections.abc import Sequence

import torch
from e3nn.o3 import Irreps, wigner_3j
from torch import Tensor, nn

from ..._compute.constant import Constant
from ..._compute.eager import may_round_products
from ...nn import MLP, Geometric, irrep_columns
from ...nn._copies import copy_of_column

_START = 0.25  # the first corrections are small, since the prior is already near the answer


def described_irreps(prior: Irreps, anchors: int) -> Irreps:
    """What :meth:`Correction.describe` gives."""
    vectors = prior.count("1o") + anchors * prior.count("2e")
    return Irreps(f"{2 * prior.num_irreps + prior.count('0e')}x0e + {vectors}x1o")


class Correction(nn.Module):
    r"""Gated copies of a prior's output, plus the head's output on the same scale.

    .. math:: y_o = \sum_c g_{oc}(s)\, p_c + a_o\, h_o + b_o

    The sum is over the prior's channels with the irrep of output o, and :math:`a_o` is their
    mean size at the point and over the shape. Only scalars have a bias.

    Parameters
    ----------
    prior, irreps_out : Irreps
    scalars : int
        The width of the features that set the gates.
    anchors : int
        The network sees each ``2e`` channel through its products with this many vectors.
    scale : sequence of float, optional
        The typical root mean square of each of the prior's channels. Without it each shape's own
        is used, and the network must learn how the amplitude differs between shapes.
    """

    copy: Tensor
    plain: Tensor
    tensors: Tensor
    sources: Tensor

    def __init__(
        self,
        prior: Irreps,
        irreps_out: Irreps,
        scalars: int,
        anchors: int,
        scale: Sequence[float] | None,
    ) -> None:
        super().__init__()
        count, self.anchors, self.scale = prior.num_irreps, anchors, scale and tuple(scale)
        if scale is not None and (len(scale) != count or not all(0 < x < math.inf for x in scale)):
            raise ValueError(
                f"prior_scale={list(scale)} must hold {count} positive numbers, one for each "
                f"channel of the prior's output {prior}."
            )
        self._scalars = prior.count("0e")
        plain = torch.cat([irrep_columns(prior, kind).flatten() for kind in ("0e", "1o")])
        theirs, ours = ([irrep for n, irrep in x for _ in range(n)] for x in (prior, irreps_out))
        copy, copy_out = copy_of_column(prior), copy_of_column(irreps_out)
        alike = torch.tensor([[a == b for b in ours] for a in theirs], dtype=torch.float64)
        pairs = alike.nonzero().tolist()
        entries = [
            (gate, source, target)
            for gate, (c, o) in enumerate(pairs)
            for source, target in zip(_where(copy == c), _where(copy_out == o), strict=True)
        ]
        gates, sources, targets = torch.tensor(entries, dtype=torch.long).view(-1, 3).T
        indices = {
            "copy": copy,
            "plain": plain,
            "tensors": irrep_columns(prior, "2e"),
            "sources": sources,
        }
        for name, index in indices.items():
            self.register_buffer(name, index, persistent=False)

        members = torch.eye(count, dtype=torch.float64)[copy]
        shares = (alike / alike.sum(0).clamp(min=1))[:, copy_out]
        self.means, self.shares = Constant(members / members.sum(0)), Constant(shares)
        self.to_entries = Constant(torch.eye(len(pairs) + 1)[:, gates])
        self.to_columns = Constant(torch.eye(irreps_out.dim)[targets])
        self.to_scalars = Constant(torch.eye(irreps_out.dim)[irrep_columns(irreps_out, "0e")[:, 0]])
        self.product = Constant(wigner_3j(2, 1, 1, dtype=torch.float64) * 3**0.5)
        self.gates = MLP([scalars, 32, len(pairs) + 1])  # one spare, since there may be no pair
        self.bias = nn.Parameter(torch.zeros(irreps_out.count("0e")))

    def squares(self, guess: Tensor) -> Tensor:
        """The mean square of each channel's components."""
        return _product(guess.square(), self.means.value)

    def scaled(self, guess: Tensor, batch: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """The prior's output, and each shape's ``sizes`` of it, over the typical ones."""
        typical = (sizes if self.scale is None else sizes.new_tensor(self.scale)).expand_as(sizes)
        return guess / typical[:, self.copy][batch], sizes / typical

    def describe(self, guess: Tensor, amplitudes: Tensor, anchors: Tensor) -> Geometric:
        """Bounded features of the scaled prior, given ``anchors`` ``(N, 3, A)``."""
        amplitudes = amplitudes + 1e-6
        squares = self.squares(guess) / amplitudes.square()
        unit = guess * ((1 + squares).rsqrt() / amplitudes)[:, self.copy]
        scalars, vectors = Geometric.split(unit[:, self.plain], self._scalars)
        matrices = _product(unit[:, self.tensors], self.product.value.flatten(1)).unflatten(
            2, (3, 3)
        )
        products = (matrices[..., None] * anchors[:, None, None, :, : self.anchors]).sum(3)
        sizes = amplitudes.log().asinh().expand_as(squares)
        scalars = torch.cat([scalars, (squares + 0.01).log() / 2, sizes], 1)
        return Geometric(scalars, torch.cat([vectors, products.transpose(1, 2).flatten(2)], 2))

    def forward(self, head: Tensor, scalars: Tensor, guess: Tensor, amplitudes: Tensor) -> Tensor:
        shares, to_columns = self.shares.value, self.to_columns.value
        gates = self.gates(nn.functional.layer_norm(scalars, scalars.shape[1:]))
        gates = gates @ (_START * self.to_entries.value) + to_columns @ shares.amax(0)
        sizes = ((self.squares(guess) + amplitudes.square()) / 2 + 1e-12).sqrt()
        sizes = _START * sizes @ shares + (1 - shares.sum(0))
        copies = (gates * guess[:, self.sources]) @ to_columns
        return copies + sizes * head + self.bias @ self.to_scalars.value

    def extra_repr(self) -> str:
        return f"scale={self.scale}, anchors={self.anchors}"


def _where(mask: Tensor) -> list[int]:
    return mask.nonzero()[:, 0].tolist()


def _product(x: Tensor, matrix: Tensor) -> Tensor:
    """``x @ matrix``, which TF32 does not round."""
    dtype = torch.float64 if may_round_products(x) else x.dtype
    return (x.to(dtype) @ matrix.to(dtype)).to(x.dtype)
