"""The accelerometer's filter is not the gyro's, so the two may show different moments.

A force from a moment earlier or later is then resolved in the wrong axes, by `lead * (rate x
force)`. In fast motion that does not average out, and looks like a tilt.
"""

import numpy as np

from undrift.calibrate.evidence.survey import Survey
from undrift.core.model.sensor import SensorModel

LONGEST = 0.02  # s
SIGNIFICANCE = 4.0  # standard errors


def lead_in(s: Survey, model: SensorModel) -> tuple[float, float] | None:
    """Seconds, and their variance, by regression of a recording's residuals of velocity."""
    log = model.correct(s.recording.imu)
    found = [r for r in s.residuals(log, [1]) if (r.kind, r.triad) == ("reference", "accel")]
    if not found or len(found[0].values) < 20:
        return None
    r, means = found[0], np.zeros((len(s.grid), 6))
    means[:, 3:] = s.grid.mean(np.cross(log.gyro, log.accel))
    bias = np.tile(np.eye(3), (len(r.values), 1))
    x = np.column_stack([r.operator @ means.ravel(), r.nuisance.toarray(), bias])
    covariance = np.linalg.inv(x.T @ x + 1e-9 * np.eye(x.shape[1]))
    weights = covariance @ x.T @ r.values.ravel()
    return -weights[0], covariance[0, 0] * np.mean((r.values.ravel() - x @ weights) ** 2) + 1e-14


def common_lead(leads: list[tuple[float, float] | None]) -> float:
    """Zero unless the recordings agree on one."""
    if len(found := [lead for lead in leads if lead]) < 2:
        return 0.0
    values, variances = np.transpose(found)
    mean = float(np.average(values, weights=1 / variances))
    misfit = max(np.sum((values - mean) ** 2 / variances) / (len(found) - 1), 1.0)
    significant = mean**2 * np.sum(1 / variances) > SIGNIFICANCE**2 * misfit
    return mean if significant and abs(mean) < LONGEST else 0.0
