"""Arguments and printing. Each command imports its work when it runs, to keep --help quick."""

import atexit
import codecs
import gc
import io
import json
import logging
import shlex
import sys
from contextlib import suppress
from typing import Annotated

import typer

from undrift.cli import (
    allan,
    apply,
    attitude,
    batch,
    compare,
    demo,
    drift,
    evaluate,
    export,
    fit,
    inspect,
    navigate,
    record,
    ros,
    simulate,
    tracks,
)
from undrift.core.errors import MissingOption, UndriftError

_SPELLINGS = {"√": "sqrt ", "°": "deg", "±": "+/-", "²": "^2", "³": "^3", "µ": "u", "·": "*"}

app = typer.Typer(
    help="Learn a MEMS IMU's errors from its logs, correct new logs, and prove the gain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    record.record,
    inspect.inspect,
    fit.fit,
    apply.apply,
    attitude.attitude,
    evaluate.evaluate,
    export.export,
    batch.batch,
    compare.compare,
    allan.allan,
    simulate.simulate,
    navigate.navigate,
    tracks.tracks,
    drift.drift,
):
    app.command()(command)
app.command(context_settings=ros.PASSES_ON)(ros.ros)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"undrift {version('undrift')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the release and exit.")
    ] = False,
) -> None:
    pass


def _suggestion(cure: dict[str, object]) -> str:
    """The same command with the missing options, which may have blanks."""
    flags = [x for k, v in cure.items() for x in ("--" + k.replace("_", "-"), str(v or "___"))]
    advice = ["The log's data bear out the added values, but check them."] * any(cure.values())
    advice += ["Fill in each ___."] * (not all(cure.values()))
    command = shlex.join(["undrift", *sys.argv[1:], *flags])
    return f"\n{' '.join(advice)}\n  {command}" if cure else ""


def _start_quickly() -> None:
    """Imports make a great many lasting objects, which the collector would walk again and again."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    """For what the console's encoding lacks. Other escapes are JSON's, so that JSON stays valid."""
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_SPELLINGS.get(c) or json.dumps(c)[1:-1] for c in lacking), error.end


def _run() -> None:
    try:
        try:
            app(prog_name="undrift")
        finally:
            sys.stdout.flush()
    except OSError as error:  # a named file's errors are refusals already
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again at exit
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        raise UndriftError(f"{error.filename or 'stdout'}: {error.strerror}") from None


def main() -> None:
    _start_quickly()
    logger = logging.getLogger("undrift")
    logger.handlers, logger.level = [logging.StreamHandler()], logging.INFO
    codecs.register_error("undrift.spell", _spelled_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="undrift.spell")
    try:
        _run()
    except MissingOption as error:
        sys.exit(f"error: {error}{_suggestion(error.cure)}")
    except UndriftError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory. Split the log.")
