"""Physics has the last word on a log's units and axes."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import undrift
from undrift import ReadOptions, UndriftError
from undrift.core.errors import MissingOption

from makers import multirotor, noisy, still, tumbling

G = 9.80665
BARE = ["t", "gx", "gy", "gz", "ax", "ay", "az"]
STATED = ["t [s]", *(f"g{x} [rad/s]" for x in "xyz"), *(f"a{x} [m/s2]" for x in "xyz")]
ROS = ["t", *(f"field.{q}.{x}" for q in ("angular_velocity", "linear_acceleration") for x in "xyz")]
MOVING = noisy(tumbling(60, 50).imu)
T = MOVING.t


def read(names, t, gyro, accel, **options):
    table = dict(zip(names, np.c_[t, gyro, accel].T, strict=True))
    return undrift.read_table(table, ReadOptions(**options))


def waves(seed, size, slowest=0.5, fastest=2.0):
    rng = np.random.default_rng(seed)
    phases = T[:, None, None] * rng.uniform(slowest, fastest, (3, 4)) + rng.uniform(0, 6, (3, 4))
    return np.sin(phases).sum(axis=2) / np.sqrt(2) * size


def test_a_car_in_degrees_against_the_convention_is_a_question():
    rate = waves(0, np.array([0.8, 0.8, 8]))
    force = waves(1, 0.3) + np.array([0, 0, G])
    with pytest.raises(MissingOption, match="likely in deg/s") as refusal:
        read(ROS, T, rate, force)
    assert refusal.value.cure == {"gyro_unit": None}
    np.testing.assert_allclose(
        read(ROS, T, rate, force, gyro_unit="deg/s").imu.gyro, np.radians(rate)
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_cars_degrees_are_not_taken_for_a_spin_that_averages_its_force_away(seed):
    rate = waves(seed, np.array([0, 0, 8]), 0.1, 0.4)
    force = waves(seed + 9, np.array([2, 2, 0])) + np.array([0, 0, G])
    with pytest.raises(MissingOption, match="unit is unknown"):
        read(BARE, T, rate, force)


def test_a_rest_at_13_degrees_a_second_is_named_whoever_states_the_unit():
    log = noisy(still(20), gyro=0.012)
    rate = log.gyro + np.array([0.2, -0.1, 0.05])
    with pytest.raises(MissingOption, match="13 °/s while the accelerometer shows rest"):
        read(ROS, log.t, rate, log.accel)
    for names, unit in ((STATED, None), (BARE, "rad/s")):
        problems = undrift.inspect(read(names, log.t, rate, log.accel, gyro_unit=unit)).problems
        assert "13 °/s while the accelerometer shows rest" in problems[0]


def test_true_motions_raise_no_question():
    table, flight = noisy(still(20)), multirotor().imu
    for t, rate, force in (
        (table.t, table.gyro + np.array([0, 0, 1.5]), table.accel),
        (flight.t, flight.gyro, flight.accel),
    ):
        assert not undrift.inspect(read(ROS, t, rate, force)).problems


@pytest.mark.parametrize("options", [{}, {"accel_unit": "counts"}, {"accel_unit": "g"}])
@pytest.mark.parametrize("size", [0.2, 0.6, 4])
def test_gravity_that_was_removed_is_named_first(size, options):
    begun = (T > 3)[:, None]
    force = noisy(MOVING).accel - MOVING.accel + waves(0, size, 2, 6) * begun
    with pytest.raises(UndriftError, match=r"^table: gravity was removed"):
        read(BARE, T, MOVING.gyro * begun, force, gyro_unit="rad/s", **options)


def test_gravity_that_is_given_apart_is_added_back(tmp_path):
    up = tumbling(60, 50).reference.R_wb.apply([0, 0, G], inverse=True)
    parts = {"Gyroscope": MOVING.gyro, "Accelerometer": MOVING.accel - up, "Gravity": up}
    for sensor, x in parts.items():
        rows = np.c_[T * 1e9, T, x[:, ::-1]]
        header = "time,seconds_elapsed,z,y,x"
        np.savetxt(tmp_path / f"{sensor}.csv", rows, "%.7f", ",", header=header, comments="")
    np.testing.assert_allclose(undrift.read_recording(tmp_path).imu.accel, MOVING.accel, atol=1e-6)

    names = [
        "t",
        *(f"{q}.{x}" for q in ("rotationRate", "userAcceleration", "gravity") for x in "xyz"),
    ]
    found = read(names, T, MOVING.gyro, np.c_[MOVING.accel - up, up] / G)
    np.testing.assert_allclose(found.imu.accel, MOVING.accel, atol=1e-9)
    # One that has gravity already is left alone.
    found = read(names, T, MOVING.gyro, np.c_[MOVING.accel, up] / G)
    np.testing.assert_allclose(found.imu.accel, MOVING.accel, atol=1e-9)


@pytest.mark.parametrize("names", [STATED, BARE])
def test_a_spin_that_starts_at_one_g_opens(names):
    log = noisy(still(40))
    spin = 20 * np.clip((log.t - 4) / 4, 0, 1)
    rate, force = log.gyro + np.outer(spin, [0, 0, 1]), log.accel + np.outer(spin**2, [0.14, 0, 0])
    np.testing.assert_allclose(read(names, log.t, rate, force, gyro_unit="rad/s").imu.accel, force)


def test_twice_gravity_at_rest_is_refused():
    log = noisy(still(20))
    with pytest.raises(UndriftError, match=r"2 g, not about 1 g\. Its unit or its range"):
        read(STATED, log.t, log.gyro, 2 * log.accel)


@pytest.mark.parametrize("seed", range(6))
def test_an_uncalibrated_sensor_in_the_hand_shows_its_unit(seed):
    """A hand accelerates the way that it tilts, which hides part of the tilt from the force."""
    rng = np.random.default_rng(seed)
    tilt, yaw = (
        waves(seed, np.array([0.25, 0.25, 0]), 2, 5),
        waves(seed + 9, np.array([0, 0, 1]), 0.3, 1),
    )
    R_wb = Rotation.from_rotvec(yaw) * Rotation.from_rotvec(
        tilt + waves(seed + 20, np.array([0.15, 0.15, 0]), 0.3, 1)
    )
    rate = np.pad((R_wb[:-2].inv() * R_wb[2:]).as_rotvec() * 25, [(1, 1), (0, 0)], "edge")
    force = R_wb.apply([0, 0, G], inverse=True) + 0.45 * np.cross(tilt, [0, 0, G])
    rate, force = rate * rng.choice([0.9, 1.1], 3), force + np.array([1.3, 0.4, -0.4])
    for unit, size in (("rad/s", 1), ("deg/s", 180 / np.pi)):
        assert read(BARE, T, size * rate, force).format.units.gyro_unit == unit


@pytest.mark.parametrize(
    ("gyro", "accel", "cure"),
    [
        (MOVING.gyro * [1, 1, -1], MOVING.accel, r"--gyro-axes x,y,-z\."),
        (MOVING.gyro, MOVING.accel * [1, 1, -1], "--accel-axes x,y,-z"),
        (MOVING.gyro[:, [1, 0, 2]] * [1, -1, 1], MOVING.accel, "--gyro-axes -y,x,z"),
    ],
    ids=["gyro", "accelerometer", "turned"],
)
def test_a_wrong_axis_is_named_and_the_rate_is_not_blamed(gyro, accel, cure):
    with pytest.raises(UndriftError, match=cure):
        read(STATED, T, gyro, accel)
