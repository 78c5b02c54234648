"""Generated problems: seeded cases with known answers, cached on disk."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from eqops.groups import tensor_to_six, von_mises

from .._sample import Sample, as_array
from ..formats._files import read, write
from ._bodies import fitted_body, random_body, sphere_mesh
from ._brackets import random_bracket
from ._elasticity import solve_elasticity
from ._panels import surface_velocity

VERSION = 1  # raise it whenever a case would come out differently, so that old files go unused
BODY_POINTS = 1000
SIMPLE_PANELS, HARD_PANELS = 40, 64  # along a meridian, and round a parallel
_ROUGHEST = 0.005
FORCE = 1000.0  # newtons


def potential_flow(
    cases: int | Iterable[int], *, hard: bool = False, seed: int = 0, cache: bool = True
) -> list[Sample]:
    """Generate potential flow around random smooth bodies, by a panel method.

    Each body has 1,000 vertices and lies along x. The direction ``flow`` is a unit stream within
    35 degrees of x. The fields are ``pressure``, the coefficient :math:`1 - |v|^2`, and
    ``velocity``.

    Parameters
    ----------
    cases : int or iterable of int
        How many cases to make, or which. A case depends only on its number and ``seed``.
    hard : bool
        Give the bodies lobes, dents, a waist, a twist and a bend.
    cache : bool
        Keep the cases in the folder ``$EQOPS_CACHE``, by default ``~/.cache/eqops``.

    Examples
    --------
    >>> potential_flow(1, cache=False)
    [Sample('body_0', 1000 points, fields=['pressure', 'velocity'], directions=['flow'])]
    """
    family = "hard_body" if hard else "body"
    return _generate(partial(_flow_case, hard=hard), family, cases, seed, cache)


def solve_potential_flow(body: Sample) -> Sample:
    """Solve again for a body from :func:`potential_flow` whose points or ``flow`` were changed.

    The surface is fitted with spherical harmonics up to degree 16, so it must still be smooth.

    Examples
    --------
    >>> (body,) = potential_flow(1, cache=False)
    >>> again = solve_potential_flow(body)
    >>> torch.allclose(again.fields["velocity"], body.fields["velocity"], atol=1e-3)
    True
    """
    if len(body.pos) != BODY_POINTS or "flow" not in body.directions:
        raise ValueError(
            f"{body.name or 'The sample'} is not from potential_flow: it needs those {BODY_POINTS} "
            "points, in their order, and the direction flow."
        )
    unit, points = sphere_mesh(BODY_POINTS)[0], as_array(body.pos)
    surface, radius = fitted_body(unit, points), np.sqrt(points.var(0).sum())
    if (miss := np.linalg.norm(surface(unit) - points, axis=1).max() / radius) > _ROUGHEST:
        raise ValueError(
            f"A smooth surface misses a point of {body.name or 'the sample'} by {miss:.1%} of its "
            f"radius, over the limit of {_ROUGHEST:.1%}. Move the points more smoothly."
        )
    mirrored = np.linalg.det(unit.T @ points) < 0  # the solver needs the sphere's orientation
    flip = np.array([1, 1, -1 if mirrored else 1])
    flow = as_array(body.directions["flow"] / body.directions["flow"].norm())
    velocity = surface_velocity(lambda x: surface(x * flip), flow, unit * flip, SIMPLE_PANELS)
    return replace(body, fields=body.fields | _flow_fields(velocity))


def _flow_fields(velocity: np.ndarray) -> dict[str, torch.Tensor]:
    values = torch.from_numpy(velocity)
    return {"pressure": 1 - values.square().sum(1), "velocity": values}


def elastic_brackets(
    cases: int | Iterable[int], *, seed: int = 0, cache: bool = True
) -> list[Sample]:
    """Generate steel brackets with holes, clamped to a wall and pulled at an eye, by scikit-fem.

    Each is a volume mesh of about 1,000 points. The inputs are the fields ``clamped`` and
    ``loaded``, which are 1 or 0, and the unit direction ``load`` of a force of 1 kN. The answers
    are ``displacement`` in mm, and ``stress`` (XX, YY, ZZ, XY, YZ, XZ) and ``von_mises`` in MPa.
    The parameters are those of :func:`potential_flow`.

    Examples
    --------
    >>> (bracket,) = elastic_brackets([3], cache=False)
    >>> bracket.name, bracket.fields["stress"].shape
    ('bracket_3', torch.Size([..., 6]))
    """
    return _generate(_bracket_case, "bracket", cases, seed, cache)


def _flow_case(rng: np.random.Generator, name: str, hard: bool) -> Sample:
    body = random_body(rng, hard)
    flow = _direction_near(rng, np.array([1.0, 0, 0]), degrees=35)
    unit, triangles = sphere_mesh(BODY_POINTS)
    velocity = surface_velocity(body, flow, unit, HARD_PANELS if hard else SIMPLE_PANELS)
    fields = _flow_fields(velocity)
    return Sample.from_triangles(
        body(unit), triangles, fields=fields, directions={"flow": flow}, name=name
    )


def _bracket_case(rng: np.random.Generator, name: str) -> Sample:
    mesh = random_bracket(rng).mesh()
    load = _direction_near(rng, np.array([1.0, 0, -1]) / np.sqrt(2), degrees=60)
    displacement, stress = map(torch.from_numpy, solve_elasticity(*mesh, FORCE * load))
    fields = {
        "clamped": torch.from_numpy(mesh.clamped).double(),
        "loaded": torch.from_numpy(mesh.loaded).double(),
        "displacement": displacement,
        "stress": tensor_to_six(stress, "vtk"),
        "von_mises": von_mises(stress),
    }
    corners, tetrahedra = np.unique(mesh.tetrahedra(), return_inverse=True)
    return Sample.from_tetrahedra(
        mesh.pos[corners],
        tetrahedra.reshape(-1, 4),
        fields={name: values[corners] for name, values in fields.items()},
        directions={"load": load},
        name=name,
    )


def _direction_near(rng: np.random.Generator, axis: np.ndarray, degrees: float) -> np.ndarray:
    """Draw a unit vector evenly from a cone."""
    sideways = np.cross(axis, rng.normal(size=3))
    cos = rng.uniform(np.cos(np.radians(degrees)), 1)
    return cos * axis + np.sqrt(1 - cos**2) * sideways / np.linalg.norm(sideways)


def _generate(
    make: Callable[[np.random.Generator, str], Sample],
    family: str,
    cases: int | Iterable[int],
    seed: int,
    cache: bool,
) -> list[Sample]:
    numbers = list(cases) if isinstance(cases, Iterable) else [cases]
    for number in (*numbers, seed):
        if not isinstance(number, int | np.integer) or number < 0:
            raise ValueError(f"Got {number!r}, but cases and seed are whole numbers from 0.")

    def case(number: int) -> Sample:
        name, rng = f"{family}_{number}", np.random.default_rng([seed, number])
        if not cache:
            return make(rng, name)
        path = _cache_folder() / f"problems_v{VERSION}" / f"seed_{seed}" / f"{name}.npz"
        with suppress(ValueError):  # a missing or damaged file is made again
            return read(path)
        sample = make(rng, name)
        try:
            write(sample, path, overwrite=True)
        except OSError as error:
            raise OSError(
                f"{path} cannot be written ({error}). Set EQOPS_CACHE to a folder that can be."
            ) from error
        return sample

    return [case(number) for number in (numbers if isinstance(cases, Iterable) else range(cases))]


def _cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("EQOPS_CACHE") or Path(caches, "eqops")).expanduser()
