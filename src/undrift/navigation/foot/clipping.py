"""What a foot's gyro loses where it clips, and how well that is known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undrift.chain.networks.saturation_network import OPEN, OPENS
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.logs import ImuLog
from undrift.core.model.sensor import SMALLEST_RANGE

LOST_RATE = 3.0  # of the limit, a second: one sigma of a clipped rate's mean excess


@dataclass(frozen=True, eq=False)
class Clipping:
    """The spans in which a gyro's axis may be at the end of its range, by the samples so far."""

    raw: ImuLog
    flagged: Mask
    """The samples in which the chain saw readings pile up."""
    restored: bool
    """Whether the saturation network has run, which halves what is lost."""

    @cached_property
    def _limit(self) -> Floats:
        return np.maximum.accumulate(np.abs(self.raw.gyro).max(axis=1))[:, None]

    @cached_property
    def _began(self) -> Ints:
        """(n, 3) the last sample that was short of the limit."""
        near = np.abs(self.raw.gyro) > np.maximum(OPENS * self._limit, SMALLEST_RANGE[0])
        return np.maximum.accumulate(np.where(near, 0, np.arange(len(near))[:, None]), axis=0)

    @cached_property
    def _seconds(self) -> Floats:
        return self.raw.t[:, None] - self.raw.t[self._began]

    @cached_property
    def sigma(self) -> Floats:
        """(n, 3) rad that the present span has lost, which grows as the square of its length."""
        return LOST_RATE / (1 + self.restored) * self._limit * self._seconds**2

    @cached_property
    def excess(self) -> Floats:
        """(n, 3) rad/s that add up to a cubic spline's `s T² / 6`, for the slope s before a span.
        The sensor's low-pass filter flattens the slope at the limit itself."""
        if self.restored:
            return np.zeros_like(self.raw.gyro)
        gyro, limit, k = self.raw.gyro, self._limit, np.maximum(self._began - 2, 0)
        rise = np.take_along_axis(gyro, self._began, 0) - np.take_along_axis(gyro, k, 0)
        slope = rise * np.sign(gyro) / (2 * self.raw.step)
        at_limit = self.flagged[:, None] & (np.abs(gyro).max(axis=1)[:, None] > OPENS * limit)
        seen = np.maximum.accumulate(at_limit * limit) > OPEN * limit
        return np.where(seen, np.sign(gyro) * np.clip(slope * self._seconds / 3, 0, limit), 0.0)
