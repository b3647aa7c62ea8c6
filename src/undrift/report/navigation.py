"""An estimator's run, in words and tables."""

from contextlib import suppress

import numpy as np
from scipy.special import chdtri

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.metrics.trajectory_error import ALIGNMENTS, TrajectoryError, drift_through
from undrift.navigation.filter.state import HEADING
from undrift.navigation.result import Blackout, Navigation
from undrift.report.text import DEGREES, Table, number

_UNAIDED = (
    "Nothing aided it, so a cheap IMU's position is lost within seconds. On a body, only a sensor "
    "on a foot can be tracked."
)
_COVERED = 0.9  # of a run, below which the scores say how much of it the reference covers


def scores(error: TrajectoryError | None) -> list[str]:
    """ATE and RPE, where there is a reference."""
    if error is None:
        return []
    lines = []
    if (scored := np.ptp(error.t)) < _COVERED * (whole := np.ptp(error.estimate.t)):
        lines.append(f"The reference covers {scored:.1f} s of {whole:.0f}. Only that is scored.")
    for name, metres, degrees in (
        (f"ATE, {ALIGNMENTS[error.alignment]}", error.ate_m, error.ate_deg),
        (f"RPE over {error.span_s:g} s", error.rpe_m, error.rpe_deg),
    ):
        if parts := [number(x) + u for x, u in ((metres, " m"), (degrees, "°")) if x is not None]:
            lines.append(f"{name}: {' and '.join(parts)}.")
    return lines


def verdict(run: Navigation, error: TrajectoryError | None) -> list[str]:
    path = run.trajectory
    if not len(run.t):
        distance = number(float(np.linalg.norm(path.position[-1] - path.position[0])))
        ran = f"The ins ran for {np.ptp(path.t):.0f} s, and ends {distance} m from its start."
        return [ran, _UNAIDED, *scores(error)]
    end = run.sigma[-1]
    lines = [
        f"The {run.estimator} {'DIVERGED. It ' * run.diverged}ran for {np.ptp(path.t):.0f} s, and "
        f"ends with a sigma of {number(np.hypot(*end[:2]))} m horizontally and "
        f"{number(DEGREES * end[HEADING])}° in heading.",
        *scores(error),
    ]
    gyro, accel = 60 * run.noise.density.reshape(2, 3).max(axis=1)
    lines.append(
        f"Noise: {number(DEGREES * gyro)} °/√h and {number(accel)} m/s/√h before vibration, "
        f"with an inflation of {np.median(run.inflation[len(run.t) // 2 :]):.1f}."
    )
    if run.satellites is not None:
        _, seen, used = run.satellites.T
        lines.append(
            f"Satellites: {used.mean():.1f} used of {seen.mean():.1f} seen, on average, and "
            f"fewer than four for {np.mean(used < 4):.0%} of the time."
        )
    if sizes := [
        f"{number(float(np.median(np.abs(m.residuals))))} {unit} in {m.name}"
        for m, unit in zip(run.innovations, ("m", "m/s"), strict=False)
        if m.residuals is not None
    ]:
        lines.append(f"Median residual: {' and '.join(sizes)}.")
    if run.footprints is not None and len(run.footprints) > 1:
        _, seconds, metres, _ = strides(run.footprints).T
        lines.append(
            f"On a foot: {len(metres)} strides, {metres.sum():.1f} m in all. The median one is "
            f"{np.median(metres):.2f} m in {np.median(seconds):.2f} s."
        )
    if len(run.reopened):
        lines.append(f"Recoveries from a run of rejected positions: {len(run.reopened)}.")
    for m in run.innovations:
        if m.name == "no side slip":
            lines.append(
                f"It rolled on wheels, with no side slip, for {m.used.mean():.0%} of the run."
                if "forward" in run.estimates
                else "It did not move as if on wheels."
            )
    return lines


def strides(footprints: Floats) -> Floats:
    """(n, 4) each one's start and duration, its level length and its rise."""
    seconds, east, north, up = np.diff(footprints, axis=0).T
    return np.column_stack([footprints[:-1, 0], seconds, np.hypot(east, north), up])


def stride_table(footprints: Floats) -> Table:
    rows = [[f"{x:.2f}" for x in stride] for stride in strides(footprints)]
    return Table("Strides", ["from (s)", "time (s)", "length (m)", "rise (m)"], rows)


def drifts(run: Navigation, error: TrajectoryError | None) -> dict[Blackout, tuple[Floats, Floats]]:
    """Through each blackout that the reference covers."""
    if error is None or error.ate_m is None:
        return {}
    found = {}
    for b in run.blackouts:
        with suppress(UndriftError):
            found[b] = drift_through(error.estimate, error.reference, b.start, b.stop)
    return found


def tables(run: Navigation, error: TrajectoryError | None) -> list[Table]:
    if not len(run.t):
        return []
    found, rows = [], []
    for name, estimate in run.estimates.items():
        cells = (", ".join(f"{x:.3f}" for x in xs) for xs in (estimate.value, estimate.sigma))
        rows.append([name + f" ({estimate.unit})" * bool(estimate.unit), *cells])
    if rows:
        found.append(Table("Estimated, in the IMU's axes", ["", "value", "sigma"], rows))
    rows = []
    for m in run.innovations:
        freedom = max(m.size * int(m.used.sum()), 1)
        low, high = chdtri(freedom, np.array([0.975, 0.025])) / freedom
        expected = "below 1" if m.fitted else f"{low:.2f} to {high:.2f}"
        counts = (str(x.sum()) for x in (m.used, ~m.used & ~m.suspended, m.suspended))
        fit = [number(m.consistency), expected] if m.used.any() else ["-", "-"]
        rows.append([m.name, *counts, *fit])
    header = ["", "used", "rejected", "left out", "mean square", "if consistent"]
    found.append(Table("Innovations, in sigmas", header, rows))
    if run.blackouts:
        ends = {b: metres[-1] for b, (_, metres) in drifts(run, error).items()}
        rows = [
            [
                f"{b.start:.1f} to {b.stop:.1f} s",
                *map(number, (ends.get(b), b.horizontal_m, b.sigma_m)),
            ]
            for b in run.blackouts
        ]
        header = ["", "drift from the reference", "off the last fix, level", "sigma, level"]
        found.append(Table("At the end of each blackout (m)", header, rows))
    return found
