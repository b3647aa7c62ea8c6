import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import undrift
from undrift.io.output import write_tum
from undrift.io.settings.quantities import to_si
from undrift.noise.allan import allan_deviation
from undrift.simulate.datasheet import draw_sensor, sources

from makers import still, tumbling

G = 9.80665


def errors(seed=0, **fields):
    """Measured less true samples, and the truth."""
    run = undrift.simulate_scenario(undrift.Scenario(**fields), seed)
    return run.recording.imu.samples - run.truth.log.samples, run.truth.log


def markov(tau, sigma=2e-3, T=0.5):
    return (
        2
        * sigma**2
        * T
        / tau
        * (1 - T / (2 * tau) * (3 - 4 * np.exp(-tau / T) + np.exp(-2 * tau / T)))
    )


@pytest.mark.parametrize(
    ("gyro", "variance"),
    [
        ({"white_noise": 1e-3}, lambda tau: 1e-6 / tau),
        ({"bias_instability": 1e-3}, lambda tau: (0.664e-3) ** 2 + 0 * tau),
        ({"random_walk": 1e-3}, lambda tau: 1e-6 * tau / 3),
        ({"markov": 2e-3, "markov_time": 0.5}, markov),
        ({"ramp": (1e-5,) * 3}, lambda tau: (1e-5 * tau) ** 2 / 2),
        (
            {"white_noise": 1e-5, "resolution": 0.01, "carry": True, "bias": (0.01234,) * 3},
            lambda tau: 3 * (1e-4**2 / 12) / tau**2 + 1e-10 / tau,
        ),
    ],
    ids=["white", "flicker", "walk", "markov", "ramp", "quantisation"],
)
def test_each_noise_has_its_analytic_allan_curve(gyro, variance):
    factors = np.array([1000, 2000] if "carry" in gyro else [10, 50, 200, 1000])
    x, _ = errors(duration=8000, gyro=gyro)
    found = np.mean([allan_deviation(axis, factors) ** 2 for axis in x.T[:3]], axis=0)
    np.testing.assert_allclose(np.sqrt(found), np.sqrt(variance(factors / 100)), rtol=0.05)


def test_the_true_calibration_undoes_what_repeats():
    linear = {
        "bias": 0.1,
        "scale": 0.01,
        "non_orthogonality": 0.01,
        "mounting": 0.01,
        "thermal_bias": 1e-3,
    }
    for temperature in [(), ((0, 0), (60, 50))]:
        scenario = undrift.Scenario(
            motion={"kind": "tumble"},
            temperature=temperature,
            gyro=linear | {"g_sensitivity": 1e-3, "thermal_lag": 20},
            accel=linear | {"thermal_lag": 5},
        )
        run = undrift.simulate_scenario(scenario)
        assert np.abs(run.recording.imu.samples - run.truth.log.samples).max() > 0.1
        corrected = undrift.apply(run.calibration, run.recording, ["classical"]).log
        np.testing.assert_allclose(corrected.samples, run.truth.log.samples, atol=1e-12)


@pytest.mark.parametrize(
    ("accel", "expected"),
    [
        ({"nonlinearity": (0.01,) * 3, "range": 20}, lambda f, T: 0.01 * 20 * (f / 20) ** 3),
        ({"asymmetry": (0.01,) * 3}, lambda f, T: 0.01 * np.abs(f)),
        ({"thermal_scale": (1e-3,) * 3}, lambda f, T: 1e-3 * (T - 25) * f),
        ({"thermal_bias": (0.01,) * 3}, lambda f, T: 0.01 * (T - 25) + 0 * f),
        ({"hysteresis": (0.02,) * 3}, lambda f, T: -0.02 * np.expm1(-T / 2) + 0 * f),
        ({"range": 5}, lambda f, T: np.clip(f, -5, 5) - f),
        ({"resolution": 0.1}, lambda f, T: np.round(f, 1) - f),
    ],
)
def test_errors_that_follow_the_signal(accel, expected):
    x, truth = errors(motion={"kind": "tumble"}, temperature=((0, 0), (60, 50)), accel=accel)
    np.testing.assert_allclose(x[:, 3:], expected(truth.accel, truth.temp[:, None]), atol=1e-12)
    assert not x[:, :3].any()


