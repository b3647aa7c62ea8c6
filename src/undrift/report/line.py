"""A production line in words, tables and histograms."""

from collections import Counter
from itertools import groupby

from matplotlib.figure import Figure

from undrift.metrics.line import Line
from undrift.report.plots import panels
from undrift.report.text import GREEN, RED, Table, figure, shown_in


def verdict(line: Line) -> str:
    n, outlying = Counter(u.verdict for u in line.units), sum(bool(u.outlying) for u in line.units)
    judged = f"{n['pass']} pass, {n['fail']} fail" if line.limits else f"{n['pass']} calibrated"
    return (
        f"Of {len(line.units)} units: {judged}, {n['error']} could not be fitted. "
        f"Outlying: {outlying}." + " No limits were set." * (not line.limits)
    )


def attention(line: Line, most: int | None = None) -> Table | None:
    rows = [
        [u.name, u.verdict, "; ".join([*u.reasons, *(f"{p} is outlying" for p in u.outlying)])]
        for u in line.units
        if u.reasons or u.outlying
    ]
    title = "Units to look at" + f", the first {most}" * (len(rows[:most]) < len(rows))
    return Table(title, ["", "verdict", "why"], rows[:most], prose=True) if rows else None


def spread_table(line: Line) -> Table:
    rows = []
    for s in line.spreads:
        factor, unit = shown_in(s.unit)
        values = s.mean, s.deviation, s.least, s.most
        cells = [figure(x and factor * x) for x in values]
        rows.append([f"{s.parameter} ({unit})", str(s.units), *cells])
    header = ["", "units", "mean", "standard deviation", "least", "most"]
    return Table("Spread of each parameter", header, rows)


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
        drawing, axes = panels(len(spreads))
        drawing.set_figheight(2)
        for panel, s in zip(axes, spreads, strict=True):
            factor, unit = shown_in(s.unit)
            found = (u.parameters.get(s.parameter) for u in line.units)
            panel.hist([factor * e.value for e in found if e], bins=30, color=GREEN)
            for limit in line.limits.get(s.parameter, ()):
                if limit > 0 or not s.parameter.endswith("error"):
                    panel.axvline(factor * limit, color=RED)
            panel.set_title(f"{s.parameter} ({unit})")
        figures.append(drawing)
    return figures
