"""A drift budget in a table and figures."""

import numpy as np
from matplotlib.figure import Figure

from undrift.metrics.budget import Budget, Drift
from undrift.report.plots import panels
from undrift.report.text import GREEN, GREY, RED, Table
from undrift.report.text import figure as number

_MEASURES = {
    "attitude_deg": "attitude (°)",
    "velocity_mps": "velocity (m/s)",
    "position_m": "position (m)",
}
_PLOTTED = 6  # sources


def verdict(budget: Budget) -> str:
    raw, compensated = (number(d.position_m[-1]) for d in (budget.raw, budget.compensated))
    return (
        f"Simulated: after {budget.t[-1]:.0f} s unaided, position is off by {raw} m raw, and by "
        f"{compensated} m with a perfect classical calibration."
    )


def table(budget: Budget) -> Table:
    drifts = {"all, raw": budget.raw, "all, compensated": budget.compensated}
    drifts |= {name: drift for name, drift in budget.sources.items() if drift.position_m[-1] > 1e-6}
    rows = [
        [name, *(number(getattr(drift, measure)[-1]) for measure in _MEASURES)]
        for name, drift in drifts.items()
    ]
    title = f"RMS error after {budget.t[-1]:.0f} s over {budget.runs} units, by source"
    return Table(title, ["", *_MEASURES.values()], rows)


def growth(budget: Budget) -> Figure:
    figure, axes = panels(3)
    figure.set_figheight(4)

    def draw(name: str, drift: Drift, **style: object) -> None:
        for panel, measure in zip(axes, _MEASURES, strict=True):
            y = getattr(drift, measure)
            panel.plot(budget.t, np.where(y > 1e-9, y, np.nan), label=name, **style)  # type: ignore[arg-type]

    for panel, title in zip(axes, _MEASURES.values(), strict=True):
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
    figure, axes = panels(2)
    figure.set_figheight(4.5)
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