def test_thermal_lag_trails_a_ramp():
    gyro = {"thermal_bias": (1e-3,) * 3, "thermal_lag": 10}
    x, truth = errors(duration=200, temperature=((0, 25), (200, 65)), gyro=gyro)
    assert x[-1, 0] == pytest.approx(1e-3 * (truth.temp[-1] - 25 - 0.2 * 10), rel=1e-3)


def test_vibration_is_rectified():
    x, truth = errors(vibration=2, gyro={"rectification": (1e-4,) * 3})
    np.testing.assert_allclose(truth.accel.std(axis=0), 2, rtol=0.02)
    assert x[:, 0].mean() == pytest.approx(1e-4 * 3 * 2**2, rel=0.1)


def test_the_low_pass_delays():
    x, truth = errors(motion={"kind": "tumble"}, rate=200, gyro={"bandwidth": 10})
    slope = np.gradient(truth.gyro[:, 0], truth.t)
    assert -(x[:, 0] @ slope) / (slope @ slope) == pytest.approx(0.225 / 10, rel=0.03)


def test_jitter_and_dropped_samples():
    scenario = undrift.Scenario(duration=200, clock={"jitter": 5e-4, "dropped": 0.05})
    t = undrift.simulate_scenario(scenario).recording.imu.t
    assert len(t) == pytest.approx(19_000, abs=120)
    assert np.std(t - np.round(t, 2)) == pytest.approx(5e-4, rel=0.03)


def test_the_seed_draws_a_power_up_and_the_unit_a_sensor():
    gyro = {"bias": 0.1, "turn_on": 1e-3}
    biases = np.array([errors(seed, duration=0.1, gyro=gyro)[0][0, :3] for seed in range(100)])
    assert biases.std(axis=0).mean() == pytest.approx(1e-3, rel=0.15)
    assert np.array_equal(errors(5, duration=0.1, gyro=gyro)[0][0, :3], biases[5])
    assert np.abs(errors(5, duration=0.1, gyro=gyro, unit=1)[0][0, :3] - biases[5]).max() > 0.01


def test_each_source_can_be_on_alone():
    scenario = undrift.load_scenario("consumer")
    whole, alone = (
        draw_sensor(scenario, np.random.default_rng(0), only) for only in (None, ["accel.bias"])
    )
    assert {"accel.bias", "gyro.hysteresis"} < set(sources(scenario))
    assert np.array_equal(alone.model.accel_bias, whole.model.accel_bias)
    log = still(temp=lambda t: t)
    np.testing.assert_allclose(
        alone.measure(log, np.random.default_rng(0))[0].samples
        - log.samples
        - np.r_[0, 0, 0, whole.model.accel_bias],
        0,
        atol=1e-12,
    )


def test_a_rate_table_with_its_lever_arm_and_encoder():
    steps = [{"up": "x"}, {"rest": 2}, {"turn": -4 * np.pi, "rate": np.radians(60)}, {"rest": 2}]
    run = undrift.simulate_scenario(
        undrift.Scenario(motion={"kind": "table", "steps": steps, "lever_arm": 0.05})
    )
    middle = run.recording.imu.between(10, 12)
    np.testing.assert_allclose(middle.gyro - [-np.radians(60), 0, 0], 0, atol=1e-9)
    np.testing.assert_allclose(np.linalg.norm(middle.accel[:, 1:], axis=1), 0.0548, atol=1e-4)
    assert run.truth.encoder[[400, -1]] == pytest.approx([0, -4 * np.pi])


def test_six_faces_are_six_and_the_earth_turns():
    run = undrift.simulate_scenario(undrift.load_scenario("six-faces", "perfect"))
    rests = run.recording.imu.samples[300::900]
    assert {tuple(np.round(f / G)) for f in rests[:, 3:]} == {
        tuple(u) for u in np.r_[np.eye(3), -np.eye(3)]
    }
    np.testing.assert_allclose(np.linalg.norm(rests[:, 3:], axis=1), 9.8062, atol=1e-4)
    np.testing.assert_allclose(np.degrees(rests[0, :3]) * 3600, [0, 10.636, 10.636], atol=1e-3)


