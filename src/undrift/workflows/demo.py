"""The whole job on a simulated sensor with thermal hysteresis."""

from pathlib import Path

import numpy as np

from undrift.core.model.calibration import Calibration
from undrift.core.progress import Progress, silent
from undrift.core.recording.recording import Recording
from undrift.io.calibration_file import save_calibration
from undrift.io.destination import claim_folder
from undrift.io.output import write_log, write_recording
from undrift.io.recording import read_recording
from undrift.learn.settings import Training
from undrift.metrics.evaluation import Evaluation
from undrift.report.page import write_report
from undrift.simulate.rig import consumer_sensor, record
from undrift.workflows.apply import apply
from undrift.workflows.evaluate import evaluate
from undrift.workflows.fit import fit


def simulated_runs(seed: int, hysteresis: bool = True) -> list[Recording]:
    """Six power-ups of one sensor to fit on, and a seventh to judge by, of 15 minutes each."""
    rng = np.random.default_rng(seed)
    sensor = consumer_sensor(rng, hysteresis)
    names = [*(f"simulated-{n}" for n in range(1, 7)), "simulated-test"]
    return [record(name, sensor, rng, duration=900) for name in names]


def demo(folder: Path, progress: Progress = silent) -> tuple[Calibration, Evaluation]:
    """Writes the recordings, `imu.json`, `corrected.csv` and `report.html` into the folder."""
    claim_folder(folder, "demo")
    recordings, runs = [], simulated_runs(seed=0)
    for n, run in enumerate(runs, 1):
        write_recording(folder / run.name, run)
        recordings.append(read_recording(folder / run.name))
        progress("Simulating", n, len(runs))
    *training, held_out = recordings

    # The rig goes nowhere, and what the demo shows is the residual network.
    calibration = fit(
        training,
        training=Training(motion=False),
        checkpoint=folder / "imu.json.resume",
        progress=progress,
    )
    save_calibration(calibration, folder / "imu.json")
    corrected = apply(calibration, held_out)
    write_log(folder / "corrected.csv", corrected.log, corrected.status)
    evaluation = evaluate(calibration, [held_out], progress=progress)
    write_report(calibration, evaluation, folder / "report.html")
    return calibration, evaluation
