"""The correction chain, for a whole log, a chunk or one sample, with the same result."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats, Ints
from undrift.core.calibration import STAGES, Calibration
from undrift.core.errors import UndriftError
from undrift.core.network import TEMPERATURE, Signals
from undrift.core.sensor import require_temperature
from undrift.core.series import Blocks, Lags
from undrift.runtime.level import LevelTracker
from undrift.runtime.network import NetworkRunner
from undrift.runtime.rest import RestTracker


class Status(IntFlag):
    """What was special about a sample. Zero is nothing."""

    AT_REST = 1
    """The rest stage is measuring the gyro's bias."""
    TEMPERATURE_CLAMPED = 2
    """The temperature is outside the fitted range, and the nearest end of it was used."""


@dataclass(frozen=True, eq=False)
class Sample:
    gyro: Floats
    accel: Floats
    status: Status


class Corrector:
    """Corrects one stream, from power-up on. Make a new one for each log.

    The network and the rest stage advance when a block of samples closes, and their output
    holds through the next block. The rest stage tracks only the bias that the network leaves,
    so that no error is removed twice.
    """

    def __init__(self, calibration: Calibration, stages: Iterable[str] = STAGES) -> None:
        stages = tuple(stages)
        if "classical" not in stages or not set(stages) <= set(STAGES):
            raise UndriftError(
                f"the stages must be classical, with or without rest and network, "
                f"not {','.join(stages)!r}"
            )
        self._model = model = calibration.model
        self._thermal_lags = Lags(model.thermal.lags) if model.thermal else None
        # The rest stage would take the Earth's rate for bias.
        resting = "rest" in stages and not calibration.sees_earth
        self._rest = RestTracker(calibration.rest, calibration.block_s) if resting else None
        levelling = self._rest and calibration.rest.levelling
        self._level = LevelTracker(calibration.rest) if levelling else None

        network = calibration.network if "network" in stages else None
        self._network = network and NetworkRunner(network)
        self._signals = Signals(network.inputs.lags) if network else None
        self._needs_temperature = bool(model.thermal or (network and network.thermal))
        self._blocks = Blocks(calibration.block_s, len(network.inputs.scale) if network else 6)

        self._range = (-np.inf, np.inf)
        if model.thermal:
            self._range = (model.thermal.low, model.thermal.high)
        elif network and network.thermal:
            self._range = (network.inputs.low[TEMPERATURE], network.inputs.high[TEMPERATURE])

        self._t = -np.inf
        self._error = np.zeros((1, 6))
        self._at_rest = np.zeros(1, dtype=bool)

    def step(
        self, t: float, gyro: ArrayLike, accel: ArrayLike, temp: float | None = None
    ) -> Sample:
        """Correct one sample: seconds, rad/s, m/s² and °C."""
        samples, status = self.run(
            [t], np.array([gyro]), np.array([accel]), None if temp is None else [temp]
        )
        return Sample(samples[0, :3], samples[0, 3:], Status(int(status[0])))

    def run(
        self, t: ArrayLike, gyro: ArrayLike, accel: ArrayLike, temp: ArrayLike | None = None
    ) -> tuple[Floats, Ints]:
        """Correct the next n samples. Returns (n, 6) samples and (n,) `Status` bits.

        A refusal leaves the state as it was, so the stream can go on with the next sample.
        """
        t, samples, temp = self._checked(t, gyro, accel, temp)
        if not len(t):
            return samples, np.zeros(0, dtype=np.int64)
        corrected = self._model.corrected(t, samples, temp, self._thermal_lags)

        watched = self._signals(t, corrected, temp) if self._signals else corrected
        means, starts, closed = self._blocks(t, watched)
        errors, at_rest, variance = self._error, self._at_rest, np.empty((0, 3))
        if len(means):
            error = self._network(means) if self._network else np.zeros((len(means), 6))
            still = np.zeros(len(means), dtype=bool)
            if self._rest:
                bias, variance, still = self._rest(starts, means[:, :6] - error)
                error[:, :3] += bias
            errors, at_rest = np.vstack([errors, error]), np.append(at_rest, still)
        self._t, self._error, self._at_rest = t[-1], errors[-1:], at_rest[-1:]
        corrected = corrected - errors[closed]
        if self._level:
            corrected[:, :3] -= self._level(t, corrected, closed, at_rest, variance)

        status = at_rest[closed] * int(Status.AT_REST)
        if temp is not None:
            outside = (temp < self._range[0]) | (temp > self._range[1])
            status += outside * int(Status.TEMPERATURE_CLAMPED)
        return corrected, status

    def _checked(
        self, t: ArrayLike, gyro: ArrayLike, accel: ArrayLike, temp: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats | None]:
        t, gyro, accel = np.array(t, float), np.asarray(gyro, float), np.asarray(accel, float)
        temp = None if temp is None else np.array(temp, float)
        if self._needs_temperature:
            require_temperature(temp)
        n = t.size
        if (t.shape, gyro.shape, accel.shape, np.shape(t if temp is None else temp)) != (
            (n,), (n, 3), (n, 3), (n,),
        ):  # fmt: skip
            raise UndriftError("each sample needs a time, three rates and three specific forces")
        samples = np.hstack([gyro, accel])
        if not all(np.isfinite(x).all() for x in (t, samples, temp) if x is not None):
            raise UndriftError("samples must be finite")
        if n and (t[0] <= self._t or (t[1:] <= t[:-1]).any()):
            raise UndriftError("time must increase at every sample")
        return t, samples, temp
