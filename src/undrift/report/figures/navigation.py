"""An estimator's run, in pictures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from undrift.chain.attitude import euler_angles
from undrift.core.arrays import TRIADS, Floats
from undrift.core.series import interpolate, thinned
from undrift.metrics.trajectory_error import TrajectoryError
from undrift.navigation.filter.state import ATTITUDE, GYRO_BIAS, POSITION
from undrift.navigation.result import Blackout, Navigation
from undrift.report.figures.style import GREEN, GREY, RED, SKY, panels
from undrift.report.text import DEGREES, SHOWN

_POINTS = 3000
_WORLD = ("east", "north", "up")


def _thinned(x: NDArray[Any]) -> NDArray[Any]:
    return thinned(x, _POINTS)


def _over_time(run: Navigation, titles: list[str]) -> tuple[Figure, list[Axes]]:
    figure, axes = panels(len(titles))
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title)
        panel.set_xlabel("time (s)")
        for blackout in run.blackouts:
            panel.axvspan(blackout.start, blackout.stop, color=GREY, alpha=0.2, lw=0)
    return figure, axes


def track(run: Navigation, error: TrajectoryError | None) -> Figure:
    figure, [panel] = panels(1, height=5.5)
    path, fixes = run.trajectory, _thinned(run.fix_errors)
    seen = interpolate(fixes[:, 0], path.t, path.position) - fixes[:, 1:]
    if len(seen):
        panel.plot(*seen.T[:2], ".", color=GREY, ms=3, label="fixes")
    if error:
        true = interpolate(error.t, path.t, path.position) - error.position
        panel.plot(*_thinned(true).T[:2], color="black", lw=0.7, label="reference")
    panel.plot(*_thinned(path.position).T[:2], color=GREEN, lw=1.2, label=run.estimator)
    if run.footprints is not None:
        panel.plot(*run.footprints.T[1:3], "o", color=GREEN, ms=4, label="footprints")
    for n, b in enumerate(run.blackouts):
        dark = _thinned(path.position[(path.t >= b.start) & (path.t < b.stop)])
        panel.plot(*dark.T[:2], color=RED, lw=2, label="blackout" if n == 0 else None)
    panel.set(xlabel="east (m)", ylabel="north (m)")
    panel.set_aspect("equal", "datalim")
    panel.legend()
    return figure


def through_blackouts(found: dict[Blackout, tuple[Floats, Floats]]) -> Figure:
    figure, [panel] = panels(1)
    for b, (t, metres) in found.items():
        panel.plot(_thinned(t), _thinned(metres), lw=1.2, label=f"from {b.start:.0f} s")
    panel.set(xlabel="time in the blackout (s)", ylabel="distance from the reference (m)")
    panel.legend(ncols=len(found) // 6 + 1)
    return figure


def bounded(run: Navigation, t: Floats, errors: Floats, attitude: bool = False) -> Figure:
    """Three errors inside their 3-sigma bounds."""
    first, factor, what = (
        (ATTITUDE, DEGREES, "Attitude about {} (°)") if attitude else (POSITION, 1, "Error {} (m)")
    )
    figure, axes = _over_time(run, [what.format(axis) for axis in _WORLD])
    for j, panel in enumerate(axes):
        bound = 3 * factor * run.sigma[:, first + j]
        band = _thinned(bound)
        panel.fill_between(_thinned(run.t), -band, band, color=SKY, alpha=0.4, lw=0)
        panel.plot(_thinned(t), factor * _thinned(errors[:, j]), color=GREEN, lw=0.9)
        limit = 1.3 * max(np.quantile(bound, 0.9), factor * np.quantile(np.abs(errors[:, j]), 0.99))
        panel.set_ylim(-limit, limit)
    return figure


def motion(run: Navigation) -> Figure:
    figure, (speed, tilt, heading) = _over_time(
        run, ["Speed (m/s)", "Tilt (°)", "Heading of x (°)"]
    )
    path = run.trajectory.only(_thinned(np.arange(len(run.trajectory.t))))
    assert path.velocity is not None
    speed.plot(path.t, np.linalg.norm(path.velocity, axis=1), color=GREEN, lw=1)
    angles = euler_angles(path.q_wb)
    tilt.plot(path.t, DEGREES * np.unwrap(angles[:, :2], axis=0), lw=1, label=["roll", "pitch"])
    tilt.legend(ncols=2)
    heading.plot(path.t, (90 - DEGREES * angles[:, 2]) % 360, ".", color=GREEN, ms=1)
    heading.set(ylim=(0, 360), yticks=range(0, 361, 90))
    return figure


def biases(run: Navigation) -> Figure:
    figure, axes = _over_time(run, [f"{name} bias ({units})" for name, _, units in SHOWN.values()])
    for panel, (triad, own) in zip(axes, TRIADS.items(), strict=True):
        factor, t = SHOWN[triad].factor, _thinned(run.t)
        bias = factor * _thinned(run.bias[:, own])
        sigma = factor * _thinned(run.sigma[:, GYRO_BIAS:][:, own])
        for x, spread, name in zip(bias.T, 3 * sigma.T, "xyz", strict=True):
            panel.plot(t, x, lw=1, label=name)
            panel.fill_between(t, x - spread, x + spread, alpha=0.15, lw=0)
        limit = 1.3 * np.abs(bias[len(t) // 5 :]).max() + 3 * np.median(sigma)
        panel.set_ylim(-limit, limit)
    axes[0].legend(ncols=3)
    return figure


def satellites(run: Navigation) -> Figure:
    assert run.satellites is not None
    figure, (count, *axes) = _over_time(
        run, ["Satellites", "Pseudorange residuals (m)", "Range rate residuals (m/s)"]
    )
    t, seen, used = _thinned(run.satellites).T
    count.plot(t, seen, color=GREY, lw=1, label="seen")
    count.plot(t, used, color=GREEN, lw=1, label="used")
    count.set_ylim(bottom=0)
    count.legend(ncols=2)
    for panel, m in zip(axes, run.innovations, strict=False):
        if m.residuals is not None:
            colours = np.where(_thinned(m.used), GREEN, RED)
            panel.scatter(_thinned(m.t), _thinned(m.residuals), s=2, c=colours, lw=0)
            limit = 1.5 * np.quantile(np.abs(m.residuals), 0.98) + 1e-3
            panel.set_ylim(-limit, limit)
    return figure


def innovations(run: Navigation) -> Figure:
    figure, (left, right) = _over_time(
        run, ["Innovations, RMS in sigmas", "Inflation of the noise"]
    )
    for m in run.innovations:
        sizes = np.sqrt(m.squares / m.size) + 1e-3
        left.semilogy(_thinned(m.t[m.used]), _thinned(sizes[m.used]), ".", ms=2, label=m.name)
        rejected = ~m.used & ~m.suspended
        left.semilogy(_thinned(m.t[rejected]), _thinned(sizes[rejected]), "x", ms=3, color="black")
    left.legend(fontsize=8, markerscale=4, ncols=2)
    right.plot(_thinned(run.t), _thinned(run.inflation), color=GREEN)
    return figure
