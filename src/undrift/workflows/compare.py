"""Check two IMUs that are fixed together against each other."""

from dataclasses import replace
from typing import Any

from undrift.core.errors import about
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Calibration
from undrift.metrics.pair import WINDOW, Comparison, pair
from undrift.preprocess.pairing import pair_offset
from undrift.workflows.apply import apply
from undrift.workflows.inputs import Input, as_recording


def compare(
    a: Input, b: Input, calibrations: tuple[Calibration, Calibration] | None = None, **reading: Any
) -> Comparison:
    """Their difference cancels the motion, and with it any error that they share.

    Their clocks may have any offset, and are taken to run at one rate.
    """
    pairs = zip((a, b), calibrations or (None, None), strict=True)
    a, b = (as_recording(x, calibration, reading, reference=False) for x, calibration in pairs)
    with about(f"{a.name} and {b.name}"):
        delay = -pair_offset(a.imu, b.imu)

        def on_time(log: ImuLog) -> ImuLog:
            return replace(log, t=log.t - delay)

        found = raw = pair(a.imu, on_time(b.imu))
        if calibrations:
            found = pair(apply(calibrations[0], a).log, on_time(apply(calibrations[1], b).log))
    return Comparison(
        names=(a.name, b.name),
        delay_s=delay + (b.imu.epoch_ns - a.imu.epoch_ns) / 1e9,
        R_ab=found.placement.R_ab,
        lever_arm=found.placement.lever_arm,
        window_s=WINDOW,
        raw=raw.disagreement,
        corrected=found.disagreement if calibrations else None,
        matched=raw.matched,
    )
