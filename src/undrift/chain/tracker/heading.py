"""Heading from the magnetometer: an angle about the vertical, added to the filter's attitude.

A linear Kalman filter estimates the field in the world and the hard iron in the body:

    R_wb @ reading = field + R_wb @ iron

The heading is the field's bearing. Only turning tells the two apart, so its variance is wide until
then. Nothing feeds back, so a magnet never tilts the result or moves a bias.
"""

import math
from typing import Annotated

import numpy as np

from undrift.chain.euler import UNKNOWN, wrapped
from undrift.chain.tracker.kalman import PLACE, Filter, tilt_variance
from undrift.core.algebra import (
    Quaternion,
    Vector,
    add,
    basis,
    cross,
    dot,
    exp,
    rotate,
    scaled,
    store,
    vector,
)
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.model.sensor import Magnetometer
from undrift.core.records import Record

NOISE = 0.08  # of the field, times √s: mostly its change from place to place
DISTORTION = 0.012  # of a field that passes for clean, which no averaging removes
TOLERANCE = 0.1  # of the field: an innovation that is so far past three sigmas is a disturbance
LAG = 0.02  # s by which a magnetometer may trail the gyro
HOLD_TIME = 1.55  # s for which a reading holds. With no new one, the magnetometer is dead.
PATIENCE = 20.0  # s of disturbance, at most, after which the iron or the field has changed
SETTLED = 0.2  # rad: of the sigma
SCALE_NOISE = 1e-3  # √s: errors of scale add up about the vertical, where nothing else sees them

FIELD, IRON, SIZE = range(0, 7, 3)
"""Where the states begin."""


class HeadingParameters(Record):
    unmix: Annotated[Floats, 3, 3]  # undoes soft iron and misalignment
    bias: Annotated[Floats, 3]  # µT of hard iron
    calibrated: bool
    iron_covariance: Annotated[Floats, 3, 3]  # µT²


