"""The arguments that several commands take."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from undrift.core.errors import UndriftError

_RECORDING = "a log, a bag, a EuRoC, TUM-VI or phone-app folder, or a folder with a recording.toml"

RecordingPath = Annotated[Path, typer.Argument(metavar="RECORDING", help=f"One of: {_RECORDING}.")]
RecordingPaths = Annotated[
    list[Path], typer.Argument(metavar="RECORDING...", help=f"Each {_RECORDING}.")
]
CalibrationPath = Annotated[
    Path, typer.Argument(metavar="CALIBRATION", help="The file that `undrift fit` wrote.")
]
ReportPath = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained report.")
]

OptionalCalibration = Annotated[
    Path | None, typer.Option(metavar="FILE.json", help="A file that `undrift fit` wrote.")
]
CameraPath = Annotated[
    Path | None, typer.Option(metavar="FILE.yaml", help="A EuRoC or Kalibr camera file.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Of a Dask cluster, to run there.")
]
Baud = Annotated[int, typer.Option(min=1, max=10**8, metavar="N", help="A serial port's speed.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Of everything that is random.")]
ScenarioName = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO",
        help="A TOML file; or rest, six-faces, by-hand, rate-table, circle, car, multirotor, "
        "drone or tumble; or a grade of sensor, for an hour at rest.",
    ),
]
Grade = Annotated[
    str | None,
    typer.Option(metavar="GRADE", help="consumer, industrial, tactical or perfect."),
]
Duration = Annotated[
    float | None,
    typer.Option(min=0, max=1e7, metavar="SECONDS", help="In place of the scenario's."),
]

_READING: dict[str, tuple[Any, str, str]] = {
    "columns": (str, "LIST", "Roles in order, as t,gx,gy,gz,ax,ay,az,mx,my,mz,temp; _ skips one."),
    "gyro_unit": (str, "UNIT", "rad/s, deg/s or counts; rad or deg for increments."),
    "accel_unit": (str, "UNIT", "m/s2, g, mg or counts; m/s for increments."),
    "time_unit": (str, "UNIT", "s, ms, us or ns."),
    "gyro_counts": (float, "N", "Counts per °/s, from the datasheet."),
    "accel_counts": (float, "N", "Counts per g, from the datasheet."),
    "gyro_zero": (float, "N", "The gyro's count for zero, if the log does not show it."),
    "accel_zero": (float, "N", "The accelerometer's."),
    "gyro_axes": (str, "LIST", "The logged axes that are the body's x, y and z, as y,x,-z."),
    "accel_axes": (str, "LIST", "The accelerometer's."),
    "mag_axes": (str, "LIST", "The magnetometer's."),
    "rate": (float, "HZ", "The sample rate of a log with no time column."),
    "topic": (str, "NAME", "Which IMU of a bag or a flight log; which sheet of a workbook."),
    "pose_topic": (str, "NAME", "Which poses of a bag or a flight log are its reference."),
    "gravity": (float, "M/S2", "Local gravity. By default from the place, or else 9.80665."),
    "latitude": (float, "DEGREES", "Gives local gravity, and the Earth's rate."),
    "height": (float, "M", "Above the sea, for local gravity."),
    "table_rates": (str, "LIST", "The steady rates in °/s that a table was told to turn at."),
}


def names(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def spans(texts: list[str] | None) -> list[tuple[float, float]]:
    found = []
    for text in texts or ():
        try:
            start, length = map(float, text.split(":"))
        except ValueError:
            raise UndriftError(f"{text} must be START:LENGTH, in seconds") from None
        found.append((start, length))
    return found


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, gathered into its `options` argument."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        from undrift.io.logs.options import ReadOptions

        options = ReadOptions.of(**{name: arguments.pop(name) for name in _READING})
        command(options=options, **arguments)

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    for name, (kind, metavar, text) in _READING.items():
        panel = "Reading options, for what a log does not say itself"
        option = typer.Option(metavar=metavar, help=text, rich_help_panel=panel)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper
