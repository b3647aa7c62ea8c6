"""How much of a calibration a format leaves behind."""

import numpy as np

from undrift.core.arrays import TRIADS, Floats
from undrift.core.model.calibration import Calibration
from undrift.core.model.sensor import DEGREE, SensorModel

_RAMP = 1 / 60  # °C/s


def sizes(six: Floats) -> str:
    """The worst axis of each triad."""
    gyro, accel = np.abs(six).reshape(-1, 2, 3).max(axis=(0, 2))
    return f"{np.degrees(gyro):.2g} °/s and {accel:.2g} m/s²"


def settled(model: SensorModel) -> tuple[Floats, Floats, Floats | None]:
    """Temperatures over the fitted range, with the bias and the scale error once lags have died."""
    assert model.thermal is not None
    temps = np.linspace(model.thermal.low, model.thermal.high, 201)
    return temps, *model.at_temperature(np.linspace(0, 1e12, len(temps)), temps)


def observed(calibration: Calibration, *groups: str) -> bool:
    """Whether the fit found all of these parameters. A model that was not fitted has them all."""
    found = [e.sigma is not None for e in calibration.estimates if e.group in groups]
    return not calibration.estimates or sum(found) == 3 * len(groups)


def losses(calibration: Calibration, held: Floats, thermal_bias: bool) -> list[str]:
    """Of a format that corrects for this (6, 6) matrix, and perhaps for the `thermal_bias`."""
    model, lost = calibration.model, []
    if (off := np.abs(np.linalg.solve(held, model.matrix) - np.eye(6))).max() > 1e-9:
        gyro, accel = (100 * off[axes, axes].max() for axes in TRIADS.values())
        lost.append(f"scale and misalignment: up to {gyro:.2g}% of rate and {accel:.2g}% of force")
    if thermal := model.thermal:
        _, bias, scale = settled(model)
        if not thermal_bias:
            span = f"{thermal.low:.0f} to {thermal.high:.0f} °C"
            lost.append(f"thermal bias: it moves by {sizes(np.ptp(bias, axis=0))} from {span}")
        elif len(thermal.lags):
            lag = thermal.coefficients[:, DEGREE : DEGREE + len(thermal.lags)] @ thermal.lags
            lost.append(f"thermal lag: {sizes(lag * _RAMP)} on a long ramp of 1 °C a minute")
        if scale is not None:
            lost.append(f"thermal scale: up to {100 * np.abs(scale).max():.2g}%")
    if model.dead_zone.any():
        lost.append(f"the truncation of counts: {sizes(model.dead_zone)}")
    if nonlinearity := model.nonlinearity:
        errors = nonlinearity.error(np.outer(np.linspace(-1, 1, 41), nonlinearity.reach))
        lost.append(f"nonlinearity: up to {sizes(errors)}")
    for triad, rise in network_losses(calibration).items():
        lost.append(f"the network: without it, held-out {triad} error is {rise:.0%} higher")
    return [f"Not held: {line}." for line in lost]


def network_losses(calibration: Calibration) -> dict[str, float]:
    """By what share each triad's held-out error is higher without the network."""
    scores = calibration.validation.scores if calibration.network and calibration.validation else {}
    return {t: x.rest / x.network - 1 for t, x in scores.items() if x.network_kept and x.network}
