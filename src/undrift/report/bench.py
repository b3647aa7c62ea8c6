"""What was found on a bench: poses, mountings, and how two IMUs compare."""

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.model.calibration import Calibration
from undrift.core.rotations import unit
from undrift.metrics.pair import Comparison
from undrift.report.text import DEGREES, GREEN, SHOWN, Table, figure


def _vector(v: Floats, digits: int) -> str:
    return ", ".join(f"{x + 0.0:.{digits}f}" for x in np.round(v, digits))


def mounting_table(calibration: Calibration) -> Table | None:
    rows = [
        [
            f"{source.name} at {m.start_s:.0f} s",
            _vector(m.axis, 4),
            f"{DEGREES * np.arccos(min(np.abs(m.axis).max(), 1)):.2f}",
            f"{DEGREES * m.tilt:.2f}",
            f"{_vector(1e3 * m.lever_arm, 0)} ± {1960 * m.lever_arm_sigma:.0f}",
        ]
        for source in calibration.sources
        for m in source.mountings
    ]
    header = ["", "table's axis", "off the sensor's (°)", "off vertical (°)", "lever arm (mm)"]
    return Table("Mountings on the table", header, rows) if rows else None


def all_poses(calibration: Calibration) -> Floats:
    return np.reshape([pose for source in calibration.sources for pose in source.poses], (-1, 3))


def pose_coverage(poses: Floats) -> Figure:
    """A map of all the ways that the sensor could face up, darker the farther from any pose."""
    drawing = Figure(figsize=(11, 4), layout="constrained")
    panel = drawing.add_subplot(projection="hammer")
    east, north = np.meshgrid(np.linspace(-np.pi, np.pi, 121), np.linspace(-1.57, 1.57, 61))
    up = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)
    away = DEGREES * np.arccos(np.clip((up @ unit(poses).T).max(axis=-1), -1, 1))
    shade = panel.pcolormesh(east, north, away, cmap="Oranges", vmin=0, vmax=90, shading="gouraud")
    drawing.colorbar(shade, shrink=0.7, label="to the nearest pose (°)")

    def place(v: Floats) -> tuple[Floats, Floats]:
        return np.arctan2(v[..., 1], v[..., 0]), np.arcsin(np.clip(v[..., 2], -1, 1))

    panel.plot(*place(poses), "o", color=GREEN, clip_on=False)
    for sign in (1, -1):
        for name, axis in zip("xyz", np.eye(3), strict=True):
            at = tuple(map(float, place(sign * axis + 0.0)))
            label = f"{'+' if sign > 0 else '-'}{name}"
            panel.annotate(
                label, (at[0], at[1]), (5, 5), textcoords="offset points", annotation_clip=False
            )
    panel.set(xticks=[], yticks=[])
    panel.set_title("Which way was up at rest\n", loc="center")
    return drawing


def placement(comparison: Comparison) -> str:
    a, b = comparison.names
    angles = DEGREES * Rotation.from_matrix(np.array(comparison.R_ab)).as_rotvec()
    return (
        f"{b} is {1e3 * comparison.delay_s:+.2f} ms behind {a}, turned by ({_vector(angles, 2)})° "
        f"and ({_vector(1e3 * comparison.lever_arm, 0)}) mm away, in the axes of {a}."
    )


def comparison_table(comparison: Comparison) -> Table:
    columns = {
        "raw": comparison.raw,
        "corrected": comparison.corrected,
        "matched to each other": comparison.matched,
    }
    shown = {name: found for name, found in columns.items() if found}
    rows = [
        [f"{name} ({units})", *(figure(factor * getattr(x, triad)) for x in shown.values())]
        for triad, (name, factor, units) in SHOWN.items()
    ]
    return Table(f"RMS disagreement of means over {comparison.window_s:g} s", ["", *shown], rows)
