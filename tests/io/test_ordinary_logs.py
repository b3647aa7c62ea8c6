"""Clocks, headers, sentences and aids as ordinary devices and people write them."""

from dataclasses import replace
from functools import reduce
from io import BytesIO
from operator import xor

import numpy as np
import polars as pl
import pytest

import undrift
from undrift import ReadOptions, read_recording
from undrift.core.errors import MissingOption
from undrift.io.aids.named import read_wheel_speed
from undrift.io.aids.vision import read_tracks
from undrift.io.live.stream import Stream
from undrift.io.output import log_table, write_log

from makers import noisy, still, tumbling

MOVING = tumbling(20, 50)
LOG = noisy(MOVING.imu)
T, W, A, K = LOG.t, LOG.gyro, LOG.accel, np.arange(len(LOG.t))
RNG = np.random.default_rng(0)
FIELD = RNG.normal([20, 5, -40], 0.3, A.shape)
AT_50 = ReadOptions(rate=50)


def table(header, *columns, mark=",", end="\n"):
    rows = (mark.join(f"{x:.15g}" for x in row) for row in np.column_stack(columns))
    return end.join([header, *rows, ""])


@pytest.fixture
def read(tmp_path):
    def read(text, options=None):
        (tmp_path / "log.txt").write_bytes(text.encode())
        return read_recording(tmp_path / "log.txt", options)

    return read


def cure(read, text):
    with pytest.raises(MissingOption) as refusal:
        read(text)
    return refusal.value.cure


def assert_same(log, rows=slice(None)):
    np.testing.assert_allclose(np.c_[log.t, log.samples], np.c_[T, W, A][rows], atol=1e-5)


@pytest.mark.parametrize("mark", ",; \t")
def test_two_carriage_returns(read, mark):
    header = "t,gx,gy,gz,ax,ay,az".replace(",", mark)
    assert_same(read(table(header, T, W, A, mark=mark, end="\r\r\n")).imu)


@pytest.mark.parametrize(
    ("name", "scale"), [("ts_s", 1), ("GPST", 1), ("ts", 1e3), ("host_us", 1e6), ("ms", 1e3)]
)
def test_a_clock_by_any_usual_name(read, name, scale):
    assert_same(read(table(f"{name},gx,gy,gz,ax,ay,az", (T + 390_000) * scale, W, A)).imu)


@pytest.mark.parametrize(
    ("name", "counter"), [("Packet number", 4 * K), ("p", np.cumsum(1 + K % 2))]
)
def test_a_counter_is_no_clock(read, name, counter):
    text = table(f"{name},gx,gy,gz,ax,ay,az", counter, W, A)
    assert cure(read, text) == {"rate": None}
    assert_same(read(text, AT_50).imu)


@pytest.mark.parametrize(
    "temp",
    [27.8 + 0 * T, 27.8 + RNG.normal(0, 0.05, len(T)), np.round(27.8 + T / 100, 1)],
    ids=["constant", "noisy", "warming"],
)
def test_t_may_be_the_temperature(read, temp):
    text = table("f,gx,gy,gz,ax,ay,az,t", 2300 + 20 * K, W, A, temp)
    log = read(text, ReadOptions(**cure(read, text))).imu
    assert_same(log)
    np.testing.assert_allclose(log.temp, temp)


