"""Navigate with a filter, on whatever aids a recording has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from undrift.core.arrays import Floats
from undrift.core.calibration import Calibration, RestModel
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError, about
from undrift.core.logs import ImuLog, Recording, Trajectory
from undrift.core.navigation import Innovations, Navigation
from undrift.core.progress import Progress, silent
from undrift.core.sensor import Noise, SensorModel
from undrift.core.series import block_period
from undrift.core.threads import one_thread
from undrift.io.noise_model import load_noise
from undrift.navigate import engine, judgement, measurements
from undrift.navigate.gnss import gnss_measurements
from undrift.navigate.hypotheses import contest
from undrift.navigate.manifold import ATTITUDE, BIAS, SAMPLE, VELOCITY
from undrift.navigate.measurements import Measurements
from undrift.navigate.refine import refined
from undrift.navigate.smoother import smooth as smooth_history
from undrift.navigate.start import first_states
from undrift.runtime.status import Status
from undrift.workflows.apply import apply

LEVELLING = 0.5  # s of samples before the filter starts
RAW_BIAS = np.repeat([np.radians(1), 0.25], 3)
FALLBACK_TIME = 10.0  # s in which what the network had removed comes back, to a filter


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
    stages: Iterable[str] = ("classical", "network"),
    extra: Sequence[Measurements] = (),
    covariance: bool = False,
    progress: Progress = silent,
) -> Navigation:
    """The reference is never read, and without `smooth`, neither is the future.

    `blackouts` are starts and lengths in seconds from the first sample, in which GNSS and poses
    are withheld. Unless `inflate` fixes it, the noise's inflation follows the innovations.
    """
    if estimator not in ("eskf", "ukf"):
        raise UndriftError(f"the estimator must be eskf or ukf, not {estimator!r}")
    if inflate is not None and not 1e-3 <= inflate <= 1e3:
        raise UndriftError("the inflation must lie between 0.001 and 1000")
    spans = _spans(recording.imu, blackouts)
    notes = []
    if (noise := noise or (calibration.model.noise if calibration else None)) is None:
        noise = load_noise("consumer")[0]
        notes.append("no noise was measured or given, so a consumer-grade IMU's is assumed")
    corrected = apply(calibration or _no_correction(recording.imu), recording, stages)
    log, earth = corrected.log, _earth(recording)

    with about(recording.name):
        outside, own = _aids(recording, log)
    if zero_velocity:
        own += measurements.at_rest(log, noise.density, earth)
    series = [m.only(~_within(m.t, spans)) for m in outside] + own + list(extra)
    anchors = [m for m in series if m.is_anchor]
    first = _first_sample(log, anchors)
    series = [m.only((m.t > log.t[first - 1]) & (m.t <= log.t[-1])) for m in series]
    series = [m for m in series if len(m.t)]
    if not series:
        raise UndriftError(
            f"{recording.name}: nothing aids the filter. Name gnss or pose in recording.toml, or "
            "use --estimator ins."
        )

    bias = _bias_spread(calibration)
    starts, P = first_states(
        log.between(log.t[first] - 2 * LEVELLING - log.step, log.t[first] + 1e-9),
        series,
        bias,
        heading,
    )
    status, network = corrected.status[first:], calibration and calibration.network
    walks = np.outer(
        status & Status.FALLBACK > 0,
        (network.bound / 5) ** 2 / FALLBACK_TIME if network else np.zeros(6),
    )
    rough = status & (Status.CLIPPED | Status.SHOCK) > 0
    squares = (np.array([noise.density, noise.walk]) * (inflate or 1)) ** 2
    s = engine.plan(
        log.between(log.t[first], np.inf),
        series,
        squares,
        walks,
        rough,
        earth,
        estimator == "ukf",
        inflate is None,
    )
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
    trajectory = Trajectory(
        s.t, path[:, :VELOCITY], path[:, ATTITUDE:], path[:, VELOCITY:ATTITUDE], log.epoch_ns
    )
    reopened = times[run.outcomes[:, 1] == engine.REOPENED]
    lost = judgement.divergences(reopened)
    sigma = judgement.doubted(t, np.sqrt(variances), run.totals[:, 2], lost)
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
        bias=states[:, BIAS:SAMPLE],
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
        notes=(*corrected.notes, *notes),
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


def _spans(log: ImuLog, blackouts: Sequence[tuple[float, float]]) -> Floats:
    for start, length in blackouts:
        if not (0 <= start < log.duration and length > 0):
            raise UndriftError(
                f"the blackout {start:g}:{length:g} must have a length, and start within "
                f"the log's {log.duration:.0f} s"
            )
    return log.t[0] + np.cumsum(np.reshape(blackouts, (-1, 2)), axis=1)


def _within(t: Floats, spans: Floats) -> np.ndarray:
    return np.count_nonzero((t[:, None] >= spans[:, 0]) & (t[:, None] < spans[:, 1]), axis=1) > 0


def _no_correction(log: ImuLog) -> Calibration:
    """It still flags shocks and clipping."""
    ones = np.ones(3)
    rest = RestModel(
        gyro_limit=1e-9, accel_limit=1e-9, noise=ones, bias_spread=ones, bias_walk=ones
    )
    return Calibration(model=SensorModel(), block_s=block_period(log.step), rest=rest)


def _bias_spread(calibration: Calibration | None) -> Floats:
    if calibration is None:
        return RAW_BIAS
    accel = (calibration.rest.gravity_limit or 0.2) / 4
    return np.append(calibration.rest.bias_spread, [accel] * 3)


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
            t = times[key] = aid.t + (aid.epoch_ns - log.epoch_ns) / 1e9
            if np.count_nonzero((t > log.t[0]) & (t < log.t[-1])) < 2:
                ours, theirs = (log.epoch_ns / 1e9 + x[[0, -1]] for x in (log.t, t))
                raise UndriftError(
                    f"the clocks do not overlap: the IMU's runs from {ours[0]:.1f} to "
                    f"{ours[1]:.1f} s, and that of {key} from {theirs[0]:.1f} to "
                    f"{theirs[1]:.1f} s. Give {key}_offset in recording.toml."
                )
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
