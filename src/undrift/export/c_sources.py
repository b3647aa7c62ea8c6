"""The chain's kernels and one calibration's numbers, as C. It holds no user's text."""

import math
from pathlib import Path

import numpy as np

from undrift.chain import euler, pipeline
from undrift.chain.networks import network as network_stage
from undrift.core.axes import SENSORS
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import Calibration
from undrift.export import fixed_point
from undrift.export.quantise import over_unit_range
from undrift.export.translate.c_types import Array, Constants, literal
from undrift.export.translate.functions import translate
from undrift.export.translate.program import Program

_FIXED_SOURCES = Path(__file__).with_name("c")

_WEIGHTS = "UNDRIFT_NETWORK_", "UNDRIFT_MOTION_NETWORK_"

_SETTINGS = {
    "UNDRIFT_CHECK_NS": "The period of the health check.",
    "UNDRIFT_ROWS_PER_SAMPLE": "Each network's work ahead of each block. 0 does all as it closes.",
}


def sources(calibration: Calibration, bits: int) -> dict[str, str]:
    program = _program(calibration, bits)
    state, parameters = program.struct(pipeline.State), Constants(())
    floats = Array("float", (None,))
    translate(program, pipeline.reset, [state, parameters])
    translate(program, pipeline.step, [state, parameters, "int64_t", floats, "float"])
    translate(program, pipeline.sense_field, [state, parameters, floats])
    translate(program, pipeline.attitude, [state, parameters, floats])
    translate(program, euler.from_quaternion, [floats, floats])
    translate(program, pipeline.observe, [state, floats, "int32_t"])

    constants = program.constants
    config = [f"#define UNDRIFT_NEEDS_TEMPERATURE {int(calibration.temperatures is not None)}"]
    config += [*_scaling(calibration), *_axes(calibration), "", "/* These are yours to change. */"]
    for name, about in _SETTINGS.items():
        if name in constants:
            config += [f"/* {about} */", constants.pop(name)]
    weights = [constants.pop(x) for x in list(constants) if x.startswith(_WEIGHTS)]
    numbers = [constants.pop(x) for x in sorted(constants) if x.startswith("UNDRIFT_")]
    includes = ["<math.h>", '"undrift.h"', '"undrift_calibration.h"', '"undrift_weights.h"']
    chain = [*(f"#include {x}" for x in includes), "", *constants.values(), ""]
    chain.append(program.code())
    types = ["#include <stdbool.h>", "#include <stdint.h>", "", *program.typedefs(state)]
    return {
        **{path.name: path.read_text() for path in sorted(_FIXED_SOURCES.glob("*.[ch]"))},
        **_header("config", "What this calibration needs of its caller.", config),
        **_header("state", "What the chain remembers. Allocate it, and treat it as opaque.", types),
        **_header("calibration", "The calibration, in SI.", numbers),
        **_header("weights", "The networks, if there are any.", weights),
        **_header("chain", "The chain, translated from the Python of undrift.chain.", chain),
    }


def _program(calibration: Calibration, bits: int) -> Program:
    p, motion = pipeline.configure(calibration, attitude=True), calibration.velocity_model
    stages = (p.network, calibration.network), (p.motion.network, motion and motion.network)
    for stage, network in stages:
        if network:
            between = max(int(calibration.block_s * network.inputs.rates[0]) - 2, 1)
            p.rows_per_sample = max(p.rows_per_sample, math.ceil(stage.lstm.gate_count / between))
        if network and bits < 32:
            network_stage.configure(stage, network := over_unit_range(network))
            fixed_point.configure(stage.lstm, network, bits)
    if bits == 32:
        return Program(p)
    return Program(p, fixed_point.storage(bits), fixed_point.STAND_INS)


def _scaling(calibration: Calibration) -> list[str]:
    """From counts to SI, if the calibration was fitted to counts."""
    units, lines = next((f.units for f in calibration.formats), None), []
    for triad, size in (("gyro", np.radians(1)), ("accel", STANDARD_GRAVITY)):
        if units and (counts := getattr(units, f"{triad}_counts")):
            zero = float(getattr(units, f"{triad}_zero") or 0)
            for name, x in (("ZERO", zero), ("PER_COUNT", size / counts)):
                lines.append(f"#define UNDRIFT_{triad.upper()}_{name} ({literal(x).code})")
    return ["", "/* Give undrift_step (count - ZERO) * PER_COUNT. */", *lines] if lines else []


def _axes(calibration: Calibration) -> list[str]:
    lines = [
        "",
        "/* The body's axes, from the sensor's. Readings are given as the sensor has them. */",
    ]
    for sensor in SENSORS:
        rows = calibration.axes.matrix(sensor)
        items = (f"{'-' * int(row.sum() < 0)}(v)[{np.abs(row).argmax()}]" for row in rows)
        lines.append(f"#define UNDRIFT_{sensor.upper()}_AXES(v) {', '.join(items)}")
    return lines


def _header(name: str, about: str, lines: list[str]) -> dict[str, str]:
    mark = f"UNDRIFT_{name.upper()}_H"
    lines = [f"/* {about} */", f"#ifndef {mark}", f"#define {mark}", "", *lines, "", "#endif", ""]
    return {f"undrift_{name}.h": "\n".join(lines)}
