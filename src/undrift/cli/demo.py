from pathlib import Path
from typing import Annotated

import typer


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = Path("undrift-demo"),
) -> None:
    """Run the whole job on a simulated sensor with thermal hysteresis."""
    from undrift.cli import console
    from undrift.report import summary
    from undrift.report.headline import headline
    from undrift.workflows.demo import demo as run

    with console.progress() as progress:
        calibration, evaluation = run(output, progress)
    console.show(
        headline(calibration, evaluation).text,
        *summary.findings(calibration),
        *map(summary.recording_table, evaluation.recordings),
        f"\nAll of this is simulated. The report is {output / 'report.html'}",
    )
