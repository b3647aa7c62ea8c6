"""The search for whole seconds between the fixes' clock and the IMU's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undrift.core.progress import Progress
from undrift.navigation.filter import models
from undrift.navigation.filter.checks import manoeuvres
from undrift.navigation.filter.checks.manoeuvres import DECISIVE, LEAST_FIXES, TRIAL_S
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.problem import Problem
from undrift.preprocess.matching import Angles, rough_offset

LEAP_SECONDS = 18  # GPS time is this far ahead of UTC
MOST_STEPS = 5  # of the search: to the likeliest suggestion, and then a second at a time


def shifted(problem: Problem, seconds: int) -> Problem:
    moved = (m if m.kind == models.POSE else replace(m, t=m.t + seconds) for m in problem.outside)
    scored = problem.scored and replace(problem.scored, t=problem.scored.t + seconds)
    return replace(problem, outside=tuple(moved), scored=scored)


def clock_offset(problem: Problem, progress: Progress) -> int:
    """The whole seconds to add to the fixes' stamps. Manoeuvres suggest them, and the filter's
    likelihood decides, on the stretch that has the most."""
    gnss, log = [m for m in problem.outside if m.kind != models.POSE], problem.imu.log
    seen = manoeuvres.from_fixes(gnss[0])
    jerk = np.linalg.norm(np.gradient(seen.acceleration, axis=0), axis=1)
    activity = np.minimum(jerk, np.quantile(jerk, 0.9))

    def gain(offset: int, over: int) -> float:
        """Per second, on fixes that lie within the log either way."""
        first, last = log.t[0] - min(offset, over), log.t[-1] - max(offset, over)
        totals = np.cumsum(activity * ((seen.t > first) & (seen.t < last)))
        width = min(int(TRIAL_S), len(totals) - 1)
        begin = max(seen.t[np.argmax(totals[width:] - totals[:-width])], first)
        end = min(begin + TRIAL_S, last)
        fixes = tuple(m.only((m.t > begin + 1) & (m.t < end)) for m in gnss)
        if len(fixes[0].t) < LEAST_FIXES or np.ptp(fixes[0].t) < 10:
            return 0.0
        ours, theirs = (_likelihood(problem, fixes, shift) for shift in (offset, over))
        return (ours - theirs - DECISIVE * (over == 0)) / (end - begin)

    likely = (
        round(rough_offset(Angles.of_signal(felt.t, a), Angles.of_signal(seen.t, b), 0.5, None))
        for felt in [manoeuvres.from_imu(problem.imu)]
        for a, b in (
            (felt.turn_rate, np.nan_to_num(seen.turn_rate)),
            (felt.acceleration, seen.acceleration),
        )
    )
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
    trial = replace(shifted(trial, offset), until=fixes[0].t[-1] + offset)
    return trial.filtered().likelihood


def offset_note(offset: int, key: str) -> str:
    cause = ", as GPS time and UTC differ" if abs(offset) == LEAP_SECONDS else ""
    whose, side = "fixes" if key == "gnss" else key, "behind" if offset > 0 else "ahead of"
    return (
        f"the {whose}' clock is {abs(offset)} s {side} the IMU's{cause}. That has been corrected. "
        f"Add {offset} to {key}_offset in recording.toml to skip the search."
    )
