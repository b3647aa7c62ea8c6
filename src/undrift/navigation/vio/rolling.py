"""The non-holonomic constraint, for the window. Vision shows whether the vehicle has wheels and
which way they roll, and the constraint then holds the velocity to that line while vision is lost.
"""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.recording.vehicle import Vehicle
from undrift.core.rotations import unit
from undrift.navigation.filter.kalman.monitors import CRUISING
from undrift.navigation.validity import Validity, fail, weigh

AXLE = 1.0  # m: the usual distance to the axle that does not steer, about which the body swings
MEMORY_S = 10.0  # of the forward direction
SLIP_S = 1.0  # for which a slip lasts
_FREE = 1e6  # (m/s)², along the line


class Rolling:
    def __init__(self, vehicle: Vehicle) -> None:
        self._sigma, self._travel = vehicle.slip_sigma, np.zeros(3)
        self._validity = Validity().array[0]
        fail(self._validity)

    @property
    def holds(self) -> bool:
        return not self._validity["suspended"]

    def observe(self, velocity: Floats, rate: Floats, seconds: float) -> None:
        """What vision gives, in the body's axes. A multirotor can creep along a line too."""
        if np.linalg.norm(velocity) > CRUISING:
            if self._travel.any():
                self._weigh(velocity, np.zeros((3, 3)), rate, seconds)
            travel = velocity * np.copysign(seconds, velocity @ self._travel)
            self._travel += travel - seconds / MEMORY_S * self._travel

    def measure(
        self, velocity: Floats, covariance: Floats, rate: Floats, seconds: float
    ) -> Floats | None:
        """The covariance of a reading of zero velocity, unless the predicted one belies that."""
        if not self.holds:
            return None
        variance, forward = self._weigh(velocity, covariance, rate, seconds), unit(self._travel)
        across = variance * max(SLIP_S / seconds, 1) * np.eye(3)
        return across + _FREE * np.outer(forward, forward) if self.holds else None

    def _weigh(self, velocity: Floats, covariance: Floats, rate: Floats, seconds: float) -> float:
        """Gives the variance of the slip."""
        across = np.linalg.svd(self._travel[None])[2][1:]
        variance = float(self._sigma**2 + AXLE**2 * rate @ rate)
        variances = variance + np.diag(across @ covariance @ across.T)
        speed = float(np.linalg.norm(velocity))
        weigh(self._validity, across @ velocity, variances, speed, seconds)
        return variance
