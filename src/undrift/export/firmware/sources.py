"""The chain's kernels as a C library, for any calibration or with one compiled in."""

import math
import re
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np

from undrift.chain import euler, pipeline
from undrift.chain.networks import network as network_stage
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.export import fixed_point
from undrift.export.firmware import blobs, device, warm_start
from undrift.export.quantise import over_unit_range
from undrift.export.translate.c_types import Array, Constants, literal
from undrift.export.translate.functions import translate
from undrift.export.translate.parts import parts
from undrift.export.translate.program import Program
from undrift.export.translate.text import braces, header

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    line_statement_prefix="%%",
    variable_start_string="@{",
    variable_end_string="}",
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_WEIGHTS = "UNDRIFT_NETWORK_", "UNDRIFT_MOTION_NETWORK_", "UNDRIFT_SATURATION_NETWORK_"
_SETTINGS = "UNDRIFT_CHECK_NS", "UNDRIFT_ROWS_PER_SAMPLE"
_SYSTEM_HEADERS = "float limits math stdbool stddef stdint stdio stdlib string time"


def library(calibration: Calibration, general: bool, bits: int, **facts: Any) -> dict[str, str]:
    """A `general` library starts with this calibration, and can load others. The `facts` are
    for the README."""
    program = Program(blobs.parameters(calibration), layout=blobs.LAYOUT)
    program = program if general else _with_networks(calibration, bits)
    state, p, floats = program.struct(pipeline.State), Constants(()), Array("float", (None,))
    for kernel, types in {
        pipeline.reset: [state, p],
        pipeline.step: [state, p, "int64_t", floats, "float"],
        pipeline.sense_field: [state, p, floats],
        pipeline.attitude: [state, p, floats],
        pipeline.observe: [state, floats, "int32_t"],
        device.acceleration: [state, p, floats, floats, floats],
        warm_start.save: [state, p, floats],
        warm_start.is_sound: [floats],
        warm_start.restore: [state, p, floats],
        euler.from_quaternion: [floats, floats],
    }.items():
        translate(program, kernel, types)  # type: ignore[arg-type]

    numbers = program.numbers
    settings = [numbers.pop(name) for name in _SETTINGS if name in numbers]
    weights = [numbers.pop(name) for name in list(numbers) if name.startswith(_WEIGHTS)]
    extras = ["    const void *calibration; /* The blob that it runs on. */"] * general
    types = ["#include <stdbool.h>", "#include <stdint.h>", "", *program.typedefs(state, *extras)]
    facts |= {
        "general": general,
        "p": ", parameters(state)" * general,
        "release": version("undrift"),
        "settings": settings,
        "numbers": [numbers[name] for name in sorted(numbers)],
        "needs_temperature": int(calibration.temperatures is not None),
        "scaling": {name: literal(x).code for name, x in scaling(calibration).items()},
        "axes": braces(blobs.axes(calibration)),
        "checksum": f"{blobs.checksum(calibration):#010x}u",
        "blob": blobs,
        "saved_size": warm_start.SIZE,
        "fingerprint": f"{blobs.LAYOUT.fingerprint(program.parameters):#010x}u",
    }
    if general:
        facts["typedefs"] = blobs.LAYOUT.typedefs(program.parameters)
        facts["initialiser"] = blobs.LAYOUT.initialiser(program.parameters)
    return {
        **{
            name: _TEMPLATES.get_template(name).render(facts)
            for name in _TEMPLATES.list_templates()
        },
        **header("state", "What the chain remembers. Allocate it, and treat it as opaque.", types),
        **header("weights", "The networks, if there are any.", weights),
        **parts(program, ["state", "calibration", "weights"]),
    }


def _with_networks(calibration: Calibration, bits: int) -> Program:
    p, motion = pipeline.configure(calibration, attitude=True), calibration.velocity_model
    stages = (p.network, calibration.network), (p.motion.network, motion and motion.network)
    for stage, network in stages:
        if network:
            between = max(int(calibration.block_s * network.inputs.rates[0]) - 2, 1)
            p.rows_per_sample = max(p.rows_per_sample, math.ceil(stage.lstm.gate_count / between))
    for stage, network in (*stages, (p.saturation.network, calibration.saturation_network)):
        if network and bits < 32:
            network_stage.configure(stage, network := over_unit_range(network))
            fixed_point.configure(stage.lstm, network, bits)
    if bits == 32:
        return Program(p)
    return Program(p, fixed_point.storage(bits), fixed_point.STAND_INS)


def scaling(calibration: Calibration) -> dict[str, float]:
    """From counts to SI, if the calibration was fitted to counts."""
    units, found = next((f.units for f in calibration.formats), None), {}
    for triad, size in (("gyro", np.radians(1)), ("accel", STANDARD_GRAVITY)):
        if units and (counts := getattr(units, f"{triad}_counts")):
            found[f"{triad.upper()}_ZERO"] = float(getattr(units, f"{triad}_zero") or 0)
            found[f"{triad.upper()}_PER_COUNT"] = size / counts
    return found


def with_prefix(files: dict[str, str], prefix: str) -> dict[str, str]:
    """In place of undrift, in the names of files, symbols and packages."""

    def renamed(text: str) -> str:
        # The command and the Python package keep their names.
        own = r"(?<!`)(?<!from )\bundrift(?![a-z]| authors|\.(chain|core|export))"
        return re.sub(own, prefix, text.replace("UNDRIFT_", f"{prefix.upper()}_"))

    code = "".join(text for name, text in files.items() if name.endswith((".c", ".h")))
    names = set(re.findall(r"\w+", re.sub(r"(?s)/\*.*?\*/|\".*?\"", "", code)))
    changed = {renamed(name) for name in names if name.lower().startswith("undrift_")}
    if prefix != "undrift" and (changed & names or prefix in ("example", *_SYSTEM_HEADERS.split())):
        raise UndriftError(f"--prefix {prefix} gives names that the C has already. Choose another.")
    return {renamed(name): renamed(text) for name, text in files.items()}
