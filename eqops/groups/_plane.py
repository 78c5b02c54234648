"""Irreps in a plane: e3nn's names, with the components and products of O(2)."""

from collections.abc import Iterator

from e3nn.o3 import Irrep, Irreps


class PlanarIrrep(Irrep):
    """An irrep of O(2). It equals the irrep of O(3) with its name, but has its own ``dim``.

    ``Irreps`` keeps the objects that it is given, so code that reads ``irrep.dim`` and
    ``irrep * irrep`` works in a plane as it does in space.
    """

    @property
    def dim(self) -> int:
        return 2 if self.l else 1

    def __mul__(self, other: Irrep | str) -> Iterator["PlanarIrrep"]:
        other = _in_plane(Irrep(other))
        if self.l == other.l == 0:
            yield PlanarIrrep(0, self.p * other.p)
            return
        for l in sorted({abs(self.l - other.l), self.l + other.l}):
            yield PlanarIrrep(l, (-1) ** l)
            if l == 0:
                yield PlanarIrrep(0, -1)


def as_irreps(irreps: Irreps | str, ndim: int | None = None) -> Irreps:
    r"""Read irreps as features in space (``ndim=3``) or in a plane (``ndim=2``).

    In a plane ``0e`` is a scalar, and ``0o`` changes sign in a reflection, as vorticity does;
    ``1e`` is another name for it. ``1o``, ``2e``, ``3o`` and so on have two components each, which
    rotate as :math:`(\cos l\phi, \sin l\phi)`. Planar irreps stay planar in sums and slices, and
    in any layer that is given them. Without ``ndim`` they are left as they are.

    Examples
    --------
    >>> as_irreps("0e + 1o + 2e").dim, as_irreps("0e + 1o + 2e", ndim=2).dim
    (9, 5)
    """
    irreps = Irreps(irreps)
    if ndim_of(irreps, ndim=ndim) == 2:
        return Irreps([(copies, _in_plane(irrep)) for copies, irrep in irreps])
    return Irreps([(copies, (irrep.l, irrep.p)) for copies, irrep in irreps])


def ndim_of(*irreps: Irreps | str, ndim: int | None = None) -> int:
    """``ndim`` if it is given; otherwise 2 if any of the irreps are planar, and 3 if none are.

    Examples
    --------
    >>> ndim_of("1o"), ndim_of("1o", as_irreps("0e", ndim=2))
    (3, 2)
    """
    if ndim is None:
        planar = any(isinstance(ir, PlanarIrrep) for each in irreps for _, ir in Irreps(each))
        return 2 if planar else 3
    if ndim not in (2, 3):
        raise ValueError(f"ndim={ndim!r}, but vectors lie in a plane or in space. Pass 2 or 3.")
    return ndim


def _in_plane(irrep: Irrep) -> PlanarIrrep:
    if irrep == Irrep("1e"):
        return PlanarIrrep(0, -1)
    if irrep.l and irrep.p != (-1) ** irrep.l:
        raise ValueError(
            f"{irrep} does not exist in a plane, where the irreps are 0e, 0o (or 1e), 1o, 2e, 3o "
            f"and so on. Declare it as {Irrep(irrep.l, -irrep.p)}, or work with ndim=3."
        )
    return PlanarIrrep(irrep.l, irrep.p)
