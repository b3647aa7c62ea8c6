"""An estimator's run, in words and pictures."""

from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import chi2

from undrift.core.arrays import TRIADS, Floats
from undrift.core.errors import UndriftError
from undrift.core.rotations import unit
from undrift.core.series import interpolate
from undrift.metrics.trajectory_error import ALIGNMENTS, TrajectoryError, drift_through
from undrift.navigate.result import Blackout, Navigation
from undrift.report.plots import panels
from undrift.report.text import DEGREES, SHOWN, Table, figure

_POINTS = 3000
_WORLD = ("east", "north", "up")


def verdict(run: Navigation, error: TrajectoryError | None) -> list[str]:
    path, end = run.trajectory, run.sigma[-1]
    lines = [
        f"The {run.estimator} {'DIVERGED. It ' * run.diverged}ran for {np.ptp(path.t):.0f} s, and "
        f"ends with a sigma of {figure(np.hypot(*end[:2]))} m horizontally and "
        f"{figure(DEGREES * end[8])}° in heading."
    ]
    if error:
        lines.append(
            f"ATE, {ALIGNMENTS[error.alignment]}: "
            f"{figure(error.ate_m)} m and {figure(error.ate_deg)}°."
        )
        lines.append(
            f"RPE over {error.span_s:g} s: {figure(error.rpe_m)} m and {figure(error.rpe_deg)}°."
        )
    gyro, accel = 60 * run.noise.density.reshape(2, 3).max(axis=1)
    lines.append(
        f"Noise: {figure(DEGREES * gyro)} °/√h and {figure(accel)} m/s/√h before vibration, "
        f"with an inflation of {np.median(run.inflation[len(run.t) // 2 :]):.1f}."
    )
    if len(run.reopened):
        lines.append(f"Rejected positions were believed after all {len(run.reopened)} times.")
    if (
        path.velocity is not None
        and (fast := np.linalg.norm(path.velocity, axis=1) > 3).mean() > 0.2
    ):
        ways = unit(path.R_wb[fast].apply(path.velocity[fast], inverse=True))
        way = unit(np.median(ways, axis=0))
        if np.quantile(ways @ way, 0.2) > np.cos(0.05):
            lines.append(
                f"It moves as if on wheels, with --forward {','.join(f'{x:.4f}' for x in way)}."
            )
    return lines


def drifts(run: Navigation, error: TrajectoryError | None) -> dict[Blackout, tuple[Floats, Floats]]:
    """Through each blackout that the reference covers."""
    if error is None:
        return {}
    found = {}
    for b in run.blackouts:
        with suppress(UndriftError):
            found[b] = drift_through(error.estimate, error.reference, b.start, b.stop)
    return found


def tables(run: Navigation, error: TrajectoryError | None) -> list[Table]:
    rows = []
    for m in run.innovations:
        freedom = max(m.size * int(m.used.sum()), 1)
        low, high = (chi2.ppf(p, freedom) / freedom for p in (0.025, 0.975))
        expected = "below 1" if m.fitted else f"{low:.2f} to {high:.2f}"
        shown = figure(m.consistency) if m.used.any() else "-"
        rows.append([m.name, str(m.used.sum()), str(np.sum(~m.used)), shown, expected])
    found = [
        Table(
            "Innovations", ["", "used", "rejected", "mean square, in sigmas", "if consistent"], rows
        )
    ]
    if run.blackouts:
        ends = {b: metres[-1] for b, (_, metres) in drifts(run, error).items()}
        rows = [
            [
                f"{b.start:.1f} to {b.stop:.1f} s",
                *map(figure, (ends.get(b), b.horizontal_m, b.sigma_m)),
            ]
            for b in run.blackouts
        ]
        header = ["", "drift from the reference", "off the last fix, level", "sigma, level"]
        found.append(Table("At the end of each blackout (m)", header, rows))
    return found


def _thinned(x: Floats) -> Floats:
    return x[:: len(x) // _POINTS + 1]


def _over_time(run: Navigation, titles: list[str]) -> tuple[Figure, list[Axes]]:
    drawing, axes = panels(len(titles))
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, loc="left", fontsize=11)
        panel.set_xlabel("time (s)")
        for blackout in run.blackouts:
            panel.axvspan(blackout.start, blackout.stop, color="#8a8f98", alpha=0.2, lw=0)
    return drawing, axes


