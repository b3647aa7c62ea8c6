"""One run through a flight: which frames to keep, when to accept the window, and what to do
without a camera."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import gtsam
import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.logs import GAP_STEPS
from undrift.core.recording.camera import Camera, Frame
from undrift.core.recording.vehicle import Vehicle
from undrift.navigation.alignment import levelled
from undrift.navigation.filter.kalman.monitors import CRUISING
from undrift.navigation.filter.state import ATTITUDE, HEADING, POSITION, VELOCITY
from undrift.navigation.inertial import Inertial, VehicleNoise
from undrift.navigation.vio import factors
from undrift.navigation.vio.bootstrap import FEWEST_TRACKS, bootstrap, is_unmoved, shared
from undrift.navigation.vio.reprojection import GATE
from undrift.navigation.vio.rolling import Rolling
from undrift.navigation.vio.velocity import LearnedVelocity
from undrift.navigation.vio.window import GAUGE, Keyframe, Solution, Window
from undrift.preprocess.rests import is_quiet

SPACING = 0.25  # s between keyframes, unless the view changes sooner
EARLY, LONGEST_SPACING = 0.025, 0.375  # s: a frame so early will do; an empty one is due
LEAST_SPACING, OVERLAP = 0.08, 0.6  # s; the share of tracks that are left
KEYFRAMES, MOST_KEYFRAMES = 16, 18  # in the window; while it is initialising
FIRST_TILT, FIRST_SPEED = 0.3, 10.0  # rad, m/s
KNOWN_SPEED, KNOWN_SHARE, KNOWN_TILT = 0.05, 0.05, 0.05
"""m/s and a share of the speed, and rad: the sigmas at which it has initialised."""
ROUGH_SHARE = 0.25
"""That share for a vehicle once the window is full: to wait would throw its oldest frames away."""
FAILED_RESIDUAL = 3.0  # sigmas: with a larger median residual, a solve has failed
QUIET = 0.25  # of the limits on a rest's spreads: a hover can be within the whole of them
SLOW = 0.2  # m/s, beyond the speed's own error, above which it cannot be at rest
STILL_FOR = 4  # keyframes
STILL_SIGMA, RESTING_SIGMA = 0.02, 0.001  # m/s: if the camera or the IMU says so; if both do

VEHICLE = VehicleNoise(aliased=np.full(6, 0.35), walk=np.repeat([5e-5, 3e-3], 3))
RAW_BIAS = np.repeat([0.1, 0.25], 3)
"""A camera soon finds the gyro's bias, so it can be allowed a larger one than a filter can."""

Snapshot = tuple[int, gtsam.NavState, gtsam.imuBias.ConstantBias]
"""A sample, and the state there."""

_UNOBSERVED = [*range(POSITION, VELOCITY), HEADING]
_NO_TRACKS = np.zeros(0, np.int64), np.zeros((0, 2))


class KeyframeState(NamedTuple):
    """At one keyframe, from what had come by then."""

    row: int
    """Its sample."""
    state: Floats
    """Position, velocity and the quaternion q_wb."""
    bias: Floats
    sigma: Floats
    """(15,) as a filter's."""
    square: float
    """The mean square of its own residuals within the gate, in sigmas; NaN if it has none."""
    failed: bool
    """Whether its solve did, or the window is initialising again."""


