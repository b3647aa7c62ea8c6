"""Arguments and printing. Each command imports its work when it runs, to keep --help quick."""

import sys

import typer

from undrift.cli import apply, demo, evaluate, fit
from undrift.core.errors import UndriftError

app = typer.Typer(
    help="Learn a MEMS IMU's errors from its logs, correct new logs, and prove the gain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo.demo, fit.fit, apply.apply, evaluate.evaluate):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="undrift")
    except UndriftError as error:
        sys.exit(f"error: {error}")
