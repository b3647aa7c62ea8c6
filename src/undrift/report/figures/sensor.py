"""A sensor's log, its poses, its bias against temperature, and its Allan deviation."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from undrift.core.arrays import TRIADS, Floats, Triad
from undrift.core.logs import ImuLog
from undrift.core.model.noise import NoiseAnalysis
from undrift.core.model.sensor import SensorModel
from undrift.core.rotations import unit
from undrift.core.series import interpolate, pooled
from undrift.metrics.evaluation import Evaluation, RecordingScore
from undrift.report.figures.style import BLUE, GREEN, GREY, ORANGE, new_figure, panels
from undrift.report.text import DEGREES, SHOWN

_POINTS = 1500
LEAST_SPAN = 1.0  # °C
POINTS = 400  # for each recording: runs of windows are averaged down to this many


def traces(log: ImuLog) -> Figure:
    """Each channel's envelope, so that no spike is lost in thinning."""
    signals = {
        "Rate (°/s)": DEGREES * log.gyro,
        "Specific force (m/s²)": log.accel,
        "Step in time (ms)": 1e3 * np.diff(log.t, append=log.t[-1] + log.step)[:, None],
    }
    if not log.has_accel:
        del signals["Specific force (m/s²)"]
    if log.temp is not None:
        signals["Temperature (°C)"] = log.temp[:, None]
    figure = new_figure(1.9 * len(signals))
    starts = np.arange(0, len(log.t), len(log.t) // _POINTS + 1)
    panels = figure.subplots(len(signals), sharex=True, squeeze=False)[:, 0]
    for panel, (title, x) in zip(panels, signals.items(), strict=True):
        ends = np.stack([np.minimum.reduceat(x, starts), np.maximum.reduceat(x, starts)], axis=1)
        panel.plot(np.repeat(log.t[starts], 2), ends.reshape(-1, x.shape[1]), lw=0.7)
        panel.set_title(title)
    panels[0].legend(list("xyz"), ncols=3, loc="lower right", bbox_to_anchor=(1, 1))
    panels[-1].set_xlabel("time (s)")
    return figure


def pose_coverage(up_at_rest: Sequence[Floats]) -> Figure:
    """A map of all the ways that the sensor could face up, darker the farther from any pose."""
    figure, poses = new_figure(4), np.array(up_at_rest)
    panel = figure.add_subplot(projection="hammer")
    east, north = np.meshgrid(np.linspace(-np.pi, np.pi, 121), np.linspace(-1.57, 1.57, 61))
    up = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)
    away = DEGREES * np.arccos(np.clip((up @ unit(poses).T).max(axis=-1), -1, 1))
    shade = panel.pcolormesh(east, north, away, cmap="Oranges", vmin=0, vmax=90, shading="gouraud")
    figure.colorbar(shade, shrink=0.7, label="to the nearest pose (°)")

    def place(v: Floats) -> tuple[Floats, Floats]:
        return np.arctan2(v[..., 1], v[..., 0]), np.arcsin(np.clip(v[..., 2], -1, 1))

    panel.plot(*place(poses), "o", color=GREEN, clip_on=False)
    for sign in (1, -1):
        for name, axis in zip("xyz", np.eye(3), strict=True):
            x, y = map(float, place(sign * axis + 0.0))
            label = f"{'+' if sign > 0 else '-'}{name}"
            panel.annotate(label, (x, y), (5, 5), textcoords="offset points", annotation_clip=False)
    panel.set(xticks=[], yticks=[])
    panel.set_title("Which way was up at rest\n", loc="center")
    return figure


def bias_against_temperature(model: SensorModel, evaluation: Evaluation) -> Figure | None:
    """None if temperature was not logged, or hardly changed."""
    traces = [
        (s, s.temperature) for s in evaluation.recordings if s.triads and s.temperature is not None
    ]
    if not traces or np.ptp(np.concatenate([trace[:, 1] for _, trace in traces])) < LEAST_SPAN:
        return None
    n = len(shown := {triad: SHOWN[triad] for triad in traces[0][0].triads})
    figure = new_figure(3.75 * n)
    grid = figure.subplots(2 * n, 3, sharex=True, height_ratios=[2, 1] * n)
    for (triad, (name, factor, label)), rows in zip(shown.items(), np.split(grid, n), strict=True):
        for score, trace in traces:
            temp, bias, residual = series(model, score, trace, triad)
            for (above, below), fit, left in zip(rows.T, bias.T, residual.T, strict=True):
                above.plot(temp, factor * (fit + left), ".", ms=3, color=GREY)
                above.plot(temp, factor * fit, lw=1.2, color=ORANGE)
                below.plot(temp, factor * left, ".", ms=3, color=GREEN)
        for panel, axis in zip(rows[0], "xyz", strict=True):
            panel.set_title(f"{name} {axis} bias ({label})")
        rows[1, 0].set_ylabel("residual")
    for panel in grid.flat:
        panel.grid(alpha=0.25)
    grid[0, 0].legend(["measured, less turn-on bias", "model"])
    figure.supxlabel("temperature (°C)", fontsize=11)
    return figure


def series(
    model: SensorModel, score: RecordingScore, trace: Floats, triad: Triad
) -> tuple[Floats, Floats, Floats]:
    """Temperature, and there the model's (n, 3) bias and the residual of the classical stage,
    less its mean: that is this power-up's turn-on bias, which no thermal model holds."""
    residual = getattr(score.stages["classical"], triad)
    t, temp = trace.T.copy()
    bias = np.broadcast_to(model.at_temperature(t, temp)[0], (len(t), 6))[:, TRIADS[triad]]
    middles = residual.t + score.window_s / 2
    table = np.hstack([interpolate(middles, t, np.column_stack([temp, bias])), residual.values])
    means = pooled(table, len(table) // POINTS + 1)
    return means[:, 0], means[:, 1:4], means[:, 4:] - residual.mean


def curves(analysis: NoiseAnalysis, triad: Triad) -> Figure:
    """One panel for each axis."""
    figure, axes = panels(3)
    name, factor, unit = SHOWN[triad]
    stages = [("measured", analysis, BLUE)]
    if analysis.corrected:
        stages = [("raw", analysis, GREY), ("corrected", analysis.corrected, GREEN)]
    for panel, axis, k in zip(axes, "xyz", range(6)[TRIADS[triad]], strict=True):
        for label, result, colour in stages:
            c = result.curve
            low, deviation, high, fitted = (
                np.maximum(x[:, k] * factor, 1e-15) for x in (c.low, c.deviation, c.high, c.fitted)
            )
            panel.fill_between(c.tau, low, high, color=colour, alpha=0.25, lw=0)
            panel.loglog(c.tau, deviation, ".", color=colour, label=f"{label}, with 95% band")
            within = c.tau >= 0.45 / result.band_hz[k]
            panel.loglog(c.tau[within], fitted[within], color="black", lw=1)
        panel.lines[-1].set_label("fitted")
        panel.set_title(f"{name} {axis} ({unit})")
        panel.set_xlabel("averaging time (s)")
    axes[0].legend(fontsize=9)
    return figure
