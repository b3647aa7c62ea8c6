"""One HTML file that needs nothing else to be read."""

import base64
import io
import os
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from undrift.calibrate.guidance.inspection import Inspection
from undrift.core.model.calibration import Calibration
from undrift.core.model.noise import NoiseAnalysis
from undrift.core.recording.logs import ImuLog
from undrift.io.files import atomic
from undrift.metrics.budget import Budget
from undrift.metrics.evaluation import Evaluation
from undrift.metrics.line import Line
from undrift.metrics.trajectory_error import TrajectoryError
from undrift.navigate.result import Navigation
from undrift.report import (
    bench,
    inspection,
    navigation,
    navigation_plots,
    noise,
    plots,
    summary,
    thermal,
)
from undrift.report import budget as budget_view
from undrift.report import line as line_view

_STYLE: Any = {
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _write(template: str, path: str | os.PathLike[str], **values: object) -> None:
    environment = Environment(
        loader=PackageLoader("undrift.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["data_url"] = _data_url
    with matplotlib.rc_context(_STYLE):  # the templates draw the figures
        page = environment.get_template(template).render(**values)
    with atomic(Path(path)) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def write_report(
    calibration: Calibration, evaluation: Evaluation, path: str | os.PathLike[str]
) -> None:
    values = {"calibration": calibration, "evaluation": evaluation, "thermal": thermal}
    _write("calibration.html", path, summary=summary, plots=plots, bench=bench, **values)


def write_noise_report(analysis: NoiseAnalysis, path: str | os.PathLike[str]) -> None:
    _write("noise.html", path, analysis=analysis, notes=analysis.notes, noise=noise)


def write_inspection_report(found: Inspection, log: ImuLog, path: str | os.PathLike[str]) -> None:
    poses = np.reshape(found.calibrates.poses if found.calibrates else (), (-1, 3))
    _write("inspection.html", path, found=found, log=log, poses=poses, view=inspection, bench=bench)


def write_navigation_report(
    run: Navigation, error: TrajectoryError | None, path: str | os.PathLike[str]
) -> None:
    _write("navigation.html", path, run=run, error=error, view=navigation, plots=navigation_plots)


def write_line_report(line: Line, path: str | os.PathLike[str]) -> None:
    _write("line.html", path, line=line, view=line_view)


def write_budget_report(budget: Budget, path: str | os.PathLike[str]) -> None:
    _write("budget.html", path, budget=budget, view=budget_view)
