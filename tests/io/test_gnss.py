from dataclasses import replace
from functools import reduce
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pymap3d
import pytest

import undrift
from undrift.export.track import write_trajectory
from undrift.io.aids.fixes import fixes_from
from undrift.io.aids.gnss import read_gnss
from undrift.io.aids.named import read_wheel_speed
from undrift.io.output import write_log
from undrift.navigation.result import Navigation

import trips

PLACES = np.array([[48.1173, -11.5, 592.3], [48.1174, -11.5, 592.3], [48.1175, -11.5, 592.3]])


def read(tmp_path, lines):
    path = tmp_path / "fixes"
    path.write_text("\r\n".join(lines) + "\r\n")
    fixes, _ = read_gnss(path)
    assert fixes.position * [*np.degrees([1, 1]), 1] == pytest.approx(PLACES, abs=1e-7)
    assert fixes.t - fixes.t[0] == pytest.approx([0, 1, 2])
    return fixes


def sentence(text):
    return f"${text}*{reduce(int.__xor__, text.encode()):02X}"


def test_nmea_through_midnight_with_a_bad_checksum(tmp_path):
    lines = ["receiver ready", "$GPGGA,235958,1000.000,N,01000.000,E,1,08,0.9,5,M,4,M,,*00"]
    for k, (clock, day) in enumerate((("235959", "01"), ("000000", "02"), ("000001", "02"))):
        place = f"48{7.038 + 0.006 * k:06.3f},N,01130.000,W"
        lines += [
            sentence(f"GNGGA,{clock},{place},1,08,0.9,545.4,M,46.9,M,,"),
            sentence(f"GNRMC,{clock},A,{place},10.0,90.0,{day}0124,,"),
            sentence(f"GNGST,{clock},1,1,1,0,0.3,0.4,0.5"),
        ]
    fixes = read(tmp_path, lines)
    assert fixes.epoch_ns / 1e9 + fixes.t[1] == 1_704_153_600
    assert fixes.velocity[0, :2] == pytest.approx([5.144, 0], abs=1e-3)
    assert fixes.sea_level == pytest.approx(46.9)
    assert np.diag(fixes.covariance[0]) == pytest.approx([0.16, 0.09, 0.25])


@pytest.mark.parametrize("stamp", ["2024/01/02 00:00:0{}.000", "2295 17280{}.000"])
def test_rtklib_keeps_the_whole_covariance(tmp_path, stamp):
    names = "latitude(deg) longitude(deg) height(m) Q ns sdn(m) sde(m) sdu(m) sdne(m) sdeu(m)"
    lines = ["% program : RTKPOST", f"%  GPST  {names} sdun(m) age(s) ratio"]
    for k, (a, b, c) in enumerate(PLACES):
        lines.append(f"{stamp.format(k)} {a} {b} {c} 1 9 0.3 0.4 0.5 -0.2 0.1 0.0 1.0 9.9")
    fixes = read(tmp_path, lines)
    assert fixes.epoch_ns / 1e9 + fixes.t[0] == 1_704_153_600
    expected = [[0.16, -0.04, 0.01], [-0.04, 0.09, 0], [0.01, 0, 0.25]]
    assert fixes.covariance[0] == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("header", "separator", "point"),
    [("t [s],lat,lon,alt", ",", "."), ("My drive\n\nTime (s);Latitude;LONGITUDE;Height", ";", ",")],
)
def test_tables(tmp_path, header, separator, point):
    rows = [separator.join(map(str, [k, *place])) for k, place in enumerate(PLACES)]
    read(tmp_path, [header, *(row.replace(".", point) for row in rows)])


def test_nmea_from_other_talkers_with_no_course_and_with_fixes_that_were_typed_in(tmp_path):
    lines = []
    for k, (talker, quality) in enumerate((("BD", 1), ("IN", 2), ("GB", 1), ("GP", 7), ("GP", 8))):
        place = f"48{7.038 + 0.006 * k:06.3f},N,01130.000,W"
        lines += [
            sentence(f"{talker}GGA,12000{k},{place},{quality},08,0.9,545.4,M,46.9,M,,"),
            sentence(f"{talker}RMC,12000{k},A,{place},10.0,,010124,,"),
        ]
    assert read(tmp_path, lines).velocity is None


def test_rtklib_with_commas(tmp_path):
    lines = ["%  GPST    , latitude(deg),longitude(deg),  height(m),  Q,  ns"]
    lines += [f"2024/01/02 00:00:0{k}.000,{a},{b},{c},1,9" for k, (a, b, c) in enumerate(PLACES)]
    read(tmp_path, lines)


