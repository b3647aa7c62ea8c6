"""The public Python interface. Import these names from `undrift`."""

from undrift.calibrate.guidance.inspection import Inspection
from undrift.chain.attitude import Attitude, AttitudeFilter, AttitudeSample
from undrift.chain.corrector import Corrector, Sample
from undrift.chain.status import Status
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.logs import Fixes, ImuLog, Trajectory
from undrift.core.model.calibration import Calibration
from undrift.core.model.noise import NoiseAnalysis
from undrift.core.model.sensor import Noise, SensorModel
from undrift.core.recording.camera import Camera, Tracks
from undrift.core.recording.labels import Encoder, Segment
from undrift.core.recording.ranges import Ranges
from undrift.core.recording.recording import Recording
from undrift.core.recording.vehicle import Vehicle, WheelSpeed
from undrift.export.track import write_trajectory
from undrift.io.aids.attach import with_vision
from undrift.io.aids.camera_file import load_camera
from undrift.io.calibration_file import load_calibration, save_calibration
from undrift.io.line import load_limits
from undrift.io.logs.options import ReadOptions
from undrift.io.recording import read_recording, read_recordings, read_table
from undrift.io.settings.scenario import load_noise, load_scenario
from undrift.learn.settings import Training
from undrift.metrics.budget import Budget
from undrift.metrics.evaluation import Evaluation
from undrift.metrics.pair import Comparison
from undrift.metrics.trajectory_error import TrajectoryError, drift_through, trajectory_error
from undrift.navigation.filter import models as aids
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.stepwise import Filter
from undrift.navigation.result import Navigation
from undrift.navigation.strapdown import State
from undrift.preprocess.conditioning import (
    align_to_pps,
    flag_clipping,
    flag_outliers,
    low_pass,
    resample,
)
from undrift.preprocess.delay import estimate_delay
from undrift.report.page import (
    write_budget_report,
    write_inspection_report,
    write_navigation_report,
    write_noise_report,
    write_report,
)
from undrift.simulate.power_up import simulate_tracks
from undrift.simulate.scenario import Scenario, Tracking
from undrift.workflows.allan import allan, with_noise
from undrift.workflows.apply import Corrected, apply
from undrift.workflows.attitude import attitude
from undrift.workflows.batch import batch
from undrift.workflows.compare import compare
from undrift.workflows.drift import drift_budget
from undrift.workflows.evaluate import evaluate
from undrift.workflows.export import write_export
from undrift.workflows.fit import fit
from undrift.workflows.fuse import fuse
from undrift.workflows.inspect import inspect
from undrift.workflows.navigate import choose_estimator, dead_reckon, navigate
from undrift.workflows.predictors import fit_predictors
from undrift.workflows.simulate import simulate_scenario
from undrift.workflows.vio import track_images, vio

__all__ = [
    "Attitude",
    "AttitudeFilter",
    "AttitudeSample",
    "Budget",
    "Calibration",
    "Camera",
    "Comparison",
    "Corrected",
    "Corrector",
    "Earth",
    "Encoder",
    "Evaluation",
    "Filter",
    "Fixes",
    "ImuLog",
    "Inspection",
    "Measurements",
    "Navigation",
    "Noise",
    "NoiseAnalysis",
    "Ranges",
    "ReadOptions",
    "Recording",
    "Sample",
    "Scenario",
    "Segment",
    "SensorModel",
    "State",
    "Status",
    "Tracking",
    "Tracks",
    "Training",
    "Trajectory",
    "TrajectoryError",
    "UndriftError",
    "Vehicle",
    "WheelSpeed",
    "aids",
    "align_to_pps",
    "allan",
    "apply",
    "attitude",
    "batch",
    "choose_estimator",
    "compare",
    "dead_reckon",
    "drift_budget",
    "drift_through",
    "estimate_delay",
    "evaluate",
    "fit",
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
    "navigate",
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
    "write_trajectory",
]
