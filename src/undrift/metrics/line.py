"""Compare the units of a production line with each other, and with their limits. All is SI."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from undrift.core.arrays import TRIADS
from undrift.core.model.calibration import Calibration, Estimate

FEWEST = 8  # units, to call one outlying
FALSE_ALARMS = 0.05  # expected in a whole line whose parameters are all normal

Parameters = dict[str, Estimate]
Limits = dict[str, tuple[float, float]]
"""The least and the most, by a parameter's name, such as `gyro bias x`."""


@dataclass(frozen=True, eq=False)
class Unit:
    name: str
    verdict: Literal["pass", "fail", "error"]
    reasons: tuple[str, ...]
    outlying: tuple[str, ...]
    """The parameters in which it is far from the other units."""
    parameters: dict[str, Estimate]
    """Those that its recordings revealed."""


@dataclass(frozen=True)
class Spread:
    parameter: str
    unit: str
    units: int
    mean: float
    deviation: float | None
    least: float
    median: float
    most: float


@dataclass(frozen=True, eq=False)
class Line:
    units: tuple[Unit, ...]
    spreads: tuple[Spread, ...]
    limits: Limits
    fitted: int
    """How many units this run had to fit."""


def parameters(calibration: Calibration) -> Parameters:
    """Those that were observed; the noise; and the errors on data that was left out."""
    found = [e for e in calibration.estimates if e.sigma is not None]
    scores = calibration.validation.scores if calibration.validation else {}
    for (triad, axes), unit in zip(TRIADS.items(), ("rad/s", "m/s²"), strict=True):
        if noise := calibration.model.noise:
            found += [
                Estimate(group=f"{triad} noise", axis=axis, unit=f"{unit}/√Hz", value=x, sigma=0)
                for axis, x in zip("xyz", noise.density[axes], strict=True)
            ]
        if triad in scores:
            left = scores[triad].final
            found.append(Estimate(group=f"{triad} error", axis="", unit=unit, value=left, sigma=0))
    return {f"{e.group} {e.axis}".strip(): e for e in found}


def judge(units: Mapping[str, Parameters | str], limits: Limits, fitted: int) -> Line:
    """A unit that could not be fitted has the reason in place of its parameters."""
    columns: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for name, found in units.items():
        for parameter, estimate in () if isinstance(found, str) else found.items():
            columns[parameter][name] = estimate
    chance = FALSE_ALARMS / max(sum(map(len, columns.values())), 1)
    far = {parameter: _outlying(column, chance) for parameter, column in columns.items()}

    def unit(name: str, found: Parameters | str) -> Unit:
        if isinstance(found, str):
            return Unit(name, "error", (found,), (), {})
        reasons = tuple(filter(None, (_breach(p, found.get(p), *limits[p]) for p in limits)))
        outlying = tuple(p for p in found if name in far[p])
        return Unit(name, "fail" if reasons else "pass", reasons, outlying, found)

    spreads = tuple(_spread(parameter, columns[parameter]) for parameter in sorted(columns))
    return Line(tuple(unit(*item) for item in units.items()), spreads, limits, fitted)


def _breach(parameter: str, estimate: Estimate | None, low: float, high: float) -> str | None:
    if estimate is None:
        return f"{parameter} was not measured"
    if low <= estimate.value <= high:
        return None
    unit = f" {estimate.unit}" * (estimate.unit != "1")
    return f"{parameter} is {estimate.value:.3g}{unit}, outside {low:.3g} to {high:.3g}"


def _outlying(column: dict[str, Estimate], chance: float) -> set[str]:
    """By the median and its deviation, which the outliers themselves cannot move. Errors and
    noise are skewed, so those go by their logs."""
    if len(column) < FEWEST:
        return set()
    from scipy import stats  # slow to import

    values, own = np.array([(e.value, e.sigma) for e in column.values()]).T
    if not own.any():
        values, own = np.log(np.maximum(values, 1e-30)), 0.1
    spread = np.maximum(stats.median_abs_deviation(values, scale="normal"), own)
    # A median's deviation is as unsure as the standard deviation of 37% as many values.
    limit = stats.t.isf(chance / 2, max(0.37 * len(values), 10))
    far = np.abs(values - np.median(values)) > limit * spread
    return {name for name, flagged in zip(column, far, strict=True) if flagged}


def _spread(parameter: str, column: dict[str, Estimate]) -> Spread:
    values, unit = np.array([e.value for e in column.values()]), next(iter(column.values())).unit
    deviation = float(values.std(ddof=1)) if len(values) > 1 else None
    least, median, most = map(float, np.quantile(values, [0, 0.5, 1]))
    return Spread(
        parameter, unit, len(values), float(values.mean()), deviation, least, median, most
    )
