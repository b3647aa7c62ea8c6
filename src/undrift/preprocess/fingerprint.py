"""Recognise samples that were seen before, even renamed, cut or saved again."""

import hashlib
from collections.abc import Sequence

import numpy as np

from undrift.core.arrays import Ints
from undrift.core.logs import ImuLog

RUN = 8  # samples to a hash: enough that a coarsely quantised rest does not repeat by chance
SKETCH = 128


def sha256(log: ImuLog) -> str:
    return hashlib.sha256(log.samples.astype("<f8", copy=False).data).hexdigest()


def _hashes(log: ImuLog) -> Ints:
    """A 48-bit hash of each run of samples that is not constant, to 1e-4 rad/s and m/s²."""
    mix = np.uint64(0x9E3779B97F4A7C15)
    row = np.zeros(len(log.t), np.uint64)
    for x in log.channels:
        row = (row + np.round(x * 1e4).astype(np.int64).view(np.uint64)) * mix
    n = max(0, len(row) - RUN + 1)
    run = np.zeros(n, np.uint64)
    for k in range(RUN):
        run = ((run ^ (run >> np.uint64(29))) + row[k : k + n]) * mix
    return (run[row[:n] != row[RUN - 1 :]] >> np.uint64(16)).astype(np.int64)


def sketch(log: ImuLog) -> tuple[int, ...]:
    """The smallest hashes: a random sample of the log that every copy draws alike."""
    hashes = np.sort(_hashes(log))
    return tuple(hashes[np.diff(hashes, prepend=-1) > 0][:SKETCH].tolist())


def shares(log: ImuLog, sketches: Sequence[Sequence[int]]) -> list[float]:
    """For each sketched log, about what share of it this log contains."""
    hashes = _hashes(log)
    hashes = hashes[hashes <= max((max(other, default=0) for other in sketches), default=0)]
    return [float(np.isin(other, hashes).mean()) if other else 0.0 for other in sketches]