class HeadingState(Record):
    x: Annotated[Floats, SIZE]
    P: Annotated[Floats, SIZE * (SIZE + 1) // 2]
    """Packed as the tracker's is."""
    saved_iron: Annotated[Floats, 3]
    """What an earlier power-up found, in firmware that was given a saved state."""
    reading: Annotated[Floats, 3]
    total: Annotated[Floats, 3]
    """Of the block's new readings less the iron, in the tracker's world."""
    count: int
    silent_s: float
    offset: float
    """From the tracker's world to the magnetic one."""
    bearing: float
    """The field's in this filter's world, which is the rest of `offset` from the tracker's."""
    variance: float
    drift: float
    """The variance that the gyro has added since the last update."""
    added: float
    step: float
    """For the smoother: the last block's drift, and what its measurement changed."""
    trend: float
    """rad/s: the recent mean of those changes."""
    agreed_s: float
    """The time for which readings have fitted, less that for which they have not."""
    present: bool
    """Whether there is meant to be a magnetometer."""
    aligned: bool
    coasting: bool
    changed: bool
    """Whether the iron was learned afresh, and the readings have not yet fitted it for long."""


def configure(p: HeadingParameters, model: Magnetometer | None) -> None:
    p.unmix = np.linalg.inv(model.matrix).astype(float) if model else np.eye(3)
    if model:
        p.bias, p.calibrated = model.bias, True
        p.iron_covariance = p.unmix @ model.bias_uncertainty @ p.unmix.T


@kernel
def gather(s: HeadingState, p: HeadingParameters, mag: Vector, q_wb: Quaternion) -> None:
    """A reading that is repeated, zero or not finite is not a new one."""
    step = add(mag, -1.0, vector(s.reading, 0))
    s.present, square = True, dot(mag, mag)
    if 0 < square < 1e30 and dot(step, step) > 0:
        store(s.reading, 0, mag)
        x = add(mag, -1.0, vector(p.bias, 0))
        field = (
            dot(vector(p.unmix[0], 0), x) - s.x[IRON],
            dot(vector(p.unmix[1], 0), x) - s.x[IRON + 1],
            dot(vector(p.unmix[2], 0), x) - s.x[IRON + 2],
        )
        store(s.total, 0, add(vector(s.total, 0), 1.0, rotate(q_wb, field)))
        s.count += 1
        if not s.aligned:
            s.offset = math.atan2(s.total[0], s.total[1])


@kernel
def covariance(s: HeadingState, i: int, first: int) -> Vector:
    """Of a state with the field, or with the iron."""
    return s.P[PLACE[i, first]], s.P[PLACE[i, first + 1]], s.P[PLACE[i, first + 2]]


@kernel
def add_noise(s: HeadingState, first: int, variance: float) -> None:
    for i in range(first, first + 3):
        s.P[PLACE[i, i]] += variance


@kernel
def start(s: HeadingState, p: HeadingParameters, field: Vector) -> None:
    """Hard iron may be as large as the reading. One that is known may have moved a little."""
    store(s.x, FIELD, field)
    square, saved = dot(field, field), s.P[PLACE[IRON, IRON]] > 0
    add_noise(s, FIELD, 4 * square)
    add_noise(s, IRON, square * (TOLERANCE**2 / 9 if p.calibrated or saved else 1.0))
    if p.calibrated and not saved:
        for i in range(3):
            for j in range(i + 1):
                s.P[PLACE[IRON + i, IRON + j]] += p.iron_covariance[i, j]
    s.aligned = True


@kernel
def predict(s: HeadingState, dt: float) -> None:
    """The gyro's drift turns the field about the vertical, and its size and dip wander."""
    east, north, up = vector(s.x, FIELD)
    level, drift = east**2 + north**2 + 1e-30, s.added
    wander = (level + up**2) * DISTORTION**2 * dt / HOLD_TIME
    outward = wander / level + drift**2  # a wide turn also leaves the tangent
    s.P[PLACE[0, 0]] += drift * north**2 + outward * east**2
    s.P[PLACE[0, 1]] += (outward - drift) * east * north
    s.P[PLACE[1, 1]] += drift * east**2 + outward * north**2
    s.P[PLACE[2, 2]] += wander


@subroutine
def project(s: HeadingState, H: Floats, HP: Floats) -> float:
    """H P Hᵀ."""
    variance = 0.0
    for i in range(SIZE):
        HP[i] = 0.0
        for j in range(SIZE):
            HP[i] += H[j] * s.P[PLACE[i, j]]
        variance += H[i] * HP[i]
    return max(variance, 0.0)


@subroutine
def linearise(
    s: HeadingState, f: Filter, turn: Quaternion, i: int, seen: Vector, iron: Vector
) -> float:
    """The innovation along an axis of the tracker's world, of a mean reading that had this `iron`
    taken off. Its Jacobian borrows the tracker's `H`: a microcontroller has little RAM."""
    store(f.H, FIELD, rotate(turn, basis(i)))
    innovation = 0.0
    for j in range(3):
        f.H[IRON + j] = f.R_integral[i, j] / f.elapsed
        innovation += f.H[FIELD + j] * (seen[j] - s.x[FIELD + j])
        innovation += f.H[IRON + j] * (iron[j] - s.x[IRON + j])
    return innovation


@kernel
def correct(s: HeadingState, p: HeadingParameters, f: Filter, span: float, rate: float) -> None:
    """Measurement update, from the mean of the readings of the last `span` seconds."""
    turn = exp((0.0, 0.0, s.offset - s.bearing))
    seen = rotate(turn, scaled(1.0 / s.count, vector(s.total, 0)))
    if not s.aligned:
        start(s, p, seen)
    square, tilt = dot(vector(s.x, FIELD), vector(s.x, FIELD)), tilt_variance(f) / 2

    # While the iron is unknown, so much fits that a disturbance must end where it began.
    unexplained, sigmas = 0.0, 0.0 if s.coasting else 3.0
    for i in range(3):
        innovation = linearise(s, f, turn, i, seen, vector(s.x, IRON))
        unexplained += max(innovation**2 - sigmas**2 * project(s, f.H, f.HP), 0.0)
    s.coasting = unexplained > square * (TOLERANCE**2 + 9 * (tilt + (LAG * rate) ** 2))
    s.agreed_s = min(s.agreed_s + (-span if s.coasting else span), PATIENCE)
    s.changed &= s.agreed_s < PATIENCE
    if s.agreed_s < -span / 2:
        # New iron keeps the heading. If that has just failed, the field is new too.
        add_noise(s, IRON, square + unexplained)
        add_noise(s, FIELD, unexplained if s.changed else 0.0)
        s.agreed_s, s.changed = 0.0, True
    elif s.coasting:
        return

    iron, noise = vector(s.x, IRON), square * (NOISE**2 + tilt) / span + 1e-30
    for i in range(3):
        innovation = linearise(s, f, turn, i, seen, iron)
        weight = 1 / (project(s, f.H, f.HP) + noise)
        for j in range(SIZE):
            s.x[j] += weight * f.HP[j] * innovation
            for k in range(j + 1):
                s.P[PLACE[j, k]] -= weight * f.HP[j] * f.HP[k]


@kernel
def widened_row(s: HeadingState, i: int, prior: float, size: float) -> Vector:
    """Of the iron's covariance plus this prior's, over a `size` that keeps floats in range."""
    return scaled(1 / size, add(covariance(s, IRON + i, IRON), prior, basis(i)))


@kernel
def likeliest(s: HeadingState, i: int) -> Vector:
    """The field or the iron. Most iron is far weaker than the field, so it gets a second prior that
    narrows as its estimate does. That takes back what the motion has only hinted at."""
    field, iron = vector(s.x, FIELD), add(vector(s.x, IRON), -1.0, vector(s.saved_iron, 0))
    size = dot(field, field) + 1e-30
    prior = dot(iron, iron) ** 2 / size
    a = widened_row(s, 0, prior, size)
    b = widened_row(s, 1, prior, size)
    c = widened_row(s, 2, prior, size)
    normal = cross(b, c)  # Cramer's rule
    solved = dot(normal, iron), dot(cross(c, a), iron), dot(cross(a, b), iron)
    solved = scaled(1 / (size * dot(a, normal) + 1e-30), solved)
    return (
        s.x[i] - dot(covariance(s, i, IRON), solved),
        s.x[i + 1] - dot(covariance(s, i + 1, IRON), solved),
        s.x[i + 2] - dot(covariance(s, i + 2, IRON), solved),
    )


@subroutine
def measure(s: HeadingState, p: HeadingParameters, f: Filter, rate: float) -> None:
    """As the tracker's block closes, with its rate."""
    s.silent_s = min(s.silent_s + f.elapsed, 2 * HOLD_TIME)
    # Corrections that add up show a drift of which the covariance knows nothing.
    s.added, s.drift = min(s.drift + f.elapsed * PATIENCE / 2 * s.trend**2, UNKNOWN), 0.0
    if s.aligned:
        predict(s, f.elapsed)
    if s.count > 0:
        correct(s, p, f, min(s.silent_s, HOLD_TIME), rate)
        store(s.total, 0, (0.0, 0.0, 0.0))
        for j in range(SIZE):
            f.H[j] = 0.0
        s.count, s.silent_s = 0, 0.0
    s.coasting |= s.silent_s > HOLD_TIME
    if s.aligned:
        east, north, _ = likeliest(s, FIELD)
        s.step = wrapped(math.atan2(east, north) - s.bearing)
        s.bearing, s.offset = wrapped(s.bearing + s.step), wrapped(s.offset + s.step)
        s.trend += ((s.step if s.variance < SETTLED**2 else 0.0) - f.elapsed * s.trend) / PATIENCE
        level = east**2 + north**2 + 1e-30
        east, north = east / level, north / level
        variance = north**2 * s.P[PLACE[0, 0]] + east**2 * s.P[PLACE[1, 1]]
        variance -= 2 * east * north * s.P[PLACE[0, 1]]
        # Wrong axes fit for moments at a time, so new iron must prove itself.
        s.variance = UNKNOWN if s.changed else min(max(variance, 1e-12), UNKNOWN)


@kernel
def sigma(variance: float) -> float:
    return math.sqrt(DISTORTION**2 + variance)
