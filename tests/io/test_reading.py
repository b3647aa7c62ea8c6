import gzip
import json
import shlex
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from undrift import ReadOptions, UndriftError, read_recording, read_table
from undrift.io.aids.reference import read_reference
from undrift.io.output import write_log, write_recording, write_tum
from undrift.io.tables.clock import read_dates
from undrift.io.tables.headers import parse_name
from undrift.preprocess.stamps import repair

import benches
from makers import noisy, still, tumbling

HEADER = "t [s],gx [rad/s],gy [rad/s],gz [rad/s],ax [m/s2],ay [m/s2],az [m/s2]"
BARE = "t,gx,gy,gz,ax,ay,az"
MOVING, STILL = noisy(tumbling(30, 50).imu), noisy(still(10))
TO_DEGREES_AND_G = np.r_[1, [180 / np.pi] * 3, [1 / 9.80665] * 3]


def text(header=HEADER, log=MOVING, scale=1):
    rows = np.column_stack([log.t, log.samples]) * scale
    return "\n".join([header, *(",".join(f"{x:.9f}" for x in row) for row in rows)]) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, known=(), **options):
        (tmp_path / "log.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return read_recording(tmp_path / "log.csv", ReadOptions.of(**options), known=known)

    return read


def assert_same(found, expected=MOVING):
    np.testing.assert_allclose(found.t, expected.t, atol=1e-8)
    np.testing.assert_allclose(found.samples, expected.samples, atol=1e-7)


SAVED = {
    "semicolons and decimal commas": lambda s: s.replace(",", ";").replace(".", ","),
    "tabs": lambda s: s.replace(",", "\t"),
    "padded with spaces": lambda s: s.replace(",", "   ").replace("\n", " \n  "),
    "windows": lambda s: "\ufeff" + s.replace("\n", "\r\n"),
    "classic mac": lambda s: s.replace("\n", "\r"),
    "upper case": str.upper,
    "title and empty rows": lambda s: "Bench run, day 2\n\n" + s.replace("\n", "\n,,,,,,\n\n"),
    "quoted": lambda s: "\n".join('"' + line.replace(",", '","') + '"' for line in s.splitlines()),
    "trailing separators": lambda s: s.replace("\n", ",\n"),
    "typographic minus": lambda s: s.replace("-", "\N{MINUS SIGN}"),
    "a row of units": lambda s: s.replace(HEADER, BARE + "\ns,rad/s,rad/s,rad/s,m/s²,m/s²,m/s²"),
    "columns reversed": lambda s: "\n".join(
        ",".join(line.split(",")[::-1]) for line in s.splitlines()
    ),
    "newest first": lambda s: "\n".join([HEADER, *s.splitlines()[:0:-1]]),
}


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them(read, how):
    assert_same(read(SAVED[how](text())).imu)


def test_newest_first_with_the_newest_row_twice(read):
    rows = text().splitlines()[:0:-1]
    assert_same(read("\n".join([HEADER, rows[0], *rows])).imu)


@pytest.mark.parametrize(
    ("header", "options"),
    [
        (
            "Time (s),Gyroscope X (°/s),Gyro Y (°/s),Gyro Z (°/s),Acc X (g),Acc Y (g),Acc Z (g)",
            {},
        ),
        ("t_s,gx_dps,gy_dps,gz_dps,ax_g,ay_g,az_g", {}),
        (BARE, {"gyro_unit": "deg/s", "accel_unit": "g"}),
        (BARE, {}),
        (HEADER, {"columns": BARE, "gyro_unit": "deg/s", "accel_unit": "g"}),
        ("", {"columns": "_,gx,gy,gz,ax,ay,az", "rate": 50}),
    ],
)
def test_degrees_and_g(read, header, options):
    assert_same(read(text(header, scale=TO_DEGREES_AND_G), **options).imu)


def test_counts(read):
    content = text(BARE, scale=TO_DEGREES_AND_G * np.r_[1, [16.4] * 3, [2048] * 3])
    units = {"gyro_unit": "counts", "accel_unit": "counts"}
    assert_same(read(content, **units, gyro_counts=16.4, accel_counts=2048).imu)
    with pytest.raises(UndriftError, match="--gyro-counts"):
        read(text(BARE, STILL, np.r_[1, [900] * 3, [200] * 3]), **units)


def test_remembered_units_serve_only_the_same_header(read):
    content = text(BARE, STILL, TO_DEGREES_AND_G)
    known = [read(content, gyro_unit="deg/s").format]
    assert_same(read(content, known).imu, STILL)
    with pytest.raises(UndriftError, match="--gyro-unit"):
        read(content.replace("t,", "time,", 1), known)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        (HEADER, {}, "no rows"),
        (text().encode("utf-16"), {}, "not UTF-8"),
        (text(""), {}, "no header.*--columns"),
        (text(HEADER.replace("gy ", "pitch ")), {}, "no column for gy among.*'pitch"),
        (text(BARE, STILL), {}, "gyro's unit is unknown.*--gyro-unit"),
        (text(HEADER.replace("rad/s", "rpm")), {}, "'rpm'.*--gyro-unit"),
        (text(), {"gyro_unit": "deg/s"}, "header says rad/s"),
        (text(), {"gyro_unit": "furlongs"}, "gyro_unit"),
        (text(scale=[1, 57.3, 57.3, 57.3, 1, 1, 1]), {}, r"turns [56]\d.* times as far as gravity"),
        (text(scale=[1, 1, 1, 1, 0.102, 0.102, 0.102]), {}, "usual norm is 0.1"),
        (text(HEADER, replace(STILL, accel=STILL.accel - [0, 0, 9.8])), {}, "gravity was removed"),
        (text(), {"columns": "_,gx,gy,gz,ax,ay,az", "rate": 100}, "wrong sample rate"),
        (text(), {"rate": 100}, "time column 50 Hz"),
        (text(), {"columns": "_,gx,gy,gz,ax,ay,az"}, "--rate"),
        (text(BARE, scale=[5e4, 1, 1, 1, 1, 1, 1]), {}, "could be ms.* or us.*--time-unit"),
        (text().replace(",-0.00", ",\N{EN DASH}0.00"), {}, "other than plain numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_refusals_name_the_cause(read, content, options, cause):
    with pytest.raises(UndriftError, match=cause):
        read(content, **options)


def test_damaged_rows_are_dropped_and_counted(read):
    lines = text().splitlines()
    lines[1] = "0,0,0,0,0,0,0"
    lines[10] = "0.18,NaN,0,0,0,0,9.8"
    lines[20] = "0.38,0,Infinity,0,0,0,9.8"
    lines[30] = "0.58,0,0,1e29,0,0,9.8"
    lines[40] = lines[40][:30]
    lines[50] += lines[50]
    lines[60] = "1e7" + lines[60][11:]
    recording = read("\n".join(lines))
    kept = np.delete(MOVING.samples, [0, 9, 19, 29, 39, 49, 59], axis=0)
    np.testing.assert_allclose(recording.imu.samples, kept, atol=1e-8)
    assert [note[-3:] for note in recording.notes] == [": 6", ": 1"]


@pytest.mark.parametrize("how", ["windows", "padded with spaces", "title and empty rows"])
def test_chunks_and_gzip_change_nothing(tmp_path, monkeypatch, how):
    monkeypatch.setattr("undrift.io.tables.text._CHUNK", 5000)
    packed = gzip.compress(SAVED[how](text()).encode())
    (tmp_path / "log.csv.gz").write_bytes(packed)
    assert_same(read_recording(tmp_path / "log.csv.gz").imu)
    (tmp_path / "log.csv.gz").write_bytes(packed[:-500])
    with pytest.raises(UndriftError, match="damaged gzip"):
        read_recording(tmp_path / "log.csv.gz")


def test_a_clock_that_wraps_is_continued():
    stamps = np.arange(1000) * 10**7
    rows, repaired, notes = repair(stamps % (6 * 10**9))
    assert np.array_equal(repaired, stamps[rows])
    assert len(rows) == 1000
    assert "wraps" in notes[0]


@given(
    st.lists(
        st.tuples(st.integers(0, 198), st.sampled_from(["swap", "repeat", "corrupt"])), max_size=5
    )
)
def test_repaired_stamps_increase_and_keep_their_rows(faults):
    stamps = np.arange(200) * 10**7
    for k, fault in dict(faults).items():
        changed = {
            "swap": stamps[[k + 1, k]],
            "repeat": stamps[[k, k]],
            "corrupt": [10**15, stamps[k + 1]],
        }
        stamps[k : k + 2] = changed[fault]
    rows, repaired, _ = repair(stamps)
    assert np.all(np.diff(repaired) > 0)
    assert len(rows) >= 200 - 2 * len(faults)


def test_nanoseconds_survive_a_round_trip(tmp_path):
    log = replace(MOVING, temp=20 + MOVING.t, epoch_ns=1403636579758555601)
    write_log(tmp_path / "a.csv", log)
    found = read_recording(tmp_path / "a.csv").imu
    assert found.epoch_ns == log.epoch_ns
    assert np.array_equal(np.c_[found.samples, found.temp], np.c_[log.samples, log.temp])


def test_iso_date_times(read):
    header, *rows = text(BARE).splitlines()
    rows = [
        f"2024-03-01T12:00:{float(row.split(',')[0]):06.3f}Z,{row.split(',', 1)[1]}" for row in rows
    ]
    log = read("\n".join([header, *rows])).imu
    assert_same(log)
    assert log.epoch_ns == 1709294400 * 10**9


def test_temperature_in_kelvin_and_logged_seldom(read):
    header, *rows = text().splitlines()
    rows = [row + (",300.15" if n % 50 == 0 else ",") for n, row in enumerate(rows)]
    log = read("\n".join([header + ",Temperature [K]", *rows])).imu
    assert_same(log)
    np.testing.assert_allclose(log.temp, 27)


def test_references_in_every_form_agree(tmp_path):
    truth = tumbling(10).reference
    write_tum(tmp_path / "tum", truth)
    table = np.c_[np.round(truth.t * 1e9), truth.position, truth.q_wb]
    np.savetxt(tmp_path / "euroc", table, ["%d"] + ["%.9f"] * 7, ",")
    np.savetxt(
        tmp_path / "named", table[:, ::-1], delimiter=";", header="qz;qy;qx;qw;z;y;x;time [ns]"
    )
    for name in ("tum", "euroc", "named"):
        found, _ = read_reference(tmp_path / name)
        np.testing.assert_allclose(
            np.c_[found.t * 1e9, found.position, found.q_wb], table, atol=1e-6
        )


def test_recording_toml(tmp_path):
    recording = tumbling(10)
    write_recording(tmp_path, recording)
    (tmp_path / "recording.toml").write_text(
        'IMU = "imu.csv"\nreference = "reference.tum"\nlatitude = 90\n'
        "reference_offset = -2.5\nreference_rotation = [0, 0, 0, 1]"
    )
    found = read_recording(tmp_path)
    assert found.gravity == pytest.approx(9.8322, abs=1e-4)
    assert found.reference.epoch_ns == -2_500_000_000
    expected = recording.reference.R_wb * Rotation.from_euler("z", np.pi)
    assert (found.reference.R_wb.inv() * expected).magnitude().max() < 1e-8
    with pytest.raises(UndriftError, match="latitude = 90"):
        read_recording(tmp_path, ReadOptions(latitude=0))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('imu = "imu.csv"\nrefrence = "a"', "unknown key 'refrence'.*reference"),
        ('imu = "absent.csv"', "absent.csv: No such file"),
        ("imu = ", "not valid"),
        ("imu = " + "[" * 5000, "not valid"),
        ('imu = "a"\nrate = -1', "rate"),
    ],
    ids=range(5),
)
def test_a_bad_recording_toml(tmp_path, content, cause):
    (tmp_path / "recording.toml").write_text(content)
    with pytest.raises(UndriftError, match=cause):
        read_recording(tmp_path)


