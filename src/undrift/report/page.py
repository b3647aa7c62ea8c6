"""One HTML file that needs nothing else to be read."""

import base64
import io
import os
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from undrift.calibrate.guidance.inspection import Inspection
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Calibration
from undrift.core.model.noise import NoiseAnalysis
from undrift.io.files import write_bytes
from undrift.metrics.budget import Budget
from undrift.metrics.evaluation import Evaluation
from undrift.metrics.line import Line
from undrift.metrics.trajectory_error import TrajectoryError
from undrift.navigation.result import Navigation
from undrift.report import bench, inspection, navigation, noise, summary
from undrift.report import budget as budget_text
from undrift.report import line as line_text
from undrift.report.figures import evaluation as evaluation_figures
from undrift.report.figures import navigation as navigation_figures
from undrift.report.figures import sensor, spread
from undrift.report.figures.sensor import bias_against_temperature, pose_coverage, traces
from undrift.report.headline import headline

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
    environment.globals |= {
        f.__name__: f for f in (bias_against_temperature, pose_coverage, traces)
    }
    with matplotlib.rc_context(_STYLE):  # the templates draw the figures
        page = environment.get_template(template).render(**values)
    write_bytes(Path(path), page.encode(errors="replace"))


def write_report(
    calibration: Calibration, evaluation: Evaluation, path: str | os.PathLike[str]
) -> None:
    """The report of `undrift evaluate`, as one HTML file."""
    poses = [pose for source in calibration.sources for pose in source.poses]
    values = {"calibration": calibration, "evaluation": evaluation, "poses": poses}
    values["headline"] = headline(calibration, evaluation)
    _write("calibration.html", path, view=summary, plots=evaluation_figures, bench=bench, **values)


def write_noise_report(analysis: NoiseAnalysis, path: str | os.PathLike[str]) -> None:
    """The report of `undrift allan`, as one HTML file."""
    _write("noise.html", path, analysis=analysis, view=noise, plots=sensor)


def write_inspection_report(found: Inspection, log: ImuLog, path: str | os.PathLike[str]) -> None:
    """The report of `undrift inspect`, as one HTML file."""
    poses = found.calibrates.poses if found.calibrates else ()
    _write("inspection.html", path, found=found, log=log, poses=poses, view=inspection)


def write_navigation_report(
    run: Navigation, error: TrajectoryError | None, path: str | os.PathLike[str]
) -> None:
    """The report of `undrift navigate`, as one HTML file."""
    _write("navigation.html", path, run=run, error=error, view=navigation, plots=navigation_figures)


def write_line_report(line: Line, path: str | os.PathLike[str]) -> None:
    _write("line.html", path, line=line, view=line_text, plots=spread)


def write_budget_report(budget: Budget, path: str | os.PathLike[str]) -> None:
    """The report of `undrift drift`, as one HTML file."""
    _write("budget.html", path, budget=budget, view=budget_text, plots=spread)
