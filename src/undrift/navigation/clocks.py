"""Put an aid's stamps on the log's clock."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog


def on_log_clock(log: ImuLog, name: str, t: Floats, epoch_ns: int, cure: str) -> Floats:
    """An aid's times in the log's seconds, if the two overlap."""
    t = t + (epoch_ns - log.epoch_ns) / 1e9
    if np.count_nonzero((t > log.t[0]) & (t < log.t[-1])) < 2:
        ours, theirs = (log.epoch_ns / 1e9 + x[[0, -1]] for x in (log.t, t))
        raise UndriftError(
            f"the clocks do not overlap: the IMU's runs from {ours[0]:.1f} to {ours[1]:.1f} s, and "
            f"that of {name} from {theirs[0]:.1f} to {theirs[1]:.1f} s. Give {cure} in "
            "recording.toml."
        )
    return t