@pytest.mark.parametrize(
    ("name", "role", "unit"),
    [
        ("gyroADC[1] (deg/s)", "gy", "deg/s"),
        ("accSmooth[2]", "az", None),
        ("X Accel [x8004]", "ax", "g"),
        ("角速度Z(°/s)", "gz", "deg/s"),
        ("温度(℃)", "temp", "C"),
        ("field.linear_acceleration.y", "ay", "m/s2"),
        ("accelerometer_m_s2[0]", "ax", "m/s2"),
        ("gyro_rad[2]", "gz", "rad/s"),
        ("Gyro X (\ufffd/s)", "gx", "deg/s"),
        ("w_RS_S_x [rad s^-1]", "gx", "rad/s"),
        ("millis", "t", "ms"),
        ("Magnetometer X (µT)", "mx", "uT"),
        ("x_m", None, None),
        ("axisP[0]", None, None),
    ],
)
def test_names(name, role, unit):
    assert (parse_name(name).role, parse_name(name).unit) == (role, unit)


@given(
    st.sampled_from(["gyr", "Gyro", "angular velocity", "imu.gyro"]),
    st.sampled_from(["", " ", "_", ".", "-"]),
    st.sampled_from("xyz"),
    st.sampled_from([" (°/s)", " [deg/s]", "_dps", "(deg s^-1)"]),
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_spelling_does_not_change_a_name(word, joint, axis, unit, case):
    column = parse_name(case(word + joint + axis + unit))
    assert (column.role, column.unit) == ("g" + axis, "deg/s")


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)).filter(lambda d: d.day > 12),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d %H:%M:%S.%f", "%d.%m.%Y %H:%M:%S,%f",
         "%m/%d/%Y %I:%M:%S.%f %p", "%d/%m/%Y %H:%M:%S.%f", "%Y-%m-%d %H:%M:%S.%f+00:00"]
    ),
)  # fmt: skip
def test_dates_in_any_spelling(moment, spelling):
    expected = (moment - datetime(1970, 1, 1)) // timedelta(microseconds=1) * 1000
    assert read_dates(pl.Series([moment.strftime(spelling)])).to_list() == [expected]


