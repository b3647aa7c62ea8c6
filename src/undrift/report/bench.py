"""What was found on a bench: mountings, and how two IMUs compare."""

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.model.calibration import Calibration
from undrift.core.units import Z_95
from undrift.metrics.pair import Comparison
from undrift.report.text import DEGREES, SHOWN, Table, number


def _vector(v: Floats, digits: int) -> str:
    return ", ".join(f"{x + 0.0:.{digits}f}" for x in np.round(v, digits))


def mounting_table(calibration: Calibration) -> Table | None:
    rows = [
        [
            f"{source.name} at {m.start_s:.0f} s",
            _vector(m.axis, 4),
            f"{DEGREES * np.arccos(min(np.abs(m.axis).max(), 1)):.2f}",
            f"{DEGREES * m.tilt:.2f}",
            f"{_vector(1e3 * m.lever_arm, 0)} ± {1e3 * Z_95 * m.lever_arm_sigma:.0f}",
        ]
        for source in calibration.sources
        for m in source.mountings
    ]
    header = ["", "table's axis", "off the sensor's (°)", "off vertical (°)", "lever arm (mm)"]
    return Table("Mountings on the table", header, rows) if rows else None


def placement(comparison: Comparison) -> str:
    a, b = comparison.names
    angles = DEGREES * Rotation.from_matrix(np.array(comparison.R_ab)).as_rotvec()
    order = "behind" if comparison.delay_s >= 0 else "ahead of"
    return (
        f"{b} is {1e3 * abs(comparison.delay_s):.2f} ms {order} {a}, "
        f"turned by ({_vector(angles, 2)})° "
        f"and ({_vector(1e3 * comparison.lever_arm, 0)}) mm away, in the axes of {a}."
    )


def comparison_table(comparison: Comparison) -> Table:
    columns = {
        "raw": comparison.raw,
        "corrected": comparison.corrected,
        "matched to each other": comparison.matched,
    }
    shown = {name: found for name, found in columns.items() if found}
    rows = [
        [f"{name} ({units})", *(number(factor * getattr(x, triad)) for x in shown.values())]
        for triad, (name, factor, units) in SHOWN.items()
    ]
    return Table(f"RMS disagreement of means over {comparison.window_s:g} s", ["", *shown], rows)
