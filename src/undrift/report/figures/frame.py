"""A table's columns: curves over time, or bars for rows that have names."""

from collections.abc import Mapping, Sequence

import polars as pl
from matplotlib.figure import Figure

from undrift.report.figures.style import new_figure

MOST_POINTS = 20_000


def columns(table: pl.DataFrame, panels: Mapping[str, Sequence[str]]) -> Figure:
    """A panel for each title whose columns hold something."""
    filled = {x.name for x in table if x.null_count() < len(x)}
    shown = {title: names for title, names in panels.items() if filled.issuperset(names)}
    figure = new_figure(2.6 * max(len(shown), 1))
    table = table.gather_every(len(table) // MOST_POINTS + 1)
    for n, (title, names) in enumerate(shown.items(), 1):
        panel = figure.add_subplot(len(shown), 1, n, ylabel=title)
        if "t" in filled:
            panel.plot(table["t"] - table["t"][0], table[list(names)].to_numpy(), label=list(names))
            panel.set_xlabel("seconds")
            panel.legend()
        else:
            labels = [" ".join(row) for row in table.select(pl.col(pl.String)).iter_rows()]
            panel.bar(range(len(table)), table[names[0]].to_numpy())
            panel.set_xticks(range(len(table)), labels, rotation=30, ha="right", parse_math=False)
    return figure