def test_zones_and_dates_that_could_be_either_way_round():
    found = [
        read_dates(pl.Series([x]))[0] / 1e9
        for x in ("1970-01-02T02:30:00+02:30", "01/02/2024 00:01:02")
    ]
    assert found == [86_400, 62]


def test_times_of_day_across_midnight(read):
    header, *rows = text(BARE).splitlines()
    start = datetime(2024, 1, 1, 23, 59, 50)
    rows = [
        f"{start + timedelta(seconds=t):%H:%M:%S.%f},{row.split(',', 1)[1]}"
        for t, row in zip(MOVING.t, rows, strict=True)
    ]
    assert_same(read("\n".join([header, *rows])).imu)


@pytest.mark.parametrize(
    ("header", "degrees"),
    [("t,dtheta_x,dtheta_y,dtheta_z,dv_x,dv_y,dv_z", False), (BARE, True),
     ("t,dangx [deg],dangy [deg],dangz [deg],dvx [m/s],dvy [m/s],dvz [m/s]", True)],
)  # fmt: skip
def test_increments(read, header, degrees):
    scale = np.r_[1, [0.02 * (180 / np.pi) ** degrees] * 3, [0.02] * 3]
    assert_same(read(text(header, scale=scale)).imu)


def test_a_rate_above_the_header_and_a_counter(read):
    lines = text("Counter" + HEADER[5:], scale=[50, 1, 1, 1, 1, 1, 1]).splitlines()
    del lines[100]
    log = read("// Sample rate: 50.0Hz\n" + "\n".join(lines)).imu
    np.testing.assert_allclose(log.t, np.delete(MOVING.t, 99))


