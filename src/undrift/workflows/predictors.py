"""Train the bias predictor and the velocity model, and try each through blackouts on flights that
it never saw."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.stats import gmean

from undrift.chain.network import NetworkRunner
from undrift.chain.predictors import run_free
from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import WITHOUT_REST, Calibration
from undrift.core.model.network import Network
from undrift.core.model.predictors import BLACKOUTS, FRAME, BiasPredictor, Trial, VelocityModel
from undrift.core.progress import Progress, silent
from undrift.core.recording.logs import Recording
from undrift.core.recording.vehicle import Vehicle
from undrift.core.series import paced
from undrift.learn.flights import Flight, label, span_means
from undrift.metrics.trajectory_error import drift_through
from undrift.parallel.threads import one_thread
from undrift.preprocess.alignment import align
from undrift.workflows.apply import apply
from undrift.workflows.fuse import fuse

FOLDS = 3
MARGIN = 0.05  # by which a part must lower the error, to be on by default
SETTLING, RECOVERING = 20.0, 10.0  # s with poses: before the first blackout, and between two
SHORTEST = SETTLING + max(BLACKOUTS) + 5


def usable_flights(recordings: Sequence[Recording]) -> list[Recording]:
    """Those with a reference that is long enough to try a blackout on. It takes two."""
    found = [r for r in recordings if r.reference and np.ptp(r.reference.t) >= SHORTEST]
    if len(found := [r for r in found if r.imu.duration >= SHORTEST]) < 2:
        raise UndriftError(
            f"--bias-predictor needs two or more recordings, each with a reference of "
            f"{SHORTEST:g} s or more. The output of `navigate --smooth` will serve as one."
        )
    return found


@one_thread()
def fit_predictors(
    calibration: Calibration,
    recordings: Sequence[Recording],
    *,
    recipe: str = "seq2seq",
    velocity: bool = True,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
) -> Calibration:
    """The calibration with both parts, trained on what its chain leaves in these flights.

    `recipe` is `seq2seq`; or its baselines, `free-running` with no teacher forcing, and `lstm`.
    """
    from undrift.learn.bias import RECIPES, train_bias  # torch is slow to import
    from undrift.learn.loop import find_device
    from undrift.learn.velocity import train_velocity

    if recipe not in RECIPES:
        raise UndriftError(f"the recipe must be one of {', '.join(RECIPES)}")
    where, period = find_device(device), calibration.block_s
    plain = calibration.but(bias_predictor=None, velocity_model=None)
    aligned = usable_flights([align(r) for r in recordings])
    step = max(period / 2, 1.01 * max(r.imu.step for r in aligned))
    flights = [
        label(replace(r, imu=apply(plain, r, WITHOUT_REST).log), period, step) for r in aligned
    ]
    n = min(FOLDS, len(flights))
    # A set of flights for each fold, and then all of them.
    sets = [[f for j, f in enumerate(flights) if j % n != k] for k in range(n + 1)]

    def errors(**parts: Sequence[BiasPredictor] | Sequence[VelocityModel]) -> Floats:
        """Of each flight, with its own fold's parts."""
        squares = [
            _blackouts(r, plain.but(**{name: each[j % n] for name, each in parts.items()}))
            for j, r in enumerate(aligned)
        ]
        return np.sqrt(np.mean(np.hstack(squares), axis=1))

    predictors, networks = [], []
    for k, training in enumerate(sets):
        progress("Training the predictors", k, len(sets))
        predictors.append(train_bias(training, step, recipe, seed, where))
        networks += [train_velocity(training, seed, where)] if velocity else []
    progress("Training the predictors", len(sets), len(sets))

    walk = _walk([(predictors[j % n], f) for j, f in enumerate(flights)])
    predictors = [p.but(walk=walk) for p in predictors]
    # A better walk alone can help a filter, and the baseline must have that chance too.
    idle = [p.but(bound=np.zeros(6)) for p in predictors]
    held = min(errors(), errors(bias_predictor=idle), key=np.prod)

    def trial(aided: Floats) -> Trial:
        return Trial(held=held, aided=aided, on=bool(gmean(aided / held) < 1 - MARGIN))

    predictor, model = predictors[-1].but(trial=trial(errors(bias_predictor=predictors))), None
    if velocity:
        lasting = _persistence([(networks[j % n], f) for j, f in enumerate(flights)], period)
        models = [VelocityModel(network=network, persistence=lasting) for network in networks]
        model = models[-1].but(trial=trial(errors(velocity_model=models)))
    return plain.but(bias_predictor=predictor, velocity_model=model)


def _walk(held_out: list[tuple[BiasPredictor, Flight]]) -> Floats:
    """From how much more the misses differ 12 s apart than 4 s apart, which noise does not."""
    seconds = FRAME * held_out[0][0].step_s
    n = max(round(4 / seconds), 1)
    means = [span_means(f.biases - run_free(p, np.vstack(list(f.steps))), n) for p, f in held_out]
    near, far = (
        (1.48 * np.nanmedian(np.abs(np.vstack([m[lag:] - m[:-lag] for m in means])), axis=0)) ** 2
        for lag in (n, 3 * n)
    )
    return np.sqrt(np.maximum(np.nan_to_num(far - near), 0) / (2 * n * seconds))


def _persistence(held_out: list[tuple[Network, Flight]], period: float) -> Floats:
    """From the errors' means over the middle length of blackout."""
    n, means = max(round(BLACKOUTS[1] / period), 1), []
    for network, flight in held_out:
        out = NetworkRunner(network)(flight.means)
        errors = out[:, :3] - flight.velocity
        means.append(span_means((errors - np.nanmean(errors, axis=0)) / np.exp(out[:, 3:]), n))
    return np.maximum(np.nanmean(np.vstack(means) ** 2, axis=0) * n * period, period)


def _blackouts(recording: Recording, calibration: Calibration) -> Floats:
    """(lengths, blackouts) squared errors of a filter that has the reference's poses between
    them, with whichever parts the calibration holds."""
    reference, log = recording.reference, recording.imu
    assert reference is not None
    poses = reference.only(paced(reference.t, 0.2))
    flight = Recording(
        recording.name, log, None, recording.gravity, pose=poses, vehicle=Vehicle(pose_sigma_m=0.02)
    )
    parts = ["bias"] * bool(calibration.bias_predictor)
    parts += ["velocity"] * bool(calibration.velocity_model)
    longest, squares = max(BLACKOUTS), []
    for first in reference.t[0] + SETTLING + np.arange(0, longest + RECOVERING, 5):
        starts = np.arange(first, reference.t[-1] - longest, longest + RECOVERING)
        spans = [(start - log.t[0], longest) for start in starts]
        path = fuse(flight, calibration, blackouts=spans, learned=parts).trajectory
        for start in starts:
            with suppress(UndriftError):  # in a gap of the reference
                t, metres = drift_through(path, reference, start, start + longest)
                squares.append(np.interp(BLACKOUTS, t, metres) ** 2)
    return np.reshape(squares, (-1, len(BLACKOUTS))).T
