"""From a recording to a filter's answer, with its clocks, gyro and options checked on the way."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.progress import Progress
from undrift.core.recording.logs import Fixes, Recording
from undrift.core.rotations import angle_between
from undrift.core.series import nearest
from undrift.navigate.clocks import on_log_clock
from undrift.navigate.filter import manoeuvres, measurements, models, results, start
from undrift.navigate.filter import state as s
from undrift.navigate.filter.correction import USED
from undrift.navigate.filter.gnss import gnss_measurements
from undrift.navigate.filter.measurements import Measurements
from undrift.navigate.filter.problem import Problem, Solution
from undrift.navigate.inertial import Inertial
from undrift.navigate.result import Estimate, Navigation

LEAP_SECONDS = 18  # GPS time is this far ahead of UTC
TRIAL_S = 120.0  # of fixes, on which a clock offset is tried
DECISIVE = 25.0  # the gain in log-likelihood that an offset must bring
MOST_STEPS = 5  # of that search: to the likeliest suggestion, and then a second at a time
LARGEST_LATENCY = 0.35  # s: a larger one may be part of a whole second
CONTRADICTED = 4.0  # sigmas between an option and what the data show without it
LEAST_FIXES = 10  # that a trial needs
GYRO_GAINS = np.array(
    [
        [np.inf] * 3,
        *product((1, -1), repeat=3),
        *([gain**power] * 3 for gain in (1.4, 2, 3, 4, 8, np.degrees(1)) for power in (1, -1)),
    ]
)
"""What a gyro may read, over the true rate: only noise; the rate; or it with a wrong sign, range
or unit. The first two are no mistake."""
CONVICTING = 100.0  # the gain in log-likelihood for which a log is refused


def aids_of(recording: Recording, imu: Inertial, zero_velocity: bool, blackouts: Floats) -> Problem:
    """With every aid that the recording and the calibration offer."""
    log, vehicle, fixes, times = imu.log, recording.vehicle, recording.gnss, {}
    # The Earth is round and turning only where GNSS says which way north is.
    place = map(float, fixes.position[0, ::2]) if fixes and not fixes.local else ()
    earth = Earth(recording.gravity, *place)
    for key in ("gnss", "pose", "wheel_speed"):
        if aid := getattr(recording, key):
            times[key] = on_log_clock(log, key, aid.t, aid.epoch_ns, f"{key}_offset")
    outside, own = gnss_measurements(fixes, log, vehicle) if fixes else [], []
    if pose := recording.pose:
        sigmas = vehicle.pose_sigma_m, np.radians(vehicle.pose_sigma_deg)
        outside.append(measurements.poses(times["pose"], pose.position, pose.q_wb, *sigmas))
    if wheels := recording.wheel_speed:
        own += measurements.wheel_speed(times["wheel_speed"], wheels.speed)
    if vehicle.no_side_slip:
        own.append(measurements.no_side_slip(log, vehicle.slip_sigma))
    if imu.velocity:
        own.append(measurements.learned_velocity(*imu.velocity))
    if zero_velocity:
        own.append(measurements.at_rest(imu, earth))
    return Problem(imu, earth, tuple(outside), tuple(own), blackouts, vehicle)


def navigate(
    problem: Problem, fixes: Fixes | None, smooth: bool, covariance: bool, progress: Progress
) -> Navigation:
    aided = [m for m in problem.series if m.kind != models.SIDE_SLIP or problem.vehicle.forward]
    if not (problem.series and (aided or problem.known_start)):
        raise UndriftError(
            "nothing aids the filter. Name gnss or pose in recording.toml, or use --estimator ins."
        )
    notes, offset = [], 0
    options = [
        name for name in (*start.PRIORS, "forward") if getattr(problem.vehicle, name) is not None
    ]
    if not any(m.is_anchor for m in problem.series):
        options = []
    free = replace(problem, vehicle=problem.vehicle.but(**dict.fromkeys(options)))
    solution = (free if options else problem).filtered(progress, covariance)
    troubled = bool(fixes) and _is_troubled(solution)
    if fixes and troubled:
        _check_not_mirrored(solution, fixes)
        if offset := _clock_offset(free, progress):
            shifted = _shifted(free, offset).filtered(progress, covariance)
            # Where something else is wrong, some offset always fits a little less badly.
            after, before = (len(x.of_kind(models.GNSS_POSITION)) for x in (shifted, solution))
            if results.is_suspect(shifted) or 2 * after < before:
                offset = 0
    if troubled or np.abs(solution.x[s.entries(s.GYRO_SCALE)]).max() > 2 * start.RAW_SCALE:
        _check_gyro(solution, shifted if offset else solution, progress)
    if offset:
        problem, solution = _shifted(problem, offset), shifted
        notes.append(
            f"the fixes' clock is {abs(offset)} s {'behind' if offset > 0 else 'ahead of'} the "
            f"IMU's{', as GPS time and UTC differ' * (abs(offset) == LEAP_SECONDS)}. That has "
            f"been corrected. Add {offset} to gnss_offset in recording.toml to skip the search."
        )
    if options:
        wrong = _contradicted(problem, options, results.estimates(solution))
        notes += [
            f"{name} is not as given, and was estimated: {why}" for name, why in wrong.items()
        ]
        problem = replace(problem, vehicle=problem.vehicle.but(**dict.fromkeys(wrong)))
        if len(wrong) < len(options):
            solution = problem.filtered(progress, covariance)
    if smooth:
        solution = solution.problem.smoothed(progress, covariance)
    found = results.navigation(solution, smooth)
    origin = fixes.position[0] if fixes and not fixes.local else None
    estimates = {"gnss_offset": Estimate(np.array([offset]), np.zeros(1), "s")} if offset else {}
    return replace(
        found, origin=origin, estimates=estimates | found.estimates, notes=(*notes, *found.notes)
    )


def _gnss(problem: Problem) -> tuple[Measurements, ...]:
    return tuple(m for m in problem.outside if m.kind != models.POSE)


def _shifted(problem: Problem, seconds: int) -> Problem:
    moved = (m if m.kind == models.POSE else replace(m, t=m.t + seconds) for m in problem.outside)
    return replace(problem, outside=tuple(moved))


def _is_troubled(solution: Solution) -> bool:
    """Whether the fixes fit badly enough for a search of other clocks to be worth its time."""
    events = np.concatenate(
        [solution.of_kind(kind) for kind in (models.GNSS_POSITION, models.GNSS_VELOCITY)]
    )
    return bool(
        len(events)
        and not (
            np.mean(events["outcome"] == USED) > 0.97
            and np.mean(events["square"]) < 1.5 * 3
            and solution.inflation.max() < 2
            and not results.is_suspect(solution)
            and abs(s.value(solution.x, s.LATENCY)) < LARGEST_LATENCY
        )
    )


def _check_not_mirrored(solution: Solution, fixes: Fixes) -> None:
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
    if mirrored.likelihood > solution.likelihood + DECISIVE and not _is_troubled(mirrored):
        raise UndriftError(
            f"the GNSS track is a mirror image of the motion: {cause}. If not, the gyro or one "
            "of the IMU's axes is reversed."
        )


def _check_gyro(solution: Solution, best: Solution, progress: Progress) -> None:
    """Try the usual mistakes of sign and scale where the gyro fitted worst. The likeliest must then
    explain the whole log far better than the `best` other explanation does."""
    # A wrong first heading must not be blamed on the gyro.
    whole = replace(solution.problem, unscented=False, heading=None, splits=True)
    fixes = solution.of_kind(models.GNSS_POSITION)["t"]
    if len(fixes) < LEAST_FIXES:
        return
    worst = fixes[nearest(fixes, solution.t[[solution.bias_excursion.argmax()]])][0]
    near = tuple(m.only(m.t > worst - 2 * TRIAL_S) for m in whole.outside)
    part = replace(whole, outside=near, until=worst + TRIAL_S)

    def divided(problem: Problem, gains: Floats) -> Solution:
        log = problem.imu.log
        imu = replace(problem.imu, log=replace(log, gyro=log.gyro / gains))
        rests = measurements.at_rest(imu, problem.earth)
        own = tuple(rests if m.kind == models.RESTING else m for m in problem.own)
        return replace(problem, imu=imu, own=own).filtered()

    likelihoods = np.empty(len(GYRO_GAINS))
    for k, gains in enumerate(GYRO_GAINS):
        progress("Checking the gyro", k, len(GYRO_GAINS))
        likelihoods[k] = np.nan_to_num(divided(part, gains).likelihood, nan=-np.inf)
    if not likelihoods.max() > likelihoods[:2].max() + CONVICTING:
        return
    # The first of those that fit alike, so that an axis that never turned is not named.
    gains = GYRO_GAINS[np.argmax(likelihoods > likelihoods.max() - DECISIVE)]
    cured = divided(whole, gains)
    to_beat = best.likelihood * len(fixes) / len(best.of_kind(models.GNSS_POSITION))
    if results.is_suspect(cured) or not cured.likelihood > to_beat + CONVICTING:
        return
    if axes := [axis for axis, gain in zip("xyz", gains, strict=True) if gain < 0]:
        raise UndriftError(
            f"the gyro is reversed about {', '.join(axes)}: the fixes fit only with that sign "
            "changed. The gyro and the accelerometer must share right-handed axes."
        )
    errors = cured.x[s.entries(s.GYRO_SCALE)]
    raise UndriftError(
        f"the gyro reads about {gains[0] / (1 - max(errors, key=abs)):.2g} times the rate that "
        "the fixes show. Check its unit and its range."
    )


def _clock_offset(problem: Problem, progress: Progress) -> int:
    """The whole seconds to add to the fixes' stamps. Manoeuvres suggest them, and the filter's
    likelihood decides, on the stretch that has the most."""
    gnss, log = _gnss(problem), problem.imu.log
    seen = manoeuvres.from_fixes(gnss[0])
    activity = np.minimum(seen.jerk, np.quantile(seen.jerk, 0.9))

    def gain(offset: int, over: int) -> float:
        """Per second, on fixes that lie within the log either way."""
        first, last = log.t[0] - min(offset, over), log.t[-1] - max(offset, over)
        seconds = seen.first + np.arange(len(activity))
        totals = np.cumsum(activity * ((seconds > first) & (seconds < last)))
        width = min(int(TRIAL_S), len(totals) - 1)
        begin = max(seen.first + int(np.argmax(totals[width:] - totals[:-width])), first)
        end = min(begin + TRIAL_S, last)
        fixes = tuple(m.only((m.t > begin + 1) & (m.t < end)) for m in gnss)
        if len(fixes[0].t) < LEAST_FIXES or np.ptp(fixes[0].t) < 10:
            return 0.0
        ours, theirs = (_likelihood(problem, fixes, shift) for shift in (offset, over))
        return (ours - theirs - DECISIVE * (over == 0)) / (end - begin)

    likely = manoeuvres.likely_offsets(manoeuvres.from_imu(problem.imu), seen)
    best, offsets = 0, {*likely, LEAP_SECONDS, -LEAP_SECONDS, 1, -1} - {0}
    for attempt in range(MOST_STEPS):
        progress("Checking the clocks", attempt, MOST_STEPS)
        gains = {offset: np.nan_to_num(gain(offset, best)) for offset in sorted(offsets)}
        if max(gains.values()) <= 0:
            break
        best = max(gains, key=gains.__getitem__)
        # Each was tried on its own stretch, so the others that gained now meet it on a shared one.
        offsets = {best - 1, best + 1, *(x for x in gains if gains[x] > 0)} - {best}
    return best


def _likelihood(problem: Problem, fixes: Sequence[Measurements], offset: int) -> float:
    """Of these fixes alone."""
    trial = replace(problem, outside=tuple(fixes), blackouts=np.zeros((0, 2)), unscented=False)
    trial = replace(_shifted(trial, offset), until=fixes[0].t[-1] + offset)
    return trial.filtered().likelihood


def _contradicted(
    problem: Problem, options: list[str], estimates: dict[str, Estimate]
) -> dict[str, str]:
    """The options that lie far from what a filter found without them, and how far."""
    wrong = {}
    for name in options:
        if (found := estimates.get(name)) is None:
            continue
        given = np.atleast_1d(getattr(problem.vehicle, name))
        if name == "forward":
            angle = min(angle_between(sign * given, found.value) for sign in (1, -1))
            if angle > CONTRADICTED * np.hypot(start.GIVEN_FORWARD, found.sigma.max()):
                wrong[name] = f"the vehicle rolls {np.degrees(angle):.0f}° from that direction"
            continue
        residual = np.abs(given - found.value)
        if (residual > CONTRADICTED * np.hypot(start.PRIORS[name].given, found.sigma)).any():
            wrong[name] = f"the data put it {np.linalg.norm(residual):.2f} {found.unit} away"
    return wrong
