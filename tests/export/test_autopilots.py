"""Each file is applied with the formula of the autopilot's own source."""

from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from pymavlink.mavparm import MAVParmDict

import undrift
from undrift import ImuLog, ReadOptions, UndriftError
from undrift.core.model.calibration import Estimate
from undrift.core.model.sensor import Magnetometer, SensorModel, Thermal

from flight_logs import write_dataflash, write_ulog

RNG = np.random.default_rng(0)
SOFT_IRON = np.array([[1.1, 0.03, -0.05], [0.03, 0.9, 0.02], [-0.05, 0.02, 1.0]])
STEADY = SensorModel(
    gyro_bias=[0.01, -0.02, 0.03],
    accel_bias=[0.1, 0.2, -0.3],
    accel_matrix=np.diag([1.02, 0.97, 1.01]),
    magnetometer=Magnetometer(matrix=SOFT_IRON, bias=[5, -12, 20], strength=48),
)
CUBIC = RNG.normal(size=(6, 3)) * [1e-3, 1e-5, 1e-7]
MODELS = {
    "by hand": STEADY,
    "warm": STEADY.but(thermal=Thermal(low=5, high=50, reference=20, lags=[], coefficients=CUBIC)),
    "cold": STEADY.but(thermal=Thermal(low=-30, high=9, reference=0, lags=[], coefficients=CUBIC)),
}
N = 200
TRUTH = ImuLog(
    np.arange(N) / 50,
    RNG.normal(size=(N, 3)),
    RNG.normal(size=(N, 3)) + np.array([0, 0, 9.8]),
    np.linspace(-40, 70, N),
    mag=RNG.normal(size=(N, 3)) + np.array([20, 0, 44]),
)
ROLL_90_YAW_90 = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])


def readings(model):
    log = TRUTH.with_samples(model.distorted(TRUTH.t, TRUTH.samples, TRUTH.temp))
    return replace(log, mag=TRUTH.mag @ SOFT_IRON.T + model.magnetometer.bias)


def symmetric(d, o):
    return np.array([[d[0], o[0], o[1]], [o[0], d[1], o[2]], [o[1], o[2], d[2]]])


def run_px4(p, log, n=0, ids=(1, 2, 3)):
    def vector(name, what):
        return np.array([p[f"{name}_{axis}{what}"] for axis in "XYZ"])

    triads = []
    for tc, cal, device, x in (("G", "GYRO", ids[0], log.gyro), ("A", "ACC", ids[1], log.accel)):
        assert p[f"CAL_{cal}{n}_ID"] == device
        if p[f"TC_{tc}_ENABLE"] == 1 and p[f"TC_{tc}{n}_ID"] == device:
            name = f"TC_{tc}{n}"
            d = log.temp.clip(p[f"{name}_TMIN"], p[f"{name}_TMAX"]) - p[f"{name}_TREF"]
            for k in range(4):
                x = x - np.outer(d**k, [p[f"{name}_X{k}_{axis}"] for axis in range(3)])
        triads.append(x - vector(f"CAL_{cal}{n}", "OFF"))
    assert p["CAL_MAG0_ID"] == ids[2]
    scale = symmetric(vector("CAL_MAG0", "SCALE"), vector("CAL_MAG0", "ODIAG"))
    gauss = (log.mag / 100 - vector("CAL_MAG0", "OFF")) @ scale
    accel = triads[1] * vector(f"CAL_ACC{n}", "SCALE")
    return replace(log, gyro=triads[0], accel=accel, mag=100 * gauss)


def run_ardupilot(p, log, names=("INS_TCAL1", "INS_{}OFFS", "INS_ACCSCAL", "INS_{}1_CALTEMP")):
    tcal, offsets, scales, caltemp = names

    def vector(name):
        return np.array([p[f"{name}_{axis}"] for axis in "XYZ"])

    def cubic(triad, temp):
        d = np.clip(temp, p[f"{tcal}_TMIN"], p[f"{tcal}_TMAX"]) - 35
        return sum(np.outer(d**k, vector(f"{tcal}_{triad}{k}")) for k in (1, 2, 3)) / 1e6

    triads = []
    for triad, x in (("GYR", log.gyro), ("ACC", log.accel)):
        if p[f"{tcal}_ENABLE"] == 1:
            x = x - cubic(triad, log.temp) + cubic(triad, p[caltemp.format(triad)])
        triads.append(x - vector(offsets.format(triad)))
    R = ROLL_90_YAW_90 if p.get("AHRS_ORIENTATION") == 18 else np.eye(3)
    scale = p["COMPASS_SCALE"] * symmetric(vector("COMPASS_DIA"), vector("COMPASS_ODI"))
    milligauss = (10 * log.mag + vector("COMPASS_OFS")) @ scale
    accel = triads[1] * vector(scales)
    return replace(log, gyro=triads[0] @ R.T, accel=accel @ R.T, mag=milligauss / 10)


