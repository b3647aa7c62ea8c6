"""Check a gyro's scale, sign and axes, against gravity, a reference or GNSS.

Where the true rotation is known, the gain is a regression on it. Gravity shows it only in part.
Rotated into a fixed frame by a sound gyro, the specific force is gravity plus the body's
acceleration, and its mean over a second is nearly constant. Each candidate scale and order of axes
is scored by how much variation it leaves.
"""

from typing import NamedTuple, Self

import numpy as np

from undrift.core import algebra
from undrift.core.arrays import Floats, usual_step
from undrift.core.axes import AS_LOGGED, IDENTITY, SIGNED_PERMUTATIONS, Axes
from undrift.core.compiled import kernel
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.rotations import unit
from undrift.core.series import pooled

MOST_JUDGED = 500_000  # samples
SMALLEST_GAIN = 0.75  # or its inverse: a poor gyro is 10% off, and the next range setting 50%
PROPORTIONAL = 0.95  # the least cosine between two records of a rotation that shows a gain

_STEP = 0.03  # s between the rotations that are integrated
_SECONDS = (1.1, 0.55, 0.25)
"""Of a span. Long ones average out acceleration; short ones keep quick turns, and less drift."""
_SPANS = 6  # in a window
_MOST_WINDOWS = 16
_STEADY = 0.01  # g from span to span, at rest
_NARROW, _WIDE = 0.07, 0.2  # g of variation: to confirm a reading, and to overrule one
_ACCEL_BIAS, _ACCEL_ERROR = 0.15, 0.25  # g: of an uncalibrated one; the second with its scale
# Shares of that variation which a candidate may leave: to end the search, and to be believed
_CLOSE, _BELIEVED, _BELIEVED_IF_NARROW = 0.25, 0.67, 0.45
_RATES = np.geomspace(0.02, 20, 36)  # rad/s: the RMS rates that a moving body may have


@kernel
def regressed_gain(gyro_gyro: float, gyro_true: float, true_true: float) -> float:
    """From the inner products of two records of a rotation; zero unless they are proportional."""
    proportional = gyro_true * gyro_true > PROPORTIONAL * PROPORTIONAL * gyro_gyro * true_true
    return gyro_true / true_true if proportional else 0.0


@kernel
def is_sound(gain: float, cosine: float) -> bool:
    """Whether a gyro with the right range, unit and sign could show this gain. The limits widen
    with noise, which lowers the `cosine` between the gyro and what it is compared with."""
    return gain > SMALLEST_GAIN * cosine and gain * SMALLEST_GAIN * cosine < 1


class Response(NamedTuple):
    """The true rate is `axes @ reading / gain`."""

    gain: float | None = None
    """None unless the motion shows it."""
    axes: Floats = IDENTITY
    misfit: float = 1.0
    """The share of the force's variation that this leaves unexplained."""
    variation: float = 0.0
    """That variation, in g; zero for a force that is too steady to tell by."""

    @classmethod
    def between(cls, gyro: Floats, true: Floats) -> Self:
        """From two records of rates about the same axes."""
        gain = regressed_gain(*map(np.sum, (gyro * gyro, gyro * true, true * true)))
        return cls(abs(gain), np.sign(gain) * IDENTITY) if gain else cls()

    @property
    def wide(self) -> bool:
        return self.variation > _WIDE

    def check(
        self, witness: str, unit: str = "rad/s", size: float = 1.0, given: Axes = AS_LOGGED
    ) -> None:
        """Refuse a gyro that, read in this `unit` of `size` rad/s, contradicts the `witness`."""
        gain = self.gain * size if self.gain else 1.0
        if not is_sound(float(gain), 1.0):
            cause = "a wrong range setting, or a wrong sample rate (--rate)"
            if not 1 / 30 < gain < 30:
                cause = "its unit, such as degrees against radians. Give --columns and --gyro-unit"
            raise UndriftError(
                f"read in {unit}, the gyro turns {gain:.3g} times as far as {witness}. The likely "
                f"cause is {cause}."
            )
        if (self.axes != IDENTITY).any():
            raise UndriftError(
                f"an axis has the wrong sign or place: the gyro turns as {witness} only with other "
                f"axes. {_cures(self.axes, given)}"
            )


def _cures(change: Floats, given: Axes) -> str:
    """Gravity and its opposite turn alike, so some changes to the gyro's axes look the same as a
    change to the accelerometer's, or to both."""
    gyro = given.option("gyro", change)
    if (change == -IDENTITY).all():
        mirror = np.diag([-1.0, 1, 1])
        both = f"{given.option('gyro', mirror)} {given.option('accel', mirror)}"
        return (
            f"If both triads are left-handed, reverse the same axis of each, as with {both}. If "
            f"only the gyro's sign is reversed, give {gyro}."
        )
    if np.linalg.det(change) < 0:
        return f"Give {gyro}."
    accel = given.option("accel", change.T * np.sign(change.sum()))
    return f"Give {gyro} or {accel}: whichever makes an axis that points up read +g."


