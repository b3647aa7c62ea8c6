"""A calibration's numbers, and the runtime's settings, as C headers. They hold no user's text."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undrift.chain import guard, health, level, rest, screen
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import REST_GATE, WINDOW, Calibration
from undrift.core.model.network import Network
from undrift.core.model.sensor import SMALLEST_RANGE
from undrift.core.series import EARLY
from undrift.export.quantise import Quantised, over_unit_range


def _literal(x: Any) -> str:
    if isinstance(x, float | np.floating):
        return f"{np.float32(np.clip(x, -3e38, 3e38) if abs(float(x)) > 1e-37 else 0)!s}f"
    return str(int(x))


def _braces(array: np.ndarray) -> str:
    return "{" + ", ".join(map(_braces if array.ndim > 1 else _literal, array)) + "}"


def _table(name: str, values: ArrayLike, kind: str = "float") -> str:
    array = np.asarray(values, float if kind == "float" else None)
    text = f"static const {kind} {name}{''.join(f'[{n}]' for n in array.shape)} = {_braces(array)};"
    return textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False)


def _header(name: str, about: str, lines: list[str]) -> str:
    mark = f"UNDRIFT_{name.upper()}_H"
    return "\n".join(
        [f"/* {about} */", f"#ifndef {mark}", f"#define {mark}", "", *lines, "", "#endif", ""]
    )


def _defines(values: Mapping[str, Any]) -> list[str]:
    return [
        f"#define UNDRIFT_{name} "
        + (f"INT64_C({round(x * 1e9)})" if name.endswith("_NS") else f"({_literal(x)})")
        for name, x in values.items()
    ]


def config(calibration: Calibration, bits: int) -> str:
    model, network, period = calibration.model, calibration.network, calibration.block_s
    thermal, resting = model.thermal, calibration.rest.enabled and not calibration.sees_earth
    shape: dict[str, Any] = {
        "NEEDS_TEMPERATURE": calibration.temperatures is not None,
        "WINDOW": WINDOW,
        "TERMS": thermal.coefficients.shape[1] if thermal else 0,
        "LAGS": len(thermal.lags) if thermal else 0,
        "KNOTS": len(thermal.knots) if thermal else 0,
        "THERMAL_SCALE": bool(thermal and thermal.scale is not None),
        "NONLINEAR": bool(model.nonlinearity),
        "RESTING": resting,
        "LEVELLING": resting and calibration.rest.levelling,
        "INPUTS": len(network.inputs.scale) if network else 6,
        "LAYERS": len(network.layers) if network else 0,
    }
    yours = ["", "/* These are yours to change. */", *_defines({"CHECK_NS": health.PERIOD})]
    if network:
        shape |= {"HIDDEN": network.hidden, "INPUT_LAGS": len(network.inputs.lags), "BITS": bits}
        between = max(int(period * network.inputs.rates[0]) - 2, 1)
        rows = -(-4 * network.hidden * len(network.layers) // between)
        yours += ["/* The network's work ahead of each block. With 0, all is done as it closes. */"]
        yours += _defines({"ROWS_PER_SAMPLE": rows})
    units = next((f.units for f in calibration.formats), None)
    for triad, size in (("gyro", np.radians(1)), ("accel", STANDARD_GRAVITY)):
        if units and (counts := getattr(units, f"{triad}_counts")):
            zero = float(getattr(units, f"{triad}_zero") or 0)
            scaling = {f"{triad.upper()}_ZERO": zero, f"{triad.upper()}_PER_COUNT": size / counts}
            yours[:0] = [
                "",
                "/* Give undrift_step (count - ZERO) * PER_COUNT. */",
                *_defines(scaling),
            ]
    return _header("config", "The shape of this calibration.", _defines(shape) + yours)


def constants(calibration: Calibration) -> str:
    model, network, still = calibration.model, calibration.network, calibration.rest
    period = calibration.block_s
    settings: dict[str, Any] = {
        "BLOCK_NS": period,
        "EARLY_NS": EARLY * period,
        "REFERENCE_TEMPERATURE": float(screen.first_temperature(calibration)),
        "GRAVITY": calibration.gravity or 0.0,
        "STANDARD_GRAVITY": STANDARD_GRAVITY,
        "SHIFT": still.motion_shift,
        "MOTION_WALK": still.motion_walk,
        "REST_GATE": REST_GATE,
        "SHOCK_LIMIT": screen.shock_limit(calibration),
        "LONGEST_STEP_NS": level.LONGEST_STEP,
        "LONGEST_GAP_NS": guard.LONGEST_GAP * period,
        "WARM_UP_NS": guard.WARM_UP,
        "RECOVERY_NS": guard.RECOVERY,
    }
    for module, names in (
        (screen, "LARGEST HOTTEST HITS"),
        (health, "FEWEST FASTEST_REST"),
        (level, "SPEED TILT_NOISE FORCE_NOISE FIRST_TILT"),
        (guard, "FADE SATURATED SLOW_GAIN MOTION_GAIN COUNT_GAIN FAULTS"),
    ):
        settings |= {name: getattr(module, name) for name in names.split()}
    tables: dict[str, Any] = {
        "BIAS": model.bias,
        "UNMIX": model.inverse - np.eye(6),
        "TEMPERATURES": calibration.temperatures or (-np.inf, np.inf),
        "SMALLEST_RANGE": SMALLEST_RANGE,
        "STILL": (still.gyro_limit, still.accel_limit),
        "GYRO_NOISE": still.noise,
        "BIAS_SPREAD": still.bias_spread,
        "BIAS_WALK": still.bias_walk,
        "TAPER": rest.TAPER,
        "REST_SCALES": health.rest_scales(calibration),
    }
    if thermal := model.thermal:
        tables |= {"THERMAL_BIAS": thermal.coefficients, "THERMAL_SCALE": thermal.scale}
        tables |= {"LAGS": thermal.lags, "CORNERS": [thermal.low, *thermal.knots, thermal.high]}
    if bends := model.nonlinearity:
        tables |= {"REACH": bends.reach, "BENDS": bends.coefficients}
    if network:
        tables |= {
            "INPUT_LAGS": network.inputs.lags,
            "TRUSTED": guard.trusted_range(network.inputs),
            "TRUSTED_COUNTS": guard.trusted_counts(network.inputs, period),
            "MOTION_SCALE": network.inputs.scale[:6],
            "BOUND": network.bound,
        }
    lines = [_table(name, x) for name, x in tables.items() if x is not None and len(x)]
    return _header("calibration", "The calibration, in SI.", [*_defines(settings), "", *lines])


def weights(network: Network, bits: int) -> str:
    network = over_unit_range(network)
    layers, whole = network.layers, bits < 32
    lines = [
        _table("INPUT_MIDDLE", network.inputs.centre),
        _table("INPUT_GAIN", 1 / network.inputs.scale),
        _table("OUTPUT_RANGE", network.bound),
    ]
    for name, matrices in (
        ("INPUT", [x.input_weights for x in layers]),
        ("STATE", [x.state_weights for x in layers]),
        ("HEAD", [network.head_weights]),
    ):
        parts = [Quantised.of(matrix, min(bits, 16)) for matrix in matrices]
        held: list[Any] = [part.integers for part in parts] if whole else matrices
        # The layers' inputs differ in number, so those weights lie end to end.
        joined = np.concatenate([x.ravel() if name == "INPUT" else x for x in held])
        # A weight times Q15, shifted by this, is Q16.
        shifts = np.concatenate([part.exponents - 1 for part in parts]) * whole
        lines += [
            _table(f"{name}_WEIGHTS", joined, "undrift_weight"),
            _table(f"{name}_SHIFTS", shifts, "uint8_t"),
        ]
    for name, bias in (
        ("GATE", np.concatenate([x.bias for x in layers])),
        ("HEAD", network.head_bias),
    ):
        fixed = np.round(bias.clip(-4000, 4000) * 2**16).astype(int)
        lines.append(_table(f"{name}_BIASES", fixed if whole else bias, "undrift_wide"))
    if whole:
        table = np.round(np.tanh(np.arange(6 * 32 + 1) / 32) * 2**15).clip(max=2**15 - 1)
        lines.append(_table("TANH", table.astype(int), "int16_t"))
    return _header("weights", "The network. Gates go input, forget, cell, output.", lines)
