"""Navigate on an IMU and one camera."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undrift.core.errors import UndriftError, about, needs_extra
from undrift.core.model.calibration import WITHOUT_REST, Calibration
from undrift.core.model.sensor import Noise
from undrift.core.progress import Progress, silent
from undrift.core.recording.camera import Tracks
from undrift.core.recording.recording import Recording
from undrift.io.aids.attach import with_vision
from undrift.navigation.blackouts import blackout_spans
from undrift.navigation.result import Navigation
from undrift.parallel.threads import one_thread
from undrift.workflows.inputs import Input, as_recording
from undrift.workflows.prepare import learned_parts, prepare, with_rows

OVERRUN = 0.5  # s that the trajectory goes on after the last frame


@one_thread()
def vio(
    recording: Input,
    calibration: Calibration | None = None,
    *,
    blackouts: Sequence[tuple[float, float]] = (),
    smooth: bool = False,
    noise: Noise | None = None,
    inflate: float | None = None,
    pixel_noise: float = 1.0,
    heading: float | None = None,
    stages: Iterable[str] = WITHOUT_REST,
    learned: Iterable[str] | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> Navigation:
    """The reference is never read, and without `smooth`, neither is the future.

    `blackouts` are starts and lengths in seconds from the first sample, in which frames are
    withheld. `learned` names the parts to use, of `bias` and `velocity`; by default, those that
    won their trials.
    """
    with needs_extra("vio"):
        from undrift.navigation.vio.odometry import Odometry
        from undrift.navigation.vio.run import camera_of, frames_of, navigate
    if not 0.01 <= pixel_noise <= 100:
        raise UndriftError("the pixel noise must lie between 0.01 and 100")
    recording = _with_camera(recording, calibration, reading)
    log, notes = recording.imu, []
    log.require_accel()
    spans = blackout_spans(log, blackouts)
    with about(recording.name):
        camera, (frames, last) = camera_of(recording), frames_of(recording, spans, progress)
    end = spans[:, 1].max(initial=last + OVERRUN)
    if last + OVERRUN == end < log.t[-1]:
        notes.append(
            f"the frames end at {last - log.t[0]:.1f} s, and so does the trajectory. A --blackout "
            "from there would carry it on."
        )
    seen = replace(recording, imu=log.between(-np.inf, end))
    imu = prepare(seen, learned_parts(calibration, True, learned), noise, stages, inflate)
    with about(recording.name):
        odometry = Odometry(imu, recording.gravity, camera, pixel_noise, heading, recording.vehicle)
        run = navigate(odometry, frames, spans, smooth)
    return with_rows(replace(run, notes=(*imu.notes, *run.notes, *notes)), recording)


def track_images(recording: Input, *, progress: Progress = silent, **reading: Any) -> Tracks:
    """The front end alone. Its tracks serve in place of the images from then on."""
    with needs_extra("vio"):
        from undrift.navigation.vio.run import camera_of, tracks_of
    recording = _with_camera(recording, None, reading)
    with about(recording.name):
        if (images := recording.images) is None:
            raise UndriftError("it has no images. Name their folder in recording.toml.")
        camera = camera_of(recording)
    return tracks_of(images, camera, progress)


def _with_camera(
    given: Input, calibration: Calibration | None, reading: dict[str, Any]
) -> Recording:
    read = as_recording(given, calibration, reading)
    return with_vision(read, given) if isinstance(given, str | os.PathLike) else read
