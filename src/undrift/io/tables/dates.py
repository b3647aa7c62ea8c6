"""Dates and times of day, in their common spellings."""

import polars as pl

_PARTS = (
    r"(?i)^(?:(?<a>\d{1,4})(?<mark>[-/.])(?<b>\d\d?)[-/.](?<c>\d{1,4})[T_, ]+)?"
    r"(?:(?<hour>\d\d?):)?(?<minute>\d\d?):(?<second>\d\d)(?:[.,:](?<part>\d{1,9})\d*)?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zone>\d\d):?(?<zone_minute>\d\d)?)?$"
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
