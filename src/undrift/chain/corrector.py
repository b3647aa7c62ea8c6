"""The correction chain, for a whole log, a chunk or one sample, with the same result."""

import hashlib
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from undrift.chain import pipeline
from undrift.chain.monitors import clock, health, mismatch
from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import kernel
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import STAGES, Calibration
from undrift.core.model.sensor import require_temperature

_BAD_SHAPE = "each sample needs a time, three rates and three specific forces"
_BAD_TIME = "time must be finite, and increase at every sample"
_NO_MAG = np.zeros((0, 3))
as_status = cache(Status)


@dataclass(eq=False, slots=True)
class Sample:
    """One step's result. Its arrays are cut out only when they are read, which is quicker."""

    _row: Floats
    status: Status

    @property
    def gyro(self) -> Floats:
        """(3,) rad/s."""
        return self._row[0, :3]

    @property
    def accel(self) -> Floats:
        """(3,) m/s²."""
        return self._row[0, 3:6]


@kernel
def stamp(t: float) -> int:
    """In nanoseconds; out of the clock's range if it is not a time."""
    return math.floor(t * 1e9 + 0.5) if abs(t) * 1e9 < clock.LARGEST_NS else clock.LARGEST_NS + 1


@kernel
def _run(
    states: Any,
    parameters: Any,
    trial: Any,
    t: Floats,
    gyro: Floats,
    accel: Floats,
    temp: Floats,
    mag: Floats,
    out: Floats,
    status: Ints,
) -> bool:
    """If any stamp is refused, only a `trial` copy of the clock has changed.

    Columns of `out` past the sixth get the attitude, and the force then loses the tracker's bias.
    `mag` may have no rows.
    """
    s, p = states[0], parameters[0]
    trial[0] = s.clock
    for k in range(len(t)):
        if not clock.advance(trial[0], p.clock, stamp(t[k])):
            return False
    for k in range(len(t)):
        for j in range(3):
            out[k, j], out[k, 3 + j] = gyro[k, j], accel[k, j]
        status[k] = pipeline.step(s, p, stamp(t[k]), out[k], temp[k])
        for j in range(6):
            out[k, j] = s.output[j]
        if len(mag):
            pipeline.sense_field(s, p, mag[k])
        if out.shape[1] > 6:
            status[k] |= pipeline.attitude(s, p, out[k, 6:])
            for j in range(3):
                out[k, 3 + j] -= s.tracker.filter.accel_bias[j]
    return True


@kernel
def _reset(states: Any, parameters: Any) -> None:
    pipeline.reset(states[0], parameters[0])


def power_up(p: pipeline.Parameters) -> pipeline.State:
    state = pipeline.State()
    _reset(state.array, p.array)
    return state


@kernel
def _observe(states: Any, innovation: Floats) -> None:
    pipeline.observe(states[0], innovation, len(innovation))


@cache
def _compiled_run() -> Any:
    """One compilation for arrays of any layout, which is called without checking their types."""
    records = [x.array_type() for x in (pipeline.State, pipeline.Parameters, clock.ClockState)]
    array: Any = types.Array
    inputs = [array(types.float64, ndim, "A", readonly=True) for ndim in (1, 2, 2, 1, 2)]
    outputs = array(types.float64, 2, "C"), array(types.int64, 1, "C")
    dispatcher: Any = _run
    return dispatcher.compile((*records, *inputs, *outputs))


