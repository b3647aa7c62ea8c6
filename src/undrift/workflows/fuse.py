"""Navigate with a filter, on whatever aids a recording has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from undrift.core.errors import UndriftError, about
from undrift.core.model.calibration import WITHOUT_REST, Calibration
from undrift.core.model.sensor import Noise
from undrift.core.progress import Progress, silent
from undrift.navigation.alignment import reference_start
from undrift.navigation.blackouts import blackout_spans
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.navigator import aids_of, navigate
from undrift.navigation.filter.start import rolling_as
from undrift.navigation.foot.stance import is_on_foot
from undrift.navigation.foot.zupt import Foot
from undrift.navigation.result import Navigation
from undrift.workflows.inputs import Input, as_recording
from undrift.workflows.prepare import learned_parts, on_true_time, prepare, with_rows


def fuse(
    recording: Input,
    calibration: Calibration | None = None,
    *,
    estimator: str = "eskf",
    blackouts: Sequence[tuple[float, float]] = (),
    smooth: bool = False,
    noise: Noise | None = None,
    inflate: float | None = None,
    heading: float | None = None,
    from_reference: bool = False,
    zero_velocity: bool = True,
    stages: Iterable[str] = WITHOUT_REST,
    learned: Iterable[str] | None = None,
    extra: Sequence[Measurements] = (),
    covariance: bool = False,
    progress: Progress = silent,
    **reading: Any,
) -> Navigation:
    """Without `smooth` no pose rests on a later measurement; only the checks of the fixes' clock,
    the gyro and the `Vehicle`'s priors, and of whether it is on a foot and where its first stance
    is, look ahead.

    `blackouts` are starts and lengths in seconds from the first sample, in which GNSS and poses
    are withheld. Unless `inflate` fixes it, the noise's inflation follows the innovations.
    `learned` names the parts to use, of `bias` and `velocity`; by default, those that won their
    trials. `from_reference` dead-reckons from the reference's first state, with no GNSS or poses.
    """
    if estimator not in ("eskf", "ukf"):
        raise UndriftError(f"the estimator must be eskf or ukf, not {estimator!r}")
    recording = as_recording(recording, calibration, reading)
    if from_reference:
        recording = replace(on_true_time(recording, calibration), gnss=None, ranges=None, pose=None)
    spans, fixes = blackout_spans(recording.imu, blackouts), recording.fixes
    calibration = learned_parts(calibration, bool(fixes or recording.pose), learned)
    stages = tuple(stages)
    imu = prepare(recording, calibration, noise, stages, inflate)
    with about(recording.name):
        restored = bool(calibration and calibration.saturation_network and "network" in stages)
        on_foot = zero_velocity and is_on_foot(recording.imu)
        if foot := Foot(recording.imu, imu, restored) if on_foot else None:
            imu = foot.imu
        known_start = reference_start(imu.log, recording.reference) if from_reference else None
        problem = aids_of(recording, imu, zero_velocity, spans)
        if known_start and recording.wheel_speed:
            problem = replace(problem, vehicle=rolling_as(known_start[1], problem.vehicle))
        problem = replace(
            problem,
            own=(*problem.own, *extra),
            heading=heading,
            known_start=known_start,
            unscented=estimator == "ukf",
        )
        problem = foot.problem(problem) if foot else problem
        run = navigate(problem, fixes, smooth, covariance, progress)
    run = foot.result(run) if foot else run
    return with_rows(replace(run, notes=(*imu.notes, *run.notes)), recording)
