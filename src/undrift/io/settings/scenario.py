"""Read a scenario or a noise model: from TOML, a preset's name, or a Kalibr imu.yaml."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from undrift.core.arrays import first_fault
from undrift.core.errors import UndriftError, about
from undrift.core.model.sensor import INSTABILITY_TIME, Noise
from undrift.io.settings.documents import read_toml, read_yaml
from undrift.io.settings.quantities import to_si
from undrift.simulate.scenario import Replay, Scenario

_PRESETS = Path(__file__).parent / "presets"
_TRIADS = ("gyroscope", "accelerometer")


def _presets(kind: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((_PRESETS / kind).glob("*.toml"))}


def load_scenario(
    name: str | os.PathLike[str], sensor: str | None = None, duration: float | None = None
) -> Scenario:
    """A file, a preset motion, or a grade of sensor at rest; perhaps with another grade, or
    another length in seconds."""
    grades, motions, path = _presets("sensors"), _presets("motions"), Path(name)
    with about(name):
        if not path.is_file():
            if (preset := str(name).lower()) in grades:
                preset, sensor = "rest", sensor or preset
            if preset not in motions:
                raise UndriftError(
                    f"no such file or preset. The presets are {', '.join([*motions, *grades])}."
                )
            path = motions[preset]
        if not (values := read_toml(path)):
            raise UndriftError("the file is empty")
        if duration is not None:
            values["duration"] = f"{duration} s"
        own = values.pop("sensor", "perfect")
        if (grade := str(sensor or own).lower()) not in grades:
            raise UndriftError(f"sensor: {grade!r} is not one of {', '.join(grades)}")
        try:
            values = _overlaid(read_toml(grades[grade]), values)
            scenario = Scenario.model_validate(values, context={"to_si": to_si})
        except ValidationError as error:
            raise UndriftError(first_fault(error)) from None
    if isinstance(motion := scenario.motion, Replay):
        return scenario.but(motion=motion.but(reference=str(path.parent / motion.reference)))
    return scenario


def _overlaid(base: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    both = {k: base[k] | v for k, v in values.items() if k in base and isinstance(v, dict)}
    return base | values | both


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