def test_unsigned_counts_need_no_option(read):
    truth = benches.run(benches.scenario("by-hand").but(gyro={}, accel={})).imu
    counts = np.round(noisy(truth).samples * np.repeat([3000, 410], 3) + 32768)
    recording = read(text(BARE, truth.with_samples(counts)))
    units = recording.format.units
    assert (units.gyro_zero, units.accel_zero, units.accel_counts) == (32768, 32768, 4096)
    assert units.gyro_counts == pytest.approx(np.radians(3000), rel=0.03)
    resting = read(text(BARE, truth.with_samples(counts).between(0, 5)), [recording.format])
    assert np.array_equal(resting.imu.samples, recording.imu.samples[:250])


def test_a_label_column_gives_segments(read):
    header, *rows = text().splitlines()
    labels = ["Z up"] * 100 + [""] * 400 + ["walking"] * 500 + ["skip"] * 500
    recording = read("\n".join([f"{header},Label", *map(",".join, zip(rows, labels, strict=True))]))
    assert [(s.start, round(s.stop, 6), s.label) for s in recording.segments] == [
        (0, 2, "Z up"),
        (20, 30, "skip"),
    ]
    assert "'walking' are ignored" in recording.notes[0]


def test_segments_an_encoder_and_height_in_recording_toml(tmp_path):
    write_log(tmp_path / "imu.csv", STILL)
    np.savetxt(
        tmp_path / "table.csv", np.c_[STILL.t, STILL.t * 100 % 360], header="time angle(deg)"
    )
    (tmp_path / "recording.toml").write_text(
        'imu = "imu.csv"\nencoder = "table.csv"\nlatitude = 0\nheight = 1000\ntable_rates = [25]\n'
        'segments = [{ start = 0, stop = 2.5, label = "z up" }]'
    )
    recording = read_recording(tmp_path)
    np.testing.assert_allclose(recording.encoder.angle, np.radians(STILL.t * 100))
    assert recording.gravity == pytest.approx(9.78033 - 0.00309, abs=1e-5)
    assert (recording.segments[0].stop, recording.table_rates) == (2.5, (np.radians(25),))


