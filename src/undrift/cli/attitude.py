from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undrift.cli.arguments import Baud, with_reading_options
from undrift.core.errors import UndriftError, about

if TYPE_CHECKING:
    import polars as pl

    from undrift.io.logs.options import ReadOptions


@with_reading_options
def attitude(
    recording: Annotated[
        Path,
        typer.Argument(metavar="RECORDING", help="As for `fit`; or a serial port, or - for stdin."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help=".csv, .bag, .mcap or .db3; - for stdout."
        ),
    ],
    options: "ReadOptions",
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="From `fit`. Without one, sound defaults.")
    ] = None,
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Use the whole log for every row, the future too.")
    ] = False,
    magnetometer: Annotated[bool, typer.Option(help="Take heading from it, if logged.")] = True,
    frame: Annotated[
        str, typer.Option(metavar="enu|ned", help="East-north-up, or north-east-down.")
    ] = "enu",
    declination: Annotated[
        float, typer.Option(metavar="DEGREES", help="Of magnetic north, east of true north.")
    ] = 0.0,
    baud: Baud = 115_200,
) -> None:
    """Give the orientation at every sample of a log or a stream."""
    import numpy as np

    import undrift
    from undrift.chain.attitude import World
    from undrift.cli import console
    from undrift.core.series import chunks
    from undrift.io.destination import BAGS, check_outputs
    from undrift.io.live.port import input_name, is_live, open_input
    from undrift.io.manifest import input_files
    from undrift.io.output import corrected_format, write_csv
    from undrift.workflows.apply import status_notes
    from undrift.workflows.attitude import attitude_frame
    from undrift.workflows.bag import find_bag, write_corrected_bag
    from undrift.workflows.stream import Live

    streaming, world = is_live(recording), World(frame.lower(), np.radians(declination))
    if streaming and smooth:
        raise UndriftError("--smooth needs the whole log. Save the stream to a file first.")
    if bag := output.suffix.lower() in BAGS:
        if streaming:
            raise UndriftError("a bag is written from a file. A stream's attitude is CSV.")
        original = find_bag(recording)
        ros1 = corrected_format(output, None, original and original.kind) == "ros1"
    elif output.suffix.lower() not in (".csv", ".txt", ""):
        raise UndriftError(
            f"{output}: the attitude is written as CSV or as a bag. End the name in .csv, .bag, "
            ".mcap or .db3."
        )
    if str(output) != "-":
        inputs = [Path("/dev/stdin")] if streaming else input_files(recording)
        kind = "corrected_bag" if bag else "attitude_log"
        check_outputs([*inputs, *filter(None, [calibration])], **{kind: output})
    loaded = undrift.load_calibration(calibration) if calibration else None

    def streamed() -> Iterator["pl.DataFrame"]:
        tell = partial(console.note, name := input_name(recording))
        with about(name), open_input(recording, baud, tell) as file:
            live = Live(file, options, loaded, tell)
            for stamps, found in live.attitudes(
                undrift.AttitudeFilter(loaded), magnetometer, world
            ):
                yield attitude_frame(stamps, found)

    if streaming:
        return write_csv(streamed(), output, "attitude_log", live=True)
    with console.progress() as progress:
        known = loaded.formats if loaded else []
        read = undrift.read_recording(
            recording, options, known=known, reference=False, progress=progress
        )
        found = undrift.attitude(
            read,
            loaded,
            smooth=smooth,
            magnetometer=magnetometer,
            frame=world.frame,
            declination=world.declination,
            progress=progress,
        )
        if bag:
            corrected = read.imu.with_samples(found.samples)
            write_corrected_bag(output, ros1, loaded, read, corrected, original, progress, found)
    if not bag:
        stamps = read.imu.stamps
        parts = (attitude_frame(stamps[k], found.only(k)) for k in chunks(len(stamps)))
        write_csv(parts, output, "attitude_log")
    notes = read.notes
    if magnetometer and read.imu.mag is not None and not (loaded and loaded.model.magnetometer):
        from undrift.preprocess.field_check import field_problems  # which needs SciPy

        notes += field_problems(read)
    console.note(read.name, notes + status_notes(found.status))