def recording(tmp_path, options=None, up=1, keys="", **tables):
    """Twenty seconds of an IMU, beside these tables."""
    t = np.arange(0, 20, 0.02)
    samples = np.random.default_rng(0).normal([0, 0, 0, 0, 0, 9.8 * up], 0.001, (len(t), 6))
    write_log(tmp_path / "imu.csv", undrift.ImuLog(t, samples[:, :3], samples[:, 3:]))
    for key, columns in tables.items():
        pl.DataFrame(columns).write_csv(tmp_path / f"{key}.csv")
    names = "".join(f'{key} = "{key}.csv"\n' for key in ("imu", *tables))
    (tmp_path / "recording.toml").write_text(names + keys)
    return undrift.read_recording(tmp_path, options)


@pytest.mark.parametrize(
    ("names", "keys"), [(("north", "east", "down"), ""), ("xyz", 'gnss_frame = "ned"')]
)
@pytest.mark.parametrize("step", [1, 1000])
def test_local_fixes_with_no_unit_of_time(tmp_path, names, keys, step):
    t = np.arange(20)
    columns = {"time": t * step, **dict(zip(names, (2.0 * t, 3.0 * t, -0.5 * t), strict=True))}
    fixes = recording(tmp_path, keys=keys, gnss=columns).gnss
    assert fixes.local
    assert np.append(fixes.t[2], fixes.position[2]) == pytest.approx([2, 6, 4, 1])


def test_the_time_unit_option_reaches_an_aid(tmp_path):
    columns = {"time": [0, 1, 2], "east": [0, 1, 2], "north": [0, 0, 0]}
    with pytest.raises(undrift.UndriftError, match="--time-unit"):
        recording(tmp_path, gnss=columns)
    assert recording(tmp_path, undrift.ReadOptions(time_unit="s"), gnss=columns).gnss.t[-1] == 2


def test_fixes_with_no_height_are_horizontal():
    fixes = fixes_from(
        [0, 1, 2], {"lat": [48] * 3, "lon": [11, 11.1, 11.2], "height": [5, np.nan, 7]}
    )
    assert fixes.position[:, 2].tolist() == [5, 5, 7]
    assert fixes.covariance[:, 2, 2].tolist() == [0, 1e4, 0]


@pytest.mark.parametrize("up", [1, -1])
@pytest.mark.parametrize(
    "angles",
    [{"roll": 2, "pitch": 3, "heading": 70}, {"roll": 0.0349, "pitch": -0.0524, "yaw": 0.349}],
)
def test_a_reference_of_latitude_longitude_and_euler_angles(tmp_path, angles, up):
    t, course = np.arange(0, 20, 0.1), np.radians(70)
    places = pymap3d.enu2geodetic(10 * t * np.sin(course), 10 * t * np.cos(course), 0, 48, 11, 500)
    columns = {"t [s]": t, **dict(zip(("lat", "lon", "alt"), places, strict=True)), **angles}
    path = recording(tmp_path, up=up, reference=columns).reference
    assert path.position[100] == pytest.approx([93.97, 34.2, 0], abs=0.01)
    assert path.R_wb[0].apply([1, 0, 0]) == pytest.approx([0.938, 0.342, 0.052], abs=2e-3)
    assert path.R_wb[0].apply([0, up, 0])[2] == pytest.approx(
        0.035, abs=1e-3
    )  # the left side is up


def test_a_latitude_past_the_pole_is_named(tmp_path):
    with pytest.raises(undrift.UndriftError, match="swapped"):
        read(tmp_path, ["t [s],lat,lon,alt", *(f"{k},-122.4,37.7,5" for k in range(3))])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1.00{},5;3,5", "group digits"),
        ('"1,00{}.5",3.5', "group digits"),
        ("{} s,3 m/s", "'. s,3 m/s'"),
    ],
)
def test_a_narrow_tables_odd_numbers_are_named(tmp_path, row, cause):
    header = "t [s];speed" if ";" in row else "t [s],speed"
    (tmp_path / "a.csv").write_text("\n".join([header, *map(row.format, range(9))]))
    with pytest.raises(undrift.UndriftError, match=cause):
        read_wheel_speed(tmp_path / "a.csv", None)


def test_poses_as_rostopic_names_them_and_in_millimetres(tmp_path):
    columns = {"t [s]": np.arange(20)} | {f"field.pose.position.{a} [mm]": 500 for a in "xyz"}
    columns |= {f"field.pose.orientation.{a}": float(a == "w") for a in "xyzw"}
    path = recording(tmp_path, reference=columns).reference
    assert (path.position[0].tolist(), path.q_wb[0].tolist()) == ([0.5] * 3, [1, 0, 0, 0])


def driven(t, stop=-100):
    """East at 10 m/s, but for a halt of 20 s from `stop`."""
    since = t - t.clip(stop, stop + 20)
    east = 10 * (since - 5 * np.tanh(since / 5))
    return {"east": east, "north": 0 * t, "up": 0 * t}


def times(t, columns):
    fixes = fixes_from(np.round(t * 1e9), columns)
    return fixes.epoch_ns / 1e9 + fixes.t


@pytest.mark.parametrize("period", [0.2, 1, 2])
def test_a_fix_that_is_copied_onto_every_row_is_used_once(period):
    t = np.arange(3000) / 50
    held = driven(np.floor(t / period + 1e-6) * period, stop=20)
    assert times(t, held) == pytest.approx(np.arange(0, 60, period))


