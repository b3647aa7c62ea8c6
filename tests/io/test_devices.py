"""Logs as devices and programs write them. docs/recordings.md lists those in `DEVICES`."""

import gzip
import io
import json
import pickle
import re
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
from scipy.io import savemat

from undrift import ReadOptions, UndriftError, read_recording
from undrift.io.live.stream import Stream

from makers import noisy, still

LOG = noisy(still(6, up=(0.1, -0.2, 1)))
LOG = LOG.with_samples(LOG.samples + np.array([0.004, -0.003, 0.002, 0, 0, 0]))
T, W, A = LOG.t, LOG.gyro, LOG.accel
DPS, G, MS, K = np.degrees(W), A / 9.80665, np.round(T * 1e3), np.arange(len(T))
FIELD = np.random.default_rng(1).normal([20, 5, -40], 0.3, A.shape)


def lines(header, form, *columns):
    """`#` stands for a number with seven decimals."""
    form = form.replace("#", "{:.7f}")
    return header + "".join(form.format(*row) + "\n" for row in np.column_stack(columns))


def table(header, *columns, mark=","):
    rows = np.column_stack(columns)
    return header + "\n" + "".join(mark.join(f"{x:.15g}" for x in row) + "\n" for row in rows)


def named(prefix, suffix="", axes="xyz"):
    return ",".join(prefix + axis + suffix for axis in axes)


XSENS = f"PacketCounter,SampleTimeFine,{named('Acc_')},{named('Gyr_')}"
ROS = f"{named('field.angular_velocity.')},{named('field.linear_acceleration.')}"
AXES = "epoch (ms),time (01:00),elapsed (s)," + named("", "-axis (@)")

DEVICES = {
    "Xsens DOT": table(f"sep=,\n{XSENS}", K, (2**32 - 10**6 + 20_000 * K) % 2**32, A, DPS),
    "Xsens MT Manager": table(f"// Start Time: 0\n{XSENS}", K, 5000 + 200 * K, A, W),
    "x-io": table(
        f"Time (s),{named('Gyroscope ', ' (deg/s)')},{named('Accelerometer ', ' (g)')}", T, DPS, G
    ),
    "WitMotion": lines(
        f"address,Time(s),{named('a', '(g)')},{named('w', '(°/s)')},T(°)\n".replace(",", "\t"),
        "0x50\t 10:00:{:06.3f}\t#\t#\t#\t#\t#\t#\t23.0", T, G, DPS,
    ),
    "MicroStrain": table(
        f"DATA_START\nGPS TOW,{named('', ' Accel [x8004]')},{named('', ' Gyro [x8005]')}", T, G, W
    ),
    "Betaflight": table(
        f"time (us),{named('gyroADC[', '] (deg/s)', '012')},{named('accSmooth[', '] (g)', '012')}",
        MS * 1e3, DPS, G,
    ),
    "Gyroflow": table(
        "GYROFLOW IMU LOG\nversion,1.3\ntscale,0.0005\ngscale,0.000001\nascale,0.000002\n"
        "t,gx,gy,gz,ax,ay,az", 2 * MS, np.round(W * 1e6), np.round(G * 5e5),
    ),
    "rostopic": table(f"%time,field.header.stamp,{ROS}", MS * 1e6 + 7, MS * 1e6, W, A),
    "GnssLogger": lines(
        "".join(
            f"# Uncal{s},utcTimeMillis,elapsedRealtimeNanos,{named('Uncal' + s, unit, 'XYZ')},B\n"
            for s, unit in (("Accel", "Mps2"), ("Gyro", "RadPerSec"))
        ),
        "UncalAccel,1,{:.0f},#,#,#,0\nRaw,1,2,3,4,5,6,7,8,9,10,11\nUncalGyro,1,{:.0f},#,#,#,0",
        MS * 1e6, A, MS * 1e6, W,
    ),
    "MetaWear": {
        f"MetaWear_2024-01-01T10.00.00.000_C5A1_{sensor}.csv": lines(
            AXES.replace("@", unit) + "\n", "{:.0f},2024-01-01T10:00:{:06.3f},#,#,#,#",
            MS + 17e11, T, T, x,
        )
        for sensor, unit, x in (("Gyroscope", "deg/s", DPS), ("Accelerometer", "g", G))
    },
    "Sensor Logger": {
        f"{sensor}.csv": table("time,seconds_elapsed,z,y,x", MS * 1e6, T, x[:, ::-1])
        for sensor, x in (("Gyroscope", W), ("TotalAcceleration", A), ("Accelerometer", A - A[0]))
    },
    "phyphox": {
        f"{sensor}.csv": table("Time (s)," + named(f"{name} ", f" ({unit})"), T, x)
        for sensor, name, unit, x in (
            ("Gyroscope", "Gyroscope", "rad/s", W), ("Accelerometer", "Acceleration", "m/s^2", A)
        )
    },
}  # fmt: skip

