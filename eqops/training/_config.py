"""The settings of a training run."""

import difflib
import json
import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from .._extras import require

_PATHS = ("data", "validation_data", "table", "init")
_POSITIVE = ("steps", "epochs", "batch", "devices", "nodes", "learning_rate")


@dataclass(frozen=True)
class Config:
    """Everything that ``eqops train`` can be told. The command line's page explains each setting.

    Examples
    --------
    >>> Config(targets=["p"], directions={"flow": (1, 0, 0)}).updated({"steps": 200}).steps
    200
    """

    data: list[str] = field(default_factory=list)
    layout: str | None = None
    table: str | None = None
    validation: float | None = None
    validation_data: list[str] = field(default_factory=list)

    targets: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    directions: dict[str, Any] = field(default_factory=dict)
    chiral: bool = False
    weighted: bool = True

    model: Literal["steerable", "eqgino"] = "steerable"
    options: dict[str, Any] = field(default_factory=dict)
    init: str | None = None

    steps: int | None = None
    epochs: int | None = None
    batch: int = 1
    points: int = 50_000
    rotate: Literal["cube", "any", None] = None
    loss: Literal["relative-l2", "mae"] = "relative-l2"
    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: float | None = None
    schedule: Literal["linear", "constant"] = "linear"
    seed: int = 0

    device: Literal["auto", "cpu", "cuda"] = "auto"
    devices: int = 1
    nodes: int = 1
    precision: Literal["32", "bf16-mixed"] = "32"
    workers: int = 0
    cache_gb: float = 4.0
    checkpoint_seconds: float = 30.0

    def __post_init__(self) -> None:
        for setting in fields(self):
            vars(self)[setting.name] = _checked(
                setting.name, getattr(self, setting.name), setting.type
            )
        if self.validation and self.validation > 1 and self.validation % 1:
            raise ValueError(
                f"validation is {self.validation}, but must be a share below 1 or a count."
            )

    def updated(self, settings: Mapping[str, Any]) -> Self:
        """A copy with ``settings`` on top. Options add to those of the same model."""
        changes = _named(settings)
        if changes.keys() & {"steps", "epochs"}:
            changes = {"steps": None, "epochs": None} | changes
        changes.setdefault("options", {})
        new = replace(self, **changes)
        return replace(new, options=self.options | new.options) if new.model == self.model else new


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a TOML, JSON or YAML file. The paths in it start from its folder."""
    path = Path(path)
    parsers: dict[str, Any] = {
        ".toml": tomllib.loads,
        ".json": json.loads,
        ".yaml": _yaml,
        ".yml": _yaml,
    }
    try:
        if path.suffix.lower() not in parsers:
            raise ValueError(f"A configuration file must end in one of {', '.join(parsers)}.")
        table = parsers[path.suffix.lower()](path.read_text(encoding="utf-8-sig"))
        if not isinstance(table, dict):
            raise ValueError("A configuration file must map the names of settings to values.")
        settings = _named(table)
        for key in settings.keys() & _PATHS:
            value = settings[key]
            if isinstance(value, str):
                settings[key] = path.parent / value
            elif isinstance(value, list):
                settings[key] = [path.parent / str(item) for item in value]
        Config().updated(settings)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return settings


def parse_assignments(items: Iterable[str]) -> dict[str, Any]:
    """Turn ``NAME=VALUE`` strings into a table. A bare ``NAME`` means ``NAME=@``.

    Examples
    --------
    >>> parse_assignments(["width=32", "flow=1,0,0", "load"])
    {'width': 32, 'flow': '1,0,0', 'load': '@'}
    """
    table: dict[str, Any] = {}
    for item in items:
        name, equals, value = map(str.strip, str(item).partition("="))
        if name in table:
            raise ValueError(f"{name} is given twice. Give it once.")
        try:
            table[name] = json.loads(value.lower())
        except ValueError:
            table[name] = value if equals else "@"
    return table


def _yaml(text: str) -> Any:
    yaml = require("yaml", "train")
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from error


def _named(settings: Mapping[Any, Any]) -> dict[str, Any]:
    names = [_setting_name(key) for key in settings]
    if twice := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"{', '.join(twice)} is set twice, in different spellings. Keep one.")
    return dict(zip(names, settings.values(), strict=True))


def _setting_name(key: Any) -> str:
    names = [setting.name for setting in fields(Config)]
    name = str(key).strip().lower().replace("-", "_")
    for spelling in (name, f"{name}s"):  # the flags are singular: --target, --direction
        if spelling in names:
            return spelling
    close = difflib.get_close_matches(name, names, 1)
    remedy = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(names)}."
    raise ValueError(f"There is no setting {key!r}. {remedy}")


def _checked(name: str, value: Any, kind: Any) -> Any:
    """``value`` as JSON would hold it, so that equal settings compare equal after a restart."""
    if value is None and (None in get_args(kind) or type(None) in get_args(kind)):
        return None
    if get_origin(kind) is Literal:
        if str(value).lower() not in get_args(kind):
            choices = ", ".join(filter(None, get_args(kind)))
            raise ValueError(f"{name} is {value!r}, but must be one of {choices}.")
        return str(value).lower()
    if get_origin(kind) is list:
        items = value if isinstance(value, list | tuple) else [value]
        return [_checked(name, item, str) for item in items]
    if get_origin(kind) is dict:
        if not isinstance(value, Mapping):
            value = parse_assignments(value if isinstance(value, list | tuple) else [value])
        return json.loads(json.dumps(dict(value), default=_as_list))
    kind = (get_args(kind) or [kind])[0]
    if kind in (int, float):
        return _number(name, value, kind)
    if name in _PATHS and isinstance(value, str | os.PathLike):
        return os.path.abspath(os.path.expanduser(value))
    if not isinstance(value, kind):
        wanted = "true or false" if kind is bool else "text"
        raise ValueError(f"{name} is {value!r}, but must be {wanted}.")
    return value


def _number(name: str, value: Any, kind: type) -> float:
    try:
        number = float(value)  # YAML reads 1e-3 as text
    except (TypeError, ValueError):
        number = math.nan
    positive = name in _POSITIVE
    if not 0 <= number < math.inf or kind(number) != number or (positive and not number):
        wanted = "a whole number" if kind is int else "a number"
        raise ValueError(
            f"{name} is {value!r}, but must be {wanted} {'above' if positive else 'from'} 0."
        )
    return kind(number)


def _as_list(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
