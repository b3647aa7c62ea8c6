"""Navigate on an IMU and one camera."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError, about, needs_extra
from undrift.core.model.calibration import WITHOUT_REST, Calibration
from undrift.core.model.sensor import Noise
from undrift.core.progress import Progress, silent
from undrift.core.recording.camera import Camera, Frame, Tracks
from undrift.core.recording.logs import Recording
from undrift.core.series import within
from undrift.navigate.filter import judgement
from undrift.navigate.filter.measurements import at_rest
from undrift.navigate.process_noise import unseen, vibration
from undrift.navigate.result import Innovations, Navigation
from undrift.parallel.threads import one_thread
from undrift.workflows.prepare import blackout_spans, on_log_clock, prepare

if TYPE_CHECKING:
    from undrift.navigate.vio.odometry import Estimate

ALIASED = 0.35  # the share of vibration that is taken to act as noise
WALK_IN_FLIGHT, MOST_FASTER = np.repeat([5e-5, 3e-3], 3), 40.0
"""Biases wander faster in flight than on a bench: a cheap IMU's by this much, and a good one's by
no more than this many times."""
RAW_BIAS = np.repeat([0.1, 0.25], 3)
"""A camera soon finds the gyro's bias, so it can be allowed a larger one than a filter can."""

OVERRUN = 0.5  # s that the trajectory goes on after the last frame


@one_thread()
def vio(
    recording: Recording,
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
) -> Navigation:
    """The reference is never read, and without `smooth`, neither is the future.

    `blackouts` are starts and lengths in seconds from the first sample, in which frames are
    withheld. `learned` names the parts to use, of `bias` and `velocity`; by default, those that
    won their trials.
    """
    with needs_extra("vio"):
        from undrift.navigate.vio.odometry import Inertial, Odometry
        from undrift.navigate.vio.path import through
    if not 0.01 <= pixel_noise <= 100:
        raise UndriftError("the pixel noise must lie between 0.01 and 100")
    spans = blackout_spans(recording.imu, blackouts)
    with about(recording.name):
        camera, (frames, last) = _camera(recording), _frames(recording, spans, progress)
    end = spans[:, 1].max(initial=last + OVERRUN)
    cut = last + OVERRUN == end < recording.imu.t[-1]
    recording = replace(recording, imu=recording.imu.between(-np.inf, end))
    imu = prepare(recording, calibration, noise, stages, learned, inflate)
    log, noise = imu.log, imu.noise

    densities = np.tile((noise.density * (inflate or 1)) ** 2, (len(log.t), 1))
    walks = imu.walks + (noise.walk * (inflate or 1)) ** 2
    if inflate is None:
        densities = np.maximum(densities, vibration(log, np.arange(len(log.t)), ALIASED))
        walks = np.maximum(walks, np.minimum(WALK_IN_FLIGHT, MOST_FASTER * noise.walk) ** 2)
    spread = imu.bias_spread if calibration else RAW_BIAS
    rests = at_rest(log, noise.density, Earth(recording.gravity))
    quiet = rests[0].t if rests else np.zeros(0)
    inertial = Inertial(
        log, recording.gravity, densities, walks, unseen(log, imu.rough), spread, imu.biases, quiet
    )
    odometry = Odometry(inertial, camera, pixel_noise, imu.velocity, heading)
    found = list(odometry.run(frames))
    if len(found) < 2:
        raise UndriftError(
            f"{recording.name}: too little motion to initialise, and no rest. Begin with two "
            "seconds still, or move to and fro for a few, in sight of things nearby. If it did, "
            "check the camera-IMU transform, and that the clocks agree within 0.05 s."
        )
    if smooth:
        found = odometry.in_hindsight(found)

    t, sigma = log.t[[e.row for e in found]], np.array([e.sigma for e in found])
    failed = np.array([e.failed for e in found])
    notes = [
        f"the camera's stamps fit best with {camera.time_offset + odometry.offset:+.4f} s added"
    ]
    if cut:
        notes.append(
            f"the frames end at {last - log.t[0]:.1f} s, and so does the trajectory. A --blackout "
            "from there would carry it on."
        )
    if failed.any():
        notes.append(
            f"solves that failed, and were bridged by the IMU: {failed.sum()} of {len(failed)}, "
            f"from {t[failed][0] - log.t[0]:.0f} s. If they are many, check the camera file, the "
            "clocks and --pixel-noise."
        )
    return Navigation(
        estimator="vio" + " smoothed" * smooth,
        trajectory=through(found, log, Earth(recording.gravity), smooth),
        t=t,
        bias=np.array([e.bias for e in found]),
        sigma=sigma,
        inflation=np.full(len(t), inflate or 1.0),
        covariance=None,
        noise=noise,
        innovations=(_innovations(t, found),),
        blackouts=tuple(judgement.blackout(span, np.zeros((0, 4)), t, sigma) for span in spans),
        fix_errors=np.zeros((0, 4)),
        reopened=np.zeros(0),
        diverged=bool(failed.mean() > 0.2),
        likelihood=np.nan,
        notes=(*imu.notes, *notes),
    )


