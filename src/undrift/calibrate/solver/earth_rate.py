"""Tell a gyro that resolves the Earth's rate, whose errors are far below a cheap one's."""

import numpy as np

from undrift.calibrate.evidence.survey import Survey
from undrift.core.earth import EARTH_RATE
from undrift.core.errors import UndriftError

LONG_ENOUGH = 30.0  # s of rest, to average a good gyro's noise below the Earth's rate
LEAST_BIAS = np.radians(0.05) / 3600  # rad/s: about the best that such a rest can show


def fine_bias(surveys: list[Survey]) -> float | None:
    """The size of the gyro's bias in rad/s, if every long rest steadily reads about the Earth's
    rate, and otherwise None."""
    errors = []
    for s in surveys:
        rates = s.grid.mean(s.recording.imu.gyro)
        for rest in s.rests:
            if (rest.stop - rest.first) * s.grid.period >= LONG_ENOUGH:
                quarters = [
                    x.mean(axis=0) for x in np.array_split(rates[rest.first : rest.stop], 4)
                ]
                errors.append(np.linalg.norm(np.mean(quarters, axis=0)) - EARTH_RATE)
                wander = np.linalg.norm(np.std(quarters, axis=0, ddof=1))
                if abs(errors[-1]) > EARTH_RATE / 2 or wander > EARTH_RATE / 8:
                    return None
    if not errors:
        return None
    if unplaced := [s.recording.name for s in surveys if s.recording.latitude is None]:
        raise UndriftError(
            f"{unplaced[0]}: this gyro resolves the Earth's rate, which would be taken for bias. "
            "Give --latitude."
        )
    return max(float(np.sqrt(np.mean(np.square(errors)))), LEAST_BIAS)
