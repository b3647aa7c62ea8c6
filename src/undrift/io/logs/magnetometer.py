"""A magnetometer's readings, which come at their own rate, on the IMU's rows."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.compiled import compiled
from undrift.core.errors import UndriftError
from undrift.core.units import GAUSS
from undrift.io.tables.cells import LARGEST_VALUE, Cells
from undrift.io.tables.headers import MAG, Columns

_MICROTESLA = {"nT": 1e-3, "mT": 1e3, "T": 1e6, "gauss": GAUSS, "mgauss": GAUSS / 1000}


def read_field(cells: Cells, columns: Columns) -> Floats:
    """(n, 3) in µT if the header states a unit, and otherwise as logged. Never a refusal."""
    try:
        field = cells.sparse_numbers([columns[role].position for role in MAG])
        if "mx bias" in columns:
            field -= np.nan_to_num(
                cells.numbers([columns[f"{role} bias"].position for role in MAG])
            )
    except UndriftError:
        return np.full((len(cells.whole), 3), np.nan)
    return field * [_MICROTESLA.get(str(columns[role].unit), 1.0) for role in MAG]


@compiled
def keep_new(field: Floats, last: Floats) -> None:
    """Set to NaN each row that is invalid, all zero, or the `last` reading held. Both in place."""
    for k in range(len(field)):
        size, change = 0.0, 0.0
        for j in range(3):
            size += abs(field[k, j])
            change += abs(field[k, j] - last[j])
        if 0 < size < LARGEST_VALUE and change > 0:
            last[:] = field[k]
        else:
            field[k] = np.nan


def usable(field: Floats | None, notes: list[str]) -> Floats | None:
    if field is not None and np.count_nonzero(np.isfinite(field[:, 0])) < 2:
        notes.append("the magnetometer is ignored: it has no readings that change during the log")
        return None
    return field
