"""Each export is read as its consumer reads it, and applied with that consumer's formula."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

import undrift
from undrift import UndriftError
from undrift.core.model.sensor import Noise
from undrift.core.units import LogFormat, Units
from undrift.io.output import write_log

from makers import still, tumbling

NOISE = Noise(
    density=[1e-4, 2e-4, 1e-4, 1e-3, 1e-3, 2e-3],
    instability=np.ones(6),
    walk=np.repeat([1e-5, 1e-4], 3),
)
WORST = [2e-4, 2e-3, 1e-5, 1e-4]


@pytest.fixture
def exported(calibration, tmp_path):
    def run(to, given=calibration, **options):
        given = given.but(model=given.model.but(noise=NOISE), rate_hz=200)
        notes = undrift.write_export(given, to, tmp_path / "out", **options)
        return (tmp_path / "out").read_text(), " ".join(notes)

    return run


def opencv(text):
    assert text.startswith("%YAML:1.0\n")
    return yaml.safe_load(text.split("\n", 1)[1])


def test_kalibr_gets_floats_and_the_walk_never_the_instability(exported):
    keys = yaml.safe_load(exported("kalibr")[0])
    terms = [
        keys[f"{t}_{n}"]
        for n in ("noise_density", "random_walk")
        for t in ("gyroscope", "accelerometer")
    ]
    assert (terms, keys["update_rate"], keys["rostopic"]) == (WORST, 200, "/imu0")
    assert yaml.safe_load(exported("kalibr", inflate=10)[0])["gyroscope_random_walk"] == 1e-4


def test_orbslam3(exported):
    keys = opencv(exported("orbslam3")[0])
    assert [keys[f"IMU.{n}"] for n in ("NoiseGyro", "NoiseAcc", "GyroWalk", "AccWalk")] == WORST
    assert isinstance(keys["IMU.Frequency"], float)


def test_vins_spreads_as_the_continuous_model_does(exported):
    keys, dt = opencv(exported("vins")[0]), 1 / 200
    # Over a second, each step adds two independent half steps of noise, and one of bias.
    spreads = [np.sqrt(200 * 2 * (dt / 2 * keys[f"{t}_n"]) ** 2) for t in ("gyr", "acc")]
    spreads += [np.sqrt(200 * (dt * keys[f"{t}_w"]) ** 2) for t in ("gyr", "acc")]
    np.testing.assert_allclose(spreads, WORST)


def test_openvins_reproduces_the_matrices(exported, calibration):
    text, notes = exported("openvins")
    keys = {key: np.array(value) for key, value in opencv(text)["imu0"].items()}
    model, log = calibration.model.but(thermal=None), tumbling(5).imu
    Da, Dw = (np.tril(np.linalg.inv(keys[name])) for name in ("Ta", "Tw"))
    a = keys["R_IMUtoACC"].T @ Da @ (log.accel - model.accel_bias).T
    w = keys["R_IMUtoGYRO"].T @ Dw @ ((log.gyro - model.gyro_bias).T - keys["Tg"] @ a)
    np.testing.assert_allclose(np.vstack([w, a]).T, model.correct(log).samples, atol=1e-8)
    for name in ("R_IMUtoACC", "R_IMUtoGYRO"):
        np.testing.assert_allclose(keys[name] @ keys[name].T, np.eye(3), atol=1e-8)
    assert "thermal bias" in notes
    assert "misalignment" not in notes


def settled_bias(model, temp):
    log = still(1, temp=lambda t: temp + 0 * t)
    return model.distort(log.with_samples(0 * log.samples)).samples[0]


@pytest.mark.parametrize("temp", [-30, 12, 25, 38, 90])
def test_px4_reproduces_the_thermal_bias(exported, calibration, temp):
    text, notes = exported("px4", instance=1, gyro_id=2490378)
    rows = [line.split("\t") for line in text.splitlines() if line[0] != "#"]
    p = {name: (int if kind == "6" else np.float32)(value) for _, _, name, value, kind in rows}
    assert (p["TC_G_ENABLE"], p["TC_A_ENABLE"], p["TC_G1_ID"]) == (1, 1, 2490378)
    offsets = []
    for name in ("TC_G1", "TC_A1"):
        d = np.clip(temp, p[f"{name}_TMIN"], p[f"{name}_TMAX"]) - p[f"{name}_TREF"]
        offsets += [sum(p[f"{name}_X{n}_{axis}"] * d**n for n in range(4)) for axis in range(3)]
    np.testing.assert_allclose(offsets, settled_bias(calibration.model, temp), atol=1e-6)
    assert "thermal lag" in notes
    assert "--accel-id" in notes


@pytest.mark.parametrize("temp", [-30, 12, 38])
def test_ardupilot_brings_the_bias_to_that_of_its_own_calibration(exported, calibration, temp):
    rows = (line.split(",") for line in exported("ardupilot")[0].splitlines())
    p = {name.removeprefix("INS_TCAL1_"): float(value) for name, value in rows}

    def cubic(temp):
        d = np.clip(temp, p["TMIN"], p["TMAX"]) - (p["TMIN"] + p["TMAX"]) / 2
        return np.array(
            [
                sum(p[f"{t}{n}_{a}"] * d**n / 1e6 for n in (1, 2, 3))
                for t in ("GYR", "ACC")
                for a in "XYZ"
            ]
        )

    corrected = settled_bias(calibration.model, temp) - cubic(temp) + cubic(20)
    np.testing.assert_allclose(corrected, settled_bias(calibration.model, 20), atol=1e-8)


def test_refusals(exported, calibration, tmp_path):
    with pytest.raises(UndriftError, match="holds no noise"):
        undrift.write_export(
            calibration.but(model=calibration.model.but(noise=None)), "vins", tmp_path / "a"
        )
    with pytest.raises(UndriftError, match="topic"):
        exported("kalibr", topic='a"\nb: 1')
    with pytest.raises(UndriftError, match="only thermal bias"):
        exported("px4", calibration.but(model=calibration.model.but(thermal=None)))
    turned = LogFormat(columns=(), units=Units(), processed="it was turned")
    with pytest.raises(UndriftError, match="it was turned"):
        exported("px4", calibration.but(sources=[calibration.sources[0].but(format=turned)]))
    assert not list(tmp_path.iterdir())


def test_a_datasheet_becomes_kalibr_which_becomes_vins(cli, tmp_path):
    sheet, kalibr, vins = (tmp_path / name for name in ("sheet.toml", "imu.yaml", "vins.yaml"))
    sheet.write_text(
        '[gyro]\nwhite_noise = "0.66 deg/sqrt(h)"\nbias_instability = "14.5 deg/h"\n'
        '[accel]\nwhite_noise = "0.11 m/s/sqrt(h)"\nrandom_walk = "0.003 m/s2/sqrt(s)"'
    )
    assert "--rate" in cli("export", sheet, "--to", "kalibr", "-o", kalibr)[2]
    assert not cli("export", sheet, "--to", "kalibr", "-o", kalibr, "--rate", 200)[2]
    noise, rate = undrift.load_noise(kalibr)
    np.testing.assert_allclose(
        [*noise.density[::3], noise.walk[3], rate], [1.92e-4, 1.83e-3, 3e-3, 200], rtol=2e-3
    )
    assert not cli("export", kalibr, "--to", "vins", "-o", vins)[2]
    assert opencv(vins.read_text())["gyr_n"] == pytest.approx(20 * 1.92e-4, rel=1e-3)


@pytest.mark.parametrize(
    "content", ["", "a: [", "- 1", "imu0: 3", "!!python/object/apply:exit [1]", "[" * 9000]
)
def test_a_bad_noise_file(tmp_path, content):
    (tmp_path / "imu.yaml").write_text(content)
    with pytest.raises(UndriftError, match=r"imu\.yaml"):
        undrift.load_noise(tmp_path / "imu.yaml")


@pytest.mark.parametrize("flags", [["-o", "a.parquet"], ["-o", "a.csv", "--format", "euroc"]])
def test_apply_writes_parquet_and_euroc(
    cli, released, calibration, runs, tmp_path, monkeypatch, flags
):
    monkeypatch.chdir(tmp_path)
    log = replace(runs[0].imu, epoch_ns=1403636579758555601)
    write_log(tmp_path / "raw.csv", log)
    assert not cli("apply", released, "raw.csv", *flags)[2]
    found = undrift.read_recording(flags[1])
    assert found.imu.epoch_ns == log.epoch_ns
    np.testing.assert_allclose(
        found.imu.samples, undrift.apply(calibration, log).log.samples, atol=1e-9
    )
    assert found.format.corrected or found.format.columns[:2] == (
        "timestamp [ns]",
        "w_RS_S_x [rad s^-1]",
    )
