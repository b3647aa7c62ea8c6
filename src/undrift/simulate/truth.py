"""A scenario's motion, and what a perfect IMU reads on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY, Earth, normal_gravity
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog, Trajectory
from undrift.simulate import motion, script
from undrift.simulate import scenario as spec
from undrift.simulate.motion import Kinematics
from undrift.simulate.noise import Stream

USUAL_DURATION = 60.0  # s
FEWEST_SAMPLES = 10


@dataclass(frozen=True, eq=False)
class Truth:
    log: ImuLog
    trajectory: Trajectory
    earth: Earth
    encoder: Floats | None
    """(n,) a table's angle in radians."""


def make_truth(scenario: spec.Scenario, seed: int, replayed: Trajectory | None) -> Truth:
    """`replayed` is the trajectory in a `Replay`'s file."""
    if seed < 0:
        raise UndriftError("the seed must not be negative")
    rng = Stream.MOTION.of(seed)
    move, own_length, plan = _motion(scenario.motion, replayed, rng)
    duration = (own_length or USUAL_DURATION) if scenario.duration is None else scenario.duration
    if isinstance(scenario.motion, spec.Replay):
        duration = min(duration, own_length or 0)
    if not FEWEST_SAMPLES <= (n := round(duration * scenario.rate)) <= spec.MOST_SAMPLES:
        raise UndriftError(
            f"duration and rate: {duration:g} s at {scenario.rate:g} Hz is {n:,} samples, and the "
            f"limits are {FEWEST_SAMPLES} and {spec.MOST_SAMPLES:,}"
        )
    if duration > spec.LONGEST_MOTION and not isinstance(scenario.motion, spec.Still):
        raise UndriftError(f"duration: the limit in motion is {spec.LONGEST_MOTION / 3600:g} h")
    t = np.arange(n) / scenario.rate
    kinematics = move(t)
    if scenario.vibration:
        kinematics = kinematics.shaken(scenario.vibration, rng)

    latitude, height = scenario.latitude, scenario.height
    gravity = STANDARD_GRAVITY if latitude is None else normal_gravity(latitude, height)
    earth = Earth(scenario.gravity or gravity, latitude, height)
    log = kinematics.readings(earth)
    if scenario.temperature:
        log = replace(log, temp=np.interp(t, *np.transpose(scenario.temperature)))
    encoder = None
    if plan and isinstance(scenario.motion, spec.Table):
        encoder = plan.table_angle(t)
        if count := scenario.motion.encoder_resolution:
            encoder = np.round(encoder / count) * count
    return Truth(log, kinematics.trajectory, earth, encoder)


def _motion(
    m: spec.Motion, replayed: Trajectory | None, rng: np.random.Generator
) -> tuple[Callable[[Floats], Kinematics], float | None, script.Script | None]:
    """The motion as a function of time, its own length if it has one, and its script."""
    match m:
        case spec.Still():
            return motion.rest, None, None
        case spec.Tumble():
            return lambda t: motion.tumble(t, rng), None, None
        case spec.Circle(rate=rate, radius=radius):
            return lambda t: motion.circle(t, rate, radius), None, None
        case spec.Vehicle(kind=kind, speed=speed):
            drive = motion.car if kind == "car" else motion.multirotor
            return lambda t: drive(t, speed, rng), None, None
        case spec.Replay(smoothing=smoothing):
            assert replayed is not None
            return lambda t: motion.replay(t, replayed, smoothing), float(replayed.t[-1]), None
    plan = script.table(m, rng) if isinstance(m, spec.Table) else script.poses(m, rng)
    return plan.kinematics, plan.duration, plan
