"""Which thermal terms a fit may use, and over what range they hold."""

import numpy as np

from undrift.calibrate.evidence import Survey
from undrift.core.sensor import DEGREE, Thermal

LAGS = (10.0, 30.0, 100.0, 300.0, 1000.0)
"""Seconds: the time constants on offer."""


def blank_thermal(surveys: list[Survey]) -> Thermal | None:
    """Every term at zero, over the temperatures at which there is evidence."""
    seen = []
    for s in surveys:
        if (temp := s.recording.imu.temp) is None:
            return None
        seen.append(temp[(s.usable & s.covered)[s.grid.index]])
    temps = np.concatenate(seen)
    if not len(temps):
        return None
    low, high = temps.min(), temps.max()
    return Thermal(
        low=low,
        high=high,
        reference=(low + high) / 2,
        lags=np.array(LAGS),
        coefficients=np.zeros((6, DEGREE + len(LAGS))),
    )


def pruned(thermal: Thermal | None) -> Thermal | None:
    """Without the lags whose coefficients are all zero; None if all of them are."""
    if thermal is None or not thermal.coefficients.any():
        return None
    used = np.count_nonzero(thermal.coefficients, axis=0) > 0
    used[:DEGREE] = True
    return thermal.but(lags=thermal.lags[used[DEGREE:]], coefficients=thermal.coefficients[:, used])
