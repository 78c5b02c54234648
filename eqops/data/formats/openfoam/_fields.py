"""What VTK's reader does not tell of a field's file: its unit and its boundary conditions."""

import gzip
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy import ndarray

_BASE_UNITS = ("kg", "m", "s", "K", "mol", "A", "cd")
_DICTIONARY = re.compile(rb'(?<=[\s{}(;])("[^"\s]+"|[\w.:-]++)\s*\{([^{}]*+)\}')
_INCLUDE = re.compile(rb'#include\s+"([^"]+)"')
_COMMENT = rb"(?s)//[^\n]*|/\*.*?\*/"
_INLET_KEYS = {
    **dict.fromkeys([b"fixedValue", b"uniformFixedValue", b"flowRateInletVelocity"], b"value"),
    **dict.fromkeys([b"freestream", b"freestreamVelocity"], b"freestreamValue"),
}
_LONGEST_BY_HAND = 2**16  # longer files are the solver's, and have no includes or macros


def field_file(folder: Path, name: str, size: int = -1) -> bytes:
    for path, opener in [(folder / name, open), (folder / f"{name}.gz", gzip.open)]:
        with suppress(OSError), opener(path, "rb") as file:  # type: ignore[operator]
            return file.read(size)
    return b""


def initial_fields(folder: Path, uniform: bool) -> list[str]:
    """The fields with macros or code, which VTK cannot work out, and perhaps the uniform ones."""
    pattern = rb"uniform\s*\(?[-+.\d\s]*\$|#(calc|eval|codeStream|includeEtc|includeFunc)"
    pattern += rb"|internalField\s+uniform" * uniform
    names = sorted(path.name.removesuffix(".gz") for path in folder.iterdir() if path.is_file())
    heads = {name: field_file(folder, name, _LONGEST_BY_HAND) for name in names}
    fields = [name for name in names if b"internalField" in heads[name]]
    return [name for name in fields if re.search(pattern, heads[name])]


def unit_of(folder: Path, name: str) -> str:
    stated = re.search(rb"\bdimensions\s*\[([^\]]*)\]", field_file(folder, name, 2**14))
    words = stated[1].decode("latin-1").split() if stated else []
    if not words or not all(re.fullmatch(r"-?[\d.]+", word) for word in words):
        return " ".join(words)
    powers = zip(_BASE_UNITS, map(float, words), strict=False)
    return " ".join(unit if n == 1 else f"{unit}^{n:g}" for unit, n in powers if n) or "1"


def _entry(text: bytes, key: bytes) -> bytes:
    found = re.search(rb"(?<![\w$])%b\s+([^;]{0,200})" % re.escape(key), text)
    return found[1].strip() if found else b""


def uniform_values(text: bytes, width: int) -> list[ndarray]:
    rows = re.findall(rb"uniform\s*\(((?:\s*+[-+.\deE]++){%d})\s*\)" % width, text)
    return [np.array(row.split(), float) for row in rows]


def patches(folder: Path, name: str) -> dict[str, bytes]:
    """Each patch's entries in a field's file, with includes and macros put in place."""
    text = field_file(folder, name)
    if len(text) < _LONGEST_BY_HAND:
        text = _INCLUDE.sub(lambda m: field_file(folder, m[1].decode(), _LONGEST_BY_HAND), text)
        text = whole = re.sub(_COMMENT, b"", text)
        for _ in range(3):  # such as $internalField, which is uniform $flowVelocity
            text = re.sub(rb"\$\{?:?(\w+)\}?", lambda macro: _entry(whole, macro[1]), text)
    found = _DICTIONARY.findall(text.rpartition(b"boundaryField")[2])
    return {patch.decode("latin-1").strip('"'): entries for patch, entries in found}


def viscosity(constant: Path) -> float | None:
    """The kinematic viscosity of a Newtonian fluid."""
    text = b"".join(field_file(constant, f"{kind}Properties") for kind in ("transport", "physical"))
    text = re.sub(_COMMENT, b"", text)
    stated = re.fullmatch(rb"(?:.*\])?\s*([\d.]+(?:[eE][-+]?\d+)?)", _entry(text, b"nu"))
    model = _entry(text, b"transportModel") or _entry(text, b"viscosityModel")
    newtonian = model in (b"", b"Newtonian", b"constant") and b"phases" not in text
    return float(stated[1]) if stated and newtonian else None


def slips(entries: bytes) -> bool:
    return _entry(entries, b"type") in (b"slip", b"symmetry", b"symmetryPlane")


def free_stream(folders: list[Path], mesh: Path) -> ndarray | None:
    """The velocity at the inlets, if it is one and the same. A moving wall is no inlet."""
    kinds = patches(mesh, "boundary").items()
    walls = ["wall", *(name for name, entries in kinds if _entry(entries, b"type") == b"wall")]
    velocities = set()
    for name, entries in (item for folder in folders for item in patches(folder, "U").items()):
        key = _INLET_KEYS.get(_entry(entries, b"type"))
        if key and not any(name == wall or re.fullmatch(name, wall) for wall in walls):
            stated = _entry(entries, key)
            if re.match(rb"nonuniform\D*[1-9]", stated):
                return None
            velocities |= {tuple(value) for value in uniform_values(stated, 3) if value.any()}
    return np.array(velocities.pop()) if len(velocities) == 1 else None
