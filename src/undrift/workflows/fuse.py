"""Navigate with a filter, on whatever aids a recording has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from undrift.core.arrays import Floats
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError, about
from undrift.core.model.calibration import WITHOUT_REST, Calibration
from undrift.core.model.sensor import Noise
from undrift.core.progress import Progress, silent
from undrift.core.recording.logs import ImuLog, Recording, Trajectory
from undrift.core.series import within
from undrift.navigate.filter import engine, judgement, measurements
from undrift.navigate.filter.gnss import gnss_measurements
from undrift.navigate.filter.hypotheses import contest
from undrift.navigate.filter.manifold import ATTITUDE, BIAS, SAMPLE, VELOCITY
from undrift.navigate.filter.measurements import Measurements
from undrift.navigate.filter.refine import refined
from undrift.navigate.filter.smoother import smooth as smooth_history
from undrift.navigate.filter.start import first_states
from undrift.navigate.result import Innovations, Navigation
from undrift.parallel.threads import one_thread
from undrift.workflows.prepare import blackout_spans, on_log_clock, prepare

LEVELLING = 0.5  # s of samples before the filter starts


@one_thread()
def fuse(
    recording: Recording,
    calibration: Calibration | None = None,
    *,
    estimator: str = "eskf",
    blackouts: Sequence[tuple[float, float]] = (),
    smooth: bool = False,
    noise: Noise | None = None,
    inflate: float | None = None,
    heading: float | None = None,
    zero_velocity: bool = True,
    stages: Iterable[str] = WITHOUT_REST,
    learned: Iterable[str] | None = None,
    extra: Sequence[Measurements] = (),
    covariance: bool = False,
    progress: Progress = silent,
) -> Navigation:
    """The reference is never read, and without `smooth`, neither is the future.

    `blackouts` are starts and lengths in seconds from the first sample, in which GNSS and poses
    are withheld. Unless `inflate` fixes it, the noise's inflation follows the innovations.
    `learned` names the parts to use, of `bias` and `velocity`; by default, those that won their
    trials.
    """
    if estimator not in ("eskf", "ukf"):
        raise UndriftError(f"the estimator must be eskf or ukf, not {estimator!r}")
    spans = blackout_spans(recording.imu, blackouts)
    imu = prepare(recording, calibration, noise, stages, learned, inflate)
    log, noise, earth = imu.log, imu.noise, _earth(recording)
    if imu.biases.values.any():
        log = log.with_samples(log.samples - imu.biases.at(log.t))
    with about(recording.name):
        outside, own = _aids(recording, log)
    if zero_velocity:
        own += measurements.at_rest(log, noise.density, earth)
    series = [m.only(~within(m.t, spans)) for m in outside] + own + list(extra)
    anchors = [m for m in series if m.is_anchor]
    first = _first_sample(log, anchors)
    series = [m.only((m.t > log.t[first - 1]) & (m.t <= log.t[-1])) for m in series]
    series = [m for m in series if len(m.t)]
    if not series:
        raise UndriftError(
            f"{recording.name}: nothing aids the filter. Name gnss or pose in recording.toml, or "
            "use --estimator ins."
        )

    before = log.between(log.t[first] - 2 * LEVELLING - log.step, log.t[first] + 1e-9)
    starts, P = first_states(before, series, imu.bias_spread, heading)
    squares = (np.array([noise.density, noise.walk]) * (inflate or 1)) ** 2
    if inflate is None and calibration and (rest := calibration.rest).levelling:
        # The fit has found that this gyro's bias moves in motion.
        squares[1, :3] = np.maximum(squares[1, :3], (rest.motion_walk * rest.bias_walk) ** 2)

    def plan() -> engine.Schedule:
        faults = imu.walks[first:], imu.rough[first:]
        since, unscented = log.between(log.t[first], np.inf), estimator == "ukf"
        return engine.plan(since, series, squares, *faults, earth, unscented, inflate is None)

    s = plan()
    if imu.velocity and anchors:
        unaided = _trajectory(s.t, contest(s, series, starts, P, False, progress).path, log)
        fixes = np.sort(np.concatenate([m.t for m in anchors]))
        if len((readings := imu.velocity.for_filter(unaided, fixes)).t):
            series.append(readings)
            s = plan()
    if smooth:
        trial = contest(s, series, starts, P, False, progress)
        s = refined(s, series, trial, P, progress)
        starts = [trial.start]
    found = contest(s, series, starts, P, smooth or covariance, progress)
    run, path, states, variances = found.winner, found.path, found.states, found.variances
    if not np.isfinite(states).all() or not np.isfinite(variances).all():
        raise UndriftError(f"{recording.name}: the filter diverged without bound. Check the units.")
    if smooth:
        smooth_history(s.t, s.ends, run)
        path, states, variances = run.path, run.states, run.variances
        variances[:, :3] += run.totals[:, 2:] ** 2

    t, times = s.t[s.ends], s.t[s.ends[s.due[:, 0]]]
    trajectory = _trajectory(s.t, path, log)
    reopened = times[run.outcomes[:, 1] == engine.REOPENED]
    lost = judgement.divergences(reopened)
    sigma = judgement.doubted(t, np.sqrt(variances), run.totals[:, 2], lost)
    notes = list(imu.notes)
    if len(lost):
        notes.append(
            f"the filter diverged at {lost[0] - log.t[0]:.0f} s: it keeps straying from its fixes. "
            "Check the IMU's axes and units, the clocks, gnss_latency and the fixes' sigmas."
        )
    errors = judgement.fix_errors(trajectory, outside[0]) if outside else np.zeros((0, 4))
    return Navigation(
        estimator=estimator + " smoothed" * smooth,
        trajectory=trajectory,
        t=t,
        bias=states[:, BIAS:SAMPLE] + imu.biases.at(t),
        sigma=sigma,
        inflation=(inflate or 1) * np.exp(run.totals[:, 1] / 2),
        covariance=run.after if covariance else None,
        noise=noise,
        innovations=tuple(
            Innovations(
                m.name,
                m.z.shape[1],
                times[own],
                run.outcomes[own, 0],
                run.outcomes[own, 1] == engine.USED,
            )
            for m, own in ((m, s.due[:, 1] == k) for k, m in enumerate(series))
        ),
        blackouts=tuple(judgement.blackout(span, errors, t, sigma) for span in spans),
        fix_errors=errors,
        reopened=reopened,
        diverged=bool(len(lost)),
        likelihood=float(run.tallies[0]),
        notes=tuple(notes),
    )


def fit_latency(
    recording: Recording, calibration: Calibration | None = None, **settings: Any
) -> float:
    """The `gnss_latency` that makes the fixes likeliest. It reads the whole log, as a calibration
    does, so it is never done unasked. `settings` are `fuse`'s."""
    if recording.gnss is None:
        raise UndriftError(f"{recording.name}: it has no GNSS whose latency could be fitted")

    def cost(latency: float) -> float:
        vehicle = recording.vehicle.overruled(gnss_latency=latency)
        return -fuse(replace(recording, vehicle=vehicle), calibration, **settings).likelihood

    return float(minimize_scalar(cost, bounds=(-0.5, 0.5), options={"xatol": 0.005}).x)


