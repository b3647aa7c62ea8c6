"""Quantities as datasheets write them, such as `0.66 deg/sqrt(h)` or `150 µg/√Hz`."""

import math
import re
from typing import Any

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY as G

_DEGREE = math.pi / 180

# Units' sizes, by their powers of angle, length, time, temperature and magnetic field. General
# libraries will not do: they take g for grams, and let degrees per second pass for hertz.
_SIZES: dict[tuple[int, ...], dict[str, float]] = {
    (0, 0, 0, 0, 0): {"1": 1, "%": 0.01, "ppm": 1e-6},
    (1, 0, 0, 0, 0): {"rad": 1, "mrad": 1e-3, "urad": 1e-6, "deg": _DEGREE},
    (1, 0, -1, 0, 0): {"dps": _DEGREE, "mdps": _DEGREE / 1e3},
    (0, 1, 0, 0, 0): {"m": 1, "mm": 1e-3, "cm": 0.01, "km": 1e3},
    (0, 0, 1, 0, 0): {"s": 1, "ms": 1e-3, "us": 1e-6, "min": 60, "h": 3600, "hr": 3600},
    (0, 0, -1, 0, 0): {"hz": 1, "khz": 1e3},
    (0, 1, -2, 0, 0): {"g": G, "mg": G / 1e3, "ug": G / 1e6},
    (0, 0, 0, 1, 0): {"c": 1},
    (0, 0, 0, 0, 1): {"nt": 1e-3, "ut": 1, "mt": 1e3, "gauss": 100},
}
_UNITS = {
    name: np.array([math.log(size), *powers])
    for powers, sizes in _SIZES.items()
    for name, size in sizes.items()
}
_SPELLINGS = {
    "°c": "c",
    "degc": "c",
    "°": "deg",
    "µ": "u",
    "μ": "u",
    "²": "2",
    "^": "",
    "√": "sqrt",
}
_FACTOR = re.compile(r"(/?)(sqrt)?(?:\(([^()]+)\)|([a-z%]+|1))(\d?)")


def _measure(unit: str) -> Floats:
    """The log of its size, then its powers."""
    total, at = np.zeros(6), 0
    while at < len(unit):
        match = _FACTOR.match(unit, at)
        if not match or (at and not match[1]) or (match[4] and match[4] not in _UNITS):
            raise KeyError(unit)
        divide, root, group, name, power = match.groups()
        part = _measure(group) if group else _UNITS[name]
        total += part * (-1 if divide else 1) * (0.5 if root else 1) * int(power or 1)
        at = match.end()
    return total


def _plain(unit: str) -> str:
    unit = "".join(unit.lower().split())
    for spelling, plain in _SPELLINGS.items():
        unit = unit.replace(spelling, plain)
    return unit


def to_si(value: Any, si: str) -> Any:
    """A quantity, or a flat list of them, in the unit `si`. Only zero may go without a unit."""
    if isinstance(value, list) and not any(isinstance(item, list) for item in value):
        return [to_si(item, si) for item in value]
    if value == 0:
        return 0.0
    match = re.fullmatch(r"\s*([-+]?[\d.]{1,30}(?:e[-+]?\d+)?)(.{1,50})", str(value), re.I)
    example = "%" if si == "1" else si
    if not isinstance(value, str) or not match or re.fullmatch(r"[\d.\s]*", match[2]):
        raise ValueError(f'must be a number and its unit, in quotes, such as "1 {example}"')
    try:
        ratio = _measure(_plain(match[2])) - _measure(_plain(si))
    except KeyError:
        raise ValueError(f"{match[2].strip()!r} is not a known unit; try {example}") from None
    if ratio[1:].any():
        raise ValueError(
            f"{match[2].strip()!r} is the wrong kind of unit; it must be like {example}"
        )
    return float(f"{float(match[1]) * math.exp(ratio[0]):.14g}")
