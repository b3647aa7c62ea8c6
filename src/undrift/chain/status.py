"""What the chain says about each sample."""

from collections import namedtuple
from enum import IntFlag
from typing import Any


class Status(IntFlag):
    """Zero is nothing special, with health unverified."""

    AT_REST = 1
    """The tracker is measuring the gyro's bias."""
    TEMPERATURE_CLAMPED = 2
    """The temperature is outside the fitted range, and the nearest end of it was used."""
    FALLBACK = 4
    """The network is faded out, in part or in full."""
    WARMING_UP = 8
    OUTSIDE_TRAINING = 16
    """In temperature, rate, force, vibration or sample rate; or its output is at its bound."""
    SHOCK = 32
    CLIPPED = 64
    INVALID = 128
    """The input was not finite, and the last output is repeated. If only the temperature was
    not, the last one is used."""
    STALE = 256
    """The calibration no longer fits this sensor."""
    HEALTHY = 512
    """The last check found that it does."""
    MISMATCH = 1024
    """These are not the raw readings that the calibration is for."""
    UNSETTLED = 2048
    """Only with an attitude: it is converging, after the start, a gap, clipping or free fall."""
    COASTING = 4096
    """Likewise: the field is disturbed or the magnetometer dead, and the gyro holds the heading."""


Bits = namedtuple("Bits", [bit.name for bit in Status])  # type: ignore[misc]
BIT: Any = Bits(*map(int, Status))
"""`Status` as plain integers, for kernels."""