def track_images(recording: Recording, *, progress: Progress = silent) -> Tracks:
    """The front end alone. Its tracks serve in place of the images from then on."""
    with needs_extra("vio"):
        from undrift.navigate.vio.tracker import track
    with about(recording.name):
        if (images := recording.images) is None:
            raise UndriftError("it has no images. Name their folder in recording.toml.")
        camera = _camera(recording)
    frames = []
    for frame in track(images, camera):
        frames.append(frame)
        progress("Tracking", len(frames), len(images.t))
    t, ids, xy = zip(*frames, strict=True)
    t_each = np.repeat(t, list(map(len, ids)))
    return Tracks(t_each, np.concatenate(ids), np.vstack(xy), images.epoch_ns)


def _camera(recording: Recording) -> Camera:
    if recording.camera is None:
        raise UndriftError(
            "it has no camera file. Give --camera a EuRoC sensor.yaml or a Kalibr camchain, or "
            "name one as camera in recording.toml."
        )
    return recording.camera


def _frames(
    recording: Recording, spans: Floats, progress: Progress
) -> tuple[Iterator[Frame], float]:
    """In the log's seconds, and the time of the last. No track is carried across a blackout."""
    from undrift.navigate.vio.tracker import track, undistort

    log, camera, seen = recording.imu, _camera(recording), recording.tracks or recording.images
    if seen is None:
        raise UndriftError(
            "it has no images and no tracks. Name them in recording.toml, or give --tracks."
        )
    epoch_ns = seen.epoch_ns + round(camera.time_offset * 1e9)
    t = on_log_clock(log, "the camera", seen.t, epoch_ns, "camera_offset")
    if isinstance(seen, Tracks):
        xy = undistort(seen.xy, camera) if seen.pixels else seen.xy
        frames = replace(seen, t=t, xy=xy).frames()
    else:
        rows = np.flatnonzero(~within(t, spans) & (t >= log.t[0]) & (t <= log.t[-1]))
        frames = track(replace(seen, t=t[rows], paths=tuple(seen.paths[k] for k in rows)), camera)

    def withheld() -> Iterator[Frame]:
        for frame in frames:
            progress("Navigating", int(frame.t - t[0]), int(t[-1] - t[0]) + 1)
            if not within(np.array([frame.t]), spans)[0]:
                passed = int(np.count_nonzero(spans[:, 0] < frame.t))
                yield frame._replace(ids=frame.ids + (passed << 41))

    return withheld(), t[-1]


def _innovations(t: Floats, found: list["Estimate"]) -> Innovations:
    """A row for each keyframe that saw a landmark again."""
    squares, used = np.array([[e.square, not e.failed] for e in found]).T
    seen = np.isfinite(squares)
    return Innovations("keyframes' sights", 2, t[seen], squares[seen], used[seen] > 0, True)
