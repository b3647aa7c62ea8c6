"""Time stamps, dates and times of day: their unit, and their exact value in nanoseconds."""

import math

import numpy as np
import polars as pl

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.compiled import kernel
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.units import TimeUnit
from undrift.io.tables.cells import Cells
from undrift.io.tables.headers import parse_name

NANOSECONDS: dict[TimeUnit, int] = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_RATES = (0.5, 10_000)  # Hz: within these, a step can settle the unit
_YEARS = (9.5e17, 4.1e18)  # ns: Unix time from 2000 to 2100
_PARTS = (
    r"(?i)^(?:(?<a>\d{1,4})(?<mark>[-/.])(?<b>\d\d?)[-/.](?<c>\d{1,4})[T_, ]+)?"
    r"(?:(?<hour>\d\d?):)?(?<minute>\d\d?):(?<second>\d\d)(?:[.,:](?<part>\d{1,9})\d*)?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zone>\d\d):?(?<zone_minute>\d\d)?)?$"
)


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
        ticks = NANOSECONDS[getattr(given.dtype, "time_unit", None) or "ns"]
        return *_split(given.cast(pl.Int64) * ticks), None
    if not given.dtype.is_numeric():
        text = cells.text(column)
        if 2 * text.head(100).str.contains(r"\d:\d\d").sum() > len(text.head(100).drop_nulls()):
            return *_split(read_dates(text)), None

    numbers = cells.decimals(column)
    if unit is None or not numbers.dtype.is_numeric():
        rough = numbers.head(10_000).cast(pl.Float64, strict=False).to_numpy()
        if 2 * np.isfinite(rough).sum() <= len(rough) and len(rough) > 3:
            odd = numbers[int(np.argmin(np.isfinite(rough)))]
            raise UndriftError(
                f"times like {odd!r} are neither numbers, dates nor times of day. For a log, skip "
                "that column with --columns, and give --rate."
            )
        unit = unit or _settle_unit(rough[np.isfinite(rough) & cells.whole[: len(rough)]])
    if numbers.dtype.is_float():
        stamps, valid = np.empty(len(numbers), np.int64), np.empty(len(numbers), bool)
        _round_stamps(cells.numbers([column])[:, 0], NANOSECONDS[unit], stamps, valid)
        return stamps, valid, unit
    if numbers.dtype.is_integer():
        whole, valid = _split(numbers.cast(pl.Int64, strict=False))
        limit = 4 * 10**18 // NANOSECONDS[unit]  # what would overflow is dropped as an outlier
        return whole.clip(-limit, limit) * NANOSECONDS[unit], valid, unit
    # Through decimals, since a float64 cannot hold nanoseconds since 1970.
    exact = numbers.cast(pl.Decimal(38, 9), strict=False).to_physical()
    exact = exact if unit == "s" else exact // (10**9 // NANOSECONDS[unit])
    return *_split(exact.cast(pl.Int64, strict=False)), unit


@kernel
def _round_stamps(times: Floats, ticks: int, stamps: Ints, valid: Mask) -> None:
    for k in range(len(times)):
        valid[k] = abs(times[k]) < 4e18 / ticks
        time = times[k] if valid[k] else 0.0
        whole = math.floor(time)
        stamps[k] = whole * ticks + round((time - whole) * ticks)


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


def read_dates(text: pl.Series) -> pl.Series:
    """Nanoseconds since 1970, in UTC unless a zone is given; null where that cannot be read.

    With no date, or with one whose day and month could be either way round, they count from
    midnight. Midnight then shows as a clock that wraps.
    """
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    a, b, c, minute, second = (
        pl.col(name).cast(pl.Int64) for name in ("a", "b", "c", "minute", "second")
    )
    hour, zone, zone_minute = (
        pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "zone", "zone_minute")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    east = (60 * zone + zone_minute) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + minute - east) + second

    first = parts.drop_nulls("a").head(1).select(a, b, c, "mark").rows()
    if first and (order := _order(*first[0])):
        year, month, day = ({"a": a, "b": b, "c": c}[name] for name in order)
        year = pl.when(year < 100).then(year + 2000).otherwise(year)
        date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
        seconds += 86_400 * date.cast(pl.Int64).clip(-40_000, 40_000)
    part = pl.col("part").fill_null("").str.pad_end(9, "0").cast(pl.Int64)
    return parts.select(seconds * 10**9 + part).to_series()


def _order(a: int, b: int, c: int, mark: str) -> str | None:
    """Which of the three numbers are the year, the month and the day."""
    if a > 31:
        return "abc"
    if mark == "." or a > 12 or a == b:
        return "cba"
    return "cab" if b > 12 else None
