"""A drift budget's errors and trajectories."""

import numpy as np
from matplotlib.figure import Figure

from undrift.metrics.budget import Budget, Drift
from undrift.report.budget import MEASURES
from undrift.report.figures.style import GREEN, GREY, RED, panels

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
