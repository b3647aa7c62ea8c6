"""A log over time."""

import numpy as np
from matplotlib.figure import Figure

from undrift.core.recording.logs import ImuLog
from undrift.report.figures.style import new_figure
from undrift.report.text import DEGREES

_POINTS = 1500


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
