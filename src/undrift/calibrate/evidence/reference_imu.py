"""A better IMU on the same body gives the rate and the specific force themselves.

Its mounting and its lever arm are nuisances that both triads share.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from undrift.calibrate.evidence.residuals import Residuals, averaging, excited, tile
from undrift.core.arrays import TRIADS
from undrift.core.logs import ImuLog, Inference, Trajectory
from undrift.core.rotations import OpenLoop, cross_matrix
from undrift.core.series import Grid, runs
from undrift.preprocess.pairing import LEVER_ARM, SecondImu, pair_offset

MOUNTING = 1.0  # rad: a prior so wide that it says nothing


class ReferenceImuEvidence:
    def __init__(self, log: ImuLog, grid: Grid, better: ImuLog) -> None:
        offset = pair_offset(log, better)
        added = offset - (better.epoch_ns - log.epoch_ns) / 1e9
        better = replace(better, t=better.t + offset, epoch_ns=log.epoch_ns)
        self._grid, self._better = grid, SecondImu(log, grid, better)
        self.covered = self._better.known
        placement = self._better.place(grid.means(log))
        R_ab = Rotation.from_matrix(placement.R_ab)
        angle, distance = np.degrees(R_ab.magnitude()), np.linalg.norm(placement.lever_arm)
        self.note = Inference(
            f"reference IMU: {added * 1e3:+.1f} ms added to its stamps; it is turned by "
            f"{angle:.1f}°, and {distance:.2f} m away"
        )
        t = grid.edges[:-1][self.covered]
        R_0b = OpenLoop(better.t, better.gyro).at(t) * R_ab.inv()
        force = R_0b.apply(placement.means[self.covered, 3:]).mean(axis=0)
        R_wb = Rotation.align_vectors([0, 0, 1], force)[0] * R_0b
        self.attitude = Trajectory(
            t, np.zeros((len(t), 3)), R_wb.as_quat(scalar_first=True), epoch_ns=log.epoch_ns
        )
        """By the better gyro, open loop. It has no positions."""

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        grid, means = self._grid, self._grid.means(corrected)
        placement = self._better.place(means)
        error, truth = (means - placement.means).ravel(), excited(placement.means)
        effect = np.zeros((len(grid), 6, 6))
        effect[:, :, :3] = MOUNTING * cross_matrix(truth.reshape(-1, 2, 3)).reshape(-1, 6, 3)
        effect[:, 3:, 3:] = LEVER_ARM * placement.lever_gain
        found = []
        for seconds in spans:
            _, first, last = tile(runs(self.covered), max(1, round(seconds / grid.period)))
            for triad in TRIADS:
                operator = averaging(triad, first, last, len(grid))
                found.append(
                    Residuals(
                        kind="reference",
                        triad=triad,
                        span=seconds,
                        values=(operator @ error).reshape(-1, 3),
                        operator=operator,
                        first=first,
                        last=last,
                        truth=truth,
                        nuisance=sparse.csr_array(operator @ effect.reshape(-1, 6)),
                        removed=np.zeros(6),
                    )
                )
        return found
