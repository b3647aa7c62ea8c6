"""From a recording to a filter's answer, with its clocks, gyro and options checked on the way."""

from dataclasses import replace

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.logs import GAP_STEPS, Fixes
from undrift.core.progress import Progress
from undrift.core.recording.recording import Recording
from undrift.navigation.clocks import on_log_clock
from undrift.navigation.filter import measurements, models, results, start
from undrift.navigation.filter import state as s
from undrift.navigation.filter.checks.axes import check_gyro, check_not_mirrored
from undrift.navigation.filter.checks.clock import clock_offset, offset_note, shifted
from undrift.navigation.filter.checks.manoeuvres import DECISIVE, is_troubled
from undrift.navigation.filter.checks.options import contradicted_options
from undrift.navigation.filter.checks.velocity import contradicted_velocity
from undrift.navigation.filter.gnss import gnss_measurements
from undrift.navigation.filter.problem import Problem
from undrift.navigation.filter.ranges import range_measurements
from undrift.navigation.filter.tuning import TUNING
from undrift.navigation.inertial import Inertial
from undrift.navigation.result import Estimate, Navigation


def aids_of(recording: Recording, imu: Inertial, zero_velocity: bool, blackouts: Floats) -> Problem:
    """With every aid that the recording and the calibration offer."""
    log, vehicle, fixes, times = imu.log, recording.vehicle, recording.fixes, {}
    # The Earth is round and turning only where GNSS says which way north is.
    place = map(float, fixes.position[0, ::2]) if fixes and not fixes.local else ()
    earth = Earth(recording.gravity, *place)
    for key in ("ranges" if recording.ranges else "gnss", "pose", "wheel_speed"):
        if aid := getattr(recording, key):
            times[key] = on_log_clock(log, key, aid.t, aid.epoch_ns, f"{key}_offset")
    outside, own = gnss_measurements(fixes, log, vehicle) if fixes else [], []
    scored = outside[0] if outside else None
    if fixes and recording.ranges:
        outside = [range_measurements(recording.ranges, log, fixes.position[0])]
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
    # A slow log's usual steps are no gaps.
    tuning = TUNING._replace(longest_step_s=max(TUNING.longest_step_s, GAP_STEPS * log.step))
    aids = tuple(outside), tuple(own)
    return Problem(imu, earth, *aids, blackouts, vehicle, tuning=tuning, scored=scored)


def navigate(
    problem: Problem, fixes: Fixes | None, smooth: bool, covariance: bool, progress: Progress
) -> Navigation:
    aided = [m for m in problem.series if m.kind != models.SIDE_SLIP or problem.vehicle.forward]
    if not (problem.series and (aided or problem.known_start)):
        raise UndriftError(
            "nothing aids the filter. Name gnss or pose in recording.toml, or use --estimator ins."
        )
    notes, offset = [], 0
    key = "ranges" if any(m.kind == models.RANGES for m in problem.outside) else "gnss"
    if fixes and key == "gnss" and (cause := contradicted_velocity(fixes)):
        notes.append(f"the fixes' velocity is left out, as it contradicts their positions: {cause}")
        fixes = replace(fixes, velocity=None, velocity_covariance=None)
        outside = tuple(m for m in problem.outside if m.kind != models.GNSS_VELOCITY)
        problem = replace(problem, outside=outside)
    options = [
        name for name in (*start.PRIORS, "forward") if getattr(problem.vehicle, name) is not None
    ]
    if not any(m.is_anchor for m in problem.series):
        options = []
    free = replace(problem, vehicle=problem.vehicle.but(**dict.fromkeys(options)))
    solution = (free if options else problem).filtered(progress, covariance)
    troubled = bool(fixes) and is_troubled(solution)
    if fixes and troubled:
        if key == "gnss":
            check_not_mirrored(solution, fixes)
        if offset := clock_offset(free, progress):
            retimed = shifted(free, offset).filtered(progress, covariance)
            # Where something else is wrong, some offset always fits a little less badly.
            after, before = (len(x.fixes) for x in (retimed, solution))
            gain = retimed.likelihood - solution.likelihood * after / before
            if results.is_suspect(retimed) or 2 * after < before or gain < DECISIVE:
                offset = 0
    if troubled or np.abs(solution.x[s.entries(s.GYRO_SCALE)]).max() > 2 * start.RAW_SCALE:
        check_gyro(solution, retimed if offset else solution, progress)
    if offset:
        problem, solution = shifted(problem, offset), retimed
        notes.append(offset_note(offset, key))
    if options:
        wrong = contradicted_options(problem, options, results.estimates(solution))
        notes += [
            f"{name} is not as given, and was estimated: {why}" for name, why in wrong.items()
        ]
        problem = replace(problem, vehicle=problem.vehicle.but(**dict.fromkeys(wrong)))
        if len(wrong) < len(options):
            solution = problem.filtered(progress, covariance)
    if smooth:
        solution = solution.problem.smoothed(progress, covariance)
    found = results.navigation(solution, smooth)
    if offset:
        added = {f"{key}_offset": Estimate(np.array([offset]), np.zeros(1), "s")}
        found = replace(found, estimates=added | found.estimates)
    if fixes and not fixes.local:
        found = replace(found, origin=fixes.position[0], sea_level=fixes.sea_level)
        found = replace(found, utc_offset=fixes.utc_offset(offset))
    return replace(found, notes=(*notes, *found.notes))