def test_a_replay_gives_the_readings_of_the_original(tmp_path):
    original = tumbling(30)
    write_tum(tmp_path / "path.tum", original.reference)
    (tmp_path / "s.toml").write_text(
        '[motion]\nkind = "replay"\nreference = "path.tum"\nsmoothing = "50 ms"'
    )
    log = undrift.simulate_scenario(undrift.load_scenario(tmp_path / "s.toml")).recording.imu
    residual = log.samples - original.imu.samples[: len(log.t)]
    assert len(log.t) > 2990
    assert np.abs(residual).mean() < 1e-3


def test_a_calibration_can_be_simulated(calibration):
    scenario = undrift.Scenario(temperature=((0, 20), (60, 30)))
    run = undrift.simulate_scenario(scenario, like=calibration)
    np.testing.assert_allclose(
        calibration.model.correct(run.recording.imu).accel, run.truth.log.accel, atol=1e-12
    )


@pytest.mark.parametrize(
    ("text", "si", "value"),
    [
        ("0.66 °/√h", "rad/s/sqrt(Hz)", 1.92e-4),
        ("0.11 m/s/sqrt(h)", "m/s2/sqrt(Hz)", 1.833e-3),
        ("150 µg/√Hz", "m/s2/sqrt(Hz)", 1.471e-3),
        ("7 mdps/sqrt(Hz)", "rad/s/sqrt(Hz)", 1.2217e-4),
        ("0.1 deg/s/g^2", "rad/s/(m/s2)2", 1.815e-5),
        ("200 ppm/°C", "1/C", 2e-4),
        ("1e-2 M/S²", "m/s2", 0.01),
    ],
)
def test_datasheet_units(text, si, value):
    assert to_si(text, si) == pytest.approx(value, rel=1e-3)


@given(st.text("0123456789.e-/()^ sqrtmgdehHz%°√", max_size=20))
def test_any_quantity_is_a_number_or_a_refusal(text):
    try:
        assert isinstance(to_si(text, "rad/s"), float)
    except ValueError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[gyro]\nwhite_nosie = "1 deg/sqrt(h)"', "gyro.white_nosie: unknown key"),
        ('[gyro]\nbias = "1 mg"', "gyro.bias: 'mg' is the wrong kind of unit"),
        ('[gyro]\nbias = "1 Hz"', "gyro.bias: 'Hz' is the wrong kind of unit"),
        ('[accel]\nbias = "1 furlong"', "accel.bias: 'furlong' is not a known unit"),
        ("[accel]\nbias = 0.1", "accel.bias: must be a number and its unit"),
        ('[accel]\nscale = "80 %"', "scale is too large"),
        ('[accel]\nwhite_noise = "1000 g/sqrt(Hz)"', "accel.white_noise"),
        ('duration = "1000 h"', "duration and rate.*limits"),
        ('rate = "1e12 Hz"', "rate"),
        ("", "empty"),
        ('sensor = "cheap"', "'cheap' is not one of consumer"),
        ('[motion]\nkind = "boat"', "motion.*boat"),
        ('[motion]\nkind = "circle"\nradios = "1 m"', "radios: unknown key"),
    ],
)
def test_a_bad_scenario_is_refused_by_name(cli, tmp_path, content, cause):
    (tmp_path / "s.toml").write_text(content)
    assert re.search(cause, cli("simulate", tmp_path / "s.toml", "-o", tmp_path / "out")[2])
    assert not (tmp_path / "out").exists()


def test_the_scenario_in_the_guide_runs(tmp_path):
    guide = (Path(__file__).parents[2] / "docs" / "simulation.md").read_text(encoding="utf-8")
    (tmp_path / "s.toml").write_text(re.search(r"```toml\n(.*?)```", guide, re.S)[1])
    run = undrift.simulate_scenario(undrift.load_scenario(tmp_path / "s.toml"))
    assert run.calibration.model.gyro_bias == pytest.approx(np.radians([0.1, 0, 0]))
    assert len(run.recording.imu.t) == pytest.approx(0.99 * 600 * 200, rel=0.002)
