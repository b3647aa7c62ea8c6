"""The filter one step at a time, for a program that has a loop of its own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats, frozen_array
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.model.sensor import Noise
from undrift.core.rotations import rotation
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman import bank, engine
from undrift.navigation.filter.kalman.monitors import REOPENED, USED
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.start import packed
from undrift.navigation.filter.tuning import TUNING, Setup
from undrift.navigation.strapdown import State, frame_of


@dataclass(frozen=True, eq=False)
class Innovation:
    white: Floats
    """In its own sigmas, as `Corrector.observe` takes it."""
    used: bool


class Filter:
    """`covariance` is of the errors in position, velocity, attitude, and the two biases.

    It is `fuse`'s engine: it gates, recovers when it has lost its positions, and searches for a
    heading that it does not know. The noise is the caller's to choose.
    """

    def __init__(
        self,
        start: State,
        covariance: ArrayLike,
        noise: Noise,
        earth: Earth | None = None,
        unscented: bool = False,
    ) -> None:
        earth = earth or Earth()
        self._bank = bank.new_bank(packed(start, np.zeros(6)), np.zeros((s.CORE, s.CORE)), 0)
        self.covariance = covariance
        self._setup = Setup(
            *frame_of(earth),
            gravity=float(earth.gravity),
            unscented=unscented,
            adaptive=False,
            splits=True,
            knows_speed=False,
            tuning=TUNING._replace(longest_step_s=np.inf),  # it has no rate to tell a gap by
        )
        self._noise = np.array([[noise.density, noise.walk], np.zeros((2, 6))]) ** 2
        self._series: dict[str, int] = {}
        self._last: tuple[float, Floats] | None = None

    @property
    def state(self) -> State:
        x = self._bank.x[0].copy()
        R_wb = rotation(x[s.ATTITUDE : s.ATTITUDE + 4])
        return State(R_wb, x[: s.VELOCITY], x[s.VELOCITY : s.ATTITUDE])

    @property
    def bias(self) -> Floats:
        """(6,) what is left in the samples that it is given."""
        return self._bank.x[0, s.entries(s.GYRO_BIAS, 6)].copy()

    @property
    def covariance(self) -> Floats:
        """While headings are being tried, a copy that includes the spread between them."""
        return self._bank.P[0] if self._bank.alive[0] == 1 else bank.covariance(self._bank)

    @covariance.setter
    def covariance(self, value: ArrayLike) -> None:
        try:
            self._bank.P[0], self._bank.alive[0] = frozen_array(value, s.CORE, s.CORE), 1
        except ValueError as error:
            raise UndriftError(f"the covariance {error}") from None

    def predict(self, t: float, gyro: ArrayLike, accel: ArrayLike, inflate: float = 1.0) -> None:
        """To the next sample. The first one only sets the time."""
        sample = np.append(gyro, accel).astype(float)
        if sample.shape != (6,) or not np.isfinite([t, *sample]).all():
            raise UndriftError("a sample is a finite time, three rates and three specific forces")
        if self._last is None:
            self._bank.x[0, s.SAMPLE : s.SAMPLE + 6] = sample
        elif t <= self._last[0]:
            raise UndriftError("time must increase at every sample")
        else:
            times, samples = np.array([self._last[0], t], float), np.array([self._last[1], sample])
            bank.predict(self._bank, times, samples, self._noise * inflate**2, self._setup)
        self._last = t, sample

    def update(self, measurements: Measurements, row: int = 0) -> Innovation:
        """With one reading, which must not be from after the last sample. Readings with one name
        are one series."""
        m = measurements
        if self._last is None or m.t[row] > self._last[0] + 1e-9:
            raise UndriftError("predict up to a measurement's time before updating with it")
        if m.name not in self._series:
            self._series[m.name] = len(self._series)
            new = bank.new_aids(1)
            self._bank = self._bank._replace(
                aids=np.hstack([self._bank.aids, new], dtype=new.dtype)
            )
        [event] = m.events(self._series[m.name], np.array([row]))
        event["lag"] += self._last[0] - m.t[row]
        given = engine.evaluate(m, event, self._bank, self._setup)
        bank.correct(self._bank, event, given, None, self._setup)
        return Innovation(event["white"][: event["size"]], event["outcome"] in (USED, REOPENED))
