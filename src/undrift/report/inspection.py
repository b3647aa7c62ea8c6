"""An inspection in words, and a log as a picture."""

from typing import TYPE_CHECKING

import numpy as np

from undrift.calibrate.guidance.inspection import Inspection
from undrift.core.arrays import Floats
from undrift.core.recording.logs import ImuLog
from undrift.report.summary import evidence
from undrift.report.text import DEGREES, Table, figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 1500


def overview(found: Inspection) -> Table:
    def vector(v: Floats | None) -> str:
        return "none" if v is None else ", ".join(map(figure, v))

    rows = [
        ["Samples", f"{found.samples:,} over {found.duration_s:.1f} s"],
        ["Rate", f"{found.rate_hz:.5g} Hz, with {found.jitter_s * 1e3:.2g} ms of jitter"],
        ["Gaps", f"{found.gaps}, {found.gap_s:.3g} s in all" if found.gaps else "none"],
        ["Mean rate (°/s)", vector(DEGREES * found.gyro_mean)],
        ["Mean force (m/s²)", vector(found.accel_mean)],
        ["Temperature", "{:.1f} to {:.1f} °C".format(*t) if (t := found.temperature) else "none"],
        ["Clipped samples; spikes", f"{found.clipped:,}; {found.spikes:,}"],
        ["Reference poses; GNSS fixes", f"{found.poses:,}; {found.fixes:,}"],
    ]
    if found.format:
        for field, name in (("gyro_unit", "Gyro"), ("accel_unit", "Accel"), ("time_unit", "Time")):
            if unit := getattr(found.format.units, field):
                rows.append([f"{name} unit", f"{unit}, {found.format.decided.get(field, '')}"])
    return Table(found.name, ["", ""], rows)


def sections(found: Inspection) -> dict[str, list[str]]:
    """Lists, by their headings."""
    lists = {
        "Problems": list(found.problems) or ["none"],
        "Notes": [note for note in found.notes if note not in found.problems],
    }
    if found.refusal:
        lists["It cannot be fitted"] = [found.refusal]
    if prospect := found.calibrates:
        lists[f"With {evidence([prospect])}, it can calibrate"] = [
            group + f" ({', '.join(axes)} only)" * (len(axes) < 3)
            for group, axes in prospect.observable.items()
        ]
        lists["To calibrate more"] = list(prospect.advice)
    return {heading: lines for heading, lines in lists.items() if lines}


def traces(log: ImuLog) -> "Figure":
    """Each channel's envelope, so that no spike is lost in thinning."""
    from matplotlib.figure import Figure

    signals = {
        "Rate (°/s)": DEGREES * log.gyro,
        "Specific force (m/s²)": log.accel,
        "Step in time (ms)": 1e3 * np.diff(log.t, append=log.t[-1] + log.step)[:, None],
    }
    if not log.has_accel:
        del signals["Specific force (m/s²)"]
    if log.temp is not None:
        signals["Temperature (°C)"] = log.temp[:, None]
    drawing = Figure(figsize=(11, 1.9 * len(signals)), layout="constrained")
    starts = np.arange(0, len(log.t), len(log.t) // _POINTS + 1)
    panels = drawing.subplots(len(signals), sharex=True, squeeze=False)[:, 0]
    for panel, (title, x) in zip(panels, signals.items(), strict=True):
        ends = np.stack([np.minimum.reduceat(x, starts), np.maximum.reduceat(x, starts)], axis=1)
        panel.plot(np.repeat(log.t[starts], 2), ends.reshape(-1, x.shape[1]), lw=0.7)
        panel.set_title(title)
    panels[0].legend(list("xyz"), ncols=3, loc="lower right", bbox_to_anchor=(1, 1))
    panels[-1].set_xlabel("time (s)")
    return drawing
