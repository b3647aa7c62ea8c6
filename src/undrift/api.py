"""The public Python interface. Import these names from `undrift`."""

from undrift.core.calibration import Calibration
from undrift.core.errors import UndriftError
from undrift.core.evaluation import Evaluation
from undrift.core.logs import ImuLog, Recording, Trajectory
from undrift.core.sensor import SensorModel
from undrift.io.calibration_file import load_calibration, save_calibration
from undrift.io.options import ReadOptions
from undrift.io.recording import read_recording
from undrift.learn.settings import Training
from undrift.report.page import write_report
from undrift.runtime.corrector import Corrector, Status
from undrift.workflows.apply import apply
from undrift.workflows.evaluate import evaluate
from undrift.workflows.fit import fit

__all__ = [
    "Calibration",
    "Corrector",
    "Evaluation",
    "ImuLog",
    "ReadOptions",
    "Recording",
    "SensorModel",
    "Status",
    "Training",
    "Trajectory",
    "UndriftError",
    "apply",
    "evaluate",
    "fit",
    "load_calibration",
    "read_recording",
    "save_calibration",
    "write_report",
]