@pytest.mark.parametrize("t", [T // 1 + 20, np.floor(T * 10 + 1e-6) / 10 + 20])
def test_a_coarse_clock_named_t_is_no_temperature(read, t):
    log = read(table("t,gx,gy,gz,ax,ay,az", t, W, A), ReadOptions(time_unit="s")).imu
    assert log.temp is None
    assert log.step == pytest.approx(0.02, rel=0.01)


@pytest.mark.parametrize(
    "header",
    [
        "Time (s),Acceleration,,,Gyroscope,,,Magnetometer,,\n,X,Y,Z,X,Y,Z,X,Y,Z",
        ",,Accel (m/s2),,,Gyro (rad/s),,,Mag (uT),\ntime,x,y,z,x,y,z,x,y,z",
        "time,acc,acc,acc,gyro,gyro,gyro,mag,mag,mag\n,x,y,z,x,y,z,x,y,z",
        "t,acc,,,gyro,,,mag,,\n,x,y,z,x,y,z,x,y,z\ns,m/s2,m/s2,m/s2,rad/s,rad/s,rad/s,uT,uT,uT",
    ],
)
def test_sensors_named_above_their_axes(read, header):
    log = read(table(header, T, A, W, FIELD)).imu
    assert_same(log)
    np.testing.assert_allclose(log.mag, FIELD)


def sentences(tag, *columns):
    bodies = (f"{tag}," + ",".join(f"{x:+010.6f}" for x in row) for row in np.column_stack(columns))
    return [f"${body}*{reduce(xor, body.encode()):02X}\r\n" for body in bodies]


def test_sentences_with_checksums(read):
    lines = sentences("VNYMR", 0 * A, FIELD / 100, A, W)
    streamed = Stream(BytesIO("".join(lines).encode()), AT_50, (), None)
    np.testing.assert_allclose(np.vstack([x.samples for x in streamed]), LOG.samples, atol=1e-6)
    assert_same(read("".join(f"{t + 17e8:.2f}, {x}" for t, x in zip(T, lines, strict=True))).imu)

    lines[100] = lines[100].replace("+", "-", 1)
    log = read("".join(["00.3*5A\r\n$VNWRG,07,50*58\r\n", *lines]), AT_50).imu
    assert_same(log, K != 100)
    np.testing.assert_allclose(log.mag, FIELD[K != 100], atol=1e-4)
    unknown = "".join(sentences("PIMU", T, A, W))
    assert_same(read(unknown, ReadOptions(**cure(read, unknown))).imu)


def triad(name, values, axes="xyz"):
    return f"{name}: \n" + "".join(f"  {a}: {x:.6f}\n" for a, x in zip(axes, values, strict=True))


@pytest.mark.parametrize("ros", [0, 1, 2], ids=["triads alone", "rostopic", "ros2"])
def test_a_topics_echo(read, ros):
    def message(k):
        sec, ns = 1_700_000_000 + k // 50, k % 50 * 20_000_000
        head = [
            "",
            f"header: \n  seq: {k}\n  stamp: \n    secs: {sec}\n    nsecs: {ns:9}\n",
            f"header:\n  stamp:\n    sec: {sec}\n    nanosec: {ns}\n  frame_id: imu_link\n",
        ][ros]
        parts = {"angular_velocity": triad("angular_velocity", W[k])}
        parts["linear_acceleration"] = triad("linear_acceleration", A[k])
        if not ros:
            return "".join(parts.values()) + "---\n"
        parts = {"orientation": triad("orientation", [0, 0, 0, 1], "xyzw")} | parts
        zeros = "\n- 0.0" * 9 if ros == 2 else f" {[0.0] * 9}"
        return (
            head + "".join(f"{x}{name}_covariance:{zeros}\n" for name, x in parts.items()) + "---\n"
        )

    assert_same(read("".join(map(message, K)), None if ros else AT_50).imu)


def gnss_logger(calibrated, uptime):
    def header(tag, unit, extra=""):
        names = [f"{x}{axis}{unit}" for x in filter(None, (tag, extra)) for axis in "XYZ"]
        return f"# {tag},utcTimeMillis,elapsedRealtimeNanos,{','.join(names)}\n"

    text = header("UncalAccel", "Mps2", "Bias") + header("UncalGyro", "RadPerSec", "Drift")
    text += header("UncalMag", "MicroT", "Bias") + header("Mag", "MicroT")
    text += (
        "# Fix,Provider,LatitudeDegrees,LongitudeDegrees,AltitudeMeters,SpeedMps,AccuracyMeters,"
    )
    text += f"BearingDegrees,UnixTimeMillis,SpeedAccuracyMps{',elapsedRealtimeNanos' * uptime}\n"
    iron = np.array([60.0, -35.0, 10.0])
    for k in K:
        utc, ns = 1_700_000_000_000 + 20 * k, 9 * 10**12 + 20_000_000 * k
        rows = {"UncalAccel": [*A[k], 0, 0, 0], "UncalGyro": [*W[k], 0, 0, 0]}
        rows["UncalMag"] = [*FIELD[k] + iron, *iron * (not calibrated)]
        for tag, row in (rows | ({"Mag": FIELD[k]} if calibrated else {})).items():
            text += f"{tag},{utc},{ns},{','.join(f'{x:.7f}' for x in row)}\n"
        for provider, lat in {"GPS": 48.1, "NLP": 48.2}.items() if k % 50 == 0 else ():
            text += f"Fix,{provider},{lat},11.6,520.0,2.0,3.0,90.0,{utc},0.1{f',{ns}' * uptime}\n"
    return text


@pytest.mark.parametrize("recent", [False, True])
def test_gnssloggers_magnetometer_and_fixes(read, tmp_path, recent):
    found = read(gnss_logger(recent, recent))
    np.testing.assert_allclose(found.imu.mag, FIELD, atol=1e-6)
    (tmp_path / "recording.toml").write_text('imu = "log.txt"\ngnss = "log.txt"')
    for fixes in (found.gnss, read_recording(tmp_path).gnss):
        np.testing.assert_allclose(
            fixes.t + (fixes.epoch_ns - found.imu.epoch_ns) / 1e9, T[::50], atol=1e-6
        )
        np.testing.assert_allclose(np.degrees(fixes.position[:, 0]), 48.1)
        np.testing.assert_allclose(fixes.velocity[0], [2, 0, 0], atol=1e-9)


@pytest.mark.parametrize("per_degree", [1, 16.4])
def test_blackbox_decodes_raw_units(read, per_degree):
    names = [f"{sensor}[{k}]" for sensor in ("gyroADC", "accSmooth") for k in range(3)]
    header = ", ".join(["loopIteration", "time (us)", *names])
    counts = np.round(np.c_[np.degrees(W) * per_degree, A / 9.80665 * 2048])
    found = read(table(header, K, T * 1e6, counts))
    assert found.format.units.gyro_counts == per_degree
    np.testing.assert_allclose(found.imu.samples, LOG.samples, atol=0.01)


def with_reference(folder, header, *columns):
    write_log(folder / "imu.csv", MOVING.imu)
    (folder / "truth.csv").write_text(table(header, T, *columns))
    (folder / "recording.toml").write_text('imu = "imu.csv"\nreference = "truth.csv"')
    return read_recording(folder)


@pytest.mark.parametrize(("header", "size"), [("t,x,y,z", 1), ("t,x [mm],y [mm]", 1e3)])
def test_a_reference_of_positions_scores_those(tmp_path, header, size):
    truth = MOVING.reference
    found = with_reference(tmp_path, header, size * truth.position[:, : header.count(",")])
    shifted = replace(truth, position=truth.position + np.array([3, 0, 4]))
    error = undrift.trajectory_error(shifted, found.partial_reference, "none")
    assert (error.ate_m, error.ate_deg) == (pytest.approx(5 if "z" in header else 3), None)
    assert undrift.inspect(found).poses == len(T)


def test_a_reference_of_attitudes_scores_those(cli, calibration, runs, tmp_path):
    run = runs[0]
    write_log(tmp_path / "imu.csv", run.imu)
    (tmp_path / "q.csv").write_text(table("t,qw,qx,qy,qz", run.reference.t, run.reference.q_wb))
    (tmp_path / "recording.toml").write_text('imu = "imu.csv"\nreference = "q.csv"')
    whole, part = undrift.evaluate(calibration, [run, read_recording(tmp_path)]).recordings
    ours, theirs = part.stages["rest"], whole.stages["rest"]
    assert ours.attitude_rmse_deg == pytest.approx(theirs.attitude_rmse_deg, rel=1e-3)
    assert part.attitude.inclination_rmse_deg == pytest.approx(
        whole.attitude.inclination_rmse_deg, rel=1e-3
    )
    assert ours.position_1s_m is None
    score = next(x for x in cli("navigate", tmp_path)[0].splitlines() if x.startswith("ATE"))
    assert score.endswith("°.") and " m " not in score


def test_tracks_in_parquet(tmp_path):
    columns = {
        "t [s]": T[:10].repeat(3),
        "id": np.tile([1, 2, 3], 10),
        "x": W[:30, 0],
        "y": A[:30, 0] / 10,
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "tracks.parquet")
    tracks, _ = read_tracks(tmp_path / "tracks.parquet")
    np.testing.assert_allclose(tracks.xy, np.c_[columns["x"], columns["y"]])


@pytest.mark.parametrize(("value", "start"), [(0, 200), (0, 0), (85, 200), (0, 580)])
def test_a_thermometer_that_drops_out_is_not_fitted(read, value, start):
    log = still(600, 10, temp=lambda t: 10 + t / 15)
    log = noisy(
        log.with_samples(log.samples + np.outer(log.temp - 25, [2e-4, 0, 0, 0, 0, 0])), 0, 3e-4
    )
    faulty = replace(log, temp=np.where((log.t >= start) & (log.t < start + 20), value, log.temp))
    thermal = undrift.fit([read(log_table(faulty).write_csv())], network=False).model.thermal
    assert (thermal.low, thermal.high) == pytest.approx((10, 50), abs=1.5)
    assert thermal.coefficients[0, 0] == pytest.approx(2e-4, rel=0.02)


def test_a_temperature_that_passes_through_zero_is_kept(read):
    log = noisy(still(20, temp=lambda t: np.round(t - 10)))
    np.testing.assert_array_equal(read(log_table(log).write_csv()).imu.temp, log.temp)


def test_negatives_in_a_form_that_is_not_understood_are_never_just_dropped(read, tmp_path):
    def bracketed(x):
        return f"({-x:.3f})" if x < 0 else f"{x:.3f}"

    rows = (f"{t},{bracketed(t - 5)}\n" for t in T)
    (tmp_path / "wheels.csv").write_text("t [s],speed\n" + "".join(rows))
    with pytest.raises(undrift.UndriftError, match="other than plain numbers"):
        read_wheel_speed(tmp_path / "wheels.csv", None)
    header, *lines = table("t,gx,gy,gz,ax,ay,az,mx,my", T, W, A, FIELD[:, :2]).splitlines()
    rows = (f"{line},{bracketed(15 - t)}" for line, t in zip(lines, T, strict=True))
    found = read("\n".join([header + ",mz", *rows]))
    assert found.imu.mag is None
    assert "the magnetometer is ignored" in found.notes[-1]
