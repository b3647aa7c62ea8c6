"""What a sensor's errors do to unaided navigation, by Monte Carlo."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent
from undrift.core.recording.logs import ImuLog, Trajectory
from undrift.core.series import nearest
from undrift.metrics.budget import Budget, Drift
from undrift.navigate.strapdown import State, strapdown
from undrift.parallel.workers import run_all
from undrift.simulate.datasheet import draw_sensor, sources
from undrift.simulate.scenario import Scenario
from undrift.simulate.sensor import ROOM, Sensor
from undrift.workflows.simulate import Truth, make_truth

MOST_SAMPLES = 3e9
MOST_RUNS = 10_000
_TIMES = 200
_PATHS = 8


def drift_budget(
    scenario: Scenario,
    runs: int = 30,
    seed: int = 0,
    *,
    workers: int | None = 0,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Budget:
    """Each run is a new unit and power-up, integrated from the true state over the same motion.

    Errors are taken against a perfect IMU's solution, so the integrator's own are not in them.
    """
    if not 1 <= runs <= MOST_RUNS:
        raise UndriftError(f"runs must be from 1 to {MOST_RUNS:,}")
    try:
        return _budget(scenario, runs, seed, workers, scheduler, progress)
    finally:
        _course.cache_clear()


def _budget(
    scenario: Scenario,
    runs: int,
    seed: int,
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
) -> Budget:
    truth, perfect, at = _course(scenario, seed)
    names, n = sources(scenario), len(truth.log.t)
    if (total := runs * (len(names) + 2) * n) > MOST_SAMPLES:
        raise UndriftError(
            f"runs and duration: {total:.2g} samples to integrate is more than the limit of "
            f"{MOST_SAMPLES:.0e}. Give fewer --runs, or a shorter --duration."
        )
    squares: dict[str, Floats] = defaultdict(lambda: np.zeros((3, len(at))))
    kept: dict[int, dict[str, Floats]] = {}
    jobs = [(scenario, seed, run) for run in range(runs)]
    for done, (run, found) in enumerate(run_all(_run, jobs, workers, scheduler), 1):
        if isinstance(found, UndriftError):
            raise UndriftError(f"run {run}: {found}")
        for name, errors in found[0].items():
            squares[name] += errors**2
        if run < _PATHS:
            kept[run] = found[1]
        progress("Monte Carlo", done, runs)
    paths = {name: [kept[run][name] for run in sorted(kept)] for name in kept[0]}

    def drift(name: str) -> Drift:
        attitude, velocity, position = np.sqrt(squares[name] / runs)
        return Drift(attitude_deg=np.degrees(attitude), velocity_mps=velocity, position_m=position)

    return Budget(
        runs=runs,
        t=truth.log.t[at],
        raw=drift("raw"),
        compensated=drift("compensated"),
        sources={name: drift(name) for name in sorted(names, key=lambda s: -squares[s][2, -1])},
        paths={"true": [_thinned(perfect)], **paths},
    )


@lru_cache(maxsize=1)
def _course(scenario: Scenario, seed: int) -> tuple[Truth, Trajectory, Ints]:
    """The motion, a perfect IMU's solution, and the samples to score. A process makes it once."""
    truth = make_truth(scenario, seed)
    perfect = strapdown(truth.log, State.of(truth.trajectory), truth.earth)
    at = np.linspace(0, len(truth.log.t) - 1, _TIMES + 1).astype(np.int64)
    return truth, perfect, np.unique(at)[1:]


def _run(job: tuple[Scenario, int, int]) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """One unit's errors by source, and its raw and compensated paths."""
    scenario, seed, run = job
    truth, perfect, at = _course(scenario, seed)
    errors, paths = {}, {}

    def add(name: str, log: ImuLog, kept: Ints) -> Trajectory:
        found = strapdown(log, State.of(truth.trajectory), truth.earth)
        k = nearest(kept.astype(np.float64), at.astype(np.float64))
        errors[name] = _errors(found, k, perfect, kept[k])
        return found

    def measure(only: list[str] | None) -> tuple[Sensor, ImuLog, Ints]:
        sensor = draw_sensor(scenario, np.random.default_rng([seed, 3, run]), only)
        return sensor, *sensor.measure(truth.log, np.random.default_rng([seed, 4, run]))

    sensor, log, kept = measure(None)
    temp = np.full(len(log.t), ROOM) if log.temp is None else log.temp
    for name, whole in {
        "raw": log,
        "compensated": sensor.model.correct(replace(log, temp=temp)),
    }.items():
        paths[name] = _thinned(add(name, whole, kept))
    for source in sources(scenario):
        _, log, kept = measure([source])
        if source.endswith("resolution"):
            # Noise dithers rounding, which alone would swallow every small signal.
            noise = source.replace("resolution", "white_noise")
            both, alone = (measure(on)[1].samples for on in ([source, noise], [noise]))
            log = log.with_samples(truth.log.samples + both - alone)
        add(source, log, kept)
    return errors, paths


def _thinned(path: Trajectory) -> Floats:
    return path.position[:: len(path.t) // 1000 + 1].copy()


def _errors(found: Trajectory, k: Ints, true: Trajectory, j: Ints) -> Floats:
    """(3, times) in attitude, velocity and position."""
    assert found.velocity is not None and true.velocity is not None
    a, b = (Rotation.from_quat(q, scalar_first=True) for q in (found.q_wb[k], true.q_wb[j]))
    moved = [found.velocity[k] - true.velocity[j], found.position[k] - true.position[j]]
    return np.array([(a * b.inv()).magnitude(), *np.linalg.norm(moved, axis=2)])
