"""Firmware: a C library with examples and test vectors, and the blobs that it loads."""

import numpy as np

from undrift.chain import footprint
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import PART_NAMES, Calibration, uncalibrated
from undrift.core.series import block_period
from undrift.export.firmware import vectors
from undrift.export.firmware.blobs import packed
from undrift.export.firmware.sources import library, scaling, with_prefix
from undrift.export.losses import network_losses, sizes
from undrift.export.quantise import BITS, rounded
from undrift.export.result import Export, ExportOptions

_FLOAT_ERROR = 1e-5  # in SI, of single precision
_QUATERNION_ERROR = 1e-4  # likewise
_ACTIVATION_ERROR = 0.002  # of the output's bound, from rounding the activations


def c(whole: Calibration | None, options: ExportOptions) -> Export:
    """With no calibration, the general library."""
    bits, general = BITS[options.precision], whole is None
    whole = whole or uncalibrated(block_period(1 / (options.rate or 100)))
    calibration = whole.used_for(options.use)
    notes = _footprint(calibration, general, bits)
    differ = any(("apply" in uses) != ("attitude" in uses) for uses in whole.uses.values())
    if options.use == "apply" and differ:
        notes.append(
            "It has the networks that correct samples best. For those of `undrift attitude`, "
            "export with --use attitude."
        )
    sway = vectors.swaying(calibration, options.rate)
    turns = vectors.turning(calibration, sway.t)
    accuracy, *tolerances = _accuracy(calibration, options.precision, sway, turns)
    notes.append(accuracy)
    files = library(calibration, general, bits, notes=notes, tolerances=tolerances)
    return Export(
        with_prefix(files, options.prefix) | vectors.files(calibration, sway, turns), notes
    )


def blob(calibration: Calibration, options: ExportOptions) -> Export:
    content = packed(calibration)
    notes = [f"Its {len(content)} bytes are for the general library of this release of undrift."]
    rises = network_losses(calibration)
    for part in ("gyro", "accel", "velocity", "saturation"):
        if uses := [use for use in calibration.uses_of(part) if use in ("apply", "attitude")]:
            notes.append(f"Not held: the {PART_NAMES[part]}, which improves {' and '.join(uses)}.")
            if part in rises:
                notes[-1] += f" Without it, held-out error is {rises[part]:.0%} higher."
    if len(notes) > 1:
        notes.append("Networks are compiled in: to keep them, export this calibration --to c.")
    if calibration.model.thermal:
        notes.append("It needs the sensor's temperature with every sample.")
    if counts := scaling(calibration):
        terms = ", ".join(f"{name} = {x:.9g}" for name, x in counts.items())
        notes.append(f"Give undrift_step (count - ZERO) * PER_COUNT, with {terms}.")
    return Export(content, notes)


def _accuracy(
    calibration: Calibration, precision: str, sway: ImuLog, turns: ImuLog
) -> tuple[str, float, float]:
    """In words, then as the tolerances of the test vectors' samples and quaternions."""
    network, motion, bits = calibration.network, calibration.velocity_model, BITS[precision]
    if bits == 32 or not (network or motion):
        words = f"Accuracy: float32 stays within {_FLOAT_ERROR:g} of Python, in SI."
        return words, _FLOAT_ERROR, _QUATERNION_ERROR
    quantised = calibration.but(
        network=network and rounded(network, bits),
        velocity_model=motion and motion.but(network=rounded(motion.network, bits)),
    )
    error = vectors.corrected(quantised, sway)[0] - vectors.corrected(calibration, sway)[0]
    q_error = vectors.attitude(quantised, turns).q_wb - vectors.attitude(calibration, turns).q_wb
    activations = _ACTIVATION_ERROR * network.bound.max() if network else _FLOAT_ERROR
    return (
        f"Accuracy: {precision} weights move the test vectors by {sizes(error.std(axis=0))} RMS.",
        _FLOAT_ERROR + 2 * np.abs(error).max() + activations,
        _QUATERNION_ERROR + 2 * np.abs(q_error).max() + activations,
    )


def _footprint(calibration: Calibration, general: bool, bits: int) -> list[str]:
    inputs, hidden, layers = 6, 0, 0
    if network := calibration.network:
        inputs, hidden, layers = len(network.inputs.scale), network.hidden, len(network.layers)
    flash = (
        footprint.GENERAL_FLASH if general else footprint.flash_bytes(inputs, hidden, layers, bits)
    )
    state = footprint.state_bytes(hidden, layers, bits)
    motion = calibration.velocity_model
    for added in filter(None, (motion.network if motion else None, calibration.saturation_network)):
        flash += footprint.added_flash_bytes(added.hidden, bits)
        state += footprint.added_state_bytes(added.hidden, bits)
    return [
        f"Flash: about {flash / 1024:.0f} KB on a Cortex-M4, with libm.",
        f"RAM: at most {state / 1024:.1f} KB for each IMU, and {footprint.STACK} B of stack.",
    ]
