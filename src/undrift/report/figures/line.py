"""The spread over a production line's units."""

from itertools import groupby

from matplotlib.figure import Figure

from undrift.metrics.line import Line
from undrift.report.figures.style import GREEN, RED, panels
from undrift.report.text import shown_in


def histograms(line: Line) -> list[Figure]:
    """Of biases, scales and errors, and whatever else has a limit, which is drawn in red."""
    drawn = [
        s
        for s in line.spreads
        if s.parameter in line.limits or s.parameter.split()[1] in ("bias", "scale", "error")
    ]
    drawn.sort(key=lambda s: s.parameter.endswith("error"))
    figures = []
    for _, group in groupby(drawn, lambda s: s.parameter.endswith("error") or s.parameter[:-1]):
        spreads = list(group)
        figure, axes = panels(len(spreads), height=2)
        for panel, s in zip(axes, spreads, strict=True):
            factor, unit = shown_in(s.unit)
            found = (u.parameters.get(s.parameter) for u in line.units)
            panel.hist([factor * e.value for e in found if e], bins=30, color=GREEN)
            for limit in line.limits.get(s.parameter, ()):
                if limit > 0 or not s.parameter.endswith("error"):
                    panel.axvline(factor * limit, color=RED)
            panel.set_title(f"{s.parameter} ({unit})")
        figures.append(figure)
    return figures
