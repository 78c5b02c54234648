"""The settings of a training run, from keywords, flags and files."""

import difflib
import json
import os
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

from .._extras import require
from ..models import FACTORIES

_PATHS = ("data", "validation_data", "volumes", "table", "init")
_REPEATABLE = ("targets", "inputs", "conditions", "directions", "options", "units", "patch")


def parse_assignments(items: Iterable[str]) -> dict[str, Any]:
    """Parse ``NAME=VALUE`` strings into a table. A bare ``NAME`` means ``NAME=@``.

    Examples
    --------
    >>> parse_assignments(["width=32", "speed=.5", "flow=1,0,0", "load"])
    {'width': 32, 'speed': 0.5, 'flow': '1,0,0', 'load': '@'}
    """
    pairs = (map(str.strip, str(item).partition("=")) for item in items)
    return _once((name, _literal(text) if equals else "@") for name, equals, text in pairs)


def _literal(text: str) -> Any:
    for parse in (json.loads, float):
        with suppress(ValueError):
            return parse(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)


def _once(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    table = {}
    for name, value in pairs:
        if name in table:
            raise ValueError(f"{name} is given twice. Give it once.")
        table[name] = value
    return table


def _list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _table(value: Any) -> dict[str, Any]:
    """Mappings and ``NAME=VALUE`` strings as JSON holds them, to compare equal after a restart."""
    parts = (x if isinstance(x, Mapping) else parse_assignments([x]) for x in _list(value))
    table = _once(pair for part in parts for pair in part.items())
    return json.loads(
        json.dumps(table, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    )


def _factors(value: Any) -> dict[str, Any]:
    """A bare factor is for every case."""
    return _table(
        [x if isinstance(x, Mapping) or "=" in str(x) else f"*={x}" for x in _list(value)]
    )


def _path(value: Any) -> Any:
    is_path = isinstance(value, str | os.PathLike)
    return os.path.abspath(os.path.expanduser(value)) if is_path else value


def _model(name: str) -> str:
    if ":" not in name and name.lower() not in FACTORIES:
        raise ValueError(f"it must be one of {', '.join(FACTORIES)}, or package.module:factory")
    return name if ":" in name else name.lower()


def _share_or_count(value: float) -> float:
    if value > 1 and value % 1:
        raise ValueError("it must be a share below 1 or a count")
    return value


Choice = BeforeValidator(lambda value: value if value is None else str(value).lower())
File = Annotated[str, BeforeValidator(_path)]
Files = Annotated[list[File], BeforeValidator(_list)]
Names = Annotated[list[str], BeforeValidator(_list)]
Table = Annotated[dict[str, Any], BeforeValidator(_table)]
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Steps = Annotated[int, Field(gt=0, le=10**9)]
Rotations = Literal["cube", "any", "axis", "any-axis"]


@dataclass(frozen=True, config=ConfigDict(allow_inf_nan=False, defer_build=True, extra="forbid"))
class Config:
    """The settings of ``eqops train``. The page on the command line explains each.

    Examples
    --------
    >>> Config(targets=["p"], directions={"flow": (1, 0, 0)}).updated({"steps": 200}).steps
    200
    """

    data: Files = field(default_factory=list)
    layout: str | None = None
    table: File | None = None
    patch: Names = field(default_factory=list)
    time: float | None = None
    volumes: Files = field(default_factory=list)
    scale: Annotated[dict[str, Positive], BeforeValidator(_factors)] = field(default_factory=dict)
    units: Annotated[dict[str, str], BeforeValidator(_table)] = field(default_factory=dict)
    fluid: Annotated[Literal["outside", "inside"] | None, Choice] = None
    validation: Annotated[Amount, AfterValidator(_share_or_count)] | None = None
    validation_data: Files = field(default_factory=list)

    targets: Names = field(default_factory=list)
    volume_targets: Names = field(default_factory=list)
    inputs: Names = field(default_factory=list)
    conditions: Names = field(default_factory=list)
    directions: Table = field(default_factory=dict)
    chiral: bool = False
    check_symmetry: bool = True
    check_leaks: bool = True
    weighted: bool = True

    model: Annotated[str, AfterValidator(_model)] = next(iter(FACTORIES))
    options: Table = field(default_factory=dict)
    init: File | None = None

    steps: Steps | None = None
    epochs: Steps | None = None
    batch: Annotated[int, Field(gt=0, le=4096)] | None = None
    points: Annotated[int, Field(ge=0)] = 50_000
    rotate: Annotated[Rotations | None, Choice] = None
    loss: Annotated[Literal["relative-l2", "mae"], Choice] = "relative-l2"
    optimizer: Annotated[Literal["muon", "adam"], Choice] = "muon"
    learning_rate: Positive | None = None
    schedule: Annotated[Literal["linear", "constant"], Choice] = "linear"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], Choice] = "auto"
    devices: Annotated[int, Field(gt=0)] = 1
    nodes: Annotated[int, Field(gt=0, le=4096)] = 1
    precision: Annotated[Literal["32", "bf16-mixed"], Choice] = "32"
    workers: Annotated[int, Field(ge=0, le=64)] = 0
    cache_gb: Amount = 4.0
    checkpoint_seconds: Amount = 30.0

    def updated(self, settings: Mapping[str, Any]) -> Self:
        """A copy with ``settings`` on top. Options add to those of the same model."""
        changes = _once((_setting_name(key), value) for key, value in settings.items())
        if changes.keys() & {"steps", "epochs"}:
            changes = {"steps": None, "epochs": None} | changes
        changes.setdefault("options", {})
        try:
            new = replace(self, **changes)
        except ValidationError as error:
            raise ValueError(" ".join(map(_sentence, error.errors()))) from None
        return replace(new, options=self.options | new.options) if new.model == self.model else new


