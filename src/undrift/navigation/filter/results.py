"""A filter's solution as a user gets it: its estimates, its fit, and whether it diverged."""

import numpy as np

from undrift.core.algebra import rotate
from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.logs import Trajectory
from undrift.core.rotations import rotation
from undrift.core.series import interpolate, nearest, paced
from undrift.navigation import blackouts
from undrift.navigation.filter import models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman.monitors import GATES, REOPENED, SUSPENDED, USED
from undrift.navigation.filter.problem import Solution
from undrift.navigation.path import densify
from undrift.navigation.result import Estimate, Innovations, Navigation

LOSSES, WITHIN_S = 3, 60.0  # to lose the anchors so often in so long is to diverge
LOST_SPEED, LOST_ANGLE = 3.0, 0.5  # m/s, rad: the least sigmas of a filter that has
SUSPECT_INFLATION, SUSPECT_EXCURSION = 8.0, 0.003
"""A filter says so if it needs its noise so many times larger, or its `bias_excursion` in rad/s."""
HOPELESS_INFLATION = 30.0  # for most of a run: it then follows the fixes, and knows no attitude
WHEELED = 0.1  # of the time in motion: an aircraft may seem to roll for a moment
_CAUSES = "Check the IMU's axes, units and noise, and that the fixes are of the same run."


def navigation(solution: Solution, smooth: bool) -> Navigation:
    problem, t, history, events = solution.problem, solution.t, solution.history, solution.events
    imu = problem.imu
    finite = np.isfinite(history.states).all(axis=1) & np.isfinite(history.variances).all(axis=1)
    if not finite.all():
        raise UndriftError(
            f"the filter diverged without bound at {t[finite.argmin()] - imu.log.t[0]:.0f} s. "
            + _CAUSES
        )
    rows = problem.schedule.rows
    trajectory = densify(imu.log, imu.samples, rows, history.states, problem.earth, smooth)
    sigma = np.sqrt(history.variances)
    divergence = _divergence(solution, sigma)
    fix_errors = _fix_errors(solution, trajectory)
    innovations = []
    for k, m in enumerate(problem.series):
        own = events["series"] == k
        if m.kind == models.RANGES:
            innovations += _of_satellites(solution)
            continue
        outcome, size = events["outcome"][own], m.z.shape[1]
        used, suspended = outcome == USED, outcome == SUSPENDED
        innovations.append(
            Innovations(m.name, size, events["t"][own], events["square"][own], used, suspended)
        )
    return Navigation(
        estimator=("ukf" if problem.unscented else "eskf") + " smoothed" * smooth,
        trajectory=trajectory,
        t=t,
        bias=history.states[:, s.entries(s.GYRO_BIAS, 6)] + imu.biases.at(t),
        sigma=sigma,
        inflation=(imu.inflate or 1) * solution.inflation,
        noise=imu.noise,
        innovations=tuple(innovations),
        blackouts=blackouts.scored(problem.blackouts, t, sigma, fix_errors),
        notes=_disagreements(solution, innovations),
        divergence=divergence,
        covariance=history.covariances if len(history.covariances) else None,
        estimates=estimates(solution),
        fix_errors=fix_errors,
        reopened=events["t"][events["outcome"] == REOPENED],
        satellites=_satellites_used(solution),
        likelihood=solution.likelihood,
    )


def _of_satellites(solution: Solution) -> list[Innovations]:
    """Each reading's, from the state and all the other readings of its epoch."""
    epochs, seen, found = solution.fixes, solution.satellites, []
    t = epochs["t"][np.searchsorted(epochs["settings"][:, 0], np.arange(len(seen)), "right") - 1]
    for j, name in enumerate(("pseudorange", "range rate")):
        if (rows := np.isfinite(seen["square"][:, j])).any():
            squares, residuals = seen["square"][rows, j], seen["residual"][rows, j]
            used, suspended = squares < GATES[1], np.zeros(len(squares), bool)
            found.append(Innovations(name, 1, t[rows], squares, used, suspended, False, residuals))
    return found


def _satellites_used(solution: Solution) -> Floats | None:
    if solution.satellites is None:
        return None
    starts, stops = solution.fixes["settings"][:, :2].astype(int).T
    used = np.append(0, np.cumsum(solution.satellites["square"][:, 0] < GATES[1]))
    return np.column_stack([solution.fixes["t"], stops - starts, used[stops] - used[starts]])


def is_suspect(solution: Solution) -> bool:
    inflation, excursion = solution.inflation.max(), solution.bias_excursion.max()
    return not (inflation < SUSPECT_INFLATION and excursion < SUSPECT_EXCURSION)


def estimates(solution: Solution) -> dict[str, Estimate]:
    """Of what the aids that were used depend on."""
    x, sigma, events = solution.x, np.sqrt(np.diag(solution.P)), solution.events
    used = set(np.unique(events["kind"][events["outcome"] == USED]).tolist())

    def of(first: int, count: int, unit: str = "") -> Estimate:
        return Estimate(x[s.entries(first, count)], sigma[first : first + count], unit)

    found: dict[str, Estimate] = {}
    if used & {models.GNSS_POSITION, models.RANGES}:
        found |= {"gnss_latency": of(s.LATENCY, 1, "s"), "antenna": of(s.ANTENNA, 3, "m")}
    slips = solution.of_kind(models.SIDE_SLIP)
    if np.sum(slips["outcome"] == USED) > WHEELED * np.isfinite(slips["square"]).sum():
        found |= {"forward": _forward(solution), "axle": of(s.AXLE, 3, "m")}
    if models.WHEEL_SPEED in used:
        error = of(s.WHEEL_SCALE, 1)
        found["wheel_scale"] = Estimate(1 + error.value, error.sigma)
        found["wheel_latency"] = of(s.WHEEL_LATENCY, 1, "s")
    return found


