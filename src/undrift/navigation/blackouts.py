"""Spans in which outside aids are withheld, and how an estimator stood at their ends."""

from collections.abc import Sequence

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog
from undrift.core.series import start_stop
from undrift.navigation.result import Blackout


def blackout_spans(log: ImuLog, blackouts: Sequence[tuple[float, float]]) -> Floats:
    """(n, 2) starts and stops in the log's seconds, from starts since its first and lengths."""
    for start, length in blackouts:
        if not (0 <= start < log.duration and length > 0):
            raise UndriftError(
                f"the blackout {start:g}:{length:g} must have a length, and start within "
                f"the log's {log.duration:.0f} s"
            )
    return log.t[0] + start_stop(blackouts)


def scored(spans: Floats, t: Floats, sigma: Floats, fix_errors: Floats) -> tuple[Blackout, ...]:
    """`t` and `sigma` are the estimator's epochs'."""
    found = []
    for start, stop in spans:
        withheld = fix_errors[slice(*np.searchsorted(fix_errors[:, 0], [start, stop]))]
        error = float(np.hypot(*withheld[-1, 1:3])) if len(withheld) else None
        end = withheld[-1, 0] if len(withheld) else stop - 1e-6
        epoch = max(int(np.searchsorted(t, end, "right")) - 1, 0)
        found.append(Blackout(start, stop, error, float(np.hypot(*sigma[epoch, :2]))))
    return tuple(found)
