"""Correct a whole log."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from undrift.chain.corrector import Chain, Corrector
from undrift.chain.monitors.health import PERIOD
from undrift.chain.networks.guard import trusted_counts
from undrift.chain.status import Status
from undrift.core.arrays import Ints, frozen
from undrift.core.errors import UndriftError, about
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import STAGES, Calibration
from undrift.core.progress import Progress, silent
from undrift.core.recording.recording import Recording
from undrift.core.result import Result
from undrift.core.series import chunks
from undrift.workflows.inputs import Input, as_recording

WARNINGS = {
    Status.TEMPERATURE_CLAMPED: "samples outside the fitted temperatures, clamped and flagged",
    Status.OUTSIDE_TRAINING: "samples outside the network's training, so that it was faded out",
    Status.SHOCK: "shocks",
    Status.COASTING: "samples whose heading is the gyro's, as the field was disturbed or dead",
    Status.CLIPPED: "clipped samples",
    Status.STALE: "the calibration is stale: at rest it leaves a large error. Unless this log "
    "turns slowly and steadily, calibrate again. Samples flagged",
    Status.MISMATCH: "the readings did not fit this calibration: corrected already, or another "
    "sensor, range or sign. Samples flagged",
}


@dataclass(frozen=True, eq=False, repr=False)
class Corrected(Result):
    """A log after the chain."""

    log: ImuLog
    status: Ints
    """(n,) `Status` bits."""
    rows: Ints
    """(n,) as `Recording.rows`."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about the correction."""
        return status_notes(self.status)


def status_notes(status: Ints) -> tuple[str, ...]:
    seen = int(np.bitwise_or.reduce(status))
    return tuple(
        f"{text}: {np.count_nonzero(status & bit)}" for bit, text in WARNINGS.items() if seen & bit
    )


def raw_log(
    calibration: Calibration, recording: Recording, stages: Collection[str] = STAGES
) -> ImuLog:
    """The readings that the calibration is for, unless the file shows that they are not."""
    log = recording.as_in(calibration.formats).imu
    if recording.format and recording.format.corrected:
        raise UndriftError(
            "this log is corrected already: `undrift apply` wrote its header. "
            "Use the raw log. If a raw log has that header by chance, give --gyro-unit."
        )
    if "network" in stages and (network := calibration.network or calibration.saturation_network):
        inputs = network.inputs
        slowest, fastest = trusted_counts(inputs, 1.0)
        if not slowest < 1 / log.step < fastest:
            raise UndriftError(
                f"its rate is {1 / log.step:.4g} Hz, and the network was trained at "
                f"{inputs.rates[1]:.4g} Hz. Log at that rate, give `apply` --stages "
                "classical,rest, or fit again."
            )
    return log


def check_fit(chain: Chain) -> None:
    if cause := chain.mismatch:
        raise UndriftError(f"this calibration does not fit it: {cause}.")


def apply(
    calibration: Calibration,
    recording: Input,
    stages: Iterable[str] = STAGES,
    *,
    guard: bool = True,
    check_s: float = PERIOD,
    progress: Progress = silent,
    **reading: Any,
) -> Corrected:
    """Run the chain over a log from its start, as a `Corrector` would sample by sample."""
    stages = tuple(stages)
    recording = as_recording(recording, calibration, reading, reference=False)
    if not recording.imu.has_accel:
        network = None if calibration.has_accel else calibration.network
        model = calibration.model.without("accel")
        calibration = calibration.but(
            model=model, network=network, velocity_model=None, saturation_network=None, gravity=None
        )
    corrector = Corrector(calibration, stages, guard=guard, check_s=check_s)
    with about(recording.name):
        log = raw_log(calibration.used_for("apply"), recording, stages)
        gyro, accel = np.empty_like(log.gyro), np.empty_like(log.accel)
        status = np.empty(len(log.t), dtype=np.int64)
        for k in chunks(len(log.t)):
            progress("Correcting", k.start, len(log.t))
            temp = None if log.temp is None else log.temp[k]
            samples, status[k] = corrector.run(log.t[k], log.gyro[k], log.accel[k], temp)
            gyro[k], accel[k] = samples[:, :3], samples[:, 3:] * log.has_accel
        check_fit(corrector)
    return Corrected(replace(log, gyro=frozen(gyro), accel=frozen(accel)), status, recording.rows)
