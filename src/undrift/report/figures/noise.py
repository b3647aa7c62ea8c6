"""The Allan deviation."""

import numpy as np
from matplotlib.figure import Figure

from undrift.core.arrays import TRIADS, Triad
from undrift.core.model.noise import NoiseAnalysis
from undrift.report.figures.style import BLUE, GREEN, GREY, panels
from undrift.report.text import SHOWN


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
