import gzip
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from undrift import ReadOptions, UndriftError, read_recording
from undrift.io.clock import repair
from undrift.io.output import write_log, write_recording, write_tum
from undrift.io.reference import read_reference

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
    monkeypatch.setattr("undrift.io.table._CHUNK", 5000)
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
        st.tuples(st.integers(0, 198), st.sampled_from(["swap", "repeat", "wild"])), max_size=5
    )
)
def test_repaired_stamps_increase_and_keep_their_rows(faults):
    stamps = np.arange(200) * 10**7
    for k, fault in dict(faults).items():
        changed = {
            "swap": stamps[[k + 1, k]],
            "repeat": stamps[[k, k]],
            "wild": [10**15, stamps[k + 1]],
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
