"""Each kind of result as a table, and as a figure."""

from typing import TYPE_CHECKING, Any

import polars as pl

from undrift.calibrate.guidance.inspection import Inspection
from undrift.chain.attitude import Attitude
from undrift.core.arrays import TRIADS, whole_nanoseconds
from undrift.core.logs import ImuLog, Trajectory
from undrift.core.model.calibration import Calibration
from undrift.core.model.noise import NoiseAnalysis
from undrift.core.result import Result
from undrift.export.track import track_table
from undrift.io.output import corrected_table
from undrift.io.tables.headers import ACCEL, GYRO
from undrift.metrics.budget import Budget
from undrift.metrics.evaluation import Evaluation
from undrift.metrics.pair import Comparison
from undrift.metrics.trajectory_error import TrajectoryError
from undrift.navigation.result import Navigation
from undrift.workflows.apply import Corrected
from undrift.workflows.attitude import attitude_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS = {
    "roll, pitch and yaw (°)": ("roll", "pitch", "yaw"),
    "sigma (°)": ("tilt_sigma", "heading_sigma"),
    "position (m)": ("east", "north", "up"),
    "rate (rad/s)": GYRO,
    "specific force (m/s²)": ACCEL,
    "attitude error (°)": ("attitude_rmse_deg",),
    "inclination error (°)": ("inclination_deg",),
    "gyro (rad/s)": ("gyro",),
    "accelerometer (m/s²)": ("accel",),
    "estimate": ("value",),
}


def frame_of(result: Result) -> pl.DataFrame:
    """With times as float seconds."""
    table = _table(result)
    return table.cast({"t": pl.Float64}) if "t" in table.columns else table


def _table(result: Result) -> pl.DataFrame:
    match result:
        case Attitude():
            return attitude_frame(whole_nanoseconds(result.epoch_ns, result.t), result)
        case ImuLog() | Corrected():
            log, status = (
                (result, None) if isinstance(result, ImuLog) else (result.log, result.status)
            )
            samples = log.samples if log.has_accel else log.gyro
            return corrected_table(log.stamps, samples, log.temp, status)
        case Navigation() | Trajectory():
            return track_table(result)
        case TrajectoryError():
            errors = {"t": result.t} | _named("east north up", result.position.T)
            return pl.DataFrame(
                errors | _named("about_east about_north about_up", result.attitude.T)
            )
        case NoiseAnalysis():
            deviations = _named(" ".join(GYRO + ACCEL), result.curve.deviation.T)
            return pl.DataFrame({"tau": result.curve.tau} | deviations)
        case Budget():
            drifts = {"raw": result.raw, "compensated": result.compensated}
            columns = {f"{k}_{name}": x for k, drift in drifts.items() for name, x in drift}
            return pl.DataFrame({"t": result.t} | columns)
        case Calibration():
            return pl.DataFrame([dict(e) for e in result.estimates], infer_schema_length=None)
        case Evaluation():
            return pl.DataFrame(_scores(result), infer_schema_length=None)
        case Comparison():
            stages = {"raw": result.raw, "corrected": result.corrected, "matched": result.matched}
            return pl.DataFrame([{"stage": k} | dict(x) for k, x in stages.items() if x])
    return pl.DataFrame([_scalars(result)])


def _named(names: str, columns: Any) -> dict[str, Any]:
    return dict(zip(names.split(), columns, strict=False))


def _scalars(model: Any) -> dict[str, Any]:
    return {name: x for name, x in model if isinstance(x, str | float | int | None)}


def _scores(evaluation: Evaluation) -> list[dict[str, Any]]:
    """A row for each recording and stage. The attitude filter runs with none of them, or all."""
    rows = []
    for r in evaluation.recordings:
        tilts = (r.tilt.uncalibrated_deg, r.tilt.calibrated_deg) if r.tilt else ()
        ends = dict(zip(("raw", [*r.shown][-1]), tilts, strict=False))
        for stage, score in r.shown.items():
            residuals = {triad: getattr(score, triad) for triad in TRIADS}
            rms = {k: x and float((x.values**2).mean() ** 0.5) for k, x in residuals.items()}
            own = {"recording": r.name, "stage": stage, "inclination_deg": ends.get(stage)}
            rows.append(own | _scalars(score) | rms)
    return rows


def figure_of(result: Result) -> "Figure":
    from undrift.report.figures import (
        frame,  # Matplotlib is slow to import
        sensor,
        spread,
    )

    match result:
        case NoiseAnalysis():
            return sensor.curves(result, "gyro")
        case Budget():
            return spread.growth(result)
        case Inspection():
            return sensor.pose_coverage(result.calibrates.poses if result.calibrates else ())
    return frame.columns(result.to_frame(), _PANELS)
