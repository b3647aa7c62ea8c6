"""A likely meaning for columns that have no names. It is only ever suggested, never used."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.io.tables.headers import ACCEL, GYRO

_GRAVITIES = np.log([1, STANDARD_GRAVITY, 1000, *2.0 ** np.arange(8, 15)])


def likely_columns(values: Floats) -> str:
    """For --columns, from (rows, columns) numbers: time rises, force has a steady norm near some
    unit's gravity, and rate lies beside it, about zero."""
    width = values.shape[1]
    values = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e30, 1e30)
    roles = ["_"] * width
    if len(
        rising := np.flatnonzero(np.sum(np.diff(values, axis=0) > 0, axis=0) > 0.9 * len(values))
    ):
        roles[rising[0]] = "t"
    lively = np.ptp(values, axis=0) > 0
    triads = [k for k in range(width - 2) if lively[k : k + 3].all() and k not in rising]

    def unlike_force(k: int) -> float:
        low, usual, high = (
            np.quantile(np.linalg.norm(values[:, k : k + 3], axis=1), [0.2, 0.5, 0.8]) + 1e-30
        )
        return float(3 * (high - low) / usual + min(np.abs(np.log(usual) - _GRAVITIES).min(), 0.5))

    def unlike_rate(k: int) -> float:
        x = values[:, k : k + 3]
        return float(
            np.max(np.abs(np.median(x, axis=0)) / (x.std(axis=0) + np.abs(x).mean(axis=0)))
        )

    free = [k for k in triads if "t" not in roles[k : k + 3]]
    pairs = [(g, a) for g in free for a in free if abs(g - a) in (3, 4)]
    if not pairs:
        return ",".join(["t"] * (width > 6) + [*GYRO, *ACCEL])
    g, a = min(pairs, key=lambda pair: unlike_rate(pair[0]) / 3 + unlike_force(pair[1]))
    roles[g : g + 3], roles[a : a + 3] = GYRO, ACCEL
    middle, swing = np.median(values, axis=0), values.std(axis=0)
    warm = [k for k in range(width) if roles[k] == "_" and 5 < middle[k] < 85 and 0 < swing[k] < 10]
    if len(warm) == 1:
        roles[warm[0]] = "temp"
    return ",".join(roles).rstrip(",_")
