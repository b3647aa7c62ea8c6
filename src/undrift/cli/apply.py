from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undrift.cli.arguments import Baud, CalibrationPath, names, with_reading_options
from undrift.core.errors import UndriftError, about

if TYPE_CHECKING:
    import polars as pl

    from undrift.io.logs.options import ReadOptions


@with_reading_options
def apply(
    calibration: CalibrationPath,
    recording: Annotated[
        Path,
        typer.Argument(metavar="RECORDING", help="As for `fit`; or a serial port, or - for stdin."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help=".csv, .parquet, .bag, .mcap or .db3; - for stdout.",
        ),
    ],
    options: "ReadOptions",
    stages: Annotated[
        str, typer.Option(metavar="LIST", help="The stages to run.")
    ] = "classical,rest,network",
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help="csv, euroc, parquet, ros1 or ros2."),
    ] = None,
    guard: Annotated[bool, typer.Option(help="Fade the network out where it is unsafe.")] = True,
    check_every: Annotated[
        float, typer.Option(metavar="SECONDS", help="The health monitor's period.")
    ] = 100.0,
    baud: Baud = 115_200,
) -> None:
    """Correct a log or a stream. Causal, and needs no reference."""
    import numpy as np

    import undrift
    from undrift.cli import console
    from undrift.core.series import chunks
    from undrift.io.destination import check_outputs
    from undrift.io.live.port import input_name, is_live, open_input
    from undrift.io.manifest import input_files
    from undrift.io.output import corrected_format, corrected_table, write_csv, write_table
    from undrift.workflows.bag import find_bag, write_corrected_bag
    from undrift.workflows.stream import Live

    streaming, to_stdout = is_live(recording), str(output) == "-"
    original = None if streaming or to_stdout else find_bag(recording)
    form = corrected_format(output, form, original and original.kind)
    if form not in ("csv", "euroc") and (streaming or to_stdout):
        raise UndriftError(f"{form} is written from a file to a file. A stream is csv or euroc.")
    bag = form.startswith("ros")
    if not to_stdout:
        inputs = [Path("/dev/stdin")] if streaming else input_files(recording)
        check_outputs([calibration, *inputs], **{f"corrected_{'bag' if bag else 'log'}": output})
    loaded, chosen = undrift.load_calibration(calibration), names(stages)

    def streamed() -> Iterator["pl.DataFrame"]:
        tell = partial(console.note, name := input_name(recording))
        with about(name), open_input(recording, baud, tell) as file:
            corrector = undrift.Corrector(loaded, chosen, guard=guard, check_s=check_every)
            for rows, status in Live(file, options, loaded, tell).corrected(corrector):
                yield corrected_table(rows.stamps, rows.samples, rows.temp, status, form == "euroc")

    if streaming:
        return write_csv(streamed(), output, "corrected_log", live=True)
    with console.progress() as progress:
        read = undrift.read_recording(
            recording, options, known=loaded.formats, reference=False, progress=progress
        )
        done = undrift.apply(
            loaded, read, chosen, guard=guard, check_s=check_every, progress=progress
        )
        if bag:
            write_corrected_bag(output, form == "ros1", loaded, read, done.log, original, progress)
    if not bag:
        log, stamps = done.log, done.log.stamps

        def table(k: slice) -> "pl.DataFrame":
            samples = np.hstack([log.gyro[k], log.accel[k]]) if log.has_accel else log.gyro[k]
            temp = None if log.temp is None else log.temp[k]
            return corrected_table(stamps[k], samples, temp, done.status[k], form == "euroc")

        if form == "parquet":
            write_table(output, table(np.s_[:]), "corrected_log", parquet=True)
        else:
            write_csv(map(table, chunks(len(stamps))), output, "corrected_log")
    console.note(read.name, read.notes + done.notes)
