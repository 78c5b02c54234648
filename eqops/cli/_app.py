"""The ``eqops`` program."""

import atexit
import gc
from collections.abc import Sequence
from typing import Annotated

import typer

from .. import __version__
from .._compute.process import tune_process
from ._check import check
from ._demo import demo
from ._evaluate import evaluate
from ._inspect import inspect
from ._messages import with_plain_messages
from ._predict import predict
from ._train import train

app = typer.Typer(
    help="Train equivariant surrogates on simulation meshes, and test any model's symmetry.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, inspect, train, predict, evaluate, check):
    app.command()(with_plain_messages(command))


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(f"eqops {__version__}")
        raise typer.Exit


def _take_over_process() -> None:
    # Importing PyTorch makes a million lasting objects, which the collector need not revisit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    tune_process()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default from ``sys.argv``, and exit."""
    if arguments is None:
        _take_over_process()
    app(arguments, prog_name="eqops")
