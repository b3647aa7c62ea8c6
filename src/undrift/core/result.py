"""What every result offers in a notebook: a table, a plot and a short repr."""

import reprlib
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


class Result:
    """Its methods import what they need when called, so that a result costs no start-up time."""

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame, with the columns and units of the command's CSV if it writes one."""
        from undrift.workflows.frames import frame_of

        return frame_of(self)

    def plot(self) -> "Figure":
        """A Matplotlib figure, for a notebook to show, or to `savefig`."""
        from undrift.workflows.frames import figure_of

        return figure_of(self)

    def __repr__(self) -> str:
        own: Any = self
        names = [field.name for field in fields(own)] if is_dataclass(own) else list(vars(own))
        values = {name: getattr(self, name) for name in names if not name.startswith("_")}
        shown = [f"{name}={_brief(x)}" for name, x in values.items() if x is not None]
        return f"{type(self).__name__}({', '.join(shown)})"

    __str__ = __repr__


def _brief(x: object) -> str:
    if isinstance(x, float):
        return f"{x:.4g}"
    if isinstance(x, int | str):
        return reprlib.repr(x)
    if isinstance(x, np.ndarray):
        return f"array{x.shape}"
    return f"<{len(x)}>" if isinstance(x, tuple | list | dict) else type(x).__name__
