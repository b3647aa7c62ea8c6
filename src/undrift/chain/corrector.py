"""The correction chain, for a whole log, a chunk or one sample, with the same result."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from undrift.chain import health
from undrift.chain.block_stages import BlockStages
from undrift.chain.guard import Fader
from undrift.chain.level import LevelTracker
from undrift.chain.screen import Screen
from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import STAGES, Calibration
from undrift.core.model.sensor import require_temperature
from undrift.core.series import Lags


@dataclass(frozen=True, eq=False)
class Sample:
    gyro: Floats
    accel: Floats
    status: Status


class Corrector:
    """Corrects one stream, from power-up on.

    The guard blends the chain that has the network with the one that has not, so that falling
    back gives what the stages before the network would have given.
    """

    def __init__(
        self,
        calibration: Calibration,
        stages: Iterable[str] = STAGES,
        *,
        guard: bool = True,
        check_s: float = health.PERIOD,
    ) -> None:
        stages = tuple(stages)
        if "classical" not in stages or not set(stages) <= set(STAGES):
            raise UndriftError(
                f"the stages must be classical, with or without rest and network, "
                f"not {','.join(stages)!r}"
            )
        if not 1 <= check_s < 1e9:
            raise UndriftError("the health check's period must be a second or more")
        if "network" not in stages:
            calibration = calibration.but(network=None)
        self._calibration, self._settings = calibration, (sorted(stages), guard, float(check_s))
        model, network, period = calibration.model, calibration.network, calibration.block_s
        # The rest stage would take the Earth's rate for bias.
        resting = "rest" in stages and calibration.rest.enabled and not calibration.sees_earth

        self._screen = Screen(calibration)
        self._lags = Lags(model.thermal.lags if model.thermal else np.zeros(0))
        self._blocks = BlockStages(calibration, resting, guard, check_s)
        self._fader = Fader(period) if network and guard else None
        self._level = (
            LevelTracker(calibration.rest) if resting and calibration.rest.levelling else None
        )
        self._t, self._output, self._status = (
            np.array([-np.inf]),
            np.zeros(6),
            np.zeros(2, np.int64),
        )
        parts = self._screen, self._lags, self._blocks, self._fader, self._level
        self._state = [self._t, self._output, self._status]
        self._state += [x for part in parts if part for x in part.state]
        self._power_up = self._bytes()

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
        valid, status = self._screen(samples, temp)
        if len(t) and valid.all():
            corrected = self._correct(t, samples, temp, status, 0)
            self._t[:] = t[-1]
            return corrected, status

        # An invalid sample repeats the last output, and is a fault of the next valid one.
        rows, own = np.flatnonzero(valid), status[valid]
        after_invalid = np.diff(rows, prepend=-1) > 1
        outputs, before = self._output[None].copy(), self._status[:1].copy()
        if len(rows):
            corrected = self._correct(t[rows], samples[rows], temp[rows], own, after_invalid)
            outputs = np.vstack([outputs, corrected])
        if len(t):
            self._t[:], self._status[1] = t[-1], not valid[-1]
        last = np.cumsum(valid)
        return outputs[last], np.append(before, own)[last] | ~valid * int(Status.INVALID)

    def _correct(
        self, t: Floats, samples: Floats, temp: Floats, status: Ints, after_invalid: ArrayLike
    ) -> Floats:
        """Of valid samples, to whose status it adds in place."""
        corrected = self._calibration.model.corrected(t, samples, temp, self._lags)
        blocks, closed = self._blocks(t, corrected, temp)
        status |= blocks.status[closed]
        low, high = self._calibration.temperatures or (-np.inf, np.inf)
        status |= ((temp < low) | (temp > high)) * int(Status.TEMPERATURE_CLAMPED)

        corrected -= blocks.error[closed]
        if self._fader:
            faults = status | np.multiply(after_invalid, int(Status.INVALID))
            faults[0] |= self._status[1] * int(Status.INVALID)
            weight = self._fader(t, faults)
            status |= faults & ~int(Status.INVALID)
            corrected += (1 - weight[:, None]) * (blocks.error - blocks.fallback)[closed]
        if self._level:
            at_rest = blocks.status & Status.AT_REST > 0
            corrected[:, :3] -= self._level(t, corrected, closed, at_rest, blocks.variance)
        self._output[:], self._status[:] = corrected[-1], (status[-1], 0)
        return corrected

    def _checked(
        self, t: ArrayLike, gyro: ArrayLike, accel: ArrayLike, temp: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats]:
        t, gyro, accel = np.array(t, float), np.asarray(gyro, float), np.asarray(accel, float)
        needed = self._calibration.temperatures is not None
        temp = np.zeros(t.shape) if not needed else None if temp is None else np.array(temp, float)
        temp = require_temperature(temp)
        n = t.size
        if (t.shape, gyro.shape, accel.shape, temp.shape) != ((n,), (n, 3), (n, 3), (n,)):
            raise UndriftError("each sample needs a time, three rates and three specific forces")
        if n and not (self._t[0] < t[0] <= t[-1] < np.inf and (t[1:] > t[:-1]).all()):
            raise UndriftError("time must be finite, and increase at every sample")
        return t, np.hstack([gyro, accel]), temp

    @property
    def health(self) -> Literal["healthy", "unverified", "stale"]:
        status = int(self._status[0])
        if status & Status.STALE:
            return "stale"
        return "healthy" if status & Status.HEALTHY else "unverified"

    def observe(self, innovation: ArrayLike) -> None:
        """Give the health monitor a filter's innovation: up to six numbers, each in its sigmas."""
        innovation = np.atleast_1d(np.asarray(innovation, float))
        if innovation.ndim > 1 or len(innovation) > health.WIDTH:
            raise UndriftError(f"an innovation has up to {health.WIDTH} numbers")
        if (np.abs(innovation) < 1e6).all():
            self._blocks.monitor.observe(innovation)

    def save(self) -> bytes:
        """The whole state, for `restore` in this release of undrift."""
        return self._seal(state := self._bytes()) + state

    def restore(self, saved: bytes) -> None:
        if saved[:32] != self._seal(saved[32:]):
            raise UndriftError(
                "the saved state is damaged, or of another calibration or other settings"
            )
        self._load(saved[32:])

    def reset(self) -> None:
        """As at power-up."""
        self._load(self._power_up)

    @cached_property
    def _identity(self) -> bytes:
        shapes = [x.shape for x in self._state]
        return hashlib.sha256(
            f"{self._calibration.model_dump_json()}{self._settings}{shapes}".encode()
        ).digest()

    def _seal(self, state: bytes) -> bytes:
        return hashlib.sha256(self._identity + state).digest()

    def _bytes(self) -> bytes:
        return b"".join(x.tobytes() for x in self._state)

    def _load(self, state: bytes) -> None:
        at = 0
        for x in self._state:
            x[...] = np.frombuffer(state, x.dtype, x.size, at).reshape(x.shape)
            at += x.nbytes
