"""The public Python interface. Import these names from `undrift`."""

from undrift.analyze.delay import estimate_delay
from undrift.analyze.preprocess import (
    align_to_pps,
    flag_clipping,
    flag_outliers,
    low_pass,
    resample,
)
from undrift.core.bench import Encoder, Segment
from undrift.core.budget import Budget
from undrift.core.calibration import Calibration
from undrift.core.errors import UndriftError
from undrift.core.evaluation import Evaluation
from undrift.core.logs import ImuLog, Recording, Trajectory
from undrift.core.noise import NoiseAnalysis
from undrift.core.scenario import Scenario
from undrift.core.sensor import SensorModel
from undrift.io.calibration_file import load_calibration, save_calibration
from undrift.io.noise_model import load_noise
from undrift.io.options import ReadOptions
from undrift.io.recording import read_recording, read_recordings, read_table
from undrift.io.scenario import load_scenario
from undrift.learn.settings import Training
from undrift.report.page import (
    write_budget_report,
    write_inspection_report,
    write_noise_report,
    write_report,
)
from undrift.runtime.corrector import Corrector
from undrift.runtime.status import Status
from undrift.workflows.allan import allan, with_noise
from undrift.workflows.apply import apply
from undrift.workflows.compare import compare
from undrift.workflows.drift import drift_budget
from undrift.workflows.evaluate import evaluate
from undrift.workflows.export import write_export
from undrift.workflows.fit import fit
from undrift.workflows.inspect import inspect
from undrift.workflows.navigate import dead_reckon
from undrift.workflows.simulate import simulate_scenario

__all__ = [
    "Budget",
    "Calibration",
    "Corrector",
    "Encoder",
    "Evaluation",
    "ImuLog",
    "NoiseAnalysis",
    "ReadOptions",
    "Recording",
    "Scenario",
    "Segment",
    "SensorModel",
    "Status",
    "Training",
    "Trajectory",
    "UndriftError",
    "align_to_pps",
    "allan",
    "apply",
    "compare",
    "dead_reckon",
    "drift_budget",
    "estimate_delay",
    "evaluate",
    "fit",
    "flag_clipping",
    "flag_outliers",
    "inspect",
    "load_calibration",
    "load_noise",
    "load_scenario",
    "low_pass",
    "read_recording",
    "read_recordings",
    "read_table",
    "resample",
    "save_calibration",
    "simulate_scenario",
    "with_noise",
    "write_budget_report",
    "write_export",
    "write_inspection_report",
    "write_noise_report",
    "write_report",
]
