"""The public Python interface. Import these names from `undrift`."""

from undrift.analyze.delay import estimate_delay
from undrift.analyze.preprocess import (
    align_to_pps,
    flag_clipping,
    flag_outliers,
    low_pass,
    resample,
)
from undrift.analyze.trajectory_error import drift_through, trajectory_error
from undrift.core.bench import Encoder, Segment
from undrift.core.budget import Budget
from undrift.core.calibration import Calibration
from undrift.core.camera import Camera, Tracks
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.evaluation import Evaluation
from undrift.core.logs import Fixes, ImuLog, Recording, Trajectory
from undrift.core.noise import NoiseAnalysis
from undrift.core.scenario import Scenario, Tracking
from undrift.core.sensor import Noise, SensorModel
from undrift.core.vehicle import Vehicle, WheelSpeed
from undrift.io.calibration_file import load_calibration, save_calibration
from undrift.io.camera_file import load_camera
from undrift.io.line import load_limits
from undrift.io.noise_model import load_noise
from undrift.io.options import ReadOptions
from undrift.io.recording import read_recording, read_recordings, read_table, with_vision
from undrift.io.scenario import load_scenario
from undrift.learn.settings import Training
from undrift.navigate import models as aids
from undrift.navigate.filter import Filter
from undrift.navigate.measurements import Measurements
from undrift.navigate.strapdown import State
from undrift.report.page import (
    write_budget_report,
    write_inspection_report,
    write_navigation_report,
    write_noise_report,
    write_report,
)
from undrift.runtime.corrector import Corrector
from undrift.runtime.status import Status
from undrift.workflows.allan import allan, with_noise
from undrift.workflows.apply import apply
from undrift.workflows.batch import batch
from undrift.workflows.compare import compare
from undrift.workflows.drift import drift_budget
from undrift.workflows.evaluate import evaluate
from undrift.workflows.export import write_export
from undrift.workflows.fit import fit
from undrift.workflows.fuse import fit_latency, fuse
from undrift.workflows.inspect import inspect
from undrift.workflows.navigate import dead_reckon
from undrift.workflows.predictors import fit_predictors
from undrift.workflows.simulate import simulate_scenario, simulate_tracks
from undrift.workflows.vio import track_images, vio

__all__ = [
    "Budget",
    "Calibration",
    "Camera",
    "Corrector",
    "Earth",
    "Encoder",
    "Evaluation",
    "Filter",
    "Fixes",
    "ImuLog",
    "Measurements",
    "Noise",
    "NoiseAnalysis",
    "ReadOptions",
    "Recording",
    "Scenario",
    "Segment",
    "SensorModel",
    "State",
    "Status",
    "Tracking",
    "Tracks",
    "Training",
    "Trajectory",
    "UndriftError",
    "Vehicle",
    "WheelSpeed",
    "aids",
    "align_to_pps",
    "allan",
    "apply",
    "batch",
    "compare",
    "dead_reckon",
    "drift_budget",
    "drift_through",
    "estimate_delay",
    "evaluate",
    "fit",
    "fit_latency",
    "fit_predictors",
    "flag_clipping",
    "flag_outliers",
    "fuse",
    "inspect",
    "load_calibration",
    "load_camera",
    "load_limits",
    "load_noise",
    "load_scenario",
    "low_pass",
    "read_recording",
    "read_recordings",
    "read_table",
    "resample",
    "save_calibration",
    "simulate_scenario",
    "simulate_tracks",
    "track_images",
    "trajectory_error",
    "vio",
    "with_noise",
    "with_vision",
    "write_budget_report",
    "write_export",
    "write_inspection_report",
    "write_navigation_report",
    "write_noise_report",
    "write_report",
]
