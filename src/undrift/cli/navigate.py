import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from undrift.cli.arguments import (
    CameraPath,
    OptionalCalibration,
    RecordingPath,
    ReportPath,
    names,
    spans,
    with_reading_options,
)
from undrift.core.errors import UndriftError

if TYPE_CHECKING:
    from undrift.io.logs.options import ReadOptions


_AIDED = "a filter or vio"


def _for(estimators: str, text: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel=f"For {estimators}", **settings)


@with_reading_options
def navigate(
    recording: RecordingPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.tum", help="The trajectory to write.")
    ],
    options: "ReadOptions",
    estimator: Annotated[
        Literal["ins", "eskf", "ukf", "vio"],
        typer.Option(help="ins is the IMU alone; vio adds a camera."),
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
            _AIDED,
            "Withhold GNSS, poses and frames for these seconds. Repeatable.",
            metavar="START:LENGTH",
        ),
    ] = None,
    smooth: Annotated[
        bool, _for(_AIDED, "Let later samples improve earlier poses.", "--smooth")
    ] = False,
    noise: Annotated[
        Path | None, _for(_AIDED, "A Kalibr imu.yaml, a datasheet or a grade.", metavar="FILE")
    ] = None,
    inflate: Annotated[
        float | None, _for(_AIDED, "Fix the noise's inflation.", metavar="X")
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
        str, _for(_AIDED, "Of the calibration.", metavar="LIST")
    ] = "classical,network",
    alignment: Annotated[
        Literal["none", "yaw", "se3"], _for(_AIDED, "To the reference, for scoring.")
    ] = "yaw",
    camera: CameraPath = None,
    tracks: Annotated[
        Path | None, _for("vio", "In place of the recording's own.", metavar="FILE.csv")
    ] = None,
    camera_offset: Annotated[
        float | None, _for("vio", "To add to its stamps.", min=-4e9, max=4e9, metavar="SECONDS")
    ] = None,
    pixel_noise: Annotated[
        float | None, _for("vio", "One sigma of a track (1).", metavar="PIXELS")
    ] = None,
    learned: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="bias, velocity or none. By default, those that won."),
    ] = None,
    report: ReportPath = None,
) -> None:
    """Integrate a log into a trajectory, east-north-up: alone, or with GNSS or a camera."""
    from dataclasses import replace

    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.io.manifest import input_files
    from undrift.io.output import write_tum
    from undrift.report import navigation

    rig = {
        "forward": forward,
        "antenna": antenna,
        "gnss_latency": gnss_latency,
        "gnss_cep": gnss_cep,
    }
    own: dict[tuple[str, ...], list[object]] = {
        ("ins",): [earth, find_north, from_reference],
        ("eskf", "ukf"): [fit_latency, *rig.values()],
        ("vio",): [camera, tracks, camera_offset, pixel_noise],
        ("eskf", "ukf", "vio"): [blackout, smooth, noise, inflate, report],
    }
    for estimators, given in own.items():
        if estimator not in estimators and any(given):
            raise UndriftError(
                f"some of those options are for --estimator {' or '.join(estimators)}"
            )
    named = filter(None, [calibration, noise, camera, tracks])
    check_outputs([*input_files(recording), *named], trajectory=output, report=report)
    loaded = undrift.load_calibration(calibration) if calibration else None
    bearing = None if heading is None else math.radians(heading)
    parts = None if learned is None else [name for name in names(learned) if name != "none"]
    read = undrift.read_recording(
        recording,
        options,
        known=loaded.formats if loaded else [],
        reference=from_reference or estimator != "ins",
    )
    if estimator == "ins":
        trajectory = undrift.dead_reckon(
            read,
            loaded,
            wgs84=None if earth is None else earth == "wgs84",
            heading=None if find_north else math.pi / 2 if bearing is None else bearing,
            align_s=align,
            from_reference=from_reference,
            learned=parts,
        )
        write_tum(output, trajectory)
        return console.note(read.name, read.notes)

    with console.progress() as progress:
        settings: dict[str, Any] = {
            "blackouts": spans(blackout),
            "noise": undrift.load_noise(noise)[0] if noise else None,
            "inflate": inflate,
            "heading": bearing,
            "stages": names(stages),
            "learned": parts,
            "progress": progress,
        }
        if estimator == "vio":
            read = undrift.with_vision(
                read, recording, camera=camera, tracks=tracks, camera_offset=camera_offset
            )
            sigma = 1.0 if pixel_noise is None else pixel_noise
            run = undrift.vio(read, loaded, smooth=smooth, pixel_noise=sigma, **settings)
        else:
            settings |= {"estimator": estimator, "zero_velocity": zero_velocity}
            read = replace(read, vehicle=read.vehicle.overruled(**rig))
            if fit_latency:
                latency = undrift.fit_latency(read, loaded, **settings)
                read = replace(read, vehicle=read.vehicle.overruled(gnss_latency=latency))
                console.note(read.name, [f"the fixes fit best with gnss_latency = {latency:.3f}"])
            run = undrift.fuse(read, loaded, smooth=smooth, **settings)
    error = None
    if read.reference:
        error = undrift.trajectory_error(run.trajectory, read.reference, alignment)
    write_tum(output, run.trajectory)
    if report:
        undrift.write_navigation_report(run, error, report)
    console.note(read.name, read.notes + run.notes)
    console.show(*navigation.verdict(run, error), *navigation.tables(run, error))
