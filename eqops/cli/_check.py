"""``eqops check``: the equivariance tester, with an exit status for CI."""

import json
import sys
import traceback
from collections.abc import Callable, Generator, Mapping
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._named import load_named

if TYPE_CHECKING:
    from ..testing import Report


def check(
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="MODULE:FUNCTION...", help="package.module:function or file.py:function"
        ),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the reports as JSON.")] = False,
) -> None:
    """Test a model's equivariance.

    The function takes no arguments. It calls check_equivariance or assert_equivariant, or returns
    their arguments as a dict (fn, args, inputs, output, group). The exit status is 0 if every
    check passes, 1 if one fails or is inconclusive, and 2 if a check could not be run.
    """
    results = [(target, report) for target in targets for report in _run(target)]
    if as_json:
        content = [{"target": target, **report.to_dict()} for target, report in results]
        typer.echo(json.dumps(content, indent=2))
    else:
        typer.echo("\n\n".join(f"{target}\n{report}" for target, report in results))
    if any(report.verdict in ("failed", "inconclusive") for _, report in results):
        raise typer.Exit(1)


def _run(target: str) -> list["Report"]:
    from ..testing import check_equivariance, collect_reports

    function = _load(target)
    with collect_reports() as reports:
        try:
            with redirect_stdout(sys.stderr):  # what the model prints must not spoil the JSON
                result = function()
                for item in result if isinstance(result, list | tuple | Generator) else [result]:
                    if isinstance(item, Mapping) and "output" in item:
                        check_equivariance(**item)
        except Exception as error:
            if not (
                isinstance(error, AssertionError) and reports and str(error) == str(reports[-1])
            ):
                traceback.print_exc()
                raise _refusal(f"{target} raised {type(error).__name__}: {error}") from error
    if not reports:
        raise _refusal(
            f"{target} ran no check. Let it call check_equivariance or assert_equivariant, or "
            "return a dict of their arguments: fn, args, inputs, output and group."
        )
    return reports


def _load(target: str) -> Callable[[], Any]:
    try:
        with redirect_stdout(sys.stderr):
            return load_named(target)
    except ValueError as error:
        raise _refusal(str(error)) from error


def _refusal(message: str) -> typer.Exit:
    typer.echo(f"Error: {message}", err=True)
    return typer.Exit(2)
