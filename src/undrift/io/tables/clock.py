"""Time stamps: their unit, their exact value in nanoseconds, and their repair."""

import math

import numpy as np
import polars as pl

from undrift.core.arrays import Floats, Ints, Mask, read_only, step_range, usual_step
from undrift.core.compiled import kernel
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.units import TimeUnit
from undrift.io.tables.cells import Cells
from undrift.io.tables.dates import read_dates
from undrift.io.tables.headers import parse_name

NANOSECONDS: dict[TimeUnit, int] = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_TICKS = {str(unit): ns for unit, ns in NANOSECONDS.items()}
_RATES = (0.5, 10_000)  # Hz: within these, a step can settle the unit
_YEARS = (9.5e17, 4.1e18)  # ns: Unix time from 2000 to 2100
JUMP_NS, JUMP_STEPS = 10**9, 100
"""A step longer than both is a gap or a corrupt stamp, which only the neighbours tell apart."""
RESET_STEPS = 20
"""A clock that goes back further was reset. Anything less is rows out of order."""


def time_column(header: tuple[str, ...] | None, width: int) -> tuple[int, TimeUnit | None]:
    """The one that is named for time, or else the first; and its unit, if the header states one."""
    names = header or ("",) * width
    column = next((k for k, name in enumerate(names) if parse_name(name).role == "t"), 0)
    stated = parse_name(names[column], "t").unit
    return column, next((unit for unit in NANOSECONDS if unit == stated), None)


def read_stamps(
    cells: Cells, column: int, unit: TimeUnit | None
) -> tuple[Ints, Mask, TimeUnit | None]:
    """Integer nanoseconds, where they are valid, and the unit; None for dates and times of day."""
    given = cells.column(column)
    if given.dtype.is_temporal():
        stamps = given.cast(pl.Int64) * _TICKS[getattr(given.dtype, "time_unit", "ns")]
        return *_split(stamps), None
    if not given.dtype.is_numeric():
        text = cells.text(column)
        if 2 * text.head(100).str.contains(r"\d:\d\d").sum() > len(text.head(100).drop_nulls()):
            return *_split(read_dates(text)), None

    numbers = cells.decimals(column)
    if unit is None or not numbers.dtype.is_numeric():
        rough = numbers.head(10_000).cast(pl.Float64, strict=False).to_numpy()
        if 2 * np.isfinite(rough).sum() <= len(rough) and len(rough) > 3:
            raise UndriftError(
                f"times like {numbers.drop_nulls().first()!r} are neither numbers, dates nor "
                "times of day. For a log, skip that column with --columns, and give --rate."
            )
        unit = unit or _settle_unit(rough[np.isfinite(rough) & cells.whole[: len(rough)]])
    if numbers.dtype.is_float():
        return *_from_floats(numbers.cast(pl.Float64).to_numpy(), NANOSECONDS[unit]), unit
    if numbers.dtype.is_integer():
        stamps = _scaled(numbers.cast(pl.Int64, strict=False), unit)
    else:  # through decimals, since a float64 cannot hold nanoseconds since 1970
        exact = numbers.cast(pl.Decimal(38, 9), strict=False).to_physical()
        stamps = (exact if unit == "s" else exact // (10**9 // NANOSECONDS[unit])).cast(
            pl.Int64, strict=False
        )
    return *_split(stamps), unit


@kernel
def _round_stamps(times: Floats, ticks: int, stamps: Ints, valid: Mask) -> None:
    for k in range(len(times)):
        valid[k] = abs(times[k]) < 4e18 / ticks
        time = times[k] if valid[k] else 0.0
        whole = math.floor(time)
        stamps[k] = whole * ticks + round((time - whole) * ticks)


def _from_floats(times: Floats, ticks: int) -> tuple[Ints, Mask]:
    stamps, valid = np.empty(len(times), np.int64), np.empty(len(times), bool)
    _round_stamps(read_only(times), ticks, stamps, valid)
    return stamps, valid


def _scaled(whole: pl.Series, unit: TimeUnit) -> pl.Series:
    """A stamp that would overflow is clipped, and later dropped as an outlier."""
    limit = 4 * 10**18 // NANOSECONDS[unit]
    return whole.clip(-limit, limit) * NANOSECONDS[unit]


def _split(stamps: pl.Series) -> tuple[Ints, Mask]:
    return stamps.fill_null(0).to_numpy(), stamps.is_not_null().to_numpy()


def _settle_unit(stamps: np.ndarray) -> TimeUnit:
    steps = np.abs(np.diff(stamps))
    step = float(np.median(steps[steps > 0])) if steps.any() else 0.0
    rates = {unit: 1e9 / (step * ns) for unit, ns in NANOSECONDS.items() if step}
    likely = [unit for unit, rate in rates.items() if _RATES[0] <= rate <= _RATES[1]]
    dated = [u for u in likely if _YEARS[0] < np.median(stamps) * NANOSECONDS[u] < _YEARS[1]]
    if len(dated or likely) == 1:
        return (dated or likely)[0]
    readings = " or ".join(f"{unit} ({rates[unit]:.4g} Hz)" for unit in likely)
    raise MissingOption(
        f"the unit of time is unknown: steps of {step:g} could be {readings or 'anything'}. "
        "Give --time-unit s, ms, us or ns.",
        "time_unit",
        likely,
    )


def in_order(stamps: Ints) -> bool:
    """Whether they need no repair."""
    least, most = step_range(stamps)
    return len(stamps) > 1 and least > 0 and most < JUMP_STEPS * usual_step(stamps)


def repair(stamps: Ints) -> tuple[Ints, Ints, list[str]]:
    """The rows to keep in order of time, their strictly increasing stamps, and what was done."""
    if len(stamps) < 2:
        raise UndriftError(f"too little data: {len(stamps)} valid rows")
    if in_order(stamps):
        return np.arange(len(stamps)), stamps, []
    notes: list[str] = []
    step = usual_step(stamps)
    if step < 0:
        last = len(stamps) - 1
        rows, stamps, notes = repair(stamps[::-1].copy())
        return last - rows, stamps, ["rows in reverse order of time: turned round", *notes]
    if step == 0:
        raise UndriftError(
            "most rows repeat the time of the row before: the clock is too coarse, or a "
            "spreadsheet rounded it. Skip that column with --columns, and give --rate."
        )

    from scipy.ndimage import median_filter

    # A corrupt stamp is far from all of its neighbours; one beside a gap or a reset is not.
    seconds = (stamps - stamps[len(stamps) // 2]) / 1e9
    far = max(JUMP_STEPS * step, JUMP_NS) / 1e9
    rows = np.flatnonzero(np.abs(seconds - median_filter(seconds, 5, mode="mirror")) < far)
    if len(rows) < len(stamps):
        notes.append(f"rows dropped for a stamp far from its neighbours: {len(stamps) - len(rows)}")
    stamps = stamps[rows]

    steps = np.diff(stamps, prepend=stamps[:1])
    if (resets := steps < -RESET_STEPS * step).any():
        stamps = stamps + np.cumsum(np.where(resets, int(step) - steps, 0))
        notes.append(f"clock resets or wraps, each continued by one usual step: {resets.sum()}")
    if swaps := np.sum(np.diff(stamps) < 0):
        notes.append(f"rows put back in order of time: {swaps}")
    stamps, first = np.unique(stamps, return_index=True)
    if repeats := len(rows) - len(first):
        notes.append(f"rows dropped for a repeated stamp: {repeats}")
    return rows[first], stamps, notes
