"""A production line in words and tables."""

from collections import Counter

from undrift.metrics.line import Line
from undrift.report.text import Table, number, shown_in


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
        cells = [number(x and factor * x) for x in values]
        rows.append([f"{s.parameter} ({unit})", str(s.units), *cells])
    header = ["", "units", "mean", "standard deviation", "least", "most"]
    return Table("Spread of each parameter", header, rows)