def test_a_refusal_prints_a_command_that_works(cli, tmp_path):
    np.savetxt(tmp_path / "my log.txt", np.c_[STILL.t, STILL.accel, STILL.gyro])
    refusal = cli("inspect", tmp_path / "my log.txt", "--json")[2]
    out, _, code = cli(*shlex.split(refusal.splitlines()[-1])[1:])
    assert not code
    np.testing.assert_allclose(json.loads(out)["accel_mean"], [0, 0, 9.807], atol=0.01)


def test_inspect_tells_faults_from_inferences(cli, tmp_path):
    recording = benches.run(benches.scenario("by-hand"))
    lines = text(BARE, recording.imu).splitlines()
    (tmp_path / "a.csv").write_text("\n".join(lines))
    found = json.loads(cli("inspect", tmp_path / "a.csv", "--json")[0])
    assert (found["problems"], found["rate_hz"]) == ([], pytest.approx(50))
    assert found["calibrates"]["observable"]["gyro scale"] == "xyz"
    assert found["format"]["decided"]["gyro_unit"] == "judging by how gravity turns"
    (tmp_path / "<b>.csv").write_text("\n".join([*lines[:100], *lines[150:], "1,2,nan"]))
    out = cli("inspect", tmp_path / "<b>.csv", "--report", tmp_path / "a.html")[0]
    assert "gaps in the log: 1" in out
    assert "Best next pose" in out
    assert "&lt;b&gt;" in (page := (tmp_path / "a.html").read_text())
    assert page.count("data:image/png") == 2


def test_a_long_log_in_reverse_keeps_each_row_with_its_time():
    t = np.arange(50_000) / 100
    columns = {"t [s]": t - 7, "gx [rad/s]": t / 1e3, "gy [rad/s]": 0 * t, "gz [rad/s]": 0 * t}
    log = read_table({name: x[::-1] for name, x in columns.items()}).imu
    assert log.epoch_ns == -7 * 10**9
    assert log.t == pytest.approx(t, abs=1e-9)
    assert log.gyro[:, 0] == pytest.approx(t / 1e3)