def _sentence(fault: Any) -> str:
    rule = fault["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return f"{fault['loc'][0]} is {fault['input']!r}, but {rule.rstrip('.')}."


def _setting_name(key: Any) -> str:
    names = [setting.name for setting in fields(Config)]
    name = str(key).strip().lower().replace("-", "_")
    for spelling in (name, f"{name}s"):  # the flags are singular: --target, --direction
        if spelling in names:
            return spelling
    close = difflib.get_close_matches(name, names, 1)
    remedy = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(names)}."
    raise ValueError(f"There is no setting {key!r}. {remedy}")


class _Pairs(dict[Any, Any]):
    """A mapping from a file that remembers repeated keys, of which parsers keep the last."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self.pairs = list(pairs)
        super().__init__(self.pairs)

    def items(self) -> Any:
        return self.pairs


def _yaml(text: str) -> Any:
    yaml = require("yaml", "train")
    loader = type("Loader", (yaml.SafeLoader,), {})
    loader.add_constructor(  # type: ignore[attr-defined]
        "tag:yaml.org,2002:map", lambda self, node: _Pairs(self.construct_pairs(node, deep=True))
    )
    try:
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from error


_PARSERS: dict[str, Any] = {
    ".toml": tomllib.loads,
    ".json": lambda text: json.loads(text, object_pairs_hook=_Pairs),
    ".yaml": _yaml,
    ".yml": _yaml,
}


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a TOML, JSON or YAML file. The paths in it start from its folder."""
    path = Path(path)
    try:
        if path.suffix.lower() not in _PARSERS:
            raise ValueError(f"A configuration file must end in one of {', '.join(_PARSERS)}.")
        table = _PARSERS[path.suffix.lower()](path.read_text(encoding="utf-8-sig"))
        if not isinstance(table, dict):
            raise ValueError("A configuration file must map the names of settings to values.")
        pairs = [(_setting_name(key), value) for key, value in table.items()]
        settings = _once(pair for pair in pairs if pair[0] not in _REPEATABLE)
        for name, value in pairs:
            if name in _REPEATABLE:  # as its flag is
                settings.setdefault(name, []).extend(_list(value))
        for name in settings.keys() & _PATHS:
            if isinstance(value := settings[name], str | list):
                paths = [path.parent / os.path.expanduser(str(item)) for item in _list(value)]
                settings[name] = paths if isinstance(value, list) else paths[0]
        Config().updated(settings)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return settings