def _forward(solution: Solution) -> Estimate:
    """As it stood when it was last used, and in the sense in which the vehicle mostly went."""
    events = solution.of_kind(models.SIDE_SLIP)
    states = solution.history.states[events["epoch"][events["outcome"] == USED]]
    forward = np.array(rotate(models.vehicle_frame(states[-1]), (1.0, 0.0, 0.0)))
    R_wb = rotation(states[:, s.ATTITUDE : s.ATTITUDE + 4])
    travel = np.sum(R_wb.apply(forward) * states[:, s.VELOCITY : s.ATTITUDE])
    sigma = np.sqrt(solution.P.diagonal()[s.MOUNTING : s.MOUNTING + 2].max())
    return Estimate(np.copysign(1, travel) * forward, np.full(3, sigma))


def _disagreements(solution: Solution, innovations: list[Innovations]) -> tuple[str, ...]:
    """Of the aids that a user gave, or fitted, and that mostly did not hold."""
    causes = {
        models.GNSS_VELOCITY: "Check its unit, its axes and its clock.",
        models.WHEEL_SPEED: "Check its unit and its clock.",
        models.LEARNED_VELOCITY: "Was the calibration fitted on this vehicle, mounted like this?",
    }
    if solution.problem.vehicle.forward:
        causes[models.SIDE_SLIP] = "Does the vehicle roll along `forward`?"
    advice = {m.name: causes[m.kind] for m in solution.problem.series if m.kind in causes}
    notes = [
        f"{m.name} disagreed with the other aids, and was left out {1 - m.used.mean():.0%} of "
        f"the time. {advice[m.name]}"
        for m in innovations
        if m.name in advice and m.used.sum() < np.isfinite(m.squares).sum() / 2
    ]
    if is_suspect(solution):
        notes.append(f"the IMU fits its aids poorly, so the sigmas may be too small. {_CAUSES}")
    return tuple(notes)


def _divergence(solution: Solution, sigma: Floats) -> str | None:
    """When and why, if it diverged. A covariance that has been shown wrong then gives way, in
    `sigma`, to the worst recent residual."""
    t, monitors = solution.t, solution.history.monitors
    lost = np.unique(monitors["lost_at"])
    lost = lost[np.isfinite(lost)]
    repeated = lost[LOSSES - 1 :][lost[LOSSES - 1 :] - lost[: 1 - LOSSES] < WITHIN_S]
    for moment in repeated:
        before, now, after = np.searchsorted(t, [moment - WITHIN_S, moment, moment + WITHIN_S])
        residual = monitors["unexplained"][before : now + 1].max()
        least = np.repeat([residual, LOST_SPEED, LOST_ANGLE], 3)
        sigma[now:after, : s.KINEMATIC] = np.maximum(sigma[now:after, : s.KINEMATIC], least)
    hopeless = solution.inflation > HOPELESS_INFLATION
    if len(repeated):
        moment, why = repeated[0], f"it lost the fixes {LOSSES} times within {WITHIN_S:g} s"
    elif hopeless.mean() > 0.5:
        moment, why = t[hopeless.argmax()], "the IMU's motion does not fit the fixes"
    else:
        return None
    since = moment - solution.problem.imu.log.t[0]
    return f"the filter diverged at {since:.0f} s: {why}. {_at_fault(solution, moment)}"


def _at_fault(solution: Solution, moment: float) -> str:
    """The anchors are, if they zigzag by more than their sigmas and any vehicle could."""
    anchors = next(m for m in solution.problem.series if m.is_anchor)
    near = np.flatnonzero(np.abs(anchors.t - moment) < WITHIN_S / 4)
    anchors = anchors.only(near[paced(anchors.t[near], 1.0)])
    velocity = np.diff(anchors.z[:, :2], axis=0) / np.diff(anchors.t)[:, None]
    allowed = STANDARD_GRAVITY + 10 * np.sqrt(anchors.covariance[1:-1, 0, 0])
    if 3 * np.sum(np.hypot(*np.diff(velocity, axis=0).T) > allowed) > len(allowed):
        return f"The {anchors.name} is at fault: it jumps about far more than its sigmas allow."
    return f"The IMU drifts away from them. {_CAUSES}"


def _fix_errors(solution: Solution, trajectory: Trajectory) -> Floats:
    """(n, 4) each one's stamp, and the distance from it of the point that it describes."""
    if not solution.problem.outside:
        return np.zeros((0, 4))
    fixes, t = solution.problem.scored or solution.problem.outside[0], solution.t
    fixes = fixes.only((fixes.t >= t[0]) & (fixes.t <= t[-1]))
    # From the last epoch, as the filter would: a later one may have had the next fix.
    states = solution.history.states[np.searchsorted(t, fixes.t, "right") - 1]
    assert trajectory.velocity is not None
    position, velocity = (
        interpolate(fixes.t, trajectory.t, x) for x in (trajectory.position, trajectory.velocity)
    )
    if fixes.kind == models.GNSS_POSITION and len(fixes.t):
        R_wb = rotation(trajectory.q_wb[nearest(trajectory.t, fixes.t)])
        position += R_wb.apply(states[:, s.entries(s.ANTENNA)])
        position -= velocity * states[:, s.entries(s.LATENCY, 1)]
    return np.column_stack([fixes.t, position - fixes.z[:, :3]])