def track(run: Navigation, error: TrajectoryError | None) -> Figure:
    drawing, [panel] = panels(1)
    drawing.set_figheight(5.5)
    path, fixes = run.trajectory, _thinned(run.fix_errors)
    seen = interpolate(fixes[:, 0], path.t, path.position) - fixes[:, 1:]
    if len(seen):
        panel.plot(*seen.T[:2], ".", color="#8a8f98", ms=3, label="fixes")
    if error:
        true = interpolate(error.t, path.t, path.position) - error.position
        panel.plot(*_thinned(true).T[:2], color="black", lw=0.7, label="reference")
    panel.plot(*_thinned(path.position).T[:2], color="#00734f", lw=1.2, label=run.estimator)
    for n, b in enumerate(run.blackouts):
        dark = _thinned(path.position[(path.t >= b.start) & (path.t < b.stop)])
        panel.plot(*dark.T[:2], color="#d55e00", lw=2, label="blackout" if n == 0 else None)
    panel.set(xlabel="east (m)", ylabel="north (m)")
    panel.set_aspect("equal", "datalim")
    panel.legend(frameon=False)
    return drawing


def through_blackouts(found: dict[Blackout, tuple[Floats, Floats]]) -> Figure:
    drawing, [panel] = panels(1)
    for b, (t, metres) in found.items():
        panel.plot(_thinned(t), _thinned(metres), lw=1.2, label=f"from {b.start:.0f} s")
    panel.set(xlabel="time in the blackout (s)", ylabel="distance from the reference (m)")
    panel.legend(frameon=False, ncols=len(found) // 6 + 1)
    return drawing


def bounded(run: Navigation, t: Floats, errors: Floats, attitude: bool = False) -> Figure:
    """Three errors inside their 3-sigma bounds."""
    first, factor, what = (
        (6, DEGREES, "Attitude about {} (°)") if attitude else (0, 1, "Error {} (m)")
    )
    drawing, axes = _over_time(run, [what.format(axis) for axis in _WORLD])
    for j, panel in enumerate(axes):
        bound = 3 * factor * run.sigma[:, first + j]
        band = _thinned(bound)
        panel.fill_between(_thinned(run.t), -band, band, color="#56b4e9", alpha=0.4, lw=0)
        panel.plot(_thinned(t), factor * _thinned(errors[:, j]), color="#00734f", lw=0.9)
        limit = 1.3 * max(np.quantile(bound, 0.9), factor * np.quantile(np.abs(errors[:, j]), 0.99))
        panel.set_ylim(-limit, limit)
    return drawing


def biases(run: Navigation) -> Figure:
    drawing, axes = _over_time(run, [f"{name} bias ({units})" for name, _, units in SHOWN.values()])
    for panel, (triad, own) in zip(axes, TRIADS.items(), strict=True):
        t, bias, sigma = map(
            _thinned,
            (run.t, SHOWN[triad][1] * run.bias[:, own], SHOWN[triad][1] * run.sigma[:, 9:][:, own]),
        )
        for x, spread, name in zip(bias.T, 3 * sigma.T, "xyz", strict=True):
            panel.plot(t, x, lw=1, label=name)
            panel.fill_between(t, x - spread, x + spread, alpha=0.15, lw=0)
        limit = 1.3 * np.abs(bias[len(t) // 5 :]).max() + 3 * np.median(sigma)
        panel.set_ylim(-limit, limit)
    axes[0].legend(frameon=False, ncols=3)
    return drawing


def innovations(run: Navigation) -> Figure:
    drawing, (left, right) = _over_time(
        run, ["Innovations, RMS in sigmas", "Inflation of the noise"]
    )
    for m in run.innovations:
        sizes = np.sqrt(m.squares / m.size) + 1e-3
        left.semilogy(_thinned(m.t[m.used]), _thinned(sizes[m.used]), ".", ms=2, label=m.name)
        left.semilogy(_thinned(m.t[~m.used]), _thinned(sizes[~m.used]), "x", ms=3, color="black")
    left.legend(frameon=False, fontsize=8, markerscale=4, ncols=2)
    right.plot(_thinned(run.t), _thinned(run.inflation), color="#00734f")
    return drawing
