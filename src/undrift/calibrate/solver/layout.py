"""The terms that a fit offers, given the temperatures and readings that it has seen."""

import numpy as np

from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.solver.parameters import NONLINEAR_TERMS, Layout
from undrift.core.arrays import Floats
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import WINDOW
from undrift.core.model.sensor import DEGREE, LAGS, Nonlinearity, Thermal

FEWEST = 20  # readings of each count from -2 to 2, to tell the shape of their histogram
EXCESS = (1.5, 3.0)  # truncation makes the bin at zero twice as wide as the others
ON_A_COUNT = 0.1  # counts: how far printed digits may move a reading
KNOT_SPACING = 10.0  # °C
MOST_KNOTS = 11

LEAST_REVERSAL = 2.0  # °C
REVERSAL = 0.2
"""Lags are offered if temperature rises and falls by that, and by this share of its span."""


def find_dead_zone(logs: list[ImuLog]) -> Floats:
    """The six-vector `SensorModel.dead_zone`. Only a gyro dwells near zero enough to show it."""
    found = np.array([x for log in logs for axis in log.gyro.T if (x := _zero_bin(axis))])
    if len(found) and EXCESS[0] < np.median(found[:, 1]) < EXCESS[1]:
        return np.repeat([np.median(found[:, 0]) / 2, 0.0], 3)
    return np.zeros(6)


def _zero_bin(x: Floats) -> tuple[float, float] | None:
    """The size of a count, and the readings of zero over what their neighbours predict."""
    count = np.abs(x).min(where=x != 0, initial=np.inf)
    near = x[np.abs(x) < 2.5 * count] / count
    if np.abs(near - np.round(near)).max(initial=0) > ON_A_COUNT:
        return None
    bins = np.bincount(np.round(near).astype(int) + 2, minlength=5)
    if bins.min() < FEWEST:
        return None
    # A cubic through the logarithms of the neighbours is exact for normal noise.
    return float(count), float(np.exp(np.log(bins) @ [1, -4, 6, -4, 1] / 6))


def layout_for(surveys: list[Survey]) -> Layout:
    """Every term on offer, over the temperatures and readings at which there is evidence."""
    seen = [(s.recording.imu, s.informative[s.grid.index]) for s in surveys]
    reach = np.max([[np.abs(x[k]).max(initial=0.1) for x in log.channels] for log, k in seen], 0)
    nonlinearity = Nonlinearity(reach=reach, coefficients=np.zeros((6, len(NONLINEAR_TERMS))))
    temps = [log.temp[k] for log, k in seen if log.temp is not None and k.any()]
    dead_zone = find_dead_zone([log for log, _ in seen])
    if len(temps) < len(seen):
        return Layout(None, nonlinearity, dead_zone)
    low, high = min(map(np.min, temps)), max(map(np.max, temps))
    pieces = min(round((high - low) / KNOT_SPACING), MOST_KNOTS + 1)
    knots = np.linspace(low, high, pieces + 1)[1:-1]
    lags = LAGS if _warms_and_cools(surveys, high - low) else ()
    thermal = Thermal(
        low=low,
        high=high,
        reference=(low + high) / 2,
        lags=np.array(lags),
        knots=knots,
        coefficients=np.zeros((6, DEGREE + len(lags) + len(knots))),
    )
    return Layout(thermal, nonlinearity, dead_zone)


def _warms_and_cools(surveys: list[Survey], span: float) -> bool:
    """On a one-way ramp a lag is a function of temperature like any other, and would take the
    slope's place. Only the same temperatures, met in both directions, show it."""
    from scipy.ndimage import median_filter  # slow to import

    rise = fall = 0.0
    for s in surveys:
        if (temp := s.recording.imu.temp) is not None:
            temp = median_filter(s.grid.mean(temp), 5 * WINDOW, mode="nearest")
            temp = temp[s.informative]
            rise = np.max(temp - np.minimum.accumulate(temp), initial=rise)
            fall = np.max(np.maximum.accumulate(temp) - temp, initial=fall)
    return min(rise, fall) > max(LEAST_REVERSAL, REVERSAL * span)
