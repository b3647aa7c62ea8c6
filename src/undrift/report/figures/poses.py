"""Which attitudes a sensor has rested in."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from undrift.core.arrays import Floats
from undrift.core.rotations import unit
from undrift.report.figures.style import GREEN, new_figure
from undrift.report.text import DEGREES


def pose_coverage(up_at_rest: Sequence[Floats]) -> Figure:
    """A map of all the ways that the sensor could face up, darker the farther from any pose."""
    figure, poses = new_figure(4), np.array(up_at_rest)
    panel = figure.add_subplot(projection="hammer")
    east, north = np.meshgrid(np.linspace(-np.pi, np.pi, 121), np.linspace(-1.57, 1.57, 61))
    up = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)
    away = DEGREES * np.arccos(np.clip((up @ unit(poses).T).max(axis=-1), -1, 1))
    shade = panel.pcolormesh(east, north, away, cmap="Oranges", vmin=0, vmax=90, shading="gouraud")
    figure.colorbar(shade, shrink=0.7, label="to the nearest pose (°)")

    def place(v: Floats) -> tuple[Floats, Floats]:
        return np.arctan2(v[..., 1], v[..., 0]), np.arcsin(np.clip(v[..., 2], -1, 1))

    panel.plot(*place(poses), "o", color=GREEN, clip_on=False)
    for sign in (1, -1):
        for name, axis in zip("xyz", np.eye(3), strict=True):
            x, y = map(float, place(sign * axis + 0.0))
            label = f"{'+' if sign > 0 else '-'}{name}"
            panel.annotate(label, (x, y), (5, 5), textcoords="offset points", annotation_clip=False)
    panel.set(xticks=[], yticks=[])
    panel.set_title("Which way was up at rest\n", loc="center")
    return figure
