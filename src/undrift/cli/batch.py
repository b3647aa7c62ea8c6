from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undrift.cli.arguments import Scheduler, Seed, with_reading_options

if TYPE_CHECKING:
    from undrift.io.logs.options import ReadOptions

SOME_FAILED = 3  # the exit status


@with_reading_options
def batch(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="With a subfolder for each unit.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ],
    options: "ReadOptions",
    limits: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="What a unit must meet to pass.")
    ] = None,
    network: Annotated[bool, typer.Option(help="Train each unit's networks.")] = True,
    seed: Seed = 0,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Local processes; one for each core.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Calibrate many units, and say which stand out or fail. A rerun does what is missing."""
    import undrift
    from undrift.cli import console
    from undrift.report import line as view

    loaded = undrift.load_limits(limits) if limits else None
    with console.progress() as progress:
        line = undrift.batch(
            folder,
            output,
            options,
            limits=loaded,
            network=network,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    console.show(view.verdict(line), view.attention(line, 20))
    console.show(f"\nThis run tried {line.fitted}. The summary is {output / 'summary.html'}")
    if any(unit.verdict != "pass" for unit in line.units):
        raise typer.Exit(SOME_FAILED)
