"""What every aided estimator starts from: a corrected log, its noise, and the learned parts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from undrift.chain.predictors import Biases, predict_biases, predict_velocities
from undrift.chain.status import Status
from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration, RestModel
from undrift.core.model.sensor import Noise, SensorModel
from undrift.core.recording.logs import ImuLog, Recording
from undrift.core.series import block_period
from undrift.io.settings.noise_model import load_noise
from undrift.navigate.learned import LearnedVelocity
from undrift.workflows.apply import Corrected, apply

RAW_BIAS = np.repeat([np.radians(1), 0.25], 3)
FALLBACK_TIME = 10.0  # s in which what the network had removed comes back, to an estimator
UNBELIEVED = (
    "the learned velocity was left out for part of a blackout: the motion was outside its "
    "training, or it had not agreed with the estimator before"
)


@dataclass(frozen=True, eq=False)
class Prepared:
    log: ImuLog
    noise: Noise
    walks: Floats
    """(samples, 6) squared, to add to the noise's."""
    rough: Mask
    bias_spread: Floats
    biases: Biases
    velocity: LearnedVelocity | None
    own_notes: tuple[str, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.own_notes + (UNBELIEVED,) * bool(self.velocity and self.velocity.refused)


def prepare(
    recording: Recording,
    calibration: Calibration | None,
    noise: Noise | None,
    stages: Iterable[str],
    learned: Iterable[str] | None,
    inflate: float | None,
) -> Prepared:
    if inflate is not None and not 1e-3 <= inflate <= 1e3:
        raise UndriftError("the inflation must lie between 0.001 and 1000")
    notes = []
    if (noise := noise or (calibration.model.noise if calibration else None)) is None:
        noise = load_noise("consumer")[0]
        notes.append("no noise was measured or given, so a consumer-grade IMU's is assumed")
    spread = RAW_BIAS
    if calibration:
        accel = (calibration.rest.gravity_limit or 0.2) / 4
        spread = np.append(calibration.rest.bias_spread, [accel] * 3)
    calibration = chosen_parts(calibration or _no_correction(recording.imu), learned)
    corrected = apply(calibration, recording, stages)
    log, status = corrected.log, corrected.status

    walks = np.zeros((len(log.t), 6))
    if network := calibration.network:
        walks[status & Status.FALLBACK > 0] = (network.bound / 5) ** 2 / FALLBACK_TIME
    if predictor := calibration.bias_predictor:
        walks += predictor.walk**2
    velocity = None
    if model := calibration.velocity_model:
        found = predict_velocities(model, log, status, calibration.block_s)
        velocity = LearnedVelocity(found, model.persistence)
    return Prepared(
        log=log,
        noise=noise,
        walks=walks,
        rough=status & (Status.CLIPPED | Status.SHOCK) > 0,
        bias_spread=spread,
        biases=predicted_biases(calibration, corrected),
        velocity=velocity,
        own_notes=(*corrected.notes, *notes),
    )


def chosen_parts(calibration: Calibration, learned: Iterable[str] | None) -> Calibration:
    """With only the learned parts that are named; or, given None, those that won their trials."""
    fields = {"bias": "bias_predictor", "velocity": "velocity_model"}
    parts = {name: getattr(calibration, field) for name, field in fields.items()}
    won = [name for name, part in parts.items() if part and part.trial and part.trial.on]
    names = set(won if learned is None else learned)
    if not names <= set(fields):
        raise UndriftError("the learned parts are bias and velocity")
    if absent := [name for name in sorted(names) if not parts[name]]:
        raise UndriftError(
            f"no learned {absent[0]} to use. Give a calibration from `fit --bias-predictor`."
        )
    return calibration.but(**{fields[name]: None for name in set(fields) - names})


def predicted_biases(calibration: Calibration, corrected: Corrected) -> Biases:
    if calibration.bias_predictor is None:
        return Biases(np.array([-np.inf]), np.zeros((1, 6)))
    return predict_biases(calibration.bias_predictor, corrected.log, corrected.status)


def blackout_spans(log: ImuLog, blackouts: Sequence[tuple[float, float]]) -> Floats:
    """(n, 2) starts and stops in the log's seconds, from starts since its first and lengths."""
    for start, length in blackouts:
        if not (0 <= start < log.duration and length > 0):
            raise UndriftError(
                f"the blackout {start:g}:{length:g} must have a length, and start within "
                f"the log's {log.duration:.0f} s"
            )
    return log.t[0] + np.cumsum(np.reshape(blackouts, (-1, 2)), axis=1)


def on_log_clock(log: ImuLog, name: str, t: Floats, epoch_ns: int, cure: str) -> Floats:
    """An aid's times in the log's seconds, if the two overlap."""
    t = t + (epoch_ns - log.epoch_ns) / 1e9
    if np.count_nonzero((t > log.t[0]) & (t < log.t[-1])) < 2:
        ours, theirs = (log.epoch_ns / 1e9 + x[[0, -1]] for x in (log.t, t))
        raise UndriftError(
            f"the clocks do not overlap: the IMU's runs from {ours[0]:.1f} to {ours[1]:.1f} s, and "
            f"that of {name} from {theirs[0]:.1f} to {theirs[1]:.1f} s. Give {cure} in "
            "recording.toml."
        )
    return t


def _no_correction(log: ImuLog) -> Calibration:
    """It still flags shocks and clipping."""
    ones = np.ones(3)
    rest = RestModel(
        gyro_limit=1e-9, accel_limit=1e-9, noise=ones, bias_spread=ones, bias_walk=ones
    )
    return Calibration(model=SensorModel(), block_s=block_period(log.step), rest=rest)
