"""The calibration file: one JSON document."""

import json
import os
import re
from pathlib import Path

from pydantic import ValidationError

from undrift.core.arrays import first_fault
from undrift.core.errors import UndriftError, about
from undrift.core.model.calibration import Calibration, narrowed_tracker
from undrift.io.files import check_size, write_bytes

FORMAT = "undrift calibration"
VERSION = 6
UNITS = {"time": "s", "gyro": "rad/s", "accel": "m/s2", "temperature": "degC"}
LARGEST_FILE = 64 << 20

_ADDED = {
    2: {"nonlinearity", "sees_earth", "rate_hz", "gravity", "gravity_limit"},
    3: {"bias_predictor", "velocity_model", "motion_shift", "motion_walk"},
    4: {"dead_zone", "delay_s", "tracker", "enabled", "trials", "uses", "magnetometer"},
    5: {"motion_s", "speed", "scale_spread", "axes", "bias_covariance"},
    6: {"saturation_network"},
}
"""Each version only adds fields, and their defaults mean what the one before meant. The
exceptions are in `_migrated`."""

_LIST_OF_NUMBERS = re.compile(r"\[\n[-+\d.e,\s]+\]")


def save_calibration(calibration: Calibration, path: str | os.PathLike[str]) -> None:
    """As one JSON document, which appears whole or not at all."""
    document = {"format": FORMAT, "version": VERSION, "units": UNITS}
    text = json.dumps(document | calibration.model_dump(mode="json"), indent=1)
    text = _LIST_OF_NUMBERS.sub(lambda numbers: "".join(numbers[0].split()), text)
    write_bytes(Path(path), f"{text}\n".encode())


def load_calibration(path: str | os.PathLike[str]) -> Calibration:
    """From a file of any released format."""
    path = Path(path)
    damaged = "damaged calibration file ({}). Restore it, or run `undrift fit` again."
    with about(path):
        check_size(path.stat().st_size, LARGEST_FILE, "It is not a calibration file.")
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise UndriftError(damaged.format(f"not JSON: {error}")) from None
        if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
            raise UndriftError("not a calibration file written by `undrift fit`")
        version = document.pop("version", None)
        if isinstance(version, int) and version > VERSION:
            raise UndriftError(
                f"written by a newer undrift, in format version {version}; this one reads up "
                f"to version {VERSION}. Upgrade undrift."
            )
        if version not in range(1, VERSION + 1) or document.pop("units", None) != UNITS:
            raise UndriftError(damaged.format("unknown version or units"))
        try:
            calibration = Calibration.model_validate(document)
        except ValidationError as error:
            raise UndriftError(damaged.format(first_fault(error))) from None
        # Defaults serve programs that build a model. In a file, an absent field is a lost one.
        later = {name for since, names in _ADDED.items() if since > version for name in names}
        for part in (calibration, calibration.model, calibration.rest):
            lost = set(type(part).model_fields) - part.model_fields_set
            if lost := lost - later:
                raise UndriftError(damaged.format(f"{min(lost)} is missing"))
        return calibration if version >= 5 else _migrated(calibration, version)


def _migrated(old: Calibration, version: int) -> Calibration:
    uses = dict(old.uses)
    if (bias := old.bias_predictor) and bias.trial:
        uses.setdefault("bias", ("aided", "dead reckoning") if bias.trial.on else ())
    if (velocity := old.velocity_model) and velocity.trial:
        uses.setdefault("velocity", ("aided",) if velocity.trial.on else ())
    tuning = old.tracker if version == 4 else None
    return old.but(uses=uses, tracker=narrowed_tracker(old.estimates, tuning))
