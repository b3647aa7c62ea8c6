"""From a recording's frames to a `Navigation`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.progress import Progress
from undrift.core.recording.camera import Camera, Frame, Images, Tracks
from undrift.core.recording.recording import Recording
from undrift.core.series import within
from undrift.navigation import blackouts
from undrift.navigation.clocks import on_log_clock
from undrift.navigation.filter import state as s
from undrift.navigation.path import densify
from undrift.navigation.result import Innovations, Navigation
from undrift.navigation.vio.odometry import Odometry
from undrift.navigation.vio.tracker import track, undistort

MOST_FAILURES = 0.2  # the share of solves that may fail, short of divergence
_ID_BITS = 41  # above a track's own, the count of blackouts passed
_CAUSES = "Check the camera file, the clocks and --pixel-noise."


def camera_of(recording: Recording) -> Camera:
    if recording.camera is None:
        raise UndriftError(
            "it has no camera file. Give --camera a EuRoC sensor.yaml or a Kalibr camchain, or "
            "name one as camera in recording.toml."
        )
    return recording.camera


def tracks_of(images: Images, camera: Camera, progress: Progress) -> Tracks:
    frames = []
    for frame in track(images, camera):
        frames.append(frame)
        progress("Tracking", len(frames), len(images.t))
    t, ids, xy = zip(*frames, strict=True)
    t_each = np.repeat(t, list(map(len, ids)))
    return Tracks(t_each, np.concatenate(ids), np.vstack(xy), images.epoch_ns)


def frames_of(
    recording: Recording, spans: Floats, progress: Progress
) -> tuple[Iterator[Frame], float]:
    """In the log's seconds, and the time of the last. No track is carried across a blackout."""
    log, camera, seen = recording.imu, camera_of(recording), recording.tracks or recording.images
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
                yield frame._replace(ids=frame.ids + (passed << _ID_BITS))

    return withheld(), t[-1]


def navigate(
    odometry: Odometry, frames: Iterator[Frame], spans: Floats, smooth: bool
) -> Navigation:
    imu, log = odometry.imu, odometry.imu.log
    found = list(odometry.run(frames))
    if len(found) < 2:
        raise UndriftError(
            "too little motion to initialise, and no rest. Begin with two seconds still, or move "
            "to and fro for a few, in sight of things nearby. If it did, check the camera-IMU "
            "transform, and that the clocks agree within 0.05 s."
        )
    if smooth:
        found = odometry.smoothed(found)
    rows, motions, bias, sigma, squares, failed = map(np.array, zip(*found, strict=True))
    t, states = log.t[rows], np.zeros((len(rows), s.SIZE))
    states[:, : s.CORE + 1] = np.hstack([motions, bias])
    trajectory = densify(log, log.samples, rows, states, Earth(odometry.gravity), smooth)

    offset = odometry.camera.time_offset + odometry.offset
    notes, divergence = [f"the camera's stamps fit best with {offset:+.4f} s added"], None
    if failed.any():
        since = f"{t[failed][0] - log.t[0]:.0f} s"
        count = f"{failed.sum()} of {len(failed)}"
        if failed.mean() > MOST_FAILURES:
            divergence = f"the odometry diverged at {since}: {count} solves failed. {_CAUSES}"
        notes.append(f"solves that failed, and were bridged by the IMU: {count}, from {since}")
    if odometry.velocity and odometry.velocity.suspended:
        notes.append("the learned velocity disagreed with vision, and was left out")
    seen = np.isfinite(squares)
    never = np.zeros(seen.sum(), bool)
    return Navigation(
        estimator="vio smoothed" if smooth else "vio",
        trajectory=trajectory,
        t=t,
        bias=bias,
        sigma=sigma,
        inflation=np.full(len(t), imu.inflate or 1.0),
        noise=imu.noise,
        innovations=(
            Innovations("reprojections", 2, t[seen], squares[seen], ~failed[seen], never, True),
        ),
        blackouts=blackouts.scored(spans, t, sigma, np.zeros((0, 4))),
        notes=tuple(notes),
        divergence=divergence,
    )
