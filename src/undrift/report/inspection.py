"""An inspection in words."""

from undrift.calibrate.guidance.inspection import Inspection
from undrift.core.arrays import Floats
from undrift.report.summary import evidence
from undrift.report.text import DEGREES, Table, number


def overview(found: Inspection) -> Table:
    def vector(v: Floats | None) -> str:
        return "none" if v is None else ", ".join(map(number, v))

    rows = [
        ["Samples", f"{found.samples:,} over {found.duration_s:.1f} s"],
        ["Rate", f"{found.rate_hz:.5g} Hz, with {round(found.jitter_s * 1e3, 6):.2g} ms of jitter"],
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
                reason = found.format.decided.get(field)
                rows.append([f"{name} unit", f"{unit}, {reason}" if reason else unit])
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
