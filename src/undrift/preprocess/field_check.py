"""Check a magnetometer's axes against the gyro.

Over half a second the field is constant in the world, so the reading less the hard iron turns as
the gyro says. Each order of axes is scored by what its best hard iron leaves unexplained. A field
and its opposite turn alike, so only the dip tells a mirrored set of axes from a rotated one.
"""

import numpy as np

from undrift.core.arrays import Floats, norms
from undrift.core.axes import AS_LOGGED, IDENTITY, ROTATIONS
from undrift.core.recording.recording import Recording
from undrift.core.rotations import OpenLoop, unit
from undrift.core.series import paced
from undrift.preprocess.gyro_check import MOST_JUDGED

_SPAN = 0.5  # s between the two readings of a pair
_LEAST_TURN = 0.15  # rad between them: more than a bias gives
_FEWEST_PAIRS = 12
_BELIEVED = 0.4  # of the misfit as read, and of the readings' change, that other axes may leave


def field_problems(recording: Recording) -> tuple[str, ...]:
    """None, unless the motion shows that other axes fit far better."""
    log = recording.imu
    if log.mag is None or not log.has_accel:
        return ()
    k = np.flatnonzero(np.isfinite(log.mag[:MOST_JUDGED].sum(axis=1)))
    if len(k) <= _FEWEST_PAIRS or len(k := k[paced(log.t[k], _SPAN)]) <= _FEWEST_PAIRS:
        return ()
    R_0b = OpenLoop(log.t[:MOST_JUDGED], log.gyro[:MOST_JUDGED]).at(log.t[k])
    turns = R_0b[1:].inv() * R_0b[:-1]
    pairs = np.flatnonzero(
        (turns.magnitude() > _LEAST_TURN)
        & (np.diff(log.stretch[k]) == 0)
        & (np.diff(log.t[k]) < 4 * _SPAN)
    )
    if len(pairs) < _FEWEST_PAIRS:
        return ()
    R, before, after = turns.as_matrix()[pairs], log.mag[k[pairs]], log.mag[k[pairs + 1]]
    fits = [_fit(R, before @ axes.T, after @ axes.T) for axes in ROTATIONS]
    misfits = np.array([misfit for misfit, _ in fits])
    best = int(np.argmax(misfits <= 1.2 * misfits.min()))  # an idle axis is not named
    if not misfits[best] < _BELIEVED * min(misfits[0], np.median(norms(after - before))):
        return ()
    axes, iron = ROTATIONS[best], fits[best][1]
    upward = np.sum((after @ axes.T - iron) * unit(log.accel[k[pairs + 1]])) > 0
    return (axes_advice(recording, -axes if upward else axes),)


def axes_advice(recording: Recording, northern: Floats) -> str:
    """Given the change of axes with which the field points down."""
    given = recording.format.axes if recording.format else AS_LOGGED
    north, south = given.option("mag", northern), given.option("mag", -northern)
    return (
        "the magnetometer's axes are not the gyro's. A mirrored axis cannot be told from the other "
        f"hemisphere: give {north} north of the magnetic equator, or {south} south of it."
    )


def _fit(R: Floats, before: Floats, after: Floats) -> tuple[float, Floats]:
    """The median misfit of `after - iron = R @ (before - iron)`, and that iron."""
    design, change = IDENTITY - R, after - np.einsum("nij,nj->ni", R, before)
    # About an axis that the body only turns around, the iron does not show, and is left at zero.
    iron = np.linalg.lstsq(design.reshape(-1, 3), change.ravel(), rcond=0.1)[0]
    return float(np.median(norms(change - design @ iron))), iron
