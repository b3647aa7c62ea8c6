"""Read a scenario: a TOML file, or the name of a preset."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from undrift.core.arrays import first_fault
from undrift.core.errors import UndriftError, about
from undrift.io.settings.documents import read_toml
from undrift.io.settings.quantities import to_si
from undrift.simulate.scenario import Replay, Scenario

_PRESETS = Path(__file__).parent / "presets"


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