@kernel
def _stabilise(angles: Floats, force: Floats, candidates: Floats, means: Floats) -> None:
    """Adds up the rotation into each window's first frame, and the (windows, steps, 3) force in
    that frame, as (3, 4). The weights are triangles two spans wide."""
    steps = force.shape[1] // _SPANS
    for c in range(len(candidates)):
        M = candidates[c]
        rows = algebra.vector(M[0], 0), algebra.vector(M[1], 0), algebra.vector(M[2], 0)
        for w in range(len(force)):
            q = (1.0, 0.0, 0.0, 0.0)
            for k in range(force.shape[1]):
                a, f = algebra.vector(angles[w, k], 0), algebra.vector(force[w, k], 0)
                turn = algebra.dot(rows[0], a), algebra.dot(rows[1], a), algebra.dot(rows[2], a)
                half = algebra.exp(algebra.scaled(0.5, turn))
                q = algebra.product(q, half)
                R, q = algebra.matrix(q), algebra.product(q, half)
                span, share = k // steps, (k % steps + 0.5) / steps
                early, late = (1 - share) / steps, share / steps
                for i in range(3):
                    for j, x in enumerate((R[i][0], R[i][1], R[i][2], algebra.dot(R[i], f))):
                        means[c, w, span, i, j] += early * x
                        means[c, w, span + 1, i, j] += late * x


