"""Put a reference on the IMU's clock, and refuse one that does not describe this IMU's motion."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError, about
from undrift.core.recording.logs import ImuLog, Inference, Recording, Trajectory
from undrift.core.rotations import best_rotation
from undrift.core.series import integral, interpolate, nearest

SEARCH = 2.0  # s either way
SHORTEST_OVERLAP = 5.0  # s
LARGEST_ANGLE = np.radians(15)  # between axes that are meant to be the same


def align(recording: Recording) -> Recording:
    """The recording with its reference on the IMU's clock, z up, and cut to the log's span."""
    log, reference = recording.imu, recording.reference
    if reference is None:
        return recording
    with about(recording.name):
        t = reference.t + (reference.epoch_ns - log.epoch_ns) / 1e9
        _check_overlap(log, t)
        if (step := np.median(np.diff(t))) > 1.1:
            raise UndriftError(
                f"the reference has a pose every {step:.3g} s, and needs one a second"
            )
        reference = replace(reference, t=t, epoch_ns=log.epoch_ns)
        offset = clock_offset(log, reference)
        reference = replace(reference, t=t + (offset or 0.0)).between(log.t[0], log.t[-1])
        reference, up = _upright(log, reference)
    notes: list[str] = [
        "too little rotation to find the reference's clock offset; its stamps are used as they are"
        if offset is None
        else Inference(f"clock offset: {offset * 1e3:+.2f} ms added to the reference's stamps")
    ]
    if up != "+z":
        notes.append(Inference(f"the reference's world has {up} up; turned to z up"))
    if len(gaps := reference.gaps):
        notes.append(f"gaps in the reference masked: {len(gaps)}, {gaps.sum():.1f} s in all")
    return replace(recording, reference=reference, notes=(*recording.notes, *notes))


def _check_overlap(log: ImuLog, t: Floats) -> None:
    inside = t[(t >= log.t[0]) & (t <= log.t[-1])]
    if len(inside) >= 10 and np.ptp(inside) >= SHORTEST_OVERLAP:
        return
    epoch = log.epoch_ns / 1e9
    raise UndriftError(
        f"the reference does not overlap the log by {SHORTEST_OVERLAP:g} s and 10 poses: the log "
        f"runs from {epoch + log.t[0]:.1f} to {epoch + log.t[-1]:.1f} s, the reference from "
        f"{epoch + t[0]:.1f} to {epoch + t[-1]:.1f} s. If their clocks differ, give "
        f"reference_offset in recording.toml, to within {SEARCH:g} s."
    )


class _Rates:
    """The reference's mean rates over short spans, and the gyro's over the same spans, shifted."""

    def __init__(self, log: ImuLog, reference: Trajectory) -> None:
        t = reference.t
        step = float(np.median(np.diff(t)))
        hop = max(1, round(max(0.1, log.step) / step))
        margin = min(SEARCH, log.duration / 8)
        a = np.arange(len(t) - hop)
        a = a[
            (t[a + hop] - t[a] < 1.5 * hop * step)
            & (t[a] > log.t[0] + margin)
            & (t[a + hop] < log.t[-1] - margin)
        ]
        a = a[:: len(a) // 5000 + 1]
        self._log, self._angle = log, integral(log.t, log.gyro)
        self._start, self._stop = t[a], t[a + hop]
        turn = (reference.R_wb[a].inv() * reference.R_wb[a + hop]).as_rotvec()
        self.reference: Floats = turn / (self._stop - self._start)[:, None]

    def gyro(self, offset: float) -> Floats:
        a, b = (
            interpolate(t + offset, self._log.t, self._angle) for t in (self._start, self._stop)
        )
        return (b - a) / (self._stop - self._start)[:, None]

    def explained(self, offset: float) -> Floats:
        """The reference's rates as far as an affine map of the gyro's gives them."""
        x = np.column_stack([self.gyro(offset), np.ones(len(self._start))])
        weight = np.ones((len(x), 1))
        for _ in range(3):  # motion capture has spikes
            fitted = x @ np.linalg.lstsq(x * weight, self.reference * weight)[0]
            miss = np.linalg.norm(fitted - self.reference, axis=1, keepdims=True) + 1e-12
            weight = 1 / np.hypot(1, miss / (2 * np.median(miss)))
        return fitted

    def miss(self, offset: float) -> float:
        return float(np.linalg.norm(self.explained(offset) - self.reference, axis=1).mean())


def _swing(rates: Floats) -> float:
    return float(np.linalg.norm(rates - np.median(rates, axis=0), axis=1).mean())


def clock_offset(log: ImuLog, reference: Trajectory) -> float | None:
    """Seconds to add to the reference's stamps, or None if too little turns to tell.

    It is the shift at which an affine map of the gyro best gives the reference's rate, so
    the gyro's own scale and bias do not disturb it.
    """
    rates = _Rates(log, reference)
    if len(rates.reference) < 10 or (
        _swing(rates.gyro(0)) < 0.01 and _swing(rates.reference) < 0.1
    ):
        return None
    shifts = np.linspace(-SEARCH, SEARCH, 101)
    # Where periodic motion fits at several shifts, the smallest is the likeliest.
    misses = np.array([rates.miss(shift) for shift in shifts]) * (1 + 0.05 * np.abs(shifts))
    best, step = shifts[np.argmin(misses)], shifts[1] - shifts[0]
    offset = float(minimize_scalar(rates.miss, bounds=(best - step, best + step)).x)

    gyro, explained = rates.gyro(offset), rates.explained(offset)
    if rates.miss(offset) > 0.5 * _swing(rates.reference) or abs(offset) > SEARCH:
        if _swing(gyro) < 0.05 and _swing(rates.reference) < 0.1:
            return None
        raise UndriftError(
            f"the reference's rotation does not match the gyro's at any clock offset within "
            f"{SEARCH:g} s. Check that both are of the same run, the log's rate and time unit "
            f"(it lasts {log.duration:.0f} s, the reference {np.ptp(reference.t):.0f} s), the "
            "order of the quaternion, and reference_offset in recording.toml."
        )
    _check_axes(gyro - gyro.mean(axis=0), explained - explained.mean(axis=0))
    return offset


def _check_axes(gyro: Floats, reference: Floats) -> None:
    gain = float(np.linalg.norm(gyro) / np.linalg.norm(reference))
    if not 0.75 < gain < 1.33:
        cause = "the sensor's range setting"
        if gain > 30 or gain < 1 / 30:
            cause = "degrees against radians"
        raise UndriftError(
            f"the gyro reads {gain:.3g} times the reference's rate. Check --gyro-unit: {cause}?"
        )
    cosine = np.sum(gyro * reference) / (np.linalg.norm(gyro) * np.linalg.norm(reference))
    if cosine < np.cos(LARGEST_ANGLE):
        turn = best_rotation(reference, gyro)
        fitted = np.sum(turn.apply(gyro) * reference) / gain / np.sum(reference**2)
        if fitted < np.cos(LARGEST_ANGLE):
            raise UndriftError(
                "no rotation takes the gyro's axes to the reference's: an axis is dead, has the "
                "wrong sign or is out of order. Check the columns."
            )
        raise UndriftError(
            f"the reference's body axes are turned {np.degrees(turn.magnitude()):.0f}° from the "
            "IMU's. Put this in recording.toml, the same for every recording of this rig: "
            f"reference_rotation = {np.round(turn.as_quat(True, scalar_first=True), 4).tolist()}"
        )


def _upright(log: ImuLog, reference: Trajectory) -> tuple[Trajectory, str]:
    """Turn a world that has some other axis up. Specific force points up on average."""
    force = reference.R_wb.apply(log.accel[nearest(log.t, reference.t)]).mean(axis=0)
    axis = int(np.argmax(np.abs(force)))
    if abs(force[axis]) < np.cos(LARGEST_ANGLE) * np.linalg.norm(force):
        raise UndriftError(
            f"gravity lies along no axis of the reference's world: the mean specific force there "
            f"is {np.round(force, 1).tolist()} m/s². The reference must be level, with "
            "quaternions that take body to world."
        )
    sign = np.sign(force[axis])
    turn = Rotation.align_vectors([0, 0, 1], sign * np.eye(3)[axis])[0]
    return reference.turned(turn), "+-"[int(sign < 0)] + "xyz"[axis]
