"""Measure a sensor's noise on a log at rest."""

from typing import Any

from undrift.core.arrays import TRIADS
from undrift.core.model.calibration import WITHOUT_REST, Calibration
from undrift.core.model.noise import NoiseAnalysis
from undrift.core.progress import Progress, silent
from undrift.core.recording.recording import Recording
from undrift.noise.analysis import analyse
from undrift.workflows.apply import apply
from undrift.workflows.inputs import Input, as_recording


def allan(
    recording: Input,
    calibration: Calibration | None = None,
    *,
    progress: Progress = silent,
    **reading: Any,
) -> NoiseAnalysis:
    """With a calibration, the result's `corrected` holds the same for the corrected log.

    The rest stage is left out of that. It subtracts the very bias whose wandering is being
    measured, which would flatter the curve and say nothing about motion.
    """
    recording = as_recording(recording, calibration, reading, reference=False)
    raw = analyse(recording, recording.imu, progress, "Noise")
    return raw.but(corrected=calibration and corrected_noise(recording, calibration, progress))


def corrected_noise(
    recording: Recording, calibration: Calibration, progress: Progress
) -> NoiseAnalysis:
    log = apply(calibration, recording, WITHOUT_REST).log
    return analyse(recording, log, progress, "Noise after correction")


def with_noise(calibration: Calibration, analysis: NoiseAnalysis) -> Calibration:
    """The calibration, holding the noise of the corrected log if that was measured."""
    found = analysis.corrected or analysis
    return calibration.but(
        model=calibration.model.but(noise=found.noise),
        noise_terms={triad: getattr(found, triad) for triad in TRIADS},
    )
