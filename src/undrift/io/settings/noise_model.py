"""Read a noise model from a Kalibr imu.yaml, or from a datasheet's figures."""

import os
from pathlib import Path

import numpy as np

from undrift.core.errors import UndriftError, about
from undrift.core.model.sensor import INSTABILITY_TIME, Noise
from undrift.io.settings.documents import read_yaml
from undrift.io.settings.scenario import load_scenario

_TRIADS = ("gyroscope", "accelerometer")


def load_noise(path: str | os.PathLike[str]) -> tuple[Noise, float | None]:
    """With the rate in Hz, where the file gives one. A datasheet is a scenario, or a grade."""
    if Path(path).suffix.lower() in (".yaml", ".yml"):
        with about(path):
            return _kalibr(Path(path))
    scenario = load_scenario(path)
    density, instability, walk = (
        np.repeat([getattr(scenario.gyro, name), getattr(scenario.accel, name)], 3)
        for name in ("white_noise", "bias_instability", "random_walk")
    )
    walk = np.where(walk > 0, walk, instability / np.sqrt(INSTABILITY_TIME))
    if not (density.all() and walk.all()):
        raise UndriftError(
            f"{path}: [gyro] and [accel] each need white_noise, and random_walk or bias_instability"
        )
    rate = scenario.rate if "rate" in scenario.model_fields_set else None
    return Noise(density=density, instability=instability, walk=walk), rate


def _kalibr(path: Path) -> tuple[Noise, float | None]:
    keys = read_yaml(path, "imu0")

    def number(key: str) -> float:
        try:
            if 0 < (value := float(keys[key])) < 1e6:
                return value
        except (KeyError, TypeError, ValueError):
            pass
        raise UndriftError(f"{key} must be given, as a number above zero")

    density, walk = (
        np.repeat([number(f"{triad}_{term}") for triad in _TRIADS], 3)
        for term in ("noise_density", "random_walk")
    )
    rate = number("update_rate") if "update_rate" in keys else None
    return Noise(density=density, instability=np.zeros(6), walk=walk), rate
