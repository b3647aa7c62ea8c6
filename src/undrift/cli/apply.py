import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undrift.cli.arguments import CalibrationPath, RecordingPath, with_reading_options
from undrift.core.errors import UndriftError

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
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help="csv, euroc, or parquet as for *.parquet."),
    ] = None,
) -> None:
    """Correct a log. Causal, and needs no reference."""
    from undrift.cli import console
    from undrift.io.calibration_file import load_calibration
    from undrift.io.manifest import input_files
    from undrift.io.output import check_outputs, euroc_table, log_table, write_table
    from undrift.io.recording import read_recording
    from undrift.workflows.apply import apply as correct

    to_stdout = str(output) == "-"
    form = (form or ("parquet" if output.suffix.lower() == ".parquet" else "csv")).lower()
    if form not in ("csv", "euroc", *["parquet"] * (not to_stdout)):
        raise UndriftError("--format must be csv, euroc, or for a file, parquet")
    if not to_stdout:
        check_outputs([output], [calibration, *input_files(recording)])
    loaded = load_calibration(calibration)
    log = read_recording(recording, options, known=loaded.formats, reference=False)
    corrected = correct(loaded, log, stages.lower().replace(" ", "").split(","))
    table = (
        euroc_table(corrected.log)
        if form == "euroc"
        else log_table(corrected.log, corrected.status)
    )
    if to_stdout:
        for n, rows in enumerate(table.iter_slices()):
            sys.stdout.write(rows.write_csv(include_header=n == 0))
    else:
        write_table(output, table, form == "parquet")
    console.note(log.name, log.notes + corrected.notes)