LABELLED = {
    "bars": lines("", "aX = # | aY = # | aZ = # | tmp = 24.1 | gX = # | gY = # | gZ = #", A, DPS),
    "plotter": lines("Booting v1.2\n", "ax:#,ay:#,az:#,gx:#,gy:#,gz:#", A, DPS),
    "spaces": lines("", "ax # ay # az # gx # gy # gz #", A, DPS),
    "a line for each value": lines("", ">ax:#\n>ay:#\n>az:#\n>gx:#\n>gy:#\n>gz:#", A, DPS),
    "vectors": lines("", "Scaled. Acc (mg) [ #, #, # ], Gyr (DPS) [ #, #, # ]", 1e3 * G, DPS),
    "a paragraph, from its middle": lines(
        "Temperature: 25.0 degC\n\n",
        "Acceleration X: #, Y: #, Z: # m/s^2\nRotation X: #, Y: #, Z: # deg/s\n"
        "Temperature: 25.0 degC\n",
        A,
        DPS,
    ),
    "stamped by the terminal": lines(
        "", "10:00:{:06.3f} -> accel (x,y,z): (#, #, #) gyro (x,y,z): (#, #, #)", T, A, DPS
    ),
    "under headings": lines(
        "", "\nAccelerometer:\n X = #\n Y = #\n Z = #\n\nGyroscope:\n X = #\n Y = #\n Z = #", G, DPS
    ),
    "a table, stamped by the terminal": lines(
        "09:59:59.000 -> ax,ay,az,gx,gy,gz\n", "10:00:{:06.3f} -> #,#,#,#,#,#", T, A, DPS
    ),
    "JSON": lines("", '{{"ms": 1, "acc": [#, #, #], "gyro": {{"x": #, "y": #, "z": #}}}}', A, DPS),
}

LAYOUTS = {
    "a tag for each sensor": lines(
        "t [s],sensor,x,y,z\n", "#,ACC,#,#,#\n#,GYR,#,#,#\n#,BARO,1,2,3", T, A, T, W, T
    ),
    "tags and no header": lines("", "A,#,#,#,#\nG,#,#,#,#", T, A, T, W),
    "rows that each fill one triad": lines(
        "t,gx,gy,gz,ax,ay,az\n", "#,,,,#,#,#\n#,#,#,#,,,", T, A, T, W
    ),
    "another sensor's rows between": lines(
        "t,gx,gy,gz,ax,ay,az,p\n", "#,#,#,#,#,#,#,\n#,,,,,,,9", T, W, A, T
    ),
    "lists in cells": lines("t,accel,gyro\n", '#,"[#, #, #]","[#, #, #]"', T, A, W),
    "a chip's name in front": table(
        f"loop_time,{named('bmi088_gyro_')},{named('bmi088_acc_')}", T, W, A
    ),
    "numbered axes": table(
        f"time,timestamp,{named('gyro', '', '123')},{named('acc_', '', '012')}", T // 1, T, W, A
    ),
    "seconds and nanoseconds": table(
        f"header.stamp.sec,header.stamp.nanosec,{ROS}", T // 1, np.round(T % 1 * 1e9), W, A
    ),
    "files with no header": {
        "my_gyro.txt": table("", T, W, mark=" "),
        "my_acc.txt": table("", T, A, mark=" "),
    },
    "JSON records by sensor": json.dumps(
        [
            {"sensor": s, "time": str(t), **dict(zip("xyz", map(str, row), strict=True))}
            for s, x in (("Accelerometer", A), ("Gyroscope", W))
            for t, row in zip(T, x, strict=True)
        ]
    ),
    "JSON arrays": json.dumps({"imu": {"t": T.tolist(), "gyro": W.tolist(), "acc": A.tolist()}}),
    "JSON Lines, cut": lines("", '{{"t": #, "gyro": [#, #, #], "acc": [#, #, #]}}', T, W, A)
    + '{"t": 9',
}


def saved(folder, content):
    for name, text in content.items() if isinstance(content, dict) else [("log.txt", content)]:
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder if isinstance(content, dict) else folder / "log.txt"


