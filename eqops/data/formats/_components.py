"""What the names of columns say: their units, and which are components of one vector or tensor."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...groups._cartesian import ORDERS
from ._errors import Refusal

_SYMBOL = (
    r"(?:[pnuµμmcdhkMG]?(?:m|g|s|N|Pa|pa|J|W|K|V|A|C|F|H|S|T|Hz|Wb|mol|rad|bar|[lL]|P|St|Ω|ohm|Nm)"
    r"|°[CFK]?|%|deg ?[CFKR]?|(?i:degrees?|radians?|(?:milli|centi|kilo)?met(?:er|re)s?|pascals?"
    r"|newtons?|kelvin|celsius|sec(?:onds?)?|min|hr?|rpm|rev|atm|torr|mmHg|[km]?psi[ag]?|psf|ksi|in"
    r"|inch(?:es)?|ft|feet|lb[fm]?|kgf|kip|slug|btu|mph|kph|kmh|kn|kts?|knots?|tonne|ppm|dB|mpa|kpa"
    r"|Nmm|microns?|dimensionless))"
)
_FORMULA = re.compile(rf"(?:{_SYMBOL}(?![A-Za-z])|[-\s\d/*·⋅.^()²³⁻¹])++")
_BRACKETS = re.compile(r"\s*(?:\[(?![ijkxyzXYZ\d](?:,?[ijkxyzXYZ\d])?\])([^\[\]]*)\]|\((.*)\))$")
_FUNCTION = re.compile(r"(?<![^\W_])(mag(Sqr)?|grad|div|curl|log\d*|ln|exp|sqrt|abs|mean|max|min)$")
_AXES = ("xyz", "uvw", "ijk")
COMPONENTS = ORDERS | {"tensor": [a + b for a in "xyz" for b in "xyz"]}
# Abaqus and Ansys give these strains' shear as an angle, twice the tensor's component.
_ENGINEERING_STRAIN = re.compile(r"(.*\.)?([LPENIC]?E|THE)|EP(EL|PL|TO|TH|CR|TT)")
_NORMAL_OR_SHEAR = re.compile(r"(normal|shear)[ _]?(?=stress|$)", re.I)
_ABAQUS_VECTOR = re.compile(r"((?:\w+\.)?(U|UT|RF|CF|COORD?))([123])")


class Joined(NamedTuple):
    arrays: dict[str, ndarray]
    units: dict[str, str]
    types: dict[str, str]


def split_unit(title: str) -> tuple[str, str]:
    """``p (Pa)`` and ``p [Pa]`` state a unit, but ``mag(U)`` and ``Cp (upper)`` are just names."""
    for start in [match.start() for match in re.finditer(r"\s*[\[(]", title[:200])][::-1]:
        if start and (match := _BRACKETS.fullmatch(title, start)):
            name, unit = title[:start], match[1] if match[2] is None else match[2]
            if match[2] is None:
                return name, unit.strip()
            argument = title[start] == "(" and (_FUNCTION.search(name) or unit == "T")
            number = re.fullmatch(r"[\d.]+", unit) and (unit != "1" or title[start] == "(")
            balanced = unit.count("(") == unit.count(")")
            if balanced and not argument and not number and _FORMULA.fullmatch(unit):
                return name, unit.strip()
    return title, ""


def order_of(components: Sequence[str]) -> str | None:
    """The type of an array whose components have names such as XX or S12."""
    pairs = [name[-2:].lower().translate(str.maketrans("123", "xyz")) for name in components]
    if len(pairs) == 6:
        pairs = ["".join(sorted(pair)) for pair in pairs]
    return next((kind for kind, order in COMPONENTS.items() if order == pairs), None)


def _readings(name: str, axes: str) -> Iterator[tuple[str, str, str]]:
    """Each way to read a name as a stem around one or two axes: before, axes as xyz, after."""
    axis = f"[{axes}]"
    if axes.isdigit():
        pattern = rf"(?<!\d){axis}[,_]?{axis}(?!\d)"
    else:  # a word of its own, or the end of "Ux", "sigmaxx" or "VelocityX"
        pattern = (
            rf"(?i:(?<![^\W_]){axis}(?:,?{axis})?(?![^\W_])|(?:(?<=^[a-w])|(?<=\.[a-w])){axis}$"
            rf"|{axis}{axis}$)"
            rf"|(?<=[A-Wa-w]){axis.upper()}{{1,2}}(?![^\W_])"
        )
    for match in re.finditer(f"(?=({pattern}))", name if len(name) < 200 else ""):
        letters = re.sub("[,_]", "", match[1].lower()).translate(str.maketrans(axes, "xyz"))
        yield name[: match.start()], letters, name[match.end(1) :]


def _stem(before: str, after: str) -> str:
    return (before.rstrip(" _-.:[(") + after.lstrip("])")).strip(" _-.:")


def _families(names: Sequence[str], axes: str, tensors: bool) -> list[tuple[str, dict[str, str]]]:
    """Names that differ only in their axes: the name of the whole, and the names by their axes."""
    found: dict[tuple[str, str], tuple[str, dict[str, str]]] = {}
    for name in names:
        for before, letters, after in _readings(name, axes):
            if tensors:  # a stress's shear components often have a name of their own
                before, after = (_NORMAL_OR_SHEAR.sub("", part) for part in (before, after))
            key = before.casefold(), after.casefold()
            members = found.setdefault(key, (_stem(before, after), {}))[1]
            members.setdefault(letters, name)
    for (before, after), (_, members) in found.items() if tensors else ():
        if (shear := before.replace("sigma", "tau").replace("\u03c3", "\u03c4")) != before:
            taus = found.get((shear, after), ("", {}))[1]
            members |= {} if "xx" in taus or "xy" in members else taus
    return list(found.values())


def _tensor(members: dict[str, str], planar: bool) -> tuple[list[str | None], str] | None:
    diagonal = [members.get(axis * 2, members.get(axis)) for axis in "xyz"]
    pairs = members | {axis * 2: name for axis, name in zip("xyz", diagonal, strict=True) if name}
    if all(pair in pairs for pair in COMPONENTS["tensor"]):
        return [pairs[pair] for pair in COMPONENTS["tensor"]], "tensor"
    shear = [[pairs[p] for p in (pair, pair[::-1]) if p in pairs] for pair in COMPONENTS["vtk"][3:]]
    counts = [len(names) for names in shear]
    if all(diagonal) and (counts == [1, 1, 1] or (planar and counts == [1, 0, 0])):
        return [*diagonal, *(names[0] if names else None for names in shear)], "vtk"
    return None


def _numbered(names: Sequence[str], fields: bool) -> Iterator[tuple[str, list[str]]]:
    found: dict[tuple[str, str], dict[int, str]] = {}
    for name in names:
        if match := re.fullmatch(r"(.+)([:_\[])(\d{1,4})\]?", name):
            found.setdefault((match[1], match[2]), {})[int(match[3])] = name
        elif fields and (match := _ABAQUS_VECTOR.fullmatch(name)):
            found.setdefault((match[2], ""), {})[int(match[3]) - 1] = name
    for (whole, _), members in found.items():
        first = int(fields and len(members) in (6, 9) and 0 not in members)
        if len(members) > 1 and set(members) == set(range(first, first + len(members))):
            yield whole, [members[i] for i in sorted(members)]


def _wholes(
    names: Sequence[str], fields: bool, planar: bool
) -> Iterator[tuple[str, Sequence[str | None], str]]:
    """Possible arrays, the surest first: a name, the components or None for zero, and a type."""
    for axes in (*_AXES, "123", "012") if fields else ():
        for stem, members in _families(names, axes, tensors=True):
            if tensor := _tensor(members, planar):
                stem = re.sub(r"^(\w+)\.\1$", r"\1", stem) or "tensor"  # Abaqus writes S.S11
                angles = axes != "xyz" or stem.startswith("EP")
                known = not (angles and _ENGINEERING_STRAIN.fullmatch(stem))
                yield stem, tensor[0], tensor[1] if known else ""
    slopes = {re.sub(r"[/_]", "", name.lower()): name for name in names if fields}
    if all(f"d{u}d{x}" in slopes for u in "uvw" for x in "xyz"):
        yield "grad(uvw)", [slopes[f"d{u}d{x}"] for u in "uvw" for x in "xyz"], "tensor"
    for whole, parts in _numbered(names, fields):
        yield whole, [*parts, *[None] * (planar and len(parts) == 2)], ""
    for axes in _AXES:
        for stem, members in _families(names, axes, tensors=False):
            vector = [members.get(axis) for axis in "xyz"]
            of_tensor = bool(stem) and any(len(letters) == 2 for letters in members)
            if all(vector[: 3 - planar]) and not of_tensor and (stem or axes != "ijk"):
                yield stem or ("" if axes == "xyz" else axes), vector, ""


def join_components(
    columns: Mapping[str, ndarray],
    stated: Mapping[str, str] | None = None,
    *,
    fields: bool = True,
    planar: bool = False,
) -> Joined:
    """Columns without their units, and with components joined into arrays.

    ``stated`` has units from elsewhere than the titles. Only ``fields`` can be tensors. In a
    ``planar`` table, the components along z may be absent, and are zero.
    """
    split = {title: split_unit(title) for title in columns}
    uses = Counter(name for name, _ in split.values())
    left = {name if uses[name] == 1 else title: title for title, (name, _) in split.items()}
    units = {title: unit or (stated or {}).get(title, "") for title, (_, unit) in split.items()}
    joined = Joined({}, {}, {})
    scalars = [name for name, title in left.items() if columns[title].ndim == 1]
    for whole, parts, kind in _wholes(scalars, fields, planar):
        if not all(part in left for part in parts if part):
            continue
        titles = [left.pop(part) if part else None for part in parts]
        given = [title for title in titles if title]
        if len({re.sub(r"\s", "", units[title]) for title in given}) > 1:
            raise Refusal(f"The columns {given} differ in unit. Give them one unit.")
        while whole in left or whole in joined.arrays:
            whole += " vector" if len(parts) == 3 else " tensor"
        zero = np.zeros(len(columns[given[0]]))
        joined.arrays[whole] = np.stack([columns[t] if t else zero for t in titles], 1, dtype=float)
        joined.units[whole], joined.types[whole] = units[given[0]], kind
    for name, title in left.items():
        joined.arrays[name], joined.units[name] = columns[title], units[title]
    units, types = ({k: x for k, x in words.items() if x.strip("-")} for words in joined[1:])
    return Joined(joined.arrays, units, types)
