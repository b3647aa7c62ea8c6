"""Time stamps: their unit, and their exact value in nanoseconds."""

import math

import numpy as np
import polars as pl

from undrift.core.arrays import Floats, Ints, Mask, read_only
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


def time_column(header: tuple[str, ...] | None, width: int) -> tuple[int, TimeUnit | None]:
    """The one that is named for time, or else the first; and its unit, if the header states one."""
    names = header or ("",) * width
    column = next((k for k, name in enumerate(names) if parse_name(name).role == "t"), 0)
    return column, parse_name(names[column], "t").time_unit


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
