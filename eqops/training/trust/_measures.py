"""What each number of a description means, and how much of it is noise.

Saved runs hold descriptions. To change how a group is measured, give it a new name.
"""

import json
from functools import lru_cache
from typing import Literal, NamedTuple


class Measure(NamedTuple):
    """``tolerance`` is what remeshing may change: perhaps a share of the value, or of the size."""

    label: str
    tolerance: float
    relative: bool = False
    of_size: bool = False


class Group(NamedTuple):
    """Measures with one likely cause. ``{0}`` and ``{1}`` stand for inputs and directions.

    Each ``family`` is calibrated apart. The measures of a ``joint`` group are also judged together
    with the others of their kind. They change sign with each direction in ``odd``.
    """

    family: Literal["shape", "loading", "condition"]
    cause: str
    measures: list[Measure]
    joint: Literal["geometry", "conditions", ""] = ""
    odd: tuple[str, ...] = ()


def _alike(tolerance: float, *labels: str, relative: bool = False) -> list[Measure]:
    return [Measure(label, tolerance, relative) for label in labels]


def _each(tolerance: float, pattern: str, words: str) -> list[Measure]:
    """A measure for each of the comma-separated ``words``, in place of the ``*``."""
    return _alike(tolerance, *(pattern.replace("*", word) for word in words.split(", ")))


def _shape(*measures: Measure) -> Group:
    return Group("shape", "another kind of shape, or part of one", list(measures), "geometry")


def _oriented(cause: str, measures: list[Measure], *odd: str) -> Group:
    return Group("loading", cause, measures, "geometry", odd)


_UNIT = "extrapolation, or another unit"
_TILTED = "{0} is tilted, or the shape is new"
REVERSED = "{0} is reversed, or the shape faces another way"
_YAWED = "the shape is yawed, rolled or halved"
_ROTATED = "the model is not equivariant; orient the case as the others were"
_HOLE = "a new, moved or changed hole or pocket"
_CONCAVE = "the * of the concave faces"
_PITCHED = "the shape is backwards, upside down or pitched"

