"""An Allan analysis in words and tables."""

import numpy as np

from undrift.core.arrays import TRIADS, Triad
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.noise import TERMS, Interval, NoiseAnalysis
from undrift.report.text import DEGREES, SHOWN, Table

_NAMES = ("Quantisation Q", "Noise density N", "Bias instability B", "Random walk K", "Ramp R")
_MICRO_G = 1e6 / STANDARD_GRAVITY
_UNITS: dict[Triad, list[tuple[str, str, float]]] = {
    "gyro": [
        ("rad", "arcsec", DEGREES * 3600),
        ("rad/s/√Hz", "°/√h", DEGREES * 60),
        ("rad/s", "°/h", DEGREES * 3600),
        ("rad/s/√s", "°/h/√h", DEGREES * 3600 * 60),
        ("rad/s²", "°/h/h", DEGREES * 3600**2),
    ],
    "accel": [
        ("m/s", "mm/s", 1e3),
        ("m/s²/√Hz", "m/s/√h", 60),
        ("m/s²", "µg", _MICRO_G),
        ("m/s²/√s", "µg/√h", _MICRO_G * 60),
        ("m/s³", "µg/h", _MICRO_G * 3600),
    ],
}
"""For each term: its SI unit, its datasheet unit, and the factor from one to the other."""


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def _cell(interval: Interval, factor: float) -> str:
    if interval.high is None:
        return "unknown"
    if interval.value is None:
        return f"< {_rounded(interval.high * factor)}"
    low, high = (100 * (end / interval.value - 1) for end in (interval.low, interval.high))
    spread = f"±{high:.2g}" if high < 5 else f"{low:+.0f}/{high:+.0f}"
    return f"{_rounded(interval.value * factor)} {spread}%"


def measured(analysis: NoiseAnalysis) -> dict[Triad, float]:
    """The mean noise density of each triad that shows one."""
    found = {
        triad: [x for i in getattr(analysis, triad).noise_density if (x := i.value or i.high)]
        for triad in TRIADS
    }
    return {triad: float(np.mean(values)) for triad, values in found.items() if values}


def tables(analysis: NoiseAnalysis) -> list[Table]:
    found = []
    stages = {"": analysis}
    if analysis.corrected:
        stages = {", raw": analysis, ", corrected": analysis.corrected}
    for triad in measured(analysis):
        for stage, result in stages.items():
            rows = []
            for term, name, (si, unit, factor) in zip(TERMS, _NAMES, _UNITS[triad], strict=True):
                axes = getattr(getattr(result, triad), term)
                rows.append([f"{name[-1]} ({si})", *(_cell(axis, 1) for axis in axes)])
                rows.append([f"{name[-1]} ({unit})", *(_cell(axis, factor) for axis in axes)])
            found.append(Table(f"{SHOWN[triad].name} noise{stage}", ["", "x", "y", "z"], rows))
    return found


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds > 1.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def verdict(analysis: NoiseAnalysis) -> list[str]:
    densities = " and ".join(
        f"{density * _UNITS[triad][1][2]:.3g} {_UNITS[triad][1][1]}"
        for triad, density in measured(analysis).items()
    )
    first = f"Noise density is {densities}, over {_duration(analysis.used_s)} at rest."
    first += " Some axes have no value: see the notes." * bool(analysis.unmeasured)
    length = "That is long enough to give each random walk to about 30%."
    if analysis.record_s is not None:
        more = _duration(analysis.record_s - analysis.used_s)
        length = f"To know each random walk to about 30%, record at least {more} longer."
    legend = "; ".join(f"{name[-1]}: {name[:-2].lower()}" for name in _NAMES)
    return [first, length, f"{legend}. Intervals are 95%, and < marks a term that is only bounded."]
