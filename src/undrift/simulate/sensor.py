"""One simulated unit, and what it reads."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import signal

from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import compiled
from undrift.core.logs import ImuLog
from undrift.core.model.sensor import SensorModel
from undrift.simulate import noise

ROOM = 25.0
"""°C at which thermal errors are zero."""

_HYSTERESIS_WIDTH = 2.0  # °C
_VIBRATION = 3.0  # Hz: what changes faster is vibration
_MOST_JITTER = 0.45  # steps at most, so that the stamps stay in order
_WIDEST_BAND = 0.45  # of the sample rate: a filter that is wider is left out


def _zeros() -> Floats:
    return np.zeros(6)


@dataclass(frozen=True, eq=False)
class Sensor:
    """A `SensorModel`, and the errors that it cannot hold, as six-vectors in SI. Zero is off."""

    model: SensorModel = field(default_factory=SensorModel)
    turn_on: Floats = field(default_factory=_zeros)
    """One sigma of the bias drawn at each power-up."""
    markov: Floats = field(default_factory=_zeros)
    markov_time: Floats = field(default_factory=lambda: np.ones(6))
    ramp: Floats = field(default_factory=_zeros)
    cubic: Floats = field(default_factory=_zeros)
    asymmetry: Floats = field(default_factory=_zeros)
    thermal_scale: Floats = field(default_factory=_zeros)
    hysteresis: Floats = field(default_factory=_zeros)
    """The bias added while warming, and subtracted while cooling."""
    rectification: Floats = field(default_factory=_zeros)
    bandwidth: Floats = field(default_factory=_zeros)
    resolution: Floats = field(default_factory=_zeros)
    carry: Floats = field(default_factory=_zeros)
    range: Floats = field(default_factory=_zeros)
    jitter: float = 0.0
    dropped: float = 0.0

    def measure(self, truth: ImuLog, rng: np.random.Generator) -> tuple[ImuLog, Ints]:
        """One power-up over evenly spaced samples. Also returns which of them were logged."""
        t, n, step = truth.t, len(truth.t), float(truth.t[1] - truth.t[0])
        temp = np.full(n, ROOM) if truth.temp is None else truth.temp
        x = self.model.distorted(t, truth.samples, temp)
        self._add_systematic_errors(x, truth, temp)
        x += rng.normal(0, self.turn_on)
        if terms := self.model.noise:
            if terms.density.any():
                x += noise.white(terms.density, n, step, rng)
            if terms.instability.any():
                x += noise.flicker(terms.instability, n, rng)
            if terms.walk.any():
                x += noise.random_walk(terms.walk, n, step, rng)
        if self.markov.any():
            x += noise.gauss_markov(self.markov, self.markov_time, n, step, rng)
        self._digitise(x, step)

        kept = np.arange(n)
        if self.jitter:
            t = t + np.clip(
                rng.normal(0, self.jitter, n), -_MOST_JITTER * step, _MOST_JITTER * step
            )
        if not self.dropped:
            return replace(truth, t=t, gyro=x[:, :3], accel=x[:, 3:]), kept
        kept = kept[(rng.random(n) >= self.dropped) | (kept == 0) | (kept == n - 1)]
        logged = None if truth.temp is None else temp[kept]
        return ImuLog(t[kept], x[kept, :3], x[kept, 3:], logged, truth.epoch_ns), kept

    def _add_systematic_errors(self, x: Floats, truth: ImuLog, temp: Floats) -> None:
        """Add the errors that follow the signal, temperature and time."""
        if self.cubic.any() or self.asymmetry.any() or self.thermal_scale.any():
            s = truth.samples
            x += s * (self.cubic * s * s + self.thermal_scale * (temp - ROOM)[:, None])
            x += self.asymmetry * np.abs(s)
        if self.hysteresis.any():
            x += loop_state(temp, _HYSTERESIS_WIDTH)[:, None] * self.hysteresis
        if self.rectification.any():
            rate = 1 / (truth.t[1] - truth.t[0])
            sections = signal.butter(
                1, min(_VIBRATION, rate / 20), "highpass", fs=rate, output="sos"
            )
            vibration = signal.sosfilt(sections, truth.accel - truth.accel[0], axis=0)
            x += np.outer(np.einsum("ij,ij->i", vibration, vibration), self.rectification)
        if self.ramp.any():
            x += np.outer(truth.t - truth.t[0], self.ramp)

    def _digitise(self, x: Floats, step: float) -> None:
        """Filter, round and clip. A second-order Butterworth delays by 0.225 / bandwidth."""
        for j in np.flatnonzero((self.bandwidth > 0) & (self.bandwidth < _WIDEST_BAND / step)):
            sections = signal.butter(2, self.bandwidth[j], fs=1 / step, output="sos")
            x[:, j] = x[0, j] + signal.sosfilt(sections, x[:, j] - x[0, j])
        _round_and_clip(x, self.resolution, self.carry, self.range)


@compiled
def _round_and_clip(x: Floats, resolution: Floats, carry: Floats, limit: Floats) -> None:
    remainder = np.zeros(6)
    for k in range(len(x)):
        for j in range(6):
            if resolution[j]:
                exact = x[k, j] + remainder[j]
                x[k, j] = np.rint(exact / resolution[j]) * resolution[j]
                remainder[j] = carry[j] * (exact - x[k, j])
            if limit[j]:
                x[k, j] = min(max(x[k, j], -limit[j]), limit[j])


@compiled
def loop_state(temp: Floats, width: float) -> Floats:
    """From -1 after cooling to +1 after warming, however slowly: Dahl's model of hysteresis."""
    state = np.zeros(len(temp))
    for k in range(1, len(temp)):
        change = temp[k] - temp[k - 1]
        state[k] = state[k - 1] - (np.sign(change) - state[k - 1]) * np.expm1(-abs(change) / width)
    return state
