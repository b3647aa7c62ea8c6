import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from undrift.cli.arguments import OptionalCalibration, RecordingPath, with_reading_options

if TYPE_CHECKING:
    from undrift.io.options import ReadOptions


@with_reading_options
def navigate(
    recording: RecordingPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.tum", help="The trajectory to write.")
    ],
    options: "ReadOptions",
    estimator: Annotated[Literal["ins"], typer.Option(help="ins: the IMU alone.")] = "ins",
    calibration: OptionalCalibration = None,
    earth: Annotated[
        Literal["flat", "wgs84"] | None,
        typer.Option(
            help="By default wgs84 where the latitude is known and the gyro's not fitted."
        ),
    ] = None,
    heading: Annotated[
        float,
        typer.Option(min=-360, max=360, metavar="DEGREES", help="Of x, clockwise from north."),
    ] = 90,
    find_north: Annotated[
        bool, typer.Option("--find-north", help="Take the heading from the Earth's rate.")
    ] = False,
    align: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long the log begins at rest.")
    ] = 1,
    from_reference: Annotated[
        bool, typer.Option("--from-reference", help="Start from the reference's first state.")
    ] = False,
) -> None:
    """Integrate a log into a trajectory, east-north-up."""
    import undrift
    from undrift.cli import console
    from undrift.io.manifest import input_files
    from undrift.io.output import check_outputs, write_tum

    check_outputs([output], [*input_files(recording), *filter(None, [calibration])])
    loaded = undrift.load_calibration(calibration) if calibration else None
    known = loaded.formats if loaded else []
    log = undrift.read_recording(recording, options, known=known, reference=from_reference)
    trajectory = undrift.dead_reckon(
        log,
        loaded,
        wgs84=None if earth is None else earth == "wgs84",
        heading=None if find_north else math.radians(heading),
        align_s=align,
        from_reference=from_reference,
    )
    write_tum(output, trajectory)
    console.note(log.name, log.notes)