def assert_same(log):
    np.testing.assert_allclose(log.t, T, atol=1e-6)
    np.testing.assert_allclose(log.samples, LOG.samples, atol=2e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_devices_need_no_option(tmp_path, device):
    assert_same(read_recording(saved(tmp_path, DEVICES[device])).imu)


def test_the_manual_lists_these_devices():
    manual = (Path(__file__).parents[2] / "docs/recordings.md").read_text()
    assert re.findall(r"^\| \*\*(.+?)\*\*", manual, re.M) == list(DEVICES)


@pytest.mark.parametrize("end", ["\r", "\r\n", "\n \n"])
@pytest.mark.parametrize("text", [DEVICES["GnssLogger"], LABELLED["JSON"]], ids=["tags", "JSON"])
def test_line_ends_do_not_matter(tmp_path, text, end):
    options = ReadOptions(rate=50, gyro_unit="deg/s" if "{" in text else None)
    assert_same(read_recording(saved(tmp_path, text.replace("\n", end)), options).imu)


@pytest.mark.parametrize("style", LABELLED)
def test_labelled_lines_in_files_and_streams(tmp_path, style):
    options = ReadOptions(rate=50, gyro_unit="deg/s")
    assert_same(read_recording(saved(tmp_path, LABELLED[style]), options).imu)

    class Trickle(io.BytesIO):
        def read1(self, size):
            return super().read1(40 if self.tell() < 600 else 5000)

    stream = Stream(Trickle(LABELLED[style].encode()), options, (), None)
    np.testing.assert_allclose(np.vstack([x.samples for x in stream]), LOG.samples, atol=2e-5)


def test_no_way_of_writing_a_minus_loses_it(tmp_path):
    options = ReadOptions(rate=50, gyro_unit="deg/s")
    for minus in ("\N{MINUS SIGN}", "-  "):
        text = LABELLED["bars"].replace("-", minus)
        assert_same(read_recording(saved(tmp_path, text), options).imu)
    with pytest.raises(UndriftError, match="other than plain numbers"):
        read_recording(saved(tmp_path, re.sub(r",-([\d.]+)", r",(\1)", DEVICES["x-io"])))


def test_a_damaged_labelled_line_is_counted_and_keeps_its_time(tmp_path):
    rows = LABELLED["bars"].splitlines()
    rows[100] = rows[100][:30]
    found = read_recording(
        saved(tmp_path, "\n".join(rows)), ReadOptions(rate=50, gyro_unit="deg/s")
    )
    np.testing.assert_allclose(found.imu.t, np.delete(T, 100))
    assert found.imu.temp[0] == 24.1
    assert found.notes[0].endswith("invalid: 1")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    options = ReadOptions(gyro_unit="rad/s")
    assert_same(read_recording(saved(tmp_path, LAYOUTS[layout]), options).imu)


def test_imus_that_take_turns_are_never_mixed(tmp_path):
    text = lines(
        "t,instance,gx,gy,gz,ax,ay,az\n",
        "#,0,#,#,#,#,#,#\n#,1,#,#,#,#,#,#",
        T,
        W + 0.01,
        A,
        T,
        W,
        A,
    )
    options = ReadOptions(gyro_unit="rad/s")
    with pytest.raises(UndriftError, match="several IMUs: 0, 1"):
        read_recording(saved(tmp_path, text), options)
    assert_same(read_recording(saved(tmp_path, text), options.but(topic="1")).imu)
    with pytest.raises(UndriftError, match="in turn from 2 sensors"):
        read_recording(saved(tmp_path, text.replace("instance", "which")), options)


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, x in arrays.items():
            file[name] = x


def nested(arrays):
    tree = {}
    for path, x in arrays.items():
        *folders, name = path.split("/")
        branch = tree
        for folder in folders:
            branch = branch.setdefault(folder, {})
        branch[name] = x
    return tree


CONTAINERS = {
    "a.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.mat": lambda path, arrays: savemat(path, nested(arrays), do_compression=True),
    "a.h5": write_hdf5,
}
ARRAYS = {
    "vectors and a rate": {"imu_gyr": W, "imu_acc": A.T, "imu_mag": FIELD, "sampling_rate": 50.0},
    "columns": {
        "t": T,
        **dict(zip(["gx", "gy", "gz", "ax", "ay", "az"], LOG.samples.T, strict=True)),
    },
    "a clock each": {
        "run/gyro/t": T,
        "run/gyro/data": W,
        "run/accel/t": np.r_[-0.02, T],
        "run/accel/data": np.r_[A[:1], A],
    },
    "stamped triads": {"gyro": np.c_[T, W], "acc": np.c_[T, A], "other": np.eye(3)},
    "a matrix and its names": {
        "data": np.c_[T, A, W],
        "names": np.array(["t", "ax", "ay", "az", "gx", "gy", "gz"], "S"),
    },
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("arrays", ARRAYS)
def test_arrays(tmp_path, container, arrays):
    CONTAINERS[container](tmp_path / container, ARRAYS[arrays])
    log = read_recording(tmp_path / container, ReadOptions(gyro_unit="rad/s")).imu
    assert_same(log)
    assert (log.mag is not None) == ("imu_mag" in ARRAYS[arrays])


def test_a_structured_array_a_plain_one_and_a_parquet_of_lists(tmp_path):
    rows = np.zeros(len(T), [("t", ">f8"), ("gyro", "f4", 3), ("accel", "f8", 3)])
    rows["t"], rows["gyro"], rows["accel"] = T, W, A
    np.save(tmp_path / "a.npy", rows)
    np.save(tmp_path / "b.npy", np.c_[T, W, A].T)
    pl.DataFrame({"t": T, "gyro": W, "accel": A}).write_parquet(tmp_path / "c")
    for name, columns in (("a.npy", None), ("b.npy", "t,gx,gy,gz,ax,ay,az"), ("c", None)):
        options = ReadOptions(gyro_unit="rad/s", columns=columns)
        assert_same(read_recording(tmp_path / name, options).imu)


def test_hdf5_units_two_imus_and_links(tmp_path):
    write_hdf5(tmp_path / "other.h5", {"gyro": 0 * W})
    arrays = {
        f"{imu}/{name}": x for imu in "ab" for name, x in (("t", T), ("gyro", DPS), ("acc", A))
    }
    write_hdf5(
        tmp_path / "a.h5", arrays | {"c/gyro": h5py.ExternalLink(tmp_path / "other.h5", "gyro")}
    )
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["b/gyro"].attrs["units"] = "deg/s"
    with pytest.raises(UndriftError, match=r"several IMUs: a, b\. Give --topic"):
        read_recording(tmp_path / "a.h5")
    assert_same(read_recording(tmp_path / "a.h5", ReadOptions(topic="b")).imu)


def test_a_missing_reader_is_named_with_its_install_command(tmp_path, monkeypatch):
    write_hdf5(tmp_path / "a.h5", ARRAYS["columns"])
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.delitem(sys.modules, "undrift.io.logs.formats.hdf5", raising=False)
    with pytest.raises(UndriftError, match=r"pip install .*\[hdf5\]"):
        read_recording(tmp_path / "a.h5")


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("Gyroscope.csv", "1,2,3")


def huge(file):
    with h5py.File(file, "w") as hdf5:
        hdf5.create_dataset("gyro", (10**10, 3), "f8", chunks=(1000, 3))


DEEP = {"/".join("a" * 30): W}
REFUSED = {
    "hexadecimal": lambda: "ax,ay,az,gx,gy,gz\n" + "00AF,FF58,3FE6,0015,0016,0017\n" * 50,
    "UTF-16": lambda: DEVICES["x-io"].encode("utf-16-le"),
    "not UTF-8, but GBK": lambda: table(
        f"时间,{named('加速度')},{named('角速度')}", T, G, DPS
    ).encode("gbk"),
    "binary data": lambda: np.random.default_rng(0).bytes(5000),
    "a pickle": lambda: pickle.dumps(W),
    "pickled objects": lambda: written(lambda f: np.savez(f, imu=np.array([{}]))),
    "zip archive. Unpack": lambda: written(zipped),
    "damaged gzip": lambda: gzip.compress(DEVICES["x-io"].encode())[:-99],
    "cut-off NumPy": lambda: written(lambda f: np.save(f, W))[:999],
    "cut-off MATLAB": lambda: written(lambda f: savemat(f, {"gyro": W}))[:999],
    "cut-off HDF5": lambda: written(lambda f: write_hdf5(f, {"gyro": W}))[:999],
    "cut-off JSON": lambda: LAYOUTS["JSON arrays"][:999],
    "limit of 4 GiB": lambda: written(huge),
    "nested deeper": lambda: '{"a": 1}\n' + '{"a":' * 100_000,
    "deeper than the limit": lambda: written(lambda f: write_hdf5(f, DEEP)),
    "limit of 16 levels": lambda: written(lambda f: savemat(f, nested(DEEP))),
    "no array of samples": lambda: '{"name": "settings", "rate": 5}',
    "Blackbox": lambda: "H Product:Blackbox flight data recorder\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_read_is_named_for_what_it_is(tmp_path, cause):
    with pytest.raises(UndriftError, match=cause):
        read_recording(saved(tmp_path, REFUSED[cause]()))


@pytest.mark.parametrize("container", CONTAINERS)
def test_damaged_arrays_never_crash(tmp_path, container):
    CONTAINERS[container](path := tmp_path / container, ARRAYS["columns"])
    whole, rng = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    for reach in (400, 2000, len(whole)) * 3:
        damaged = whole.copy()
        damaged[rng.integers(8, reach, 5)] = rng.integers(0, 256, 5)
        path.write_bytes(damaged.tobytes())
        with suppress(UndriftError):
            log = read_recording(path, ReadOptions(gyro_unit="rad/s")).imu
            assert np.isfinite(log.samples).all()
