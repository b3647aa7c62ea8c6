"""The tilt's error with no reference, from a second pass over the log in reverse.

The forward filter knows only what came before a moment, and the backward one only what came after.
Their errors are then nearly independent, so half of their squared difference estimates either's.
It cannot show what they share: a mounting error, or an accelerometer's bias while nothing turns.
"""

from typing import Any

import numpy as np

from undrift.chain.attitude import AttitudeFilter
from undrift.chain.corrector import Corrector
from undrift.core.arrays import Floats, Ints
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import WITHOUT_REST, Calibration
from undrift.core.model.sensor import SensorModel
from undrift.core.rotations import angle_between, matrices
from undrift.core.series import chunks, paced

SETTLING = 10.0  # s at the log's end, in which the backward filter is still converging


def disagreement(calibration: Calibration, log: ImuLog) -> tuple[Ints, Floats]:
    """A sample of each block, and there the angle between the two verticals over √2, in radians."""
    k = paced(log.t, calibration.block_s)
    k = k[log.t[k] <= log.t[-1] - min(SETTLING, log.duration / 4)]
    samples = log.t, log.gyro, log.accel, log.temp
    chain = AttitudeFilter(calibration.but(delay_s=0.0))
    forward, x = (
        _verticals(chain, k, *samples),
        Corrector(calibration, WITHOUT_REST).run(*samples)[0],
    )
    # A log often starts at rest and ends in motion, so this pass starts from the first's bias.
    np.subtract(chain.gyro_bias, x[:, :3], out=x[:, :3])
    rest = calibration.rest.but(bias_spread=calibration.rest.shift, motion_shift=1.0)
    chain = AttitudeFilter(time_reversed(calibration.but(rest=rest)))
    backward = _verticals(chain, len(x) - 1 - k[::-1], -log.t[::-1], x[::-1, :3], x[::-1, 3:])
    return k, angle_between(forward, backward[::-1]) / np.sqrt(2)


def _verticals(chain: AttitudeFilter, k: Ints, t: Floats, *columns: Floats | None) -> Floats:
    """(len(k), 3) in the body's axes, at those samples. It runs in parts, to save memory."""
    found = []
    for part in chunks(len(t)):
        own: list[Any] = [x if x is None else x[part] for x in columns]
        q_wb = chain.run(t[part], *own).q_wb
        found.append(q_wb[k[slice(*np.searchsorted(k, [part.start, part.stop]))] - part.start])
    return matrices(np.concatenate(found))[:, 2]


def time_reversed(calibration: Calibration) -> Calibration:
    """For corrected samples. Rates, velocities and leads change sign, and forces do not."""
    tuning = calibration.tracker
    motion = tuning.motion.but(gain=tuning.motion.gain * np.repeat([1, -1], [3, 4]))
    return Calibration(
        model=SensorModel(magnetometer=calibration.model.magnetometer),
        block_s=calibration.block_s,
        rest=calibration.rest,
        tracker=tuning.but(motion=motion, accel_lead=-tuning.accel_lead),
    )
