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
    from undrift.core.logs import Trajectory
    from undrift.core.recording.recording import Recording
    from undrift.io.logs.options import ReadOptions
    from undrift.metrics.trajectory_error import TrajectoryError


_AIDED = "a filter or vio"
_OPTIONS_OF = {
    ("ins",): "earth find_north align",
    ("ins", "eskf", "ukf"): "from_reference",
    ("eskf", "ukf"): "forward antenna gnss_latency gnss_cep",
    ("vio",): "camera tracks camera_offset pixel_noise",
    ("eskf", "ukf", "vio"): "blackout smooth noise inflate stages",
}


def _for(estimators: str, text: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel=f"For {estimators}", **settings)


@with_reading_options
def navigate(
    recording: RecordingPath,
    options: "ReadOptions",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .tum, .csv, .gpx, .kml, or a bag: .bag, .mcap or .db3.",
        ),
    ] = None,
    estimator: Annotated[
        Literal["ins", "eskf", "ukf", "vio"] | None,
        typer.Option(help="By default, the one that uses the aids at hand. ins is the IMU alone."),
    ] = None,
    calibration: OptionalCalibration = None,
    heading: Annotated[
        float | None,
        typer.Option(
            min=-360, max=360, metavar="DEGREES", help="At the start: x, clockwise from north."
        ),
    ] = None,
    earth: Annotated[
        Literal["flat", "wgs84"] | None,
        _for("ins", "By default wgs84 if the latitude is known, unless `fit` removed its rate."),
    ] = None,
    find_north: Annotated[
        bool, _for("ins", "Take the heading from the Earth's rate.", "--find-north")
    ] = False,
    align: Annotated[
        float | None, _for("ins", "How long the log begins at rest (1).", min=0, metavar="SECONDS")
    ] = None,
    from_reference: Annotated[
        bool, typer.Option("--from-reference", help="Dead-reckon from the reference's first state.")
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
        _for("a filter", "A prior: the way a vehicle rolls, in IMU axes.", metavar="X,Y,Z"),
    ] = None,
    antenna: Annotated[
        str | None, _for("a filter", "A prior: metres from the IMU.", metavar="X,Y,Z")
    ] = None,
    gnss_latency: Annotated[
        float | None, _for("a filter", "A prior: how late the fixes are.", metavar="SECONDS")
    ] = None,
    gnss_cep: Annotated[
        float | None, _for("a filter", "The fixes' CEP, in place of their own sigmas.", metavar="M")
    ] = None,
    wheels: Annotated[bool, _for("a filter", "Assume no side slip while that holds.")] = True,
    ranges: Annotated[bool, _for("a filter", "Use the satellites' ranges, and not fixes.")] = True,
    zero_velocity: Annotated[
        bool, _for("a filter", "Take a quiet IMU, or a planted foot, to be at rest.")
    ] = True,
    stages: Annotated[
        str | None,
        _for(_AIDED, "The stages of the calibration to run (classical,network).", metavar="LIST"),
    ] = None,
    alignment: Annotated[
        Literal["none", "yaw", "se3"] | None,
        typer.Option(help="To the reference, for scoring: yaw, or none with --from-reference."),
    ] = None,
    camera: CameraPath = None,
    tracks: Annotated[
        Path | None,
        _for("vio", "Feature tracks, in place of the recording's own.", metavar="FILE.csv"),
    ] = None,
    camera_offset: Annotated[
        float | None,
        _for("vio", "To add to the camera's stamps.", min=-4e9, max=4e9, metavar="SECONDS"),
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
    """Integrate a log into a trajectory, with whatever aids it has: GNSS, wheels or a camera."""
    allowed = _allowed(estimator, locals())
    from dataclasses import replace

    import undrift
    from undrift.cli import console
    from undrift.export.track import check_track_format
    from undrift.io.destination import check_outputs
    from undrift.io.manifest import input_files
    from undrift.report import navigation

    named = filter(None, [calibration, noise, camera, tracks])
    if output:
        check_track_format(output, True)
    check_outputs([*input_files(recording), *named], trajectory=output, report=report)
    loaded = undrift.load_calibration(calibration) if calibration else None
    bearing = None if heading is None else math.radians(heading)
    alignment = alignment or ("none" if from_reference else "yaw")
    parts = None if learned is None else [name for name in names(learned) if name != "none"]
    read = undrift.read_recording(
        recording,
        options,
        known=loaded.formats if loaded else [],
        reference=from_reference or allowed != ["ins"],
    )
    vehicle = read.vehicle.overruled(
        forward=forward,
        antenna=antenna,
        gnss_latency=gnss_latency,
        gnss_cep=gnss_cep,
        no_side_slip=None if wheels else False,
    )
    read = replace(read, vehicle=vehicle)
    if not ranges:
        read = replace(read, gnss=read.gnss or read.fixes, ranges=None)
    if allowed == ["vio"] or ("vio" in allowed and not (read.fixes or read.pose)):
        read = undrift.with_vision(
            read, recording, camera=camera, tracks=tracks, camera_offset=camera_offset
        )
    chosen, aids = undrift.choose_estimator(
        read, loaded, from_reference=from_reference, learned=parts
    )
    if chosen not in allowed:
        chosen, aids = allowed[0], "the options given"
    if estimator is None:
        console.note(read.name, [f"--estimator {chosen}, for {aids}"])
    if from_reference and (read.fixes or read.pose):
        console.note(read.name, ["--from-reference dead-reckons, and leaves out GNSS and poses"])
    fixed = chosen in ("eskf", "ukf") and read.fixes and not (read.fixes.local or from_reference)
    if output:
        check_track_format(output, bool(fixed))
    else:
        console.note(read.name, ["no -o was given, so the trajectory will not be saved"])

    settings: dict[str, Any] = {"learned": parts, "heading": bearing}
    if chosen == "ins":
        settings |= {
            "wgs84": None if earth is None else earth == "wgs84",
            "heading": None if find_north else math.pi / 2 if bearing is None else bearing,
            "align_s": 1.0 if align is None else align,
        }
    else:
        settings |= {
            "blackouts": spans(blackout),
            "smooth": smooth,
            "noise": undrift.load_noise(noise)[0] if noise else None,
            "inflate": inflate,
            "stages": names("classical,network" if stages is None else stages),
        }
    if chosen == "vio":
        settings["pixel_noise"] = 1.0 if pixel_noise is None else pixel_noise
    else:
        settings["from_reference"] = from_reference
    if chosen in ("eskf", "ukf"):
        settings["zero_velocity"] = zero_velocity
    with console.progress() as progress:
        run = undrift.navigate(read, loaded, estimator=chosen, progress=progress, **settings)
    console.note(read.name, [*read.notes, *run.notes])
    error = _score(run.trajectory, read, alignment)
    if output:
        undrift.write_trajectory(run, output)
    if report:
        undrift.write_navigation_report(run, error, report)
    console.show(*navigation.verdict(run, error), *navigation.tables(run, error))
    if run.divergence:
        warning = f" {output} is only for finding the cause." if output else ""
        raise UndriftError(f"{read.name}: {run.divergence}{warning}")


def _score(path: "Trajectory", read: "Recording", alignment: str) -> "TrajectoryError | None":
    import undrift
    from undrift.cli import console

    if (reference := read.reference or read.partial_reference) is None:
        return None
    try:
        return undrift.trajectory_error(path, reference, alignment)
    except UndriftError as refusal:
        console.note(read.name, [f"not scored: {refusal}"])
        return None


def _allowed(estimator: str | None, arguments: dict[str, Any]) -> list[str]:
    """The estimators that take all the options that were given."""
    allowed = [estimator] if estimator else ["ins", "eskf", "ukf", "vio"]
    limited_by = f"--estimator {estimator}"
    for estimators, options in _OPTIONS_OF.items():
        for name in options.split():
            if (value := arguments[name]) is None or value is False or value == []:
                continue
            flag, left = "--" + name.replace("_", "-"), [x for x in allowed if x in estimators]
            if not left:
                raise UndriftError(
                    f"{flag} is for --estimator {' or '.join(estimators)}, and cannot be given "
                    f"with {limited_by}"
                )
            if left != allowed:
                allowed, limited_by = left, flag
    return allowed
