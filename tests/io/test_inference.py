"""What is worked out from the data where a log does not say, and what is only suggested."""

import numpy as np
import pytest

import undrift
from undrift import ReadOptions, UndriftError
from undrift.core.errors import MissingOption
from undrift.preprocess.stamps import spread_bursts

from makers import noisy, still, tumbling

MOVING, STILL = noisy(tumbling(30, 50).imu), noisy(still(10, up=(0.01, 0.02, 1)))
RNG = np.random.default_rng(0)
NAMES = ["t", "gx", "gy", "gz", "ax", "ay", "az"]
IN_DEGREES = np.repeat([180 / np.pi, 1], 3)


def read(values, names=None, known=(), **options):
    table = dict(zip(names, values.T, strict=True)) if names else values
    return undrift.read_table(table, ReadOptions(**options), known=known)


def cure(values, names=None, **options):
    with pytest.raises(MissingOption) as refusal:
        read(values, names, **options)
    return refusal.value.cure


def near(x, sigma):
    return RNG.normal(x, sigma)


def layouts(log):
    t, w, a, index = log.t, log.gyro, log.accel, np.arange(len(log.t))
    field, temp = near(0 * a + [220, 50, -400], 1), near(25 + 0 * t, 0.01)
    return [
        (np.c_[index, t, a / 9.80665, w], "_,t,ax,ay,az,gx,gy,gz"),
        (np.c_[t, a, near(a, 0.01), w], "t,ax,ay,az,_,_,_,gx,gy,gz"),
        (np.c_[1e3 * t, a, temp, w, field], "t,ax,ay,az,_,gx,gy,gz"),
        (np.c_[field, w, a, t], "_,_,_,gx,gy,gz,ax,ay,az,t"),
        (np.c_[t, a, near(0 * a, 0.01), w], "t,ax,ay,az,_,_,_,gx,gy,gz"),
    ]


@pytest.mark.parametrize(("values", "columns"), layouts(MOVING))
def test_columns_are_suggested_where_the_gyro_carries_gravity(values, columns):
    assert cure(values) == {"columns": columns}


@pytest.mark.parametrize(("values", "columns"), layouts(STILL))
def test_at_rest_a_suggestion_is_right_or_blank(values, columns):
    assert cure(values) in ({"columns": columns, "gyro_unit": "rad/s"}, {"columns": None})


def test_what_the_data_do_not_bear_out_is_left_blank():
    t, w, a = MOVING.t, MOVING.gyro, MOVING.accel
    assert cure(np.c_[np.arange(len(t)), a, w]) == {"columns": "_,ax,ay,az,gx,gy,gz", "rate": None}
    assert cure(np.c_[t, w, a], ["Zeit", *NAMES[1:]]) == {"columns": ",".join(NAMES)}
    assert cure(np.c_[t, a, w[::-1]]) == {"columns": None}
    assert cure(np.c_[t, a - a.mean(axis=0), w] * [1, 0.3, 0.3, 0.3, 1, 1, 1]) == {"columns": None}
    counts = np.c_[STILL.t, np.round(STILL.samples * np.repeat([7500, 1670], 3))]
    assert cure(counts, NAMES) == {"gyro_counts": None}
    assert cure(np.c_[STILL.t * 5e4, STILL.samples], NAMES) == {"time_unit": None}


@pytest.mark.parametrize(
    ("sigma", "unit"), [(1e-3, "rad/s"), (0.06, "deg/s"), (7e-3, None), (1e-6, None)]
)
def test_noise_at_rest_suggests_a_unit_only_if_it_fits_one(sigma, unit):
    log = noisy(still(10), gyro=sigma)
    assert cure(np.c_[log.t, log.samples], NAMES) == {"gyro_unit": unit}


def test_a_tremor_or_a_multirotors_tilting_is_not_taken_for_degrees():
    t = STILL.t
    tremor = near(0 * STILL.gyro, 0.05)
    tilt = np.cross([0, 0, 9.8], np.cumsum(tremor, axis=0) * 0.02)
    swaying = STILL.gyro + np.sin(np.outer(t, [2, 3, 1]))
    hover = near(0 * tremor, 0.2), near(STILL.accel, 0.07)
    for w, a in ((tremor, STILL.accel + tilt), (swaying, STILL.accel), hover):
        assert cure(np.c_[t, w, a], NAMES) == {"gyro_unit": None}


