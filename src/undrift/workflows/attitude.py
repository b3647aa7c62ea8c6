"""The attitude through a whole log."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from undrift.chain.attitude import Attitude, AttitudeFilter, World
from undrift.core.arrays import Ints
from undrift.core.errors import about
from undrift.core.model.calibration import Calibration, uncalibrated
from undrift.core.progress import Progress, silent
from undrift.core.series import block_period
from undrift.workflows.apply import check_fit, raw_log
from undrift.workflows.inputs import Input, as_recording, as_table

if TYPE_CHECKING:
    import polars as pl


def attitude(
    recording: Input = None,
    calibration: Calibration | None = None,
    *,
    gyro: ArrayLike | None = None,
    accel: ArrayLike | None = None,
    smooth: bool = False,
    magnetometer: bool = True,
    frame: str = "enu",
    declination: float = 0.0,
    progress: Progress = silent,
    **reading: Any,
) -> Attitude:
    """As an `AttitudeFilter` would give it sample by sample, unless it is to `smooth`.

    In place of a recording it takes (n, 3) `gyro` and `accel`, in rad/s and m/s², and their `rate`.
    With a magnetometer, the world is east-north-up by magnetic north. With none, yaw starts at 0.
    The `frame` and the `declination` are a `World`'s.
    """
    world = World(frame, declination)
    if isinstance(calibration, np.ndarray):  # attitude(gyro, accel, rate=...)
        gyro, accel, recording, calibration = recording, calibration, None, None
    if recording is None:
        recording, reading = as_table(gyro, accel, reading)
    recording = as_recording(recording, calibration, reading, reference=False)
    with about(recording.name):
        # At a rate that a network does not serve, the guard fades it out.
        log = raw_log(calibration, recording, stages=()) if calibration else recording.imu
        log.require_accel()
        used = calibration or uncalibrated(block_period(log.step))
        mag = log.mag if magnetometer else None
        progress("Attitude", 0, 1 + smooth)
        if calibration or not smooth:
            chain = AttitudeFilter(used)
            found = chain.run(log.t, log.gyro, log.accel, log.temp, mag)
        if calibration:
            check_fit(chain)
    if smooth:  # these are slow to import
        from undrift.calibrate.self_calibration import self_calibrated
        from undrift.chain.smoother import smoothed

        used = calibration or self_calibrated(log)
        progress("Attitude", 1, 2)
        found = smoothed(used, log, mag)
    progress("Attitude", 1 + smooth, 1 + smooth)
    return replace(
        found.in_world(world, mag is not None), epoch_ns=log.epoch_ns, rows=recording.rows
    )


def attitude_frame(stamps: Ints, found: Attitude) -> "pl.DataFrame":
    """The rows of the command's CSV."""
    from undrift.io.output import attitude_table  # Polars is slow to import

    angles = np.column_stack([found.euler, found.tilt_sigma, found.heading_sigma])
    acceleration = np.hstack([found.body_acceleration, found.world_acceleration])
    return attitude_table(stamps, found.q_wb, angles, found.status, acceleration)