class _Windows:
    """Those of a log, without gaps, in which the force varies most."""

    def __init__(self, t: Floats, gyro: Floats, force: Floats, seconds: float) -> None:
        step = usual_step(t)
        steps = min(max(round(seconds / step), 2), len(t) // _SPANS)
        spans = pooled(force, steps)
        first = np.arange(0, len(spans) - _SPANS + 1, _SPANS // 2)[:, None]
        rows = first * steps + np.arange(_SPANS * steps)
        whole = t[rows[:, -1]] - t[rows[:, 0]] < 1.1 * step * rows.shape[1]
        variation = _spread(spans[first + np.arange(_SPANS)]) * whole
        chosen = np.argsort(-variation)[:_MOST_WINDOWS]
        chosen = chosen[variation[chosen] > max(_NARROW / 2, variation.max() / 3)]
        self._variation = 0.0
        if not len(chosen):
            return

        # The bias is the rate where the force holds still. Counts may also have a large offset.
        length = np.linalg.norm(spans, axis=1)
        still = length > (1 - _STEADY / 3) * pooled(np.linalg.norm(force, axis=1), steps)
        still[1:] &= np.linalg.norm(np.diff(spans, axis=0), axis=1) < _STEADY
        bias = np.median(pooled(gyro, steps)[1:][still[1:]] if still[1:].any() else gyro, axis=0)
        bias *= still[1:].any() or bool((gyro * gyro[0] > 0).all())
        rows = rows[chosen]
        rates, self._force, self._few = gyro[rows] - bias, force[rows], len(first) < 2
        self._speed = float(np.sqrt(3 * np.mean(rates**2))) if rates.any() else 0.0
        self._angles = rates * np.gradient(t)[rows, None].clip(max=5 * step)
        self._variation = float(self._misfits(np.zeros((1, 3, 3)))[0]) if self._speed else 0.0

    def as_read(self, usual: tuple[float, ...]) -> Response:
        """The largest of these gains that fits."""
        if self._variation < _NARROW:  # a vehicle's own acceleration passes for a small tilt
            return Response()
        fits = [
            self._best(np.array([gain])) for gain in sorted(self._possible(usual), reverse=True)
        ]
        most = _BELIEVED if self._variation > _WIDE else _BELIEVED_IF_NARROW
        fits = [x for x in fits if x.misfit >= most or self._needs_tilt(x)]
        unknown = Response(None, IDENTITY, min([1, *(x.misfit for x in fits)]), self._variation)
        return next((x for x in fits if x.misfit < most), unknown)

    def searched(self, usual: tuple[float, ...], as_read: float) -> Response:
        """Another gain, or other axes, that leave far less than the misfit `as_read`."""
        if self._variation < (_WIDE if usual else _NARROW) or (usual and self._few):
            return Response()
        rough = self._best(self._speed / _RATES)
        found = self._best(np.geomspace(0.85, 1 / 0.85, 13) * (rough.gain or 1))
        # An estimate can be 25% off, so one near a usual gain is that.
        near = (gain for gain in usual if 0.65 < (found.gain or 0) / gain < 1.55)
        found = found._replace(gain=next(near, found.gain))
        if (possible := self._possible(usual)) and found.misfit > _CLOSE:
            turned = self._best(np.array(possible), SIGNED_PERMUTATIONS)
            found = turned if turned.misfit < found.misfit / 2 else found
        most = as_read / 2 if usual else _BELIEVED if found.wide else _CLOSE
        return found if found.misfit < most and self._needs_tilt(found) else Response()

    def _possible(self, gains: tuple[float, ...]) -> list[float]:
        return [gain for gain in gains if self._speed / gain < _RATES[-1]]

    def _needs_tilt(self, fit: Response) -> bool:
        """A fast spin about the vertical averages a level force away, and proves nothing."""
        up = self._force.mean(axis=1, keepdims=True)
        if np.linalg.norm(up, axis=2).mean() < 1 - _ACCEL_ERROR:  # it tumbles
            return True
        spin = unit(up) * np.sum(self._angles * unit(up), axis=2, keepdims=True)
        alone = self._misfits(fit.axes[None] / (fit.gain or 1), spin)[0] / self._variation
        return bool(fit.misfit < 0.8 * alone)

    def _best(self, gains: Floats, axes: Floats = SIGNED_PERMUTATIONS[:1]) -> Response:
        """Of several axes, the first that fit about as well as any: an idle one is not named."""
        misfits = self._misfits((axes[:, None] / gains[:, None, None]).reshape(-1, 3, 3))
        k = int(np.argmax(misfits <= misfits.min() * (1.2 if len(axes) > 1 else 1)))
        gain, misfit = float(gains[k % len(gains)]), float(misfits[k]) / self._variation
        return Response(gain, axes[k // len(gains)], misfit, self._variation)

    def _misfits(self, candidates: Floats, angles: Floats | None = None) -> Floats:
        """In g, for (n, 3, 3) maps from the gyro's readings to rad/s."""
        sums = np.zeros((len(candidates), len(self._force), _SPANS + 1, 3, 4))
        angles = self._angles if angles is None else angles
        _stabilise(angles, self._force, np.ascontiguousarray(candidates), sums)
        sums = sums[:, :, 1:-1]
        # An accelerometer's bias turns with the body, so the one that fits best is removed.
        rows = (sums - sums.mean(axis=2, keepdims=True)).reshape(len(sums), -1, 4)
        normal = rows.mT @ rows / rows.shape[1]
        bias = np.linalg.solve(normal[:, :3, :3] + 1e-3 * IDENTITY, normal[:, :3, 3:])[..., 0]
        bias *= _ACCEL_BIAS / np.linalg.norm(bias, axis=1, keepdims=True).clip(_ACCEL_BIAS)
        force = sums[..., 3] - np.einsum("cwkij,cj->cwki", sums[..., :3], bias)
        # A gyro that reads far too much averages the force away, which leaves that steady too.
        lost = (1 - _ACCEL_ERROR - np.linalg.norm(force.mean(axis=2), axis=-1)).clip(0)
        return np.hypot(_spread(force), lost).mean(axis=1)


def _spread(x: Floats) -> Floats:
    return np.sqrt(x.var(axis=-2).sum(axis=-1))


def gyro_response(
    t: Floats,
    gyro: Floats,
    accel: Floats,
    usual: tuple[float, ...] = (1.0,),
) -> Response:
    """For a gyro in any unit, and an accelerometer in m/s². The `usual` gains are preferred, and
    other axes are tried at those."""
    size = max(1, round(_STEP / usual_step(t)))
    if len(t) < 20 * size or t[-1] - t[0] < 2.5:
        return Response()
    gyro, force = pooled(gyro[:MOST_JUDGED], size), pooled(accel[:MOST_JUDGED], size)
    t, force = np.array(t[: len(gyro) * size : size]), force / STANDARD_GRAVITY
    tried = list[tuple[_Windows, Response]]()
    for seconds in _SECONDS:
        windows = _Windows(t, gyro, force, seconds)
        if (found := windows.as_read(usual)).misfit < _CLOSE:
            return found
        tried.append((windows, found))
    # A chance fit varies with the span, so two must agree.
    searches = (windows.searched(usual, found.misfit) for windows, found in tried)
    second = next(searches) if (first := next(searches)).gain else first
    agreed = first.gain and second.gain and is_sound(first.gain / second.gain, 1.0)
    if agreed and (first.axes == second.axes).all():
        return min(first, second, key=lambda x: x.misfit)
    return min((found for _, found in tried), key=lambda x: (x.gain is None, x.misfit))
