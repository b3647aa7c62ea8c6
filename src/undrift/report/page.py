"""One HTML file that needs nothing else to be read."""

import base64
import io
import os
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from undrift.core.calibration import Calibration
from undrift.core.evaluation import Evaluation
from undrift.core.files import atomic
from undrift.report import plots, summary


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def write_report(
    calibration: Calibration, evaluation: Evaluation, path: str | os.PathLike[str]
) -> None:
    environment = Environment(
        loader=PackageLoader("undrift.report", ""), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["data_url"] = _data_url
    page = environment.get_template("page.html").render(
        calibration=calibration, evaluation=evaluation, summary=summary, plots=plots
    )
    with atomic(Path(path)) as temporary:
        temporary.write_text(page, encoding="utf-8")
