"""What each number of a description means, and how much of it is noise.

Saved runs hold descriptions. To change how a group is measured, give it a new name.
"""

import json
from typing import NamedTuple


class Measure(NamedTuple):
    """``tolerance`` is what remeshing may change: a share of the value, if ``relative``."""

    label: str
    tolerance: float
    relative: bool = False


class Group(NamedTuple):
    """Measures with one likely cause. ``{0}`` and ``{1}`` stand for inputs and directions.

    A ``plain`` group is familiar anywhere within its range, and barely outside it. A ``signed``
    one changes sign with a direction.
    """

    topic: str
    cause: str
    measures: list[Measure]
    plain: bool = False
    signed: bool = False


def _alike(tolerance: float, *labels: str) -> list[Measure]:
    return [Measure(label, tolerance) for label in labels]


_OTHER_SHAPE = "another kind of shape, or part of one"
_TILTED = "{0} is tilted against the shape"
_REVERSED = "{0} is reversed, or the shape faces another way"
_MOVED = "{0} acts somewhere else"

GROUPS = {
    "size": Group(
        "the size",
        "another scale or unit of length",
        [Measure("the size (rms radius)", 0.02, relative=True)],
    ),
    "dimension": Group(
        "the mesh",
        "surface and volume meshes do not mix",
        [Measure("the dimension of the cells", 0.1)],
        plain=True,
    ),
    "condition": Group(
        "{0}", "extrapolation, or another unit", [Measure("{0}", 1e-6, relative=True)], plain=True
    ),
    "scalar": Group(
        "{0}",
        "extrapolation, or another unit",
        [Measure(f"the {end} {{0}}", 1e-3, relative=True) for end in ("least", "greatest")],
    ),
    "magnitude": Group(
        "{0}",
        "extrapolation, or another unit",
        [Measure("the greatest magnitude of {0}", 0.05, relative=True)],
    ),
    "place": Group(
        "the place of {0}",
        _MOVED,
        _alike(0.04, "the distance of {0} from the centre", "the extent of {0}"),
    ),
    "separation": Group(
        "the places of {0} and {1}",
        "one of them acts somewhere else",
        _alike(0.04, "the distance from {0} to {1}"),
    ),
    "offset": Group(
        "the place of {0} along {1}",
        "{1} is reversed or tilted, or {0} acts somewhere else",
        _alike(0.04, "the place of {0} along {1}"),
    ),
    "tilt": Group(
        "the tilt of {0}",
        "the model is equivariant only under the cube's rotations, so align the case with the axes",
        _alike(2, "the angle in degrees of {0} from the coordinate axes"),
    ),
    "angle": Group(
        "the angle between {0} and {1}",
        "one of them is wrong",
        _alike(1, "the angle in degrees between {0} and {1}"),
    ),
    "proportions": Group(
        "the proportions",
        _OTHER_SHAPE,
        [
            Measure("the relative thickness", 0.03, relative=True),
            Measure("the relative width", 0.02, relative=True),
            *_alike(0.02, "the skewness", "the third moment", "the kurtosis"),
        ],
    ),
    "surface": Group(
        "the surface",
        _OTHER_SHAPE,
        [
            Measure("the area over the size squared", 0.03, relative=True),
            *_alike(
                0.015,
                "the open share of the surface",
                "the fullness",
                "the share facing the second axis",
                "the share facing the main axis",
                "the skewness of the normals",
            ),
            *_alike(0.04, "the boxiness", "the convexity"),
        ],
    ),
    "concavity": Group(
        "the holes and pockets",
        "a new or changed hole or pocket",
        [
            Measure("the concave share of the surface", 0.005),
            *_alike(
                0.04,
                "the distance of the concave faces from the centre",
                "the extent of the concave faces",
                "the double curvature of the concave faces",
                "the elongation of the concave faces",
                "the boxiness of the concave faces",
                "the skewness of the concave faces",
                "the unevenness of the concave faces",
            ),
        ],
    ),
    "attitude": Group(
        "the attitude to {0}",
        _TILTED,
        [
            *_alike(
                1,
                "the angle in degrees of {0} from the longest axis",
                "the angle in degrees of {0} from the thinnest axis",
            ),
            Measure("the relative length along {0}", 0.01),
        ],
    ),
    "facing": Group(
        "the faces across {0}",
        _TILTED + ", or the shape is new",
        _alike(
            0.015,
            "the share facing {0}",
            "the share square to {0}",
            "the slant of the faces to {0}",
        ),
    ),
    "sense": Group(
        "the skewness along {0}",
        _REVERSED,
        _alike(0.01, "the skewness along {0}", "the radial skewness along {0}"),
        signed=True,
    ),
    "ends": Group(
        "the ends along {0}",
        _REVERSED,
        _alike(
            0.006,
            "the opening along {0}",
            "the difference in bluntness along {0}",
            "the place of the faces across {0}",
            "the centre of volume along {0}",
            "the taper along {0}",
            "the flare along {0}",
        ),
        signed=True,
    ),
    "asymmetry": Group(
        "the asymmetry about the plane of {0} and {1}",
        "the shape is yawed, rolled or halved",
        _alike(
            0.01,
            "the sideways lean along {0}",
            "the sideways lean along {1}",
            "the sideways slant of the faces across {0}",
            "the sideways slant of the faces across {1}",
            "the sideways opening",
            "the sideways skewness",
            "the sideways difference in bluntness",
        ),
    ),
    "profile": Group(
        "the profile in the plane of {0} and {1}",
        "the shape is backwards, upside down or pitched",
        _alike(
            0.006,
            "the lean from {0} to {1}",
            "the slant of the faces from {0} to {1}",
            *(
                f"the {what} along {along}"
                for what in ("taper", "wedge", "shift of the faces")
                for along in ("{0} in {1}", "{1} in {0}", "{0}, sideways", "{1}, sideways")
            ),
        ),
        signed=True,
    ),
}


def key(kind: str, *subjects: str) -> str:
    """The name of a group in a description. Users' names may hold any character."""
    return json.dumps([kind, *subjects])


def group_of(name: str) -> Group:
    """The group that :func:`key` named, with its subjects filled in."""
    kind, *subjects = json.loads(name)
    group = GROUPS[kind]
    return group._replace(
        topic=group.topic.format(*subjects),
        cause=group.cause.format(*subjects),
        measures=[m._replace(label=m.label.format(*subjects)) for m in group.measures],
    )
