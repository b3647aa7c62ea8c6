import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undrift.cli.arguments import CalibrationPath, RecordingPath, with_reading_options

if TYPE_CHECKING:
    from undrift.io.options import ReadOptions


@with_reading_options
def apply(
    calibration: CalibrationPath,
    recording: RecordingPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.csv", help="In SI; - for stdout.")
    ],
    options: "ReadOptions",
    stages: Annotated[
        str, typer.Option(metavar="LIST", help="The stages to run.")
    ] = "classical,rest,network",
) -> None:
    """Correct a log. Causal, and needs no reference."""
    from undrift.cli import console
    from undrift.io.calibration_file import load_calibration
    from undrift.io.output import check_outputs, log_table, write_log
    from undrift.io.recording import input_files, read_recording
    from undrift.workflows.apply import apply as correct

    to_stdout = str(output) == "-"
    if not to_stdout:
        check_outputs([output], [calibration, *input_files(recording)])
    loaded = load_calibration(calibration)
    log = read_recording(recording, options, known=loaded.formats, reference=False)
    corrected = correct(loaded, log, stages.lower().replace(" ", "").split(","))
    if to_stdout:
        for n, rows in enumerate(log_table(corrected.log, corrected.status).iter_slices()):
            sys.stdout.write(rows.write_csv(include_header=n == 0))
    else:
        write_log(output, corrected.log, corrected.status)
    console.note(log.name, log.notes + corrected.notes)
