"""Refuse a mirrored track, or a gyro with the wrong sign, range or unit."""

from dataclasses import replace
from itertools import product

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.logs import Fixes
from undrift.core.progress import Progress
from undrift.core.series import nearest, pooled
from undrift.navigation.filter import measurements, models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.checks import manoeuvres
from undrift.navigation.filter.checks.manoeuvres import DECISIVE, LEAST_FIXES, TRIAL_S, is_troubled
from undrift.navigation.filter.gnss import gnss_measurements
from undrift.navigation.filter.problem import Problem, Solution
from undrift.preprocess.gyro_check import Response, gyro_response

TURN_S = 4  # over which a course shows a rate of turn
CONCLUSIVE = 100.0  # the gain in log-likelihood for which a log is refused


def _cures(changed: Solution, given: Problem) -> bool:
    """Whether it fits, and is better on the fixes alone too: rest and wheels are only assumed."""
    if is_troubled(changed):
        return False
    ours, theirs = (
        replace(x, own=(), unscented=False).filtered() for x in (changed.problem, given)
    )
    return not theirs.likelihood + DECISIVE > ours.likelihood


def check_not_mirrored(solution: Solution, fixes: Fixes) -> None:
    """Swapping two coordinates mirrors the track, so that left turns go right."""
    problem, swapped = solution.problem, fixes.position[:, [1, 0, 2]]
    cause = "latitude and longitude are swapped"
    if fixes.local:
        swapped[:, 2] *= -1
        cause = 'if x, y and z are north, east and down, put gnss_frame = "ned" in recording.toml'
    elif np.abs(swapped[:, 0]).max() > np.pi / 2:
        return
    gnss = gnss_measurements(replace(fixes, position=swapped), problem.imu.log, problem.vehicle)
    poses = problem.outside[len(gnss) :]
    mirrored = replace(problem, outside=(*gnss, *poses), unscented=False).filtered()
    if mirrored.likelihood > solution.likelihood + DECISIVE and _cures(mirrored, problem):
        raise UndriftError(
            f"the GNSS track is a mirror image of the motion: {cause}. If not, the gyro or one "
            "of the IMU's axes is reversed."
        )


def check_gyro(solution: Solution, best: Solution, progress: Progress) -> None:
    """Try each sign, and the gains that the course and gravity show, where the gyro fitted worst.
    The likeliest must then explain the whole log far better than the `best` other explanation."""
    # A wrong first heading must not be blamed on the gyro.
    whole = replace(solution.problem, unscented=False, heading=None, splits=True)
    fixes = solution.fixes["t"]
    if len(fixes) < LEAST_FIXES:
        return
    worst = fixes[nearest(fixes, solution.t[[solution.bias_excursion.argmax()]])][0]
    near = tuple(m.only(m.t > worst - 2 * TRIAL_S) for m in whole.outside)
    imu, since = whole.imu, worst - 3 * TRIAL_S
    log, first = imu.log.between(since, worst + TRIAL_S), np.searchsorted(imu.log.t, since)
    excerpt = replace(imu, log=log, status=imu.status[first : first + len(log.t)])
    part = replace(whole, imu=excerpt, outside=near)

    def divided(problem: Problem, gains: Floats) -> Solution:
        log = problem.imu.log
        imu = replace(problem.imu, log=replace(log, gyro=log.gyro / gains))
        rests = measurements.at_rest(imu, problem.earth)
        own = tuple(rests if m.kind == models.RESTING else m for m in problem.own)
        return replace(problem, imu=imu, own=own).filtered()

    felt, seen = manoeuvres.from_imu(imu), manoeuvres.from_fixes(whole.outside[0])
    rates = np.column_stack([np.interp(seen.t, felt.t, felt.turn_rate), seen.turn_rate])
    rates = pooled(rates, TURN_S)
    by_course = Response.between(*rates[np.isfinite(rates[:, 1])].T)
    by_gravity = gyro_response(imu.log.t, imu.log.gyro, imu.log.accel)
    # A gyro that reads only noise, and one that is right, are no mistake.
    candidates = [np.full(3, np.inf), *np.array(list(product((1, -1), repeat=3)))]
    candidates += [np.full(3, found.gain) for found in (by_course, by_gravity) if found.gain]
    likelihoods = np.empty(len(candidates))
    for k, gains in enumerate(candidates):
        progress("Checking the gyro", k, len(candidates))
        likelihoods[k] = np.nan_to_num(divided(part, gains).likelihood, nan=-np.inf)
    if not likelihoods.max() > likelihoods[:2].max() + CONCLUSIVE:
        return
    # The first of those that fit alike, so that an axis that never turned is not named.
    gains = candidates[np.argmax(likelihoods > likelihoods.max() - DECISIVE)]
    cured = divided(whole, gains)
    to_beat = best.likelihood * len(fixes) / len(best.fixes)
    if not (cured.likelihood > to_beat + CONCLUSIVE and _cures(cured, whole)):
        return
    errors = cured.x[s.entries(s.GYRO_SCALE)]
    gain = abs(gains[0]) / (1 - max(errors, key=abs))
    Response(gain if gains.min() > 0 else 1.0, np.diag(np.sign(gains))).check("the fixes show")
