"""What each of a sensor's errors does to unaided navigation, by Monte Carlo."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from undrift.core.arrays import Floats, Ints
from undrift.core.earth import Earth
from undrift.core.logs import ImuLog, Trajectory
from undrift.core.rotations import rotation
from undrift.core.series import nearest, thinned
from undrift.metrics.budget import Budget, Drift
from undrift.navigation.strapdown import State, strapdown
from undrift.simulate.datasheet import draw_sensor, sources
from undrift.simulate.scenario import Scenario
from undrift.simulate.sensor import ROOM, Sensor

_SCORED_TIMES = 200
_DRAWN_RUNS = 8  # whose paths are kept for a plot
_DRAWN_POINTS = 1000
_UNIT, _POWER_UP = 3, 4  # random streams

Run = tuple[dict[str, Floats], dict[str, Floats]]
"""One unit's (3, times) errors by source, and its raw and compensated paths."""


@dataclass(frozen=True, eq=False)
class Course:
    """A motion, as a perfect IMU reads and integrates it. Errors are taken against that solution,
    so the integrator's own are not in them."""

    log: ImuLog
    start: State
    earth: Earth
    perfect: Trajectory
    scored: Ints
    """The samples at which errors are taken."""

    @classmethod
    def of(cls, log: ImuLog, truth: Trajectory, earth: Earth) -> Self:
        start = State.of(truth)
        scored = np.unique(np.linspace(0, len(log.t) - 1, _SCORED_TIMES + 1).astype(np.int64))
        return cls(log, start, earth, strapdown(log, start, earth), scored[1:])


def run_unit(course: Course, scenario: Scenario, seed: int, run: int) -> Run:
    """A new unit and power-up, with all its errors and with each alone."""
    errors, paths = {}, {}

    def integrate(name: str, log: ImuLog, kept: Ints) -> Trajectory:
        found = strapdown(log, course.start, course.earth)
        k = nearest(kept.astype(np.float64), course.scored.astype(np.float64))
        errors[name] = _errors(found, k, course.perfect, kept[k])
        return found

    def measure(only: list[str] | None) -> tuple[Sensor, ImuLog, Ints]:
        sensor = draw_sensor(scenario, np.random.default_rng([seed, _UNIT, run]), only)
        return sensor, *sensor.measure(course.log, np.random.default_rng([seed, _POWER_UP, run]))

    sensor, log, kept = measure(None)
    temp = np.full(len(log.t), ROOM) if log.temp is None else log.temp
    for name, whole in ("raw", log), ("compensated", sensor.model.correct(replace(log, temp=temp))):
        paths[name] = _thinned(integrate(name, whole, kept))
    for source in sources(scenario):
        _, log, kept = measure([source])
        if source.endswith("resolution"):
            # Noise dithers rounding, which alone would swallow every small signal.
            noise = source.replace("resolution", "white_noise")
            both, alone = (measure(on)[1].samples for on in ([source, noise], [noise]))
            log = log.with_samples(course.log.samples + both - alone)
        integrate(source, log, kept)
    return errors, paths


def summarise(course: Course, scenario: Scenario, runs: Iterable[tuple[int, Run]]) -> Budget:
    """Of numbered runs, in any order."""
    squares: dict[str, Floats] = defaultdict(lambda: np.zeros((3, len(course.scored))))
    drawn, count = {}, 0
    for run, (errors, paths) in runs:
        count += 1
        for name, error in errors.items():
            squares[name] += error**2
        if run < _DRAWN_RUNS:
            drawn[run] = paths

    def drift(name: str) -> Drift:
        attitude, velocity, position = np.sqrt(squares[name] / count)
        return Drift(attitude_deg=np.degrees(attitude), velocity_mps=velocity, position_m=position)

    largest_first = sorted(sources(scenario), key=lambda name: -drift(name).position_m[-1])
    return Budget(
        runs=count,
        t=course.log.t[course.scored],
        raw=drift("raw"),
        compensated=drift("compensated"),
        sources={name: drift(name) for name in largest_first},
        paths={"true": [_thinned(course.perfect)]}
        | {name: [drawn[run][name] for run in sorted(drawn)] for name in drawn[0]},
    )


def _thinned(path: Trajectory) -> Floats:
    return thinned(path.position, _DRAWN_POINTS).copy()


def _errors(found: Trajectory, k: Ints, true: Trajectory, j: Ints) -> Floats:
    """(3, times) in attitude, velocity and position."""
    assert found.velocity is not None and true.velocity is not None
    a, b = rotation(found.q_wb[k]), rotation(true.q_wb[j])
    moved = [found.velocity[k] - true.velocity[j], found.position[k] - true.position[j]]
    return np.array([(a * b.inv()).magnitude(), *np.linalg.norm(moved, axis=2)])
