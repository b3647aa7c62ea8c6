"""Time stamps: their unit, their exact value in nanoseconds, and their repair."""

import numpy as np
import polars as pl
from scipy.ndimage import median_filter

from undrift.core.arrays import Ints, Mask
from undrift.core.errors import UndriftError
from undrift.core.units import TimeUnit
from undrift.io.cells import Cells

NANOSECONDS: dict[TimeUnit, int] = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_RATES = (0.5, 10_000)  # Hz: within these, a step can settle the unit
_YEARS = (9.5e17, 4.1e18)  # ns: Unix time from 2000 to 2100


def read_stamps(
    cells: Cells, column: int, unit: TimeUnit | None
) -> tuple[Ints, Mask, TimeUnit | None]:
    """Integer nanoseconds, where they are valid, and the unit; None for ISO 8601 date-times."""
    text = cells.text(column)
    if 2 * text.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d").sum() > len(text):
        stamps = text.str.to_datetime(time_unit="ns", time_zone="UTC", strict=False).dt.epoch("ns")
        return stamps.fill_null(0).to_numpy(), stamps.is_not_null().to_numpy(), None

    text = cells.decimals(column)
    rough = text.cast(pl.Float64, strict=False).to_numpy()
    if 2 * np.isfinite(rough).sum() <= len(rough) and len(rough) > 3:
        raise UndriftError(
            f"times like {text.drop_nulls().first()!r} are neither numbers nor ISO 8601 "
            "date-times. For a log, skip that column with --columns, and give --rate."
        )
    unit = unit or _settle_unit(rough[np.isfinite(rough) & cells.whole])
    # Through decimals, since a float64 cannot hold nanoseconds since 1970.
    exact = text.cast(pl.Decimal(38, 9), strict=False).to_physical()
    stamps = (exact // (10**9 // NANOSECONDS[unit])).cast(pl.Int64, strict=False)
    return stamps.fill_null(0).to_numpy(), stamps.is_not_null().to_numpy(), unit


def _settle_unit(stamps: np.ndarray) -> TimeUnit:
    step = float(np.median(np.abs(np.diff(stamps)))) if len(stamps) > 1 else 0.0
    rates = {unit: 1e9 / (step * ns) for unit, ns in NANOSECONDS.items() if step}
    likely = [unit for unit, rate in rates.items() if _RATES[0] <= rate <= _RATES[1]]
    dated = [u for u in likely if _YEARS[0] < np.median(stamps) * NANOSECONDS[u] < _YEARS[1]]
    if len(dated or likely) == 1:
        return (dated or likely)[0]
    readings = " or ".join(f"{unit} ({rates[unit]:.4g} Hz)" for unit in likely)
    raise UndriftError(
        f"the unit of time is unknown: steps of {step:g} could be {readings or 'anything'}. "
        "Give --time-unit s, ms, us or ns."
    )


def repair(stamps: Ints) -> tuple[Ints, Ints, list[str]]:
    """The rows to keep in order of time, their strictly increasing stamps, and what was done."""
    if len(stamps) < 2:
        raise UndriftError(f"too little data: {len(stamps)} valid rows")
    notes: list[str] = []
    steps = np.diff(stamps)
    step = np.median(steps)
    if steps.min() > 0 and steps.max() < 100 * step:
        return np.arange(len(stamps)), stamps, notes
    if step < 0:
        rows, stamps, notes = repair(stamps[::-1])
        return rows.max() - rows, stamps, ["rows in reverse order of time: turned round", *notes]
    if step == 0:
        raise UndriftError(
            "most rows repeat the time of the row before: the clock is too coarse, or a "
            "spreadsheet rounded it. Skip that column with --columns, and give --rate."
        )

    # A wild stamp is far from all of its neighbours; one beside a gap or a reset is not.
    seconds = (stamps - stamps[len(stamps) // 2]) / 1e9
    far = max(100 * step, 1e9) / 1e9
    rows = np.flatnonzero(np.abs(seconds - median_filter(seconds, 5, mode="mirror")) < far)
    if len(rows) < len(stamps):
        notes.append(f"rows dropped for a stamp far from its neighbours: {len(stamps) - len(rows)}")
    stamps = stamps[rows]

    steps = np.diff(stamps, prepend=stamps[:1])
    if (resets := steps < -20 * step).any():
        stamps = stamps + np.cumsum(np.where(resets, int(step) - steps, 0))
        notes.append(f"clock resets or wraps, each continued by one usual step: {resets.sum()}")
    if swaps := np.sum(np.diff(stamps) < 0):
        notes.append(f"rows put back in order of time: {swaps}")
    stamps, first = np.unique(stamps, return_index=True)
    if repeats := len(rows) - len(first):
        notes.append(f"rows dropped for a repeated stamp: {repeats}")
    return rows[first], stamps, notes
