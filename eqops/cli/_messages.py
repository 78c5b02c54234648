"""Notices, warnings and errors as plain lines, without tracebacks."""

import functools
import logging
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import typer

BAD_INPUT, INTERRUPTED = 2, 130
_NO_MEMORY = re.compile("out of memory|can't allocate memory|bad_alloc|size calculation overflow")


class _Notices(logging.Handler):
    """Prints each notice once, however many cases give rise to it."""

    def __init__(self, stream: Any) -> None:
        super().__init__()
        self.stream, self.seen = stream, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.seen or hasattr(record, "repeat"):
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
        except RuntimeError as error:  # which is how PyTorch runs out of memory
            if not _NO_MEMORY.search(str(error)):
                raise
            _say("Error", _explain(MemoryError(str(error).splitlines()[0])))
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
    if isinstance(error, MemoryError):
        return (
            f"The device ran out of memory ({str(error)[:200] or 'no size was given'}). Choose a "
            "smaller model, --batch or --points, or another --device."
        )
    return str(error) or type(error).__name__


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {message}", file=sys.stderr, flush=True)
