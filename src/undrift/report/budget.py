"""A drift budget in words and a table."""

from undrift.metrics.budget import Budget
from undrift.report.text import Table, number

MEASURES = {
    "attitude_deg": "attitude (°)",
    "velocity_mps": "velocity (m/s)",
    "position_m": "position (m)",
}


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
        [name, *(number(getattr(drift, measure)[-1]) for measure in MEASURES)]
        for name, drift in drifts.items()
    ]
    title = f"RMS error after {budget.t[-1]:.0f} s over {budget.runs} units, by source"
    return Table(title, ["", *MEASURES.values()], rows)
