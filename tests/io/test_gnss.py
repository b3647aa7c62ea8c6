from functools import reduce

import numpy as np
import pytest

import undrift
from undrift.io.aids.gnss import read_gnss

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


def test_a_latitude_past_the_pole_is_named(tmp_path):
    with pytest.raises(undrift.UndriftError, match="swapped"):
        read(tmp_path, ["t [s],lat,lon,alt", *(f"{k},-122.4,37.7,5" for k in range(3))])


def test_a_real_drive_with_wheels_and_an_ecef_reference(data):
    highway = trips.highway(data)
    speed = np.linalg.norm(highway.gnss.velocity, axis=1).mean()
    assert highway.wheel_speed.speed.mean() == pytest.approx(speed, 0.03)
    run = undrift.fuse(highway)
    assert undrift.trajectory_error(run.trajectory, highway.reference, "yaw").ate_m < 1.5
