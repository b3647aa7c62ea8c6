"""The size and the colours that all figures share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

GREY, GREEN, RED = "#8a8f98", "#00734f", "#d55e00"
ORANGE, SKY, BLUE = "#e69f00", "#56b4e9", "#0072b2"
WIDTH = 11  # inches


def new_figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def panels(n: int, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    """Side by side."""
    figure = new_figure(height)
    axes = list(figure.subplots(1, n, squeeze=False)[0])
    for panel in axes:
        panel.grid(alpha=0.25)
    return figure, axes
