"""Importing a function that the user names."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace
from typing import Any


def load_named(target: str) -> Callable[..., Any]:
    """The function ``package.module:name`` or ``file.py:name``, sought from the current folder."""
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise ValueError(f"{target!r} names no function. Write package.module:function.")
    is_file = source.endswith(".py")
    for folder in [os.getcwd(), *[str(Path(source).resolve().parent)] * is_file]:
        if folder not in sys.path:
            sys.path.insert(0, folder)
    try:
        module = SimpleNamespace(**run_path(source)) if is_file else import_module(source)
        function = attrgetter(name)(module)
    except Exception as error:
        raise ValueError(f"Cannot load {target}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise ValueError(f"{target} is a {type(function).__name__}, but must be a function.")
    return function