class Odometry:
    def __init__(
        self,
        imu: Inertial,
        gravity: float,
        camera: Camera,
        pixel_noise: float,
        heading: float | None,
        vehicle: Vehicle,
    ) -> None:
        self.imu, self.gravity, self.camera = imu, gravity, camera
        self.velocity = LearnedVelocity(*imu.velocity) if imu.velocity else None
        self._rolling = Rolling(vehicle) if vehicle.no_side_slip else None
        self._samples, self._sigma = imu.log.samples, pixel_noise * camera.pixel
        quiet = imu.quiet_windows
        self._still = quiet.t[is_quiet(quiet.mean, quiet.spread, QUIET)]
        self._bias_spread = imu.bias_spread if imu.calibration else RAW_BIAS
        self._heading = np.pi / 2 if heading is None else heading
        self._marginalised: dict[int, tuple[Floats, Floats]] = {}
        self._views: deque[Frame] = deque(maxlen=STILL_FOR + 1)
        self._row, self._failures, self._initialised, self._solvable = -1, 0, False, True
        self._covariance = np.eye(factors.STATE_SIZE) * FIRST_SPEED**2
        self._inherited = np.zeros(factors.STATE_SIZE)
        """The variances that earlier starts had run up."""
        self._last_good: Snapshot | None = None
        self.window: Window

    def run(self, frames: Iterable[Frame]) -> Iterator[KeyframeState]:
        """From the moment that it has initialised. Frames are in the log's seconds."""
        started = False
        for frame in self._keyframes(frames):
            if self._row < 0:
                self._begin(frame)
                continue
            estimate = self._step(frame)
            if started := started or self._initialised:
                yield estimate

    @property
    def offset(self) -> float:
        """Seconds that the frames' stamps have been found to lack."""
        return self.window.offset

    def smoothed(self, estimates: list[KeyframeState]) -> list[KeyframeState]:
        """After a run: its estimates, with each state as it was when it left the window."""
        last = {k.row: self._packed(n) for n, k in enumerate(self.window.keyframes)}
        known = self._marginalised | last
        states = [known.get(e.row, (e.state, e.bias)) for e in estimates]
        return [e._replace(state=x, bias=b) for e, (x, b) in zip(estimates, states, strict=True)]

    def _keyframes(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Where no frame comes, an empty one stands in, so that the window moves on."""
        t = self.imu.log.t

        def empty_frames(until: float) -> Iterator[Frame]:
            while self._row >= 0 and (due := t[self._row] + LONGEST_SPACING) < min(until, t[-1]):
                yield Frame(due - self.window.offset, *_NO_TRACKS)

        for frame in frames:
            if self._row < 0:
                if t[0] <= frame.t < t[-1] and len(frame.ids) >= FEWEST_TRACKS:
                    yield frame
                continue
            yield from empty_frames(frame.t + self.window.offset - LEAST_SPACING)
            if (now := frame.t + self.window.offset) > t[-1]:
                break
            if t[np.searchsorted(t, now)] - now > GAP_STEPS * self.imu.log.step:
                continue  # in a gap of the log
            since, last = now - t[self._row], self._views[-1]
            if since > SPACING - EARLY or (
                since > LEAST_SPACING and shared(last, frame) <= OVERLAP * len(last.ids)
            ):
                yield frame
        yield from empty_frames(np.inf)

    def _keyframe(self, frame: Frame, number: int, offset: float, bias: Floats) -> Keyframe:
        t = self.imu.log.t
        self._row = min(int(np.searchsorted(t, frame.t + offset - 1e-6)), len(t) - 1)
        self._views.append(frame)
        rate = self._samples[self._row, :3] - bias
        return Keyframe(number, self._row, frame.t - t[self._row], rate, frame.ids, frame.xy)

    def _begin(self, frame: Frame) -> None:
        first, log = self._keyframe(frame, 0, 0.0, np.zeros(3)), self.imu.log
        since = np.searchsorted(log.t, log.t[self._row] - SPACING)
        R_wb = levelled(log.accel[since : self._row + 1].mean(axis=0), self._heading)
        state = gtsam.NavState(gtsam.Rot3(R_wb.as_matrix()), np.zeros(3), np.zeros(3))
        self.window = Window(first, state, self.camera, self._sigma)

    def _step(self, frame: Frame) -> KeyframeState:
        window, start = self.window, self.imu.log.t[self._row]
        tracked = shared(self._views[-1], frame) >= FEWEST_TRACKS
        tracked = tracked and not (self._initialised and self._failures)
        self._extend(frame)
        now, newest = self.imu.log.t[self._row], window.keyframes[-1]
        if known := self._known_velocity(start, now, tracked):
            newest.factors.append(factors.body_velocity(newest.number, *known))
        expected = window.state().bodyVelocity()
        if self._rolling and not tracked:
            P = self._covariance[factors.VELOCITY, factors.VELOCITY]
            if (slip := self._rolling.measure(expected, P, newest.rate, now - start)) is not None:
                newest.factors.append(factors.body_velocity(newest.number, np.zeros(3), slip))
        residuals, failed = self._solve(tracked)
        sigma, state = self._sigmas(), window.state()
        if not self._initialised and not failed and len(window.keyframes) > STILL_FOR:
            self._initialised = self._is_settled(sigma, expected)
            if self._initialised and self._last_good:
                self._inherited[:VELOCITY] += self._bridged_variance(self._last_good)
                sigma = self._sigmas()
            elif self._initialised:
                window.fix_newest(FIRST_TILT, FIRST_SPEED, self._bias_spread)
                sigma[:VELOCITY] = GAUGE
        if self._initialised and not self._failures:
            self._last_good = self._row, state, window.bias()
        size = self._window_size(sigma)
        while self._initialised and self._solvable and len(window.keyframes) >= size:
            self._marginalised[window.keyframes[0].row] = self._packed(0)
            window.marginalise()
        if self._initialised and tracked and not failed:
            if self.velocity:
                self.velocity.observe(now, state.bodyVelocity())
            if self._rolling:
                self._rolling.observe(state.bodyVelocity(), newest.rate, now - start)
        inliers = residuals[(residuals < GATE) | failed]
        square = float(np.mean(inliers**2)) if len(inliers) else np.nan
        return KeyframeState(
            self._row, *self._packed(-1), sigma, square, failed or not self._initialised
        )

    def _is_settled(self, sigma: Floats, expected: Floats) -> bool:
        """A local minimum has small sigmas too, but the solve before it `expected` another
        velocity."""
        velocity = self.window.state().bodyVelocity()
        speed, change = np.linalg.norm([velocity, velocity - expected], axis=1)
        rough = speed > CRUISING and len(self.window.keyframes) >= KEYFRAMES
        allowed = KNOWN_SPEED + (ROUGH_SHARE if rough else KNOWN_SHARE) * speed
        error, tilt = max(*sigma[VELOCITY:ATTITUDE], change / 2), sigma[ATTITUDE:HEADING].max()
        return bool(error < allowed and tilt < KNOWN_TILT)

    def _window_size(self, sigma: Floats) -> int:
        """The prior cannot be linearised again, so it waits a while for the scale."""
        speed = np.linalg.norm(self.window.state().velocity())
        rough = speed > CRUISING and sigma[VELOCITY:ATTITUDE].max() > KNOWN_SHARE * speed
        return 2 * KEYFRAMES if rough and not self._marginalised else KEYFRAMES

    def _known_velocity(
        self, start: float, now: float, tracked: bool
    ) -> tuple[Floats, Floats] | None:
        """In the body's axes, with its covariance: zero at rest, and otherwise the learned one."""
        views, quiet = self._views, np.ptp(np.searchsorted(self._still, [start, now], "right"))
        unmoved = len(views) > STILL_FOR and is_unmoved(views[0], views[-1], self._sigma)
        # A far scene also seems not to move, and a smooth flight is quiet.
        speed_sigma = np.sqrt(np.trace(self._covariance[factors.VELOCITY, factors.VELOCITY]))
        slow = np.linalg.norm(self.window.state().velocity()) < min(
            SLOW + 3 * speed_sigma, CRUISING
        )
        if (unmoved if tracked else quiet) and (slow or not self._initialised):
            sigma = RESTING_SIGMA if quiet and tracked else STILL_SIGMA
            return np.zeros(3), sigma**2 * np.eye(3)
        return self.velocity.measure(now, now - start) if self.velocity else None

    def _initialise(self, tracked: bool) -> Solution | None:
        """Until it has initialised, nothing is put in the prior, and each solve starts from a new
        first guess: built on, an estimate whose scale does not show shrinks to nothing. At a
        vehicle's speed that guess is poor, so the last estimate competes with it."""
        window, tried = self.window, []
        fast = np.linalg.norm(window.state().velocity()) > CRUISING and not self._failures
        for afresh in [False] * bool(fast or not tracked) + [True] * tracked:
            if afresh:
                t = self.imu.log.t[[k.row for k in window.keyframes]]
                bootstrap(window, t, self.gravity, self._bias_spread)
            window.reset_prior(FIRST_TILT, FIRST_SPEED, self._bias_spread)
            found = self._attempt()
            tried.append((window.cost() if found else np.inf, window.values, found))
        _, window.values, found = min(tried, key=lambda x: x[0])
        window.reset_prior(FIRST_TILT, FIRST_SPEED, self._bias_spread)
        return found

    def _bridged_variance(self, last_good: Snapshot) -> float:
        """On each axis, of the position that a new start has inherited. The IMU alone led there
        from the last good solve, and what it got wrong of the velocity shows how far it drifted."""
        (row, state, bias), t, found = last_good, self.imu.log.t, self.window.state(0)
        if (oldest := self.window.keyframes[0].row) <= row:
            return 0.0
        rows = slice(row, oldest + 1)
        motion = factors.preintegrate(t[rows], self._samples[rows], bias, np.ones(6), self.gravity)
        reckoned = motion.predict(state, bias)
        drift = (found.velocity() - reckoned.velocity()) * (t[oldest] - t[row]) / 2
        return float(np.sum(drift**2 + (found.position() - reckoned.position()) ** 2) / 2)

    def _sigmas(self) -> Floats:
        R_wb = self.window.state().attitude().matrix()
        rotation = block_diag(R_wb, R_wb, R_wb, np.eye(6))
        own = np.abs(np.diag(rotation @ self._covariance @ rotation.T))
        kinematic = (own[part] for part in (factors.POSITION, factors.VELOCITY, factors.ATTITUDE))
        own = np.concatenate([*kinematic, factors.swap_triads(own[factors.BIASES])])
        return np.sqrt(own + self._inherited)

    def _packed(self, k: int) -> tuple[Floats, Floats]:
        state = self.window.state(k)
        q_wb = Rotation.from_matrix(state.attitude().matrix()).as_quat(scalar_first=True)
        bias = factors.swap_triads(self.window.bias(k).vector())
        return np.concatenate([state.position(), state.velocity(), q_wb]), bias

    def _extend(self, frame: Frame) -> None:
        """Add a keyframe where the IMU puts it."""
        imu, window, start, t = self.imu, self.window, self._row, self.imu.log.t
        last, bias = window.keyframes[-1], window.bias()
        keyframe = self._keyframe(frame, last.number + 1, window.offset, bias.gyroscope())
        rows, seconds = slice(start, self._row + 1), t[self._row] - t[start]
        noise, walks = imu.process_noise(np.array([start, self._row]), VEHICLE)[1].sum(axis=0)
        keyframe.motion = motion = factors.preintegrate(
            t[rows], self._samples[rows], bias, noise, self.gravity
        )
        change = self._bias_change(t[start], t[self._row])
        last.factors += [
            factors.inertial(keyframe.number, motion),
            factors.bias_change(keyframe.number, change, walks * seconds),
        ]
        moved = bias.retract(factors.swap_triads(change))
        window.add(keyframe, motion.predict(window.state(), bias), moved)

    def _bias_change(self, start: float, stop: float) -> Floats:
        return np.diff(self.imu.biases.at(np.array([start, stop])), axis=0)[0]

    def _solve(self, tracked: bool) -> tuple[Floats, bool]:
        """A solve that fails is undone, and the newest frame left out. After a window's worth of
        failures in a row it is the states that are wrong, and it initialises again."""
        window, newest = self.window, self.window.keyframes[-1]
        while not self._initialised and len(window.keyframes) > MOST_KEYFRAMES:
            window.drop_oldest()
        before = gtsam.Values(window.values)
        found = self._attempt() if self._initialised else self._initialise(tracked)
        frames = [x[~np.isnan(x)] for x in found.residuals.T] if found else [np.zeros(0)]
        residuals, judged = frames[-1], frames[-1:] if self._initialised else frames
        if failed := not found or any(
            len(x) >= FEWEST_TRACKS and np.median(x) > FAILED_RESIDUAL for x in judged
        ):
            window.values = before
            if self._initialised:
                newest.ids, newest.xy = _NO_TRACKS
                found = self._attempt()
        self._solvable = found is not None
        if found:
            self._covariance = found.covariance
        if failed:
            self._failures += 1
        elif np.count_nonzero(residuals < GATE) >= FEWEST_TRACKS or not len(self._views[-1].ids):
            self._failures = 0
        if self._initialised and self._failures >= KEYFRAMES:
            self._inherited[_UNOBSERVED] = self._sigmas()[_UNOBSERVED] ** 2
            self._initialised = False
        return residuals, bool(failed)

    def _attempt(self) -> Solution | None:
        try:
            return self.window.solve()
        except np.linalg.LinAlgError:
            return None
