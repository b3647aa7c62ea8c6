"""The front end: corners, followed from image to image."""

from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np

from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError, about
from undrift.core.recording.camera import Camera, Frame, Images

FEATURES = 150
REFILL = 0.9  # of those: with fewer, new corners are sought
CORNER_SPACING = 1 / 24  # of the image's height, between corners
ROUND_TRIP = 0.5  # pixels by which tracking back may be off
EPIPOLAR = 1.5  # pixels
FEWEST_FOR_RANSAC = 15  # tracks
CORNER_QUALITY = 0.01  # of the best corner's response

_WINDOW, _LEVELS = (21, 21), 3


def undistort(pixels: Floats, camera: Camera) -> Floats:
    """To the plane z = 1."""
    if not len(pixels):
        return pixels
    fu, fv, cu, cv = camera.intrinsics
    matrix = np.array([[fu, 0, cu], [0, fv, cv], [0, 0, 1]])
    points, lens = np.array(pixels, float)[:, None], np.array(camera.distortion, float)
    if camera.lens == "equidistant":
        return np.asarray(cv2.fisheye.undistortPoints(points, matrix, lens), float).reshape(-1, 2)
    # The default of five iterations leaves several pixels in the corners of a wide-angle lens.
    until = (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 50, 1e-3)
    found = cv2.undistortPoints(points, matrix, lens, criteria=until)
    return np.asarray(found, float).reshape(-1, 2)


def track(images: Images, camera: Camera) -> Iterator[Frame]:
    """One image is held at a time, beside the one before."""
    points, ids, made, last = np.zeros((0, 2)), np.zeros(0, np.int64), 0, None
    for t, path in zip(images.t, images.paths, strict=True):
        with about(path):
            image = _decoded(path.read_bytes(), camera)
        if last is not None and len(points):
            points, kept = _tracked(last, image, points, camera)
            points, ids = points[kept], ids[kept]
        if len(points) < REFILL * FEATURES:
            new = _corners(image, points)
            points = np.vstack([points, new])
            ids = np.append(ids, np.arange(made, made := made + len(new)))
        last = image
        yield Frame(t, ids, undistort(points, camera))


def _decoded(content: bytes, camera: Camera) -> cv2.typing.MatLike:
    """Equalised, so that a change of exposure does not break the tracks."""
    image = None
    with suppress(cv2.error):  # if it is empty, or past OpenCV's limit of size
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise UndriftError("a damaged image. Restore it, or delete its row from data.csv.")
    if image.shape[::-1] != camera.resolution:
        raise UndriftError(
            "it is {} x {} pixels, and the camera file is for {} x {}. Give that of this "
            "camera, at this size.".format(*image.shape[::-1], *camera.resolution)
        )
    return cv2.equalizeHist(image)


def _flow(a: cv2.typing.MatLike, b: cv2.typing.MatLike, points: Floats) -> tuple[Floats, Mask]:
    start = points.astype(np.float32)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        a, b, start, start.copy(), winSize=_WINDOW, maxLevel=_LEVELS
    )
    return np.asarray(moved, float).reshape(-1, 2), found.ravel() > 0


def _tracked(
    last: cv2.typing.MatLike, image: cv2.typing.MatLike, points: Floats, camera: Camera
) -> tuple[Floats, Mask]:
    """Where the points went, and which track back again and agree on one motion."""
    moved, there = _flow(last, image, points)
    returned, back = _flow(image, last, moved)
    kept = there & back & (np.linalg.norm(returned - points, axis=1) < ROUND_TRIP)
    kept &= ((moved > 2) & (moved < np.subtract(camera.resolution, 3))).all(axis=1)
    if kept.sum() >= FEWEST_FOR_RANSAC:
        a, b = (undistort(x[kept], camera) / camera.pixel for x in (points, moved))
        matrix, agree = cv2.findFundamentalMat(a, b, cv2.FM_RANSAC, EPIPOLAR, 0.99)
        if matrix is not None:
            kept[kept] = agree.ravel() > 0
    return moved, kept


def _corners(image: cv2.typing.MatLike, taken: Floats) -> Floats:
    free, apart = (
        np.full(image.shape, 255, np.uint8),
        max(round(CORNER_SPACING * image.shape[0]), 3),
    )
    for u, v in taken.astype(int).tolist():
        cv2.circle(free, (u, v), apart, (0,), -1)
    found = cv2.goodFeaturesToTrack(image, FEATURES - len(taken), CORNER_QUALITY, apart, mask=free)
    return np.asarray(() if found is None else found, float).reshape(-1, 2)
