"""Notices, warnings and errors as plain lines, without tracebacks."""

import functools
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

import typer

BAD_INPUT, INTERRUPTED = 2, 130


class _Notices(logging.Handler):
    """Prints each notice once, however many cases give rise to it."""

    def __init__(self, stream: Any) -> None:
        super().__init__()
        self.stream, self.seen = stream, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.seen:
            self.seen.add(text)
            print(text, file=self.stream, flush=True)


def with_plain_messages(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        log = logging.getLogger("eqops")
        level, notices = log.level, _Notices(sys.stderr if arguments.get("as_json") else sys.stdout)
        log.addHandler(notices)
        log.setLevel(logging.INFO)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
                return command(**arguments)
        except (ValueError, OSError, ImportError, FloatingPointError, MemoryError) as error:
            _say("Error", _explain(error))
            raise typer.Exit(BAD_INPUT) from error
        except KeyboardInterrupt as stop:
            print(f"Interrupted. {stop}", file=sys.stderr)
            raise typer.Exit(INTERRUPTED) from stop
        finally:
            log.removeHandler(notices)
            log.setLevel(level)

    return run


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or type(error).__name__


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {message}", file=sys.stderr, flush=True)
