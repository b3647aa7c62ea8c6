"""Navigate on the IMU alone."""

import math
from collections.abc import Iterable
from dataclasses import replace

from undrift.core.earth import Earth
from undrift.core.errors import UndriftError, about
from undrift.core.model.calibration import STAGES, WITHOUT_REST, Calibration
from undrift.core.recording.logs import Recording, Trajectory
from undrift.navigate.alignment import static_alignment
from undrift.navigate.strapdown import State, strapdown
from undrift.preprocess.alignment import align
from undrift.workflows.apply import apply
from undrift.workflows.prepare import chosen_parts, predicted_biases


def dead_reckon(
    recording: Recording,
    calibration: Calibration | None = None,
    *,
    wgs84: bool | None = None,
    heading: float | None = math.pi / 2,
    align_s: float = 1.0,
    from_reference: bool = False,
    learned: Iterable[str] | None = None,
) -> Trajectory:
    """Strapdown integration, east-north-up, from the origin and a static alignment.

    `heading` is the x axis's, in radians clockwise from north; None finds north from the
    Earth's rate. `from_reference` starts from the reference's first pose and velocity instead.
    The Earth is WGS-84 by default where the latitude is known and no fit has removed its rate.
    Of the `learned` parts, only the bias is used: nothing here could check the velocity.
    """
    reference = align(recording).reference if from_reference else None
    fitted = bool(calibration and calibration.sources and not calibration.sees_earth)
    if wgs84 is None:
        wgs84 = recording.latitude is not None and not fitted
    log = recording.imu
    if learned and (calibration is None or "velocity" in (learned := list(learned))):
        raise UndriftError("the IMU alone can use only a calibration's learned bias")
    if calibration is not None:
        if (chosen := chosen_parts(calibration, learned)).bias_predictor:
            # It goes first, so that the rest stage tracks only what the prediction leaves.
            biases = predicted_biases(chosen, apply(chosen, recording, WITHOUT_REST))
            log = log.with_samples(log.samples - biases.at(log.t) @ chosen.model.matrix.T)
        # The rest stage would take the Earth's rate for bias, too.
        stages = WITHOUT_REST if wgs84 else STAGES
        log = apply(calibration, replace(recording, imu=log), stages).log
    with about(recording.name):
        if wgs84 and recording.latitude is None:
            raise UndriftError("the WGS-84 Earth needs --latitude")
        if wgs84 and fitted:
            raise UndriftError(
                "a fitted calibration takes the Earth's rate for bias and removes it, and the "
                "WGS-84 Earth would remove it again. Use --earth flat."
            )
        earth = Earth(recording.gravity, recording.latitude if wgs84 else None)
        if not from_reference:
            return strapdown(log, static_alignment(log, align_s, heading, earth), earth)
        if reference is None:
            raise UndriftError("--from-reference needs a recording with a reference")
        log = log.between(reference.t[0] - log.step / 2, math.inf)
        return strapdown(log, State.of(reference), earth)
