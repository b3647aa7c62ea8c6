"""Choose an estimator and run it, or navigate with no aid from outside."""

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from inspect import signature
from typing import Any

from undrift.core.earth import Earth
from undrift.core.errors import UndriftError, about
from undrift.core.logs import Trajectory
from undrift.core.model.calibration import STAGES, WITHOUT_REST, Calibration
from undrift.io.logs.options import ReadOptions
from undrift.navigation.alignment import reference_start, static_alignment
from undrift.navigation.foot.stance import is_on_foot
from undrift.navigation.result import Navigation
from undrift.navigation.strapdown import strapdown
from undrift.workflows.apply import apply
from undrift.workflows.fuse import fuse
from undrift.workflows.inputs import Input, as_recording
from undrift.workflows.prepare import learned_parts, on_true_time, prepare, with_rows


def navigate(
    recording: Input,
    calibration: Calibration | None = None,
    *,
    estimator: str | None = None,
    **options: Any,
) -> Navigation:
    """As the command: by default with the `estimator` that uses every aid, of `ins`, `eskf`, `ukf`
    and `vio`. The options are reading options, and those of `dead_reckon`, `fuse` or `vio`."""
    reading = {name: options.pop(name) for name in ReadOptions.model_fields if name in options}
    read = as_recording(recording, calibration, reading)
    if isinstance(recording, str | os.PathLike) and not (read.fixes or read.pose):
        from undrift.io.aids.attach import with_vision

        read = with_vision(read, recording)
    if estimator is None:
        shared = {name: options[name] for name in ("from_reference", "learned") if name in options}
        estimator, _ = choose_estimator(read, calibration, **shared)
    if estimator == "ins":
        options.pop("progress", None)
        if foreign := options.keys() - signature(dead_reckon).parameters.keys():
            raise UndriftError(f"{min(foreign)} is for a filter, and nothing aids this recording")
        options["aided"] = False
        run = Navigation.unaided(dead_reckon(read, calibration, **options))
        return with_rows(
            run, on_true_time(read, calibration) if options.get("from_reference") else read
        )
    if estimator == "vio":
        from undrift.workflows.vio import vio

        return vio(read, calibration, **options)
    return fuse(read, calibration, estimator=estimator, **options)


def choose_estimator(
    recording: Input,
    calibration: Calibration | None = None,
    *,
    from_reference: bool = False,
    learned: Iterable[str] | None = None,
) -> tuple[str, str]:
    """The one that uses what the recording and the calibration offer, and what that is."""
    recording = as_recording(recording, calibration)
    gnss = {"GNSS ranges": recording.ranges} if recording.ranges else {"GNSS": recording.gnss}
    outside = {} if from_reference else {**gnss, "poses": recording.pose}
    chosen = learned_parts(calibration, any(outside.values()), learned)
    own = {
        "wheel speed": recording.wheel_speed,
        "no side slip": recording.vehicle.forward,
        "the learned velocity": chosen and chosen.velocity_model,
        "zero-velocity updates, as the sensor is on a foot": is_on_foot(recording.imu),
    }
    has_vision = recording.camera and (recording.tracks or recording.images)
    if has_vision and not (from_reference or any(outside.values())):
        return "vio", "the camera"
    if aids := [name for name, aid in (outside | own).items() if aid]:
        return "eskf", " and ".join(aids)
    return "ins", "the IMU alone"


def dead_reckon(
    recording: Input,
    calibration: Calibration | None = None,
    *,
    wgs84: bool | None = None,
    heading: float | None = math.pi / 2,
    align_s: float = 1.0,
    from_reference: bool = False,
    learned: Iterable[str] | None = None,
    aided: bool = True,
    **reading: Any,
) -> Trajectory:
    """Strapdown integration, east-north-up, from the origin and a static alignment.

    `heading` is the x axis's, in radians clockwise from north; None finds north from the
    Earth's rate. `from_reference` starts from the reference's first pose and velocity instead.
    The Earth is WGS-84 by default where the latitude is known and no fit has removed its rate.
    From a reference, the filter uses a learned velocity or a foot's stances, if `aided`.
    """
    recording = as_recording(recording, calibration, reading)
    recording.imu.require_accel()
    learned = None if learned is None else list(learned)
    chosen = learned_parts(calibration, False, learned)
    if (
        aided
        and from_reference
        and ((chosen and chosen.velocity_model) or is_on_foot(recording.imu))
    ):
        return fuse(recording, calibration, from_reference=True, learned=learned).trajectory
    if learned and "velocity" in learned:
        raise UndriftError("the learned velocity is for a filter or the VIO")
    if from_reference:
        recording = on_true_time(recording, calibration)
    fitted = bool(calibration and calibration.sources and not calibration.sees_earth)
    if wgs84 is None:
        wgs84 = recording.latitude is not None and not fitted
    log = recording.imu
    if chosen is not None:
        if chosen.bias_predictor:
            # It goes first, so that the rest stage tracks only what the prediction leaves.
            biases = prepare(recording, chosen, None, WITHOUT_REST, None).biases
            log = log.with_samples(log.samples - biases.at(log.t) @ chosen.model.matrix.T)
        # The rest stage would take the Earth's rate for bias, too.
        stages = WITHOUT_REST if wgs84 else STAGES
        log = apply(chosen, replace(recording, imu=log), stages).log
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
        moment, start = reference_start(log, recording.reference)
        return strapdown(log.between(moment, math.inf), start, earth)