@pytest.mark.parametrize("log", [MOVING, STILL])
def test_degrees_against_a_convention_are_read_as_such_and_reported(log):
    names = [
        f"field.{x}.{axis}" for x in ("angular_velocity", "linear_acceleration") for axis in "xyz"
    ]
    found = read(np.c_[log.t, log.samples * IN_DEGREES], ["t", *names])
    np.testing.assert_allclose(found.imu.samples, log.samples)
    assert "convention is rad/s" in undrift.inspect(found).problems[0]


def test_signed_counts_printed_unsigned():
    counts = np.round(STILL.samples * np.repeat([131 * 180 / np.pi, -16384 / 9.80665], 3))
    found = read(np.c_[STILL.t, counts % 65536], NAMES, gyro_counts=131)
    np.testing.assert_allclose(found.imu.samples, STILL.samples * np.repeat([1, -1], 3), atol=4e-4)


@pytest.mark.parametrize("names", [None, list("pqrstuv")])
def test_columns_rate_and_units_are_remembered(names):
    values = np.c_[STILL.accel, STILL.t, np.degrees(STILL.gyro)]
    first = read(values, names, columns="ax,ay,az,_,gx,gy,gz", rate=50, gyro_unit="deg/s")
    again = read(values, names, [first.format])
    np.testing.assert_allclose(np.c_[again.imu.t, again.imu.samples], np.c_[STILL.t, STILL.samples])
    with pytest.raises(UndriftError, match="--columns"):
        read(np.c_[values, STILL.t], names and [*names, "w"], [first.format])


def test_a_gyro_alone_but_not_beside_an_accelerometer_of_another_name():
    names = ["t", "gx [rad/s]", "gy [rad/s]", "gz [rad/s]"]
    log = read(np.c_[STILL.t, STILL.gyro, 20 + STILL.t], [*names, "temp"]).imu
    assert not log.has_accel
    assert np.array_equal(log.gyro, STILL.gyro)
    found = cure(np.c_[STILL.t, STILL.samples], [*names, "p", "q", "r"])
    assert found == {"columns": "t,gx,gy,gz,ax,ay,az"}


def arrivals(true, sizes, jitter, within):
    ends = np.cumsum(sizes)
    ends = np.append(ends[ends < len(true)], len(true))
    burst = np.searchsorted(ends, np.arange(len(true)), "right")
    late = np.maximum.accumulate(true[ends - 1] + RNG.exponential(jitter, len(ends)))
    return np.round((late[burst] + within * (np.arange(len(true)) - ends[burst])) * 1e9).astype(int)


TRUE = np.arange(6000) * 0.005 * (1 + 1e-4)


@pytest.mark.parametrize(
    "stamps",
    [
        arrivals(TRUE, [4] * 6000, 0, 5e-5),
        arrivals(TRUE, [2] * 6000, 1e-3, 5e-5),
        arrivals(TRUE, [32] * 6000, 5e-3, 0),
        arrivals(TRUE, RNG.integers(3, 12, 6000), 8e-3, 2e-5),
        (TRUE + 0.3).astype(int) * 10**9,
    ],
    ids=["fours", "pairs", "one stamp each", "uneven and late", "whole seconds"],
)
def test_stamps_in_bursts_are_spread_evenly(stamps):
    t = spread_bursts(stamps, near(np.zeros((6000, 3)), 1)) / 1e9
    np.testing.assert_allclose(np.diff(t), 0.005, rtol=0.05)
    assert np.ptp(t - TRUE) < 0.006


def test_lost_bursts_stay_a_gap_and_real_spells_and_repeated_rows_stay_as_they_are():
    values, kept = near(np.zeros((6000, 3)), 1), np.r_[:2000, 2040:6000]
    t = spread_bursts(arrivals(TRUE, [4] * 6000, 5e-4, 5e-5)[kept], values[kept]) / 1e9
    assert np.ptp(t - TRUE[kept]) < 0.002
    spells = np.round((TRUE + 5 * (np.arange(6000) // 100)) * 1e9).astype(int)
    assert spread_bursts(spells, values) is None
    assert spread_bursts(spells[:100].repeat(2), values[:100].repeat(2, axis=0)) is None
