"""Each export is read as its consumer reads it, and applied with that consumer's formula."""

from dataclasses import replace

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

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


@pytest.mark.parametrize("mounting_deg", [0, 5])
def test_openvins_reproduces_the_matrices_in_the_imus_own_axes(exported, calibration, mounting_deg):
    model, log = calibration.model.but(thermal=None), tumbling(5).imu
    model = model.but(accel_matrix=np.linalg.cholesky(model.accel_matrix @ model.accel_matrix.T))
    R = Rotation.from_rotvec(np.array([2, 1, 2]) / 3 * mounting_deg, degrees=True).as_matrix()
    names = "gyro_matrix", "accel_matrix", "g_sensitivity"
    mounted = calibration.model.but(**{name: getattr(model, name) @ R for name in names})
    text, notes = exported("openvins", calibration.but(model=mounted))
    keys = {key: np.array(value) for key, value in opencv(text)["imu0"].items()}
    Da, Dw = (np.tril(np.linalg.inv(keys[name])) for name in ("Ta", "Tw"))
    a = keys["R_IMUtoACC"].T @ Da @ (log.accel - model.accel_bias).T
    w = keys["R_IMUtoGYRO"].T @ Dw @ ((log.gyro - model.gyro_bias).T - keys["Tg"] @ a)
    np.testing.assert_allclose(np.vstack([w, a]).T, model.correct(log).samples, atol=1e-8)
    np.testing.assert_allclose(keys["R_IMUtoGYRO"] @ keys["R_IMUtoGYRO"].T, np.eye(3), atol=1e-8)
    assert "thermal bias" in notes
    assert "misalignment" not in notes


def test_refusals(exported, calibration, tmp_path):
    with pytest.raises(UndriftError, match="holds no noise"):
        undrift.write_export(
            calibration.but(model=calibration.model.but(noise=None)), "vins", tmp_path / "a"
        )
    with pytest.raises(UndriftError, match="topic"):
        exported("kalibr", topic='a"\nb: 1')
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


def test_allan_writes_kalibrs_yaml(cli, tmp_path):
    log = still(120, 50)
    white = np.random.default_rng(0).normal(size=log.samples.shape) * np.repeat([1e-4, 2e-3], 3)
    write_log(tmp_path / "a.csv", log.with_samples(log.samples + white * np.sqrt(50)))
    assert not cli("allan", tmp_path / "a.csv", "-o", tmp_path / "imu.yaml")[2]
    keys = yaml.safe_load((tmp_path / "imu.yaml").read_text())
    found = (
        keys["gyroscope_noise_density"],
        keys["accelerometer_noise_density"],
        keys["update_rate"],
    )
    np.testing.assert_allclose(found, [1e-4, 2e-3, 50], rtol=0.04)
    assert keys["gyroscope_random_walk"] > 0
