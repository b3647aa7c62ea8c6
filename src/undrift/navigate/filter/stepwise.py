"""The filter one step at a time, for a program that has a loop of its own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats, frozen_array
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.model.sensor import Noise
from undrift.navigate.filter import kalman
from undrift.navigate.filter.engine import GATES
from undrift.navigate.filter.manifold import ATTITUDE, BIAS, ERRORS, SAMPLE, SIZE, VELOCITY
from undrift.navigate.filter.measurements import Measurements
from undrift.navigate.strapdown import State


def packed(state: State, sample: Floats) -> Floats:
    x = np.zeros(SIZE)
    x[:BIAS] = [*state.position, *state.velocity, *state.R_wb.as_quat(scalar_first=True)]
    x[SAMPLE:] = sample
    return x


@dataclass(frozen=True, eq=False)
class Innovation:
    white: Floats
    """In its own sigmas, as `Corrector.observe` takes it."""
    used: bool


class Filter:
    """`covariance` is of the errors in position, velocity, attitude, and the two biases.

    It gates, but leaves it to the caller when to reopen the gate, and what noise to expect.
    """

    def __init__(
        self,
        start: State,
        covariance: ArrayLike,
        noise: Noise,
        earth: Earth | None = None,
        unscented: bool = False,
    ) -> None:
        try:
            self.covariance = frozen_array(covariance, ERRORS, ERRORS).copy()
        except ValueError as error:
            raise UndriftError(f"the covariance {error}") from None
        self._x, self._earth, self._unscented = (
            packed(start, np.zeros(6)),
            earth or Earth(),
            unscented,
        )
        self._noise = np.array([noise.density, noise.walk]) ** 2
        self._last: tuple[float, Floats] | None = None

    @property
    def state(self) -> State:
        x = self._x.copy()
        R_wb = Rotation.from_quat(x[ATTITUDE:BIAS], scalar_first=True)
        return State(R_wb, x[:VELOCITY], x[VELOCITY:ATTITUDE])

    @property
    def bias(self) -> Floats:
        """(6,) what is left in the samples that it is given."""
        return self._x[BIAS:SAMPLE].copy()

    def predict(self, t: float, gyro: ArrayLike, accel: ArrayLike, inflate: float = 1.0) -> None:
        """To the next sample. The first one only sets the time."""
        sample = np.append(gyro, accel).astype(float)
        if sample.shape != (6,) or not np.isfinite([t, *sample]).all():
            raise UndriftError("a sample is a finite time, three rates and three specific forces")
        if self._last is None:
            self._x[SAMPLE:] = sample
        elif t <= self._last[0]:
            raise UndriftError("time must increase at every sample")
        else:
            times, samples = np.array([self._last[0], t], float), np.array([self._last[1], sample])
            east, north, up = map(float, self._earth.rate)
            kalman.predict(
                *(self._x, self.covariance, times, samples, self._noise * inflate**2),
                *((east, north, up), self._earth.place, self._unscented, np.empty((2, BIAS))),
            )
        self._last = t, sample

    def update(self, measurements: Measurements, row: int = 0) -> Innovation:
        """With one reading, which must not be from after the last sample."""
        m, P = measurements, self.covariance
        if self._last is None or m.t[row] > self._last[0] + 1e-9:
            raise UndriftError("predict up to a measurement's time before updating with it")
        lag = self._last[0] - m.t[row] + m.latency
        states = kalman.probes(self._x, P, self._unscented, lag, float(self._earth.gravity))
        found = m.expected(states, m.settings[row])
        white, shared, _, _ = kalman.innovate(P, found, m.z[row], m.covariance[row])
        if used := bool(white @ white < GATES[len(white)]):
            kalman.inject_and_reset(self._x, P, kalman.update(P, white, shared, True))
        return Innovation(white, used)
