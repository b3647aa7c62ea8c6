"""Bias against temperature: what was measured, the model, and what it leaves."""

import numpy as np
from matplotlib.figure import Figure

from undrift.core.arrays import TRIADS, Floats, Triad
from undrift.core.model.sensor import SensorModel
from undrift.core.series import interpolate, pooled
from undrift.metrics.evaluation import Evaluation, RecordingScore
from undrift.report.figures.style import GREEN, GREY, ORANGE, new_figure
from undrift.report.text import SHOWN

LEAST_SPAN = 1.0  # °C
POINTS = 400  # for each recording: runs of windows are averaged down to this many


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
    for (triad, (name, factor, unit)), rows in zip(shown.items(), np.split(grid, n), strict=True):
        for score, trace in traces:
            temp, bias, residual = series(model, score, trace, triad)
            for (above, below), fit, left in zip(rows.T, bias.T, residual.T, strict=True):
                above.plot(temp, factor * (fit + left), ".", ms=3, color=GREY)
                above.plot(temp, factor * fit, lw=1.2, color=ORANGE)
                below.plot(temp, factor * left, ".", ms=3, color=GREEN)
        for panel, axis in zip(rows[0], "xyz", strict=True):
            panel.set_title(f"{name} {axis} bias ({unit})")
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
