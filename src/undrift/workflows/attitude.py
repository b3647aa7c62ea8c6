"""The attitude through a whole log."""

from undrift.chain.attitude import Attitude, AttitudeFilter, World
from undrift.core.errors import about
from undrift.core.model.calibration import Calibration, uncalibrated
from undrift.core.progress import Progress, silent
from undrift.core.recording.logs import ImuLog, Recording
from undrift.core.series import block_period
from undrift.workflows.apply import check_fit, raw_log


def attitude(
    recording: Recording | ImuLog,
    calibration: Calibration | None = None,
    *,
    smooth: bool = False,
    magnetometer: bool = True,
    frame: str = "enu",
    declination: float = 0.0,
    progress: Progress = silent,
) -> Attitude:
    """As an `AttitudeFilter` would give it sample by sample, unless it is to `smooth`.

    With a magnetometer, the world is east-north-up by magnetic north. With none, yaw starts at 0.
    The `frame` and the `declination` are a `World`'s.
    """
    world = World(frame, declination)
    if isinstance(recording, ImuLog):
        recording = Recording("the log", recording)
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
    return found.in_world(world, mag is not None)
