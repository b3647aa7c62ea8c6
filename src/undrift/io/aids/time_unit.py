"""Settle the unit of an aid's stamps, where its file does not state one."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from undrift.core.errors import MissingOption, UndriftError
from undrift.core.logs import ImuLog, Inference
from undrift.core.units import TimeUnit

SIMILAR = 5.0  # the ratio of two durations that are of one run

Reader = Callable[[TimeUnit | None], tuple[Any, list[str]]]
"""From the unit to assume to a time series, and notes."""


def read_beside(
    log: ImuLog, read: Reader, given: TimeUnit | None, slow: bool = False
) -> tuple[Any, list[str]]:
    """By its steps; failing that, as lasting about as long as the log; failing that, as `given`,
    which may be meant for the log. The steps of a `slow` aid can pass for a finer unit's."""

    def is_similar(series: Any) -> bool:
        return bool(1 / SIMILAR < np.ptp(series.t) / log.duration < SIMILAR)

    found, unknown = None, None
    try:
        found = read(None)
        if not slow or is_similar(found[0]):
            return found
    except MissingOption as error:
        unknown = error
    for unit in get_args(TimeUnit):
        with suppress(UndriftError):
            series, notes = read(unit)
            if is_similar(series):
                return series, [*notes, Inference(f"an aid's time is in {unit}, by its duration")]
    if unknown and not given:
        raise unknown
    return found or read(given)