# In the order in which they are reported: the plainest causes first.
GROUPS = {
    "dimension": Group(
        "condition", "surfaces and volumes do not mix", _alike(0.1, "the dimension of the cells")
    ),
    "size": Group(
        "shape",
        "another scale or unit of length",
        _alike(0.02, "the size (rms radius)", relative=True),
    ),
    "condition": Group("condition", _UNIT, _alike(1e-5, "{0}", relative=True), "conditions"),
    "scalar": Group(
        "loading", _UNIT, _alike(1e-3, "the least {0}", "the greatest {0}", relative=True)
    ),
    "magnitude": Group(
        "loading", _UNIT, _alike(0.05, "the greatest magnitude of {0}", relative=True)
    ),
    "alignment": Group(
        "loading", "another kind of load", _alike(0.05, "the share of {0} that does not cancel")
    ),
    "angle": Group(
        "loading", "one of them is wrong", _alike(1, "the angle in degrees between {0} and {1}")
    ),
    "tilt": Group(
        "loading",
        "the model is equivariant only under the cube's rotations; align the case with the axes",
        _alike(2, "the angle in degrees of {0} from the coordinate axes"),
    ),
    "position": Group(
        "loading",
        "the model is not invariant under translations; move the case to where the others were",
        [Measure(f"the {axis} of the centre", 0.03, of_size=True) for axis in "xyz"],
    ),
    "components": Group("loading", _ROTATED, _each(0.02, "the * component of {0}", "x, y, z")),
    "orientation": Group(
        "loading",
        _ROTATED,
        _each(0.015, "the * moment", "xx, xy, xz, yy, yz, zz")
        + _each(0.015, "the skewness along *", "x, y, z"),
    ),
    "lever": Group(
        "loading",
        "{0} is tilted or reversed",
        _alike(1.5, "the angle in degrees of {0} from the line from {1} to {2}"),
    ),
    "asymmetry of positions": _oriented(
        _YAWED, _each(0.01, "the sideways *", "lean of {0}, lean of {1}, skewness")
    ),
    "asymmetry of normals": _oriented(
        _YAWED, _each(0.01, "the sideways *", "slant to {0}, slant to {1}, wedge, flare")
    ),
    "proportions": _shape(
        Measure("the relative thickness", 0.03, relative=True),
        Measure("the relative width", 0.02, relative=True),
        *_alike(0.02, "the skewness", "the third moment", "the kurtosis"),
    ),
    "surface": _shape(
        Measure("the area over the size squared", 0.03, relative=True),
        *_alike(0.015, "the open share of the surface", "the fullness"),
        *_alike(0.015, "the share facing the second axis", "the share facing the main axis"),
        Measure("the skewness of the normals", 0.015),
        *_alike(0.04, "the boxiness", "the convexity"),
    ),
    "concave share": Group("shape", _HOLE, _alike(0.004, "the concave share of the surface")),
    "concavity": Group(
        "shape",
        _HOLE,
        _alike(0.04, "the distance of the concave faces from the centre")
        + _each(0.04, _CONCAVE, "extent, cupping, elongation, boxiness, skewness, unevenness"),
    ),
    "concavity aside": Group(
        "shape", _HOLE, _alike(0.02, "the distance of the concave faces from the longest axis")
    ),
    "axis": Group("loading", _TILTED, _alike(1, "the angle in degrees of {0} from {1}")),
    "attitude": _oriented(
        _TILTED,
        _alike(0.01, "the relative length along {0}", "the lean of the shape from {0}"),
    ),
    "place": Group(
        "loading",
        "{0} acts somewhere else",
        _alike(0.04, "the distance of {0} from the centre", "the extent of {0}"),
    ),
    "separation": Group(
        "loading", "one of them acts somewhere else", _alike(0.04, "the distance from {0} to {1}")
    ),
    "offset": Group(
        "loading",
        "{1} is reversed or tilted, or {0} acts somewhere else",
        _alike(0.04, "the place of {0} along {1}"),
    ),
    "skewness": _oriented(
        REVERSED, _alike(0.01, "the skewness along {0}", "the radial skewness along {0}"), "{0}"
    ),
    "ends": _oriented(
        REVERSED,
        _each(0.006, "the * {0}", "opening along, difference in bluntness along")
        + _each(
            0.006, "the * {0}", "place of the faces across, centre of volume along, flare along"
        ),
        "{0}",
    ),
    "sweep": _oriented(REVERSED, _alike(0.006, "the sweep about {0}"), "{0}"),
    "twist": _oriented(
        "one of them is reversed, or the shape is reflected",
        _alike(0.006, "the twist between {0} and {1}"),
        "{0}",
        "{1}",
    ),
    "facing": _oriented(
        _TILTED, _each(0.015, "the * {0}", "share facing, slant of the faces to, share square to")
    ),
    "lean of positions": _oriented(
        _PITCHED, _alike(0.006, "the lean from {0} to {1}"), "{0}", "{1}"
    ),
    "lean of normals": _oriented(
        _PITCHED, _alike(0.006, "the slant from {0} to {1}"), "{0}", "{1}"
    ),
    "taper of positions": _oriented(
        REVERSED,
        _alike(0.006, "the taper along {0} in {1}", "the sideways taper along {0}"),
        "{0}",
    ),
    "taper of normals": _oriented(
        REVERSED,
        _alike(0.006, "the wedge along {0} in {1}", "the sideways wedge along {0}")
        + _each(0.006, "the place along {0} of the *", "faces across {1}, sides"),
        "{0}",
    ),
    "concavity along": Group(
        "loading",
        "a hole or pocket lies another way to {0}",
        _each(0.04, _CONCAVE + " along {0}", "place, skewness, wedge, share, slant"),
    ),
}


@lru_cache(4096)
def key(kind: str, *subjects: str) -> str:
    """The name of a group in a description. Users' names may hold any character."""
    return json.dumps([kind, *subjects])


@lru_cache(4096)
def kind_of(name: str) -> str:
    return json.loads(name)[0]


def rank(name: str) -> int:
    return list(GROUPS).index(kind_of(name))


def group_of(name: str) -> Group:
    """The group that :func:`key` named, with its subjects filled in."""
    kind, *subjects = json.loads(name)
    group = GROUPS[kind]
    return group._replace(
        cause=group.cause.format(*subjects),
        measures=[m._replace(label=m.label.format(*subjects)) for m in group.measures],
        odd=tuple(subject.format(*subjects) for subject in group.odd),
    )
