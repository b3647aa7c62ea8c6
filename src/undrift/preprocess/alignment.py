"""Put a reference on the IMU's clock, and refuse one that does not describe this IMU's motion."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats, frozen, usual_step
from undrift.core.errors import UndriftError, about
from undrift.core.logs import ImuLog, Inference, Trajectory, times_on
from undrift.core.recording.recording import Recording
from undrift.core.rotations import best_rotation, unit
from undrift.core.series import integral, nearest, paced
from undrift.preprocess.gyro_check import Response, is_sound
from undrift.preprocess.matching import SEARCH, SPANS, Angles, Match, match, spread, winsorised

SHORTEST_OVERLAP = 5.0  # s
LARGEST_ANGLE = np.radians(15)  # between axes that are meant to be the same
MOST_POSES = 50_000  # on which gravity and the unit of length are checked
NOISIEST = 0.05  # rad/s over a long span: what about a degree of noise in each pose gives
SLOWEST_STEP = 1.1  # s between poses: one a second, with room for jitter
STEADY = 0.002  # rad/s: a rate that varies less shows no clock offset


def align(recording: Recording) -> Recording:
    """The recording with its reference on the IMU's clock, z up, and cut to the log's span."""
    return align_with_offset(recording)[0]


def align_with_offset(recording: Recording) -> tuple[Recording, float | None]:
    """Also gives the `clock_offset`."""
    log, reference = recording.imu, recording.reference
    if reference is None:
        return recording, None
    with about(recording.name):
        t = times_on(log, reference)
        _check_overlap(log, t)
        if (step := usual_step(t)) > SLOWEST_STEP:
            raise UndriftError(
                f"the reference has a pose every {step:.3g} s, and needs one a second"
            )
        reference = replace(reference, t=frozen(t), epoch_ns=log.epoch_ns)
        offset = clock_offset(log, reference)
        reference = replace(reference, t=frozen(t + (offset or 0.0))).between(log.t[0], log.t[-1])
        some = reference.only(np.s_[:: len(reference.t) // MOST_POSES + 1])
        force = some.R_wb.apply(log.accel[nearest(log.t, some.t)])
        _check_metres(some, force)
        reference, up = upright(reference, force.mean(axis=0))
    notes: list[str] = [
        "too little rotation to find the reference's clock offset; its stamps are used as they are"
        if offset is None
        else Inference(f"clock offset: {offset * 1e3:+.2f} ms added to the reference's stamps")
    ]
    if up != "+z":
        notes.append(Inference(f"the reference's world has {up} up; turned to z up"))
    if len(gaps := reference.gaps):
        notes.append(f"gaps in the reference masked: {len(gaps)}, {gaps.sum():.1f} s in all")
    return replace(recording, reference=reference, notes=(*recording.notes, *notes)), offset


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


def clock_offset(log: ImuLog, reference: Trajectory) -> float | None:
    """Seconds to add to the reference's stamps, or None if too little turns to tell."""
    gyro, other = Angles.of_gyro(log), Angles.of_reference(reference)
    found = match(gyro, other)
    if found is None:
        return None
    agrees = found.agrees and abs(found.offset) <= SEARCH
    if agrees and spread(found.gyro) < STEADY and spread(found.other) < STEADY:
        return None
    if not agrees:
        # Neither vibration nor a reference's noise lasts over long spans. Turning does.
        short, long = max(SPANS[0], other.step), SPANS[-1]
        noise = _change(other, short, log) * short / long
        if max(_change(gyro, long, log), _change(other, long, log)) < 2 * np.clip(
            noise, STEADY, NOISIEST
        ):
            return None
        raise UndriftError(
            f"the reference's rotation does not match the gyro's at any clock offset within "
            f"{SEARCH:g} s. Check that both are of the same run, the log's rate and time unit "
            f"(it lasts {log.duration:.0f} s, the reference {np.ptp(reference.t):.0f} s), the "
            "order of the quaternion, and reference_offset in recording.toml."
        )
    _check_axes(found)
    return found.offset


def _change(record: Angles, seconds: float, log: ImuLog) -> float:
    """rad/s by which its mean rate changes from span to span, where it is matched to the log."""
    margin = min(SEARCH, log.duration / 8)
    pairs = record.span_pairs(seconds, log.t[0] + margin, log.t[-1] - margin)
    return float(np.linalg.norm(record.changes(pairs), axis=1).mean()) if pairs.size else 0.0


def _check_axes(found: Match) -> None:
    """Refuse another unit or other axes. Noise alone leaves an angle between the two records,
    which no map removes, and each limit is wider by that much."""
    gyro, reference = winsorised(found.gyro), winsorised(found.other)

    def angle(rates: Floats) -> float:
        return float(np.arccos(np.clip(unit(rates.ravel()) @ unit(reference.ravel()), -1, 1)))

    noise = angle(winsorised(found.explained))
    gain = float(np.linalg.norm(gyro) / np.linalg.norm(reference))
    if not is_sound(gain, np.cos(noise)):
        Response(gain).check("the reference does")
    if angle(gyro) > noise + LARGEST_ANGLE:
        R_mb = best_rotation(reference, gyro)
        if angle(R_mb.apply(gyro)) > noise + LARGEST_ANGLE:
            raise UndriftError(
                "no rotation takes the gyro's axes to the reference's: an axis is dead, has the "
                "wrong sign or is out of order. Check the columns."
            )
        raise UndriftError(
            f"the reference's body axes are turned {np.degrees(R_mb.magnitude()):.0f}° from the "
            "IMU's. Put this in recording.toml, the same for every recording of this rig: "
            f"reference_rotation = {np.round(R_mb.as_quat(True, scalar_first=True), 4).tolist()}"
        )


def _check_metres(reference: Trajectory, force: Floats) -> None:
    """Refuse positions that accelerate as the specific force in the world does, but far more."""
    t, k = reference.t, paced(reference.t, 0.5)
    if len(k) < 10 or not force.any():
        return
    sensed = integral(t, integral(t, force - force.mean(axis=0)))
    seen, sensed = (
        winsorised(np.diff(np.diff(x[k], axis=0) / np.diff(t[k])[:, None], axis=0)).ravel()
        for x in (reference.position, sensed)
    )
    gain = seen @ sensed / (sensed @ sensed + 1e-300)
    # A lever arm can make it a few times more, and the smallest wrong unit is the inch.
    if gain > 20 and unit(seen) @ unit(sensed) > 0.5:
        raise UndriftError(
            f"the reference moves about {gain:.0f} times as far as the accelerometer says. Its "
            "positions must be in metres."
        )


def upright(reference: Trajectory, force: Floats) -> tuple[Trajectory, str]:
    """Turn a world that has some other axis up, as the mean specific force there shows."""
    if not force.any():  # a log of the gyro alone
        return reference, "+z"
    axis = int(np.argmax(np.abs(force)))
    if abs(force[axis]) < np.cos(LARGEST_ANGLE) * np.linalg.norm(force):
        raise UndriftError(
            f"gravity lies along no axis of the reference's world: the mean specific force there "
            f"is {np.round(force, 1).tolist()} m/s². The reference must be level, with "
            "quaternions that take body to world."
        )
    sign = np.sign(force[axis])
    if axis == 2 and sign > 0:
        return reference, "+z"
    R_up = Rotation.align_vectors([0, 0, 1], sign * np.eye(3)[axis])[0]
    return reference.turned(R_up), "+-"[int(sign < 0)] + "xyz"[axis]
