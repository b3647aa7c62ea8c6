"""A unit's calibration as the general library reads it: little-endian words of 32 bits.

The header is a magic number, the CRC-32 of all that follows it, the size in bytes, the format's
version, and the layout's fingerprint. The sensors' axes and the chain's parameters follow.
"""

import struct
import zlib

import numpy as np

from undrift.chain import pipeline
from undrift.core.axes import SENSORS
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.core.model.sensor import DEGREE, LAGS
from undrift.export.translate.layout import Layout

MAGIC, VERSION = b"UDRC", 1
MOST_KNOTS = 11
_TERMS = DEGREE + len(LAGS) + MOST_KNOTS
_COMPILED_IN = (
    "check_ns signal_count tracking learned rows_per_sample guard network motion saturation "
    "tracker.smoothing tracker.motion.has_network tracker.motion.learned"
)
LAYOUT = Layout(
    frozenset(tuple(path.split(".")) for path in _COMPILED_IN.split()),
    {"lag_count": len(LAGS), "corner_count": MOST_KNOTS + 2, "term_count": _TERMS},
)


def parameters(calibration: Calibration) -> pipeline.Parameters:
    return pipeline.configure(calibration, ("classical", "rest"), attitude=True)


def axes(calibration: Calibration) -> np.ndarray:
    """(3, 3) for each sensor and body axis, the logged axis; plus 3 if it is negated."""
    rows = np.array([calibration.axes.matrix(sensor) for sensor in SENSORS])
    return np.abs(rows).argmax(axis=2) + 3 * (rows.sum(axis=2) < 0)


def _checked(p: pipeline.Parameters, directions: np.ndarray) -> bytes:
    """All that follows the checksum."""
    body = directions.astype("<u4").tobytes() + LAYOUT.packed(p)
    return struct.pack("<3I", 20 + len(body), VERSION, LAYOUT.fingerprint(p)) + body


def checksum(calibration: Calibration) -> int:
    """By which a saved state knows the calibration that it was learned on."""
    return zlib.crc32(_checked(parameters(calibration), axes(calibration)))


def packed(calibration: Calibration) -> bytes:
    thermal = calibration.model.thermal
    if thermal and (len(thermal.lags) > len(LAGS) or len(thermal.knots) > MOST_KNOTS):
        raise UndriftError(
            f"a blob holds up to {len(LAGS)} thermal lags and {MOST_KNOTS} knots. Compile this "
            "calibration in, with --to c."
        )
    checked = _checked(parameters(calibration), axes(calibration))
    return MAGIC + struct.pack("<I", zlib.crc32(checked)) + checked


def largest_size() -> int:
    p = pipeline.Parameters()
    for name, count in LAYOUT.capacities.items():
        setattr(p.classical.thermal, name, count)
    return 8 + len(_checked(p, np.zeros((3, 3))))