@pytest.mark.parametrize("until", [35, 60])
def test_a_frozen_receivers_repeats_are_dropped(until):
    t = np.arange(300) / 5
    frozen = (t > 20) & (t < until)
    assert times(t, driven(np.where(frozen, 20, t))) == pytest.approx(t[~frozen | (t == 20)])


def test_a_parked_receivers_equal_fixes_are_kept():
    t = np.arange(300) / 5
    for stop in (0, 20, 40):
        assert times(t, driven(t, stop)) == pytest.approx(t)
    assert times(t, {"lat": 48 + 0 * t, "lon": 11 + 0 * t}) == pytest.approx(t)
    assert times(t / 20, {"lat": 48 + 0 * t, "lon": 11 + 0 * t}) == pytest.approx([0, 1, 2])


@pytest.mark.parametrize(
    ("name", "codes"),
    [("status", [-1, 0, 2, 0]), ("field.status.status", [-1, 0, 0, 0]), ("Status", [0, 3, 3, 6])],
)
def test_rows_whose_status_is_no_fix_are_skipped(tmp_path, name, codes):
    rows = np.column_stack([range(4), [[47, 8, 200], *PLACES], codes])
    read(tmp_path, [f"t [s],lat,lon,alt,{name}", *(",".join(map(str, row)) for row in rows)])


def test_a_phones_minus_one_is_no_measurement(tmp_path):
    names = "horizontalAccuracy verticalAccuracy speed speedAccuracy bearing bearingAccuracy"
    rows = np.tile([3.0, 4, 10, 1, 90, 5], (7, 1))
    rows[range(1, 7), range(6)] = -1
    columns = dict(zip(names.split(), rows.T, strict=True))
    columns |= {"t [s]": 2 * np.arange(7), "latitude": 48 + np.arange(7) / 1e4, "longitude": 11}
    fixes = recording(tmp_path, gnss=columns | {"altitude": 5}).gnss
    assert fixes.t.tolist() == [0, 4, 6, 8, 10, 12]
    assert fixes.covariance[:, 2, 2].tolist() == [16, 1e4, 16, 16, 16, 16]
    assert (fixes.velocity_covariance[:, 0, 0] > 1e3).tolist() == [0, 0, 1, 1, 1, 1]
    assert fixes.velocity[:, 0] == pytest.approx([10, 10, 0, 0, 0, 0])
    assert len(recording(tmp_path, gnss=columns | {"horizontalAccuracy": -1}).gnss.t) == 7


@pytest.mark.parametrize(
    ("system", "hour", "ahead"), [("UTC", 0, 0), ("GPST", 0, 18), ("JST", 9, 0)]
)
def test_rtklibs_time_systems(tmp_path, system, hour, ahead):
    lines = [f"%  {system}  latitude(deg) longitude(deg) height(m) Q ns"]
    for k, (a, b, c) in enumerate(PLACES):
        lines.append(f"2024/01/02 0{hour}:00:{10 + ahead + k}.000 {a} {b} {c} 1 9")
    fixes = read(tmp_path, lines)
    assert fixes.utc_ns == 1_704_153_610 * 10**9 == fixes.epoch_ns - ahead * 10**9
    assert (fixes.utc_offset(), fixes.utc_offset(-18)) == (-ahead, 18 - ahead)


def test_a_real_drive_with_wheels_and_an_ecef_reference(data):
    highway = trips.highway(data)
    speed = np.linalg.norm(highway.gnss.velocity, axis=1).mean()
    assert highway.wheel_speed.speed.mean() == pytest.approx(speed, 0.03)
    run = undrift.fuse(highway)
    assert undrift.trajectory_error(run.trajectory, highway.reference, "yaw").ate_m < 1.5


@pytest.mark.parametrize(("sea_level", "mode"), [(47.0, "absolute"), (None, "clampToGround")])
def test_maps_are_in_utc_and_above_sea_level(tmp_path, sea_level, mode):
    level = np.tile([1.0, 0, 0, 0], (2, 1))
    path = undrift.Trajectory([0, 1], np.zeros((2, 3)), level, None, 1_704_153_618 * 10**9)
    place = {"origin": np.array([0.8, 0.2, 547]), "sea_level": sea_level, "utc_offset": -18}
    for name in ("a.gpx", "a.kml"):
        write_trajectory(replace(Navigation.unaided(path), **place), tmp_path / name)
    gpx, kml = (ElementTree.parse(tmp_path / name) for name in ("a.gpx", "a.kml"))
    assert gpx.findtext(".//{*}time") == "2024-01-02T00:00:00.000Z"
    assert kml.findtext(".//{*}altitudeMode") == mode
    heights = gpx.findtext(".//{*}ele"), kml.findtext(".//{*}coordinates").split(",")[-1]
    assert list(map(float, heights)) == [547 - (sea_level or 0)] * 2
