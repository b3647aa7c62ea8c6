import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from undrift.cli.arguments import (
    OptionalCalibration,
    RecordingPath,
    ReportPath,
    with_reading_options,
)
from undrift.core.errors import UndriftError

if TYPE_CHECKING:
    from undrift.io.options import ReadOptions


def _for(estimators: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=f"For {estimators}", **settings)


@with_reading_options
def navigate(
    recording: RecordingPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.tum", help="The trajectory to write.")
    ],
    options: "ReadOptions",
    estimator: Annotated[
        Literal["ins", "eskf", "ukf"], typer.Option(help="ins is the IMU alone.")
    ] = "ins",
    calibration: OptionalCalibration = None,
    heading: Annotated[
        float | None,
        typer.Option(min=-360, max=360, metavar="DEGREES", help="Of x, clockwise from north."),
    ] = None,
    earth: Annotated[
        Literal["flat", "wgs84"] | None,
        _for("ins", "By default wgs84 where the latitude is known and the gyro's not fitted."),
    ] = None,
    find_north: Annotated[
        bool, _for("ins", "Take the heading from the Earth's rate.", "--find-north")
    ] = False,
    align: Annotated[
        float, _for("ins", "How long the log begins at rest.", min=0, metavar="SECONDS")
    ] = 1,
    from_reference: Annotated[
        bool, _for("ins", "Start from the reference's first state.", "--from-reference")
    ] = False,
    blackout: Annotated[
        list[str] | None,
        _for(
            "a filter",
            "Withhold GNSS and poses for these seconds. Repeatable.",
            metavar="START:LENGTH",
        ),
    ] = None,
    smooth: Annotated[bool, _for("a filter", "Add a backward pass.", "--smooth")] = False,
    noise: Annotated[
        Path | None, _for("a filter", "A Kalibr imu.yaml, a datasheet or a grade.", metavar="FILE")
    ] = None,
    inflate: Annotated[
        float | None, _for("a filter", "Fix the noise's inflation.", metavar="X")
    ] = None,
    forward: Annotated[
        str | None,
        _for("a filter", "The way a wheeled vehicle rolls, in IMU axes.", metavar="X,Y,Z"),
    ] = None,
    antenna: Annotated[
        str | None, _for("a filter", "Metres from the IMU.", metavar="X,Y,Z")
    ] = None,
    gnss_latency: Annotated[
        float | None, _for("a filter", "How late the fixes are.", metavar="SECONDS")
    ] = None,
    fit_latency: Annotated[
        bool, _for("a filter", "Find that from the whole log first.", "--fit-latency")
    ] = False,
    gnss_cep: Annotated[
        float | None, _for("a filter", "In place of reported sigmas.", metavar="M")
    ] = None,
    zero_velocity: Annotated[bool, _for("a filter", "Take a quiet IMU to be at rest.")] = True,
    stages: Annotated[
        str, _for("a filter", "Of the calibration.", metavar="LIST")
    ] = "classical,network",
    alignment: Annotated[
        Literal["none", "yaw", "se3"], _for("a filter", "To the reference, for scoring.")
    ] = "yaw",
    report: ReportPath = None,
) -> None:
    """Integrate a log into a trajectory, east-north-up: alone, or with GNSS and other aids."""
    from dataclasses import replace

    import undrift
    from undrift.cli import console
    from undrift.io.manifest import input_files
    from undrift.io.output import check_outputs, write_tum
    from undrift.report import navigation

    filtering = estimator != "ins"
    rig = {
        "forward": forward,
        "antenna": antenna,
        "gnss_latency": gnss_latency,
        "gnss_cep": gnss_cep,
    }
    if not filtering and any(
        [blackout, smooth, noise, inflate, report, fit_latency, *rig.values()]
    ):
        raise UndriftError("those options are for a filter. Give --estimator eskf or ukf.")
    if filtering and (earth or find_north or from_reference):
        raise UndriftError("--earth, --find-north and --from-reference are for --estimator ins")
    check_outputs([output, report], [*input_files(recording), *filter(None, [calibration, noise])])
    loaded = undrift.load_calibration(calibration) if calibration else None
    known, bearing = (
        loaded.formats if loaded else [],
        None if heading is None else math.radians(heading),
    )
    read = undrift.read_recording(
        recording, options, known=known, reference=from_reference or filtering
    )
    if not filtering:
        trajectory = undrift.dead_reckon(
            read,
            loaded,
            wgs84=None if earth is None else earth == "wgs84",
            heading=None if find_north else math.pi / 2 if bearing is None else bearing,
            align_s=align,
            from_reference=from_reference,
        )
        write_tum(output, trajectory)
        return console.note(read.name, read.notes)

    with console.progress() as progress:
        settings: dict[str, Any] = {
            "estimator": estimator,
            "blackouts": [_span(text) for text in blackout or ()],
            "noise": undrift.load_noise(noise)[0] if noise else None,
            "inflate": inflate,
            "heading": bearing,
            "zero_velocity": zero_velocity,
            "stages": stages.lower().replace(" ", "").split(","),
            "progress": progress,
        }
        read = replace(read, vehicle=read.vehicle.overruled(**rig))
        if fit_latency:
            latency = undrift.fit_latency(read, loaded, **settings)
            read = replace(
                read,
                vehicle=read.vehicle.overruled(gnss_latency=latency),
                notes=(*read.notes, f"the fixes fit best with gnss_latency = {latency:.3f}"),
            )
        run = undrift.fuse(read, loaded, smooth=smooth, **settings)
    error = None
    if read.reference:
        error = undrift.trajectory_error(run.trajectory, read.reference, alignment)
    write_tum(output, run.trajectory)
    if report:
        undrift.write_navigation_report(run, error, report)
    console.note(read.name, read.notes + run.notes)
    console.show(*navigation.verdict(run, error), *navigation.tables(run))


def _span(text: str) -> tuple[float, float]:
    try:
        start, length = map(float, text.split(":"))
    except ValueError:
        raise UndriftError(f"--blackout {text} must be START:LENGTH, in seconds") from None
    return start, length