class Chain:
    """The state of one stream, from power-up on."""

    def __init__(
        self,
        calibration: Calibration,
        stages: Iterable[str],
        guard: bool,
        check_s: float,
        attitude: bool,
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
        self._calibration = calibration
        self._settings = sorted(stages), guard, float(check_s), attitude
        self._needs_temperature = calibration.temperatures is not None
        self._parameters = pipeline.configure(calibration, *self._settings)
        self._state, self._trial = power_up(self._parameters), clock.ClockState()
        self._records = self._state.array, self._parameters.array, self._trial.array
        self._one = np.zeros(1), np.zeros((1, 3)), np.zeros((1, 3)), np.zeros(1)
        self._one_mag = np.zeros((1, 3))
        self._one_status = np.zeros(1, np.int64)

    def _step(
        self,
        t: float,
        gyro: ArrayLike,
        accel: ArrayLike,
        temp: float | None,
        mag: ArrayLike | None,
        width: int,
    ) -> tuple[Floats, int]:
        times, rates, forces, temps = self._one
        if self._needs_temperature:
            temps[0] = require_temperature(temp)  # type: ignore[arg-type]
        try:
            if len(gyro) != 3 or len(accel) != 3:  # type: ignore[arg-type]
                raise UndriftError(_BAD_SHAPE)
            times[0], rates[0], forces[0] = t, gyro, accel
            if mag is not None:
                self._one_mag[0] = mag
        except (TypeError, ValueError):
            raise UndriftError(_BAD_SHAPE) from None
        out, field = np.empty((1, width)), _NO_MAG if mag is None else self._one_mag
        if not _compiled_run()(*self._records, *self._one, field, out, self._one_status):
            self._state.array["clock"] = self._trial.array  # which remembers the refused stamp
            raise UndriftError(_BAD_TIME)
        return out, self._one_status.item()

    def _run(
        self,
        t: ArrayLike,
        gyro: ArrayLike,
        accel: ArrayLike,
        temp: ArrayLike | None,
        mag: ArrayLike | None,
        width: int,
    ) -> tuple[Floats, Ints]:
        t, gyro, accel = np.asarray(t, float), np.asarray(gyro, float), np.asarray(accel, float)
        if self._needs_temperature:
            temp = require_temperature(None if temp is None else np.asarray(temp, float))
        else:
            temp = t  # which is not read
        n = t.size
        if (t.shape, gyro.shape, accel.shape, temp.shape) != ((n,), (n, 3), (n, 3), (n,)):
            raise UndriftError(_BAD_SHAPE)
        field = _NO_MAG if mag is None else np.asarray(mag, float)
        if mag is not None and field.shape != (n, 3):
            raise UndriftError("the magnetometer needs three numbers, or NaN, for each sample")
        out, status = np.empty((n, width)), np.empty(n, np.int64)
        if not _compiled_run()(*self._records, t, gyro, accel, temp, field, out, status):
            raise UndriftError(_BAD_TIME)
        return out, status

    @property
    def health(self) -> Literal["healthy", "unverified", "stale"]:
        if self._state.status & (Status.STALE | Status.MISMATCH):
            return "stale"
        return "healthy" if self._state.status & Status.HEALTHY else "unverified"

    @property
    def gyro_bias(self) -> Floats:
        """(3,) rad/s: the tracker's estimate of what the stages before it leave."""
        return self._state.tracker.filter.gyro_bias.copy()

    @property
    def mismatch(self) -> str | None:
        """Why the stream so far is not what the calibration is for, if it shows that."""
        return mismatch.cause(self._state.mismatch)

    def observe(self, innovation: ArrayLike) -> None:
        """Give the health monitor a filter's innovation: up to six numbers, each in its sigmas."""
        innovation = np.array(innovation, float, ndmin=1)
        if innovation.ndim > 1 or len(innovation) > health.WIDTH:
            raise UndriftError(f"an innovation has up to {health.WIDTH} numbers")
        _observe(self._state.array, innovation)

    def save(self) -> bytes:
        """The whole state, for `restore` in this release of undrift."""
        return self._digest(state := zlib.compress(self._state.array.view(np.uint8), 1)) + state

    def restore(self, saved: bytes) -> None:
        if saved[:32] != self._digest(saved[32:]):
            raise UndriftError(
                "the saved state is damaged, or of another calibration or other settings"
            )
        self._state.array.view(np.uint8)[:] = np.frombuffer(zlib.decompress(saved[32:]), np.uint8)

    def reset(self) -> None:
        """As at power-up."""
        self._state.array.view(np.uint8)[:] = 0
        _reset(self._state.array, self._parameters.array)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._calibration, *self._settings, self.save()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *settings, saved = state
        Chain.__init__(self, *settings)
        self.restore(saved)

    @cached_property
    def _identity(self) -> bytes:
        about = f"{self._calibration.model_dump_json()}{self._settings}{pipeline.State.dtype}"
        return hashlib.sha256(about.encode()).digest()

    def _digest(self, state: bytes) -> bytes:
        return hashlib.sha256(self._identity + state).digest()


class Corrector(Chain):
    """Corrects one stream, from power-up on."""

    def __init__(
        self,
        calibration: Calibration,
        stages: Iterable[str] = STAGES,
        *,
        guard: bool = True,
        check_s: float = health.PERIOD,
    ) -> None:
        super().__init__(calibration.used_for("apply"), stages, guard, check_s, attitude=False)

    def step(
        self, t: float, gyro: ArrayLike, accel: ArrayLike, temp: float | None = None
    ) -> Sample:
        """Correct one sample: seconds, rad/s, m/s² and °C.

        One that is out of order is refused. If the next follows on from it, the clock was reset,
        and the stream goes on.
        """
        out, status = self._step(t, gyro, accel, temp, None, 6)
        return Sample(out, as_status(status))

    def run(
        self, t: ArrayLike, gyro: ArrayLike, accel: ArrayLike, temp: ArrayLike | None = None
    ) -> tuple[Floats, Ints]:
        """Correct the next n samples. Returns (n, 6) samples and (n,) `Status` bits.

        A refusal leaves the state as it was, so the stream can go on with the next sample.
        """
        return self._run(t, gyro, accel, temp, None, 6)
