"""Which attitudes a by-hand calibration has so far, while it is being recorded."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import WINDOW
from undrift.core.series import Blocks, block_period
from undrift.preprocess.rests import LARGEST_TILT, distinct, is_quiet

FACES = {
    f"{sign}{axis}": direction * np.eye(3)[k]
    for k, axis in enumerate("xyz")
    for sign, direction in (("+", 1), ("-", -1))
}
TILTED_POSES = 6
"""Besides the faces: nine poses fix an accelerometer's parameters, and the others check them."""
_HELD_WINDOWS = 3  # `fit` needs two whole ones, wherever its own begin
_APART = np.radians(25)
_SLACK = 2  # of the rest test, for a sensor that a hand props up


class Coverage:
    def __init__(self) -> None:
        self.rate_hz: float | None = None
        self.still: bool | None = None
        """None until a window is full, and with no accelerometer."""
        self._poses: list[Floats] = []
        self._held: list[Floats] = []
        self._blocks: Blocks | None = None
        self._means, self._times = np.empty((0, 6)), np.empty(0)

    def add(self, t: Floats, samples: Floats) -> None:
        """The gyro in rad/s, and the accelerometer in any unit."""
        self._times = np.append(self._times, t)[-1000:]
        if len(self._times) < 10 or (span := self._times[-1] - self._times[0]) <= 0:
            return
        self.rate_hz = (len(self._times) - 1) / span
        self._blocks = self._blocks or Blocks(block_period(1 / self.rate_hz), 6)
        if len(t):
            self._means = np.vstack([self._means, self._blocks(t, samples)[0]])
        while len(self._means) >= WINDOW:
            self._window(self._means[:WINDOW])
            self._means = self._means[WINDOW:]

    def _window(self, means: Floats) -> None:
        mean, spread = means.mean(axis=0), means.std(axis=0, ddof=1)
        if not (gravity := np.linalg.norm(mean[3:])):
            return
        spread[3:] *= STANDARD_GRAVITY / gravity
        self.still, up = bool(is_quiet(mean, spread, _SLACK)), mean[3:] / gravity
        steady = [x for x in self._held if x @ up > np.cos(LARGEST_TILT)]
        self._held = [*steady[-_HELD_WINDOWS:], up] if self.still else []
        if len(self._held) == _HELD_WINDOWS:
            self._poses.append(up)

    @property
    def held(self) -> bool:
        """Whether the present pose counts already."""
        return len(self._held) >= _HELD_WINDOWS

    @property
    def missing_faces(self) -> list[str]:
        poses = np.reshape(self._poses, (-1, 3))
        return [name for name, up in FACES.items() if not (poses @ up > np.cos(_APART)).any()]

    @property
    def missing_tilted(self) -> int:
        poses = np.reshape(self._poses, (-1, 3))
        tilted = poses[np.abs(poses).max(axis=1, initial=0) <= np.cos(_APART)]
        return max(TILTED_POSES - len(distinct(tilted, _APART)), 0)

    @property
    def enough(self) -> bool:
        return not self.missing_faces and not self.missing_tilted