def _trajectory(t: Floats, path: Floats, log: ImuLog) -> Trajectory:
    position, velocity, q_wb = np.split(path, [VELOCITY, ATTITUDE], axis=1)
    return Trajectory(t, position, q_wb, velocity, log.epoch_ns)


def _earth(recording: Recording) -> Earth:
    """Round and turning only where GNSS says which way north is."""
    if (fixes := recording.gnss) is None or fixes.local:
        return Earth(recording.gravity)
    return Earth(recording.gravity, *map(float, fixes.position[0, ::2]))


def _aids(recording: Recording, log: ImuLog) -> tuple[list[Measurements], list[Measurements]]:
    """Those from outside the vehicle, which a blackout withholds, and its own."""
    vehicle, times = recording.vehicle, {}
    for key in ("gnss", "pose", "wheel_speed"):
        if aid := getattr(recording, key):
            times[key] = on_log_clock(log, key, aid.t, aid.epoch_ns, f"{key}_offset")
    outside = gnss_measurements(recording.gnss, log, vehicle) if recording.gnss else []
    if pose := recording.pose:
        sigmas = vehicle.pose_sigma_m, np.radians(vehicle.pose_sigma_deg)
        outside.append(measurements.poses(times["pose"], pose.position, pose.q_wb, *sigmas))
    own = []
    if wheels := recording.wheel_speed:
        own += measurements.wheel_speed(times["wheel_speed"], wheels.speed, vehicle.axle)
    if vehicle.forward:
        own.append(
            measurements.no_side_slip(log, vehicle.forward, vehicle.axle, vehicle.slip_sigma)
        )
    return outside, own


def _first_sample(log: ImuLog, anchors: list[Measurements]) -> int:
    """The first that has enough before it to level on, and a position if any is to come."""
    start = log.t[0] + max(LEVELLING, 2 * log.step)
    if anchors:
        start = min(m.t[m.t >= start].min(initial=np.inf) for m in anchors)
    if (first := int(np.searchsorted(log.t, start - 1e-9))) > len(log.t) - 2:
        raise UndriftError("too little data: the log ends before the filter can start")
    return first
