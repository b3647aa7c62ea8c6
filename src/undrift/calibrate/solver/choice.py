"""Which optional terms a fit may use, and which of them held-out data supports."""

from collections.abc import Callable
from itertools import combinations, groupby, product

import numpy as np

from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.solver.dead_zone import find_dead_zone
from undrift.calibrate.solver.parameters import NONLINEAR_TERMS, Layout
from undrift.core.arrays import TRIADS, Floats
from undrift.core.model.calibration import WINDOW
from undrift.core.model.sensor import DEGREE, LAGS, Nonlinearity, Thermal

KNOT_SPACING = 10.0  # °C
MOST_KNOTS = 11

LEAST_REVERSAL = 2.0  # °C
REVERSAL = 0.2
"""Lags are offered if temperature rises and falls by that, and by this share of its span."""

PARTS = 8
"""Each recording is cut into this many stretches, which are held out in turn."""

LEAST_GAIN = 4.0
"""In held-out chi-square: what a richer model must gain, besides its standard errors."""

USUAL = {
    f"{t} {option}" for t in TRIADS for option in ("polynomial", *(f"lag {s:g}" for s in LAGS))
}
"""The options that the first, rough fit has."""

PLAUSIBLE = {
    f"{t} {o}"
    for t in TRIADS
    for o in ("scale slope", *NONLINEAR_TERMS, *(f"lag {s:g}" for s in LAGS))
}
"""The options that any sensor has a little of, whether or not a fit can show it."""


def layout_for(surveys: list[Survey]) -> Layout:
    """Every term on offer, over the temperatures and readings at which there is evidence."""
    seen = [(s.recording.imu, (s.usable & s.covered)[s.grid.index]) for s in surveys]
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
            temp = temp[s.usable & s.covered]
            rise = np.max(temp - np.minimum.accumulate(temp), initial=rise)
            fall = np.max(np.maximum.accumulate(temp) - temp, initial=fall)
    return min(rise, fall) > max(LEAST_REVERSAL, REVERSAL * span)


def choose(layout: Layout, costs: Callable[[set[str]], Floats]) -> set[str]:
    """The options to keep, given each part's held-out cost with any set of them.

    One question is settled at a time, from its simplest answer up. The best answer of each size
    wins only if it beats the simpler by a standard error or two of their difference over the parts.
    """
    offered = layout.thermal.lags if layout.thermal else ()
    lags = [[f"lag {s:g}" for s in lags] for n in range(3) for lags in combinations(offered, n)]
    forms = [["polynomial"], ["table"] * 2]  # twice, as it is the larger
    scales = [[], ["scale slope"], *(["scale slope", f"scale {form[0]}"] for form in forms)]
    nonlinear = [list(chosen) for n in range(4) for chosen in combinations(NONLINEAR_TERMS, n)]
    questions = [(lags, 1), (forms, 1), (scales, 1)] if layout.thermal else []

    # What is not yet settled stays in, so that no term is chosen to stand in for another.
    chosen = USUAL | PLAUSIBLE
    for (answers, errors), triad in product([*questions, (nonlinear, 2)], TRIADS):
        others = chosen - {f"{triad} {option}" for answer in answers for option in answer}
        least = None
        for _, alike in groupby(answers, len):
            sets = [others | {f"{triad} {option}" for option in answer} for answer in alike]
            cost, options = min(((costs(s), s) for s in sets), key=lambda tried: tried[0].sum())
            if least is None or _beats(cost, least, errors):
                chosen, least = options, cost
    return chosen


def _beats(cost: Floats, simpler: Floats, errors: float) -> bool:
    gain = simpler - cost
    return bool(gain.sum() > LEAST_GAIN + errors * gain.std(ddof=1) * np.sqrt(len(gain)))
