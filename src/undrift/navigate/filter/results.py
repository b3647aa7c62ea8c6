"""A filter's solution as a user gets it: its estimates, its fit, and whether it diverged."""

import numpy as np

from undrift.core.algebra import rotate
from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.recording.logs import Trajectory
from undrift.core.rotations import rotation
from undrift.core.series import interpolate, nearest
from undrift.navigate import blackouts
from undrift.navigate.filter import models
from undrift.navigate.filter import state as s
from undrift.navigate.filter.kalman.monitors import REOPENED, SUSPENDED, USED
from undrift.navigate.filter.problem import Solution
from undrift.navigate.path import densify
from undrift.navigate.result import Estimate, Innovations, Navigation

LOSSES, WITHIN_S = 3, 60.0  # to lose the anchors so often in so long is to diverge
LOST_SPEED, LOST_ANGLE = 3.0, 0.5  # m/s, rad: the least sigmas of a filter that has
SUSPECT_INFLATION, HOPELESS_INFLATION = 8.0, 30.0
"""A filter that needs its noise so many times larger says so; and has diverged."""
SUSPECT_EXCURSION, HOPELESS_EXCURSION = 0.003, 0.012
"""rad/s: the same of its `bias_excursion`."""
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
        likelihood=solution.likelihood,
    )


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
    if models.GNSS_POSITION in used:
        found |= {"gnss_latency": of(s.LATENCY, 1, "s"), "antenna": of(s.ANTENNA, 3, "m")}
    if models.SIDE_SLIP in used:
        found |= {"forward": _forward(solution), "axle": of(s.AXLE, 3, "m")}
    if models.WHEEL_SPEED in used:
        error = of(s.WHEEL_SCALE, 1)
        found["wheel_scale"] = Estimate(1 + error.value, error.sigma)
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
        models.WHEEL_SPEED: "Check its unit and its clock.",
        models.LEARNED_VELOCITY: "Was the calibration fitted on this vehicle, mounted like this?",
    }
    if solution.problem.vehicle.forward:
        causes[models.SIDE_SLIP] = "Does the vehicle roll along `forward`?"
    notes = [
        f"{m.name} disagreed with the other aids, and was left out {1 - found.used.mean():.0%} of "
        f"the time. {causes[m.kind]}"
        for m, found in zip(solution.problem.series, innovations, strict=True)
        if m.kind in causes and found.used.sum() < np.isfinite(found.squares).sum() / 2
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
    hopeless = (solution.inflation > HOPELESS_INFLATION) | (
        solution.bias_excursion > HOPELESS_EXCURSION
    )
    if len(repeated):
        moment, why = repeated[0], f"it lost the fixes {LOSSES} times within {WITHIN_S:g} s"
    elif hopeless.any():
        moment, why = t[hopeless.argmax()], "the IMU's motion does not fit the fixes"
    else:
        return None
    since = moment - solution.problem.imu.log.t[0]
    return f"the filter diverged at {since:.0f} s: {why}. {_CAUSES}"


def _fix_errors(solution: Solution, trajectory: Trajectory) -> Floats:
    """(n, 4) each one's stamp, and the distance from it of the point that it describes."""
    if not solution.problem.outside:
        return np.zeros((0, 4))
    fixes, t = solution.problem.outside[0], solution.t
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
