"""The public Python interface. Import these names from `undrift`."""

from undrift.core.budget import Budget
from undrift.core.calibration import Calibration
from undrift.core.errors import UndriftError
from undrift.core.evaluation import Evaluation
from undrift.core.logs import ImuLog, Recording, Trajectory
from undrift.core.noise import NoiseAnalysis
from undrift.core.scenario import Scenario
from undrift.core.sensor import SensorModel
from undrift.io.calibration_file import load_calibration, save_calibration
from undrift.io.options import ReadOptions
from undrift.io.recording import read_recording
from undrift.io.scenario import load_scenario
from undrift.learn.settings import Training
from undrift.report.page import write_budget_report, write_noise_report, write_report
from undrift.runtime.corrector import Corrector, Status
from undrift.workflows.allan import allan, with_noise
from undrift.workflows.apply import apply
from undrift.workflows.drift import drift_budget
from undrift.workflows.evaluate import evaluate
from undrift.workflows.fit import fit
from undrift.workflows.navigate import dead_reckon
from undrift.workflows.simulate import simulate_scenario

__all__ = [
    "Budget",
    "Calibration",
    "Corrector",
    "Evaluation",
    "ImuLog",
    "NoiseAnalysis",
    "ReadOptions",
    "Recording",
    "Scenario",
    "SensorModel",
    "Status",
    "Training",
    "Trajectory",
    "UndriftError",
    "allan",
    "apply",
    "dead_reckon",
    "drift_budget",
    "evaluate",
    "fit",
    "load_calibration",
    "load_scenario",
    "read_recording",
    "save_calibration",
    "simulate_scenario",
    "with_noise",
    "write_budget_report",
    "write_noise_report",
    "write_report",
]
