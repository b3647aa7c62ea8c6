"""Errors over many runs or units: a drift budget, and a production line."""

from itertools import groupby

import numpy as np
from matplotlib.figure import Figure

from undrift.metrics.budget import Budget, Drift
from undrift.metrics.line import Line
from undrift.report.budget import MEASURES
from undrift.report.figures.style import GREEN, GREY, RED, panels
from undrift.report.text import shown_in

_PLOTTED = 6  # sources


def growth(budget: Budget) -> Figure:
    figure, axes = panels(3, height=4)

    def draw(name: str, drift: Drift, **style: object) -> None:
        for panel, measure in zip(axes, MEASURES, strict=True):
            y = getattr(drift, measure)
            panel.plot(budget.t, np.where(y > 1e-9, y, np.nan), label=name, **style)  # type: ignore[arg-type]

    for panel, title in zip(axes, MEASURES.values(), strict=True):
        panel.plot(budget.t[:1], [1], alpha=0)  # so that a log axis has a value even with no error
        panel.set(xscale="log", yscale="log", xlabel="time (s)")
        panel.set_title(f"Error in {title}")
    draw("all, raw", budget.raw, color="black", lw=2)
    draw("all, compensated", budget.compensated, color="black", lw=2, ls="--")
    for name in list(budget.sources)[:_PLOTTED]:
        draw(name, budget.sources[name], lw=1)
    figure.legend(handles=axes[0].get_lines()[1:], loc="outside lower center", ncols=4)
    return figure


def trajectories(budget: Budget) -> Figure:
    figure, axes = panels(2, height=4.5)
    for panel, (name, colour) in zip(
        axes, {"raw": GREY, "compensated": GREEN}.items(), strict=True
    ):
        for path in budget.paths[name]:
            panel.plot(path[:, 0], path[:, 1], color=colour, lw=1)
        true = budget.paths["true"][0]
        panel.plot(true[:, 0], true[:, 1], color=RED, lw=2, marker="o", markevery=[0], label="true")
        panel.set(xlabel="east (m)", ylabel="north (m)", aspect="equal", adjustable="datalim")
        panel.set_title(f"{name.capitalize()} trajectories")
    axes[0].legend()
    return figure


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