@pytest.fixture
def exported(calibration, tmp_path):
    def run(to, model, log_format=None, estimates=(), **options):
        sources = [calibration.sources[0].but(format=log_format)]
        given = calibration.but(model=model, sources=sources, estimates=estimates, network=None)
        run.notes = " ".join(undrift.write_export(given, to, tmp_path / "out", **options))
        lines = [x for x in (tmp_path / "out").read_text().splitlines() if x[0] != "#"]
        if to == "ardupilot":
            return {name: float(x) for name, x in (line.split(",") for line in lines)}
        rows = (line.split("\t") for line in lines)
        return {name: (int if kind == "6" else float)(x) for _, _, name, x, kind in rows}

    return run


def assert_same(found, expected):
    np.testing.assert_allclose(found.samples, expected.samples, atol=3e-6)
    np.testing.assert_allclose(found.mag, expected.mag, atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_px4_removes_each_error_once_whatever_it_held_before(exported, name):
    ids = {"instance": 1, "gyro_id": 1, "accel_id": 2, "mag_id": 3}
    other = MODELS["warm"].but(gyro_bias=[0.1, 0.1, 0.1])
    before = exported("px4", other, **ids) | exported("px4", other.but(thermal=None), **ids)
    loaded = before | {"TC_G1_ID": 1, "TC_A1_ID": 2} | exported("px4", MODELS[name], **ids)
    assert_same(run_px4(loaded, readings(MODELS[name]), 1), TRUTH)


@pytest.mark.parametrize("name", MODELS)
def test_ardupilot_removes_each_error_once_whatever_it_held_before(exported, name):
    before = exported("ardupilot", MODELS["warm"].but(gyro_bias=[0.1, 0.1, 0.1]))
    loaded = before | exported("ardupilot", MODELS[name])
    assert_same(run_ardupilot(loaded, readings(MODELS[name])), TRUTH)


@pytest.mark.parametrize(
    ("instance", "names"),
    [
        (1, ("INS_TCAL2", "INS_{}2OFFS", "INS_ACC2SCAL", "INS_{}2_CALTEMP")),
        (3, ("INS4_TCAL", "INS4_{}OFFS", "INS4_ACCSCAL", "INS4_{}_CALTEMP")),
    ],
)
def test_ardupilots_other_imus(exported, instance, names):
    p = exported("ardupilot", MODELS["warm"], instance=instance)
    assert_same(run_ardupilot(p, readings(MODELS["warm"]), names), TRUTH)


@pytest.mark.parametrize("to", ["px4", "ardupilot"])
def test_what_the_fit_did_not_find_is_left_to_the_autopilot(exported, to):
    estimates = [
        Estimate(group=group, axis=axis, unit="1", value=0, sigma=sigma)
        for group, sigma in {"gyro bias": 1, "accel bias": None, "accel scale": None}.items()
        for axis in "xyz"
    ]
    p = defaultdict(float, exported(to, MODELS["warm"], estimates=estimates))
    assert not [name for name in p if name.startswith(("CAL_ACC", "INS_ACC"))]
    assert p["TC_A0_X0_2"] == 0 != p["TC_A0_X1_2"] + p["INS_TCAL1_ACC1_Z"]


def test_a_dataflash_log_is_restored_by_the_parameters_of_each_moment(exported, tmp_path):
    turned = {"AHRS_ORIENTATION": 18}
    first = exported("ardupilot", MODELS["warm"]) | turned
    second = exported("ardupilot", STEADY.but(gyro_bias=[0, 0, 0.1])) | turned
    second["COMPASS_OFS_X"] = 300
    raw = readings(MODELS["cold"])
    early, late = run_ardupilot(first, raw), run_ardupilot(second, raw)
    after = (raw.t >= 2)[:, None]
    logged = raw.with_samples(np.where(after, late.samples, early.samples))
    logged = replace(logged, mag=np.where(after, late.mag, early.mag))
    write_dataflash(tmp_path / "a.bin", logged, first, [(2, second)])

    read = undrift.read_recording(tmp_path / "a.bin")
    assert_same(read.imu, early)
    restored, R = read.restored(), np.kron(np.eye(2), ROLL_90_YAW_90)
    assert_same(restored.imu, raw.with_samples(raw.samples @ R.T))
    again = undrift.read_recording(tmp_path / "a.bin", known=[restored.format])
    assert_same(again.restored().imu, restored.imu)

    # The model that a fit would find, in the vehicle's axes, goes back into the board's.
    own = MODELS["cold"]
    found = own.but(
        gyro_bias=ROLL_90_YAW_90 @ own.gyro_bias,
        accel_bias=ROLL_90_YAW_90 @ own.accel_bias,
        accel_matrix=ROLL_90_YAW_90 @ own.accel_matrix @ ROLL_90_YAW_90.T,
        thermal=own.thermal.but(coefficients=R @ CUBIC),
    )
    loaded = second | exported("ardupilot", found, restored.format)
    assert_same(run_ardupilot(loaded, raw), TRUTH.with_samples(TRUTH.samples @ R.T))


@pytest.mark.parametrize(("start", "then", "refused"), [(2, 1, False), (1, 0, True)])
def test_thermal_terms_that_a_log_does_not_list(exported, tmp_path, start, then, refused):
    """Learning ends by switching them on, and a log ends with it."""
    log, name = TRUTH.between(0, 2.01), "INS_TCAL1_ENABLE"
    write_dataflash(path := tmp_path / "a.bin", log, {name: start})
    tail = tmp_path / "tail.bin"
    write_dataflash(tail, TRUTH.between(0, 0.11), {name: then})
    message = tail.read_bytes()
    at = message.index(b"\xa3\x95\x01")
    path.write_bytes(path.read_bytes() + message[at : at + 31])
    log_format = undrift.read_recording(path).format
    if refused:
        with pytest.raises(UndriftError, match=name):
            exported("ardupilot", STEADY, log_format)
    else:
        assert exported("ardupilot", STEADY, log_format)["INS_GYROFFS_X"] == 0.01


def test_px4_gets_the_slots_and_ids_that_its_log_shows(exported, tmp_path):
    slots = {"CAL_GYRO2_ID": 11, "CAL_ACC2_ID": 11, "CAL_GYRO0_ID": 22, "CAL_MAG0_ID": 33}
    write_ulog(tmp_path / "a.ulg", raw := readings(STEADY), slots)
    read = undrift.read_recording(tmp_path / "a.ulg", ReadOptions(topic="sensor_gyro:0"))
    assert_same(read.imu, raw)
    p = defaultdict(int, exported("px4", STEADY, read.format))
    assert_same(run_px4(p, raw, 2, (11, 11, 33)), TRUTH)
    assert "CAL_GYRO0_ID" not in p


class Board:
    """With default parameters: it lists no thermal terms until they are enabled, and has its
    accelerometer's ID in memory alone."""

    def __init__(self, names):
        self.memory, self.saved = dict.fromkeys(names, 0.0) | {"INS_ACC_ID": 3408138.0}, {}

    def listed(self):
        hidden = not self.memory["INS_TCAL1_ENABLE"]
        listed = MAVParmDict()
        listed.update(
            (name, x)
            for name, x in self.memory.items()
            if not (hidden and "TCAL1" in name and "ENABLE" not in name)
        )
        return listed

    def param_set_send(self, name, value, parm_type):
        self.memory[name] = self.saved[name] = float(np.float32(value))
        self.last = name

    def recv_match(self, **_):
        return SimpleNamespace(param_id=self.last)


@pytest.mark.parametrize("checks", [[False], [True, True]], ids=["forceload", "load twice"])
def test_ardupilot_loaded_by_mavproxys_loader_as_the_notes_say(exported, tmp_path, checks):
    write_dataflash(tmp_path / "a.bin", readings(STEADY), {"INS_ACC_ID": 3408138})
    board = Board(
        exported("ardupilot", MODELS["warm"], undrift.read_recording(tmp_path / "a.bin").format)
    )
    assert all(x in exported.notes for x in ("param forceload", "load it again", "forcecal"))
    for check in checks:
        board.listed().load(tmp_path / "out", mav=board, check=check)
    assert_same(run_ardupilot(board.memory, readings(MODELS["warm"])), TRUTH)
    assert checks[0] or board.saved["INS_ACC_ID"] == 3408138


@pytest.mark.parametrize("own", [{"CAL_MAG1_ID": 33}, {}], ids=["calibrated", "new"])
@pytest.mark.parametrize("instance", [None, 2])
def test_px4_leaves_another_compasss_slot_alone(exported, tmp_path, own, instance):
    write_ulog(tmp_path / "a.ulg", readings(STEADY), {"CAL_MAG0_ID": 44} | own)
    read = undrift.read_recording(tmp_path / "a.ulg", ReadOptions(topic="sensor_gyro:0"))
    p = exported("px4", STEADY, read.format, instance=instance)
    assert p["CAL_MAG1_ID"] == 33
    assert not [name for name in p if name.startswith("CAL_MAG0")]
    assert p[f"CAL_ACC{instance or 0}_ID"] == 11


def test_px4s_dead_band_is_reported(exported):
    exported("px4", STEADY)
    assert "PX4 ignores" not in exported.notes
    exported("px4", STEADY.but(accel_matrix=np.diag([1.008, 0.997, 1.002])))
    assert "CAL_ACC0_?SCALE, by up to 0.078 m/s². PX4 ignores" in exported.notes
