"""The shallowest stack of tensor products between two sets of irreps."""

from itertools import pairwise

from e3nn.o3 import Irreps

from ._linear import Linear
from ._quadratic import Quadratic
from ._sequential import Sequential


class Polynomial(Sequential):
    r"""As few :class:`Quadratic` layers as reach every output; with none, a :class:`Linear`.

    .. math:: y = Q_n \circ \dots \circ Q_1 (x)

    Equivariant under O(3). Maps ``(..., irreps_in.dim)`` to ``(..., irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
    depth : int
        The least number of quadratic layers.
    channels : int
        Copies of each irrep between layers, and products of each pair of irreps.

    Examples
    --------
    A pseudoscalar is a triple product of vectors, which takes two layers:

    >>> Polynomial("3x1o", "0o")(torch.ones(7, 9)).shape
    torch.Size([7, 1])
    """

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        depth: int = 0,
        channels: int = 8,
    ) -> None:
        first, last = Irreps(irreps_in), Irreps(irreps_out)
        wanted = {irrep for copies, irrep in last if copies}
        lmax = max(1, *first.ls, *last.ls)
        stages = [{irrep for copies, irrep in first if copies}]
        while len(stages) <= depth or not wanted <= stages[-1]:
            have = stages[-1]
            stages.append(have | {c for a in have for b in have for c in a * b if c.l <= lmax})
            if stages[-1] == have and not wanted <= have:
                raise ValueError(
                    f"No product of {first} gives {min(wanted - have)}. Add a vector to the input."
                )
        between = [Irreps([(channels, irrep) for irrep in sorted(s)]) for s in stages[1:-1]]
        layers = (
            [Quadratic(a, b, channels=channels) for a, b in pairwise([first, *between, last])]
            if len(stages) > 1
            else [Linear(first, last)]
        )
        super().__init__(*layers)
