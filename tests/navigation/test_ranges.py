import gzip
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pymap3d
import pytest
import satellites

import undrift
from undrift.io.output import write_log

import trips


@pytest.fixture(scope="module")
def trip():
    return satellites.ranged(trips.drive(0))


@pytest.fixture(scope="module")
def run(trip):
    return undrift.fuse(trip.recording)


def changed(trip, **fields):
    return replace(trip.recording, ranges=replace(trip.recording.ranges, **fields))


def errors(run, trip, since=2):
    """Level metres at each second, and their sigmas."""
    t = np.arange(since, 119.0)
    sigma = np.linalg.norm(run.sigma[np.searchsorted(run.t, t), :2], axis=1)
    return np.linalg.norm(trips.errors(run, trip, t)[:, :2], axis=1), sigma


def moved_by(other, run, trip):
    t = np.arange(2, 119.0)
    return np.linalg.norm(
        (trips.errors(other, trip, t) - trips.errors(run, trip, t))[:, :3], axis=1
    )


def test_it_starts_with_no_fix_and_no_heading(run, trip):
    metres, sigma = errors(run, trip)
    assert (metres < 3 * sigma).all()
    assert sigma[10:].max() < 4
    assert np.abs(trips.errors(run, trip, 119)[[3, 4, 8]]).max() < 0.05
    assert run.satellites[:, 2].mean() > 8.9
    assert [m.name for m in run.innovations[:2]] == ["pseudorange", "range rate"]
    assert 0.5 < run.innovations[1].consistency < 1.2


@pytest.mark.parametrize("count", [3, 2])
def test_fewer_than_four_satellites_still_help(trip, count):
    ranges = trip.recording.ranges
    few = ranges.only((ranges.t < 40) | np.isin(ranges.satellite, [1, 2, 4][:count]))
    metres, sigma = errors(undrift.fuse(replace(trip.recording, ranges=few)), trip)
    none = errors(undrift.fuse(trip.recording, blackouts=[(40, 80)]), trip)[1]
    assert (metres < 3 * sigma).all()
    assert sigma[-1] < none[-1] / 2


@pytest.mark.parametrize("start", [0, 50])
def test_a_satellite_that_is_100_m_wrong_for_a_minute(run, trip, start):
    ranges = trip.recording.ranges
    wrong = (ranges.satellite == 2) & (ranges.t >= start) & (ranges.t < start + 60)
    other = undrift.fuse(changed(trip, pseudorange=ranges.pseudorange + 100 * wrong))
    assert moved_by(other, run, trip).max() < 2
    assert np.sum(~other.innovations[0].used) == pytest.approx(wrong.sum(), abs=4)


@pytest.mark.parametrize(("metres", "drift"), [(satellites.LIGHT / 1000, 0), (-30, 0), (0, 50)])
def test_the_receivers_clock_jumps(run, trip, metres, drift):
    ranges = trip.recording.ranges
    after = ranges.t >= 60
    pseudorange = ranges.pseudorange + after * (metres + drift * (ranges.t - 60))
    other = undrift.fuse(changed(trip, pseudorange=pseudorange, rate=ranges.rate + drift * after))
    assert moved_by(other, run, trip).max() < 0.5


def test_no_doppler_and_no_signal_strength(trip):
    unknown = trip.recording.ranges.rate * np.nan
    metres, sigma = errors(undrift.fuse(changed(trip, rate=unknown, cn0=unknown)), trip)
    assert (metres < 3 * sigma).all()
    assert metres[30:].max() < 6


def test_the_smoother_and_wheels_bridge_a_blackout(trip):
    truth = trip.recording.reference
    wheels = undrift.WheelSpeed(truth.t, np.linalg.norm(truth.velocity, axis=1))
    rolling = replace(trip.recording, wheel_speed=wheels)
    plain, rolled, smoothed = (
        errors(undrift.fuse(r, blackouts=[(50, 50)], smooth=smooth), trip, 90)
        for r, smooth in ((trip.recording, False), (rolling, False), (trip.recording, True))
    )
    for metres, sigma in (plain, rolled, smoothed):
        assert (metres < 3 * sigma).all()
    assert smoothed[1][9] < rolled[1][9] < 0.8 * plain[1][9]


def test_ranges_on_another_clock_are_named(trip):
    with pytest.raises(undrift.UndriftError, match=r"clocks do not overlap.*ranges_offset"):
        undrift.fuse(changed(trip, epoch_ns=10**18))
    short = replace(changed(trip, epoch_ns=18 * 10**9), imu=trip.recording.imu.between(0, 70))
    found = undrift.fuse(short)
    assert found.estimates["ranges_offset"].value == -18
    assert "GPS time and UTC" in " ".join(found.notes)


def table(ranges):
    names = [f"{'GE'[k // 1000]}{k % 1000:02d}" for k in ranges.satellite]
    columns = {"t [s]": ranges.t, "satellite": names, "pseudorange [m]": ranges.pseudorange}
    columns |= {"range_rate [m/s]": ranges.rate, "cn0 [dBHz]": ranges.cn0}
    states = np.hstack([ranges.position, ranges.velocity]).T
    return pl.DataFrame(columns | dict(zip(["x", "y", "z", "vx", "vy", "vz"], states, strict=True)))


def test_the_command_reads_a_table_and_reports_its_satellites(cli, trip, tmp_path):
    write_log(tmp_path / "imu.csv", trip.recording.imu.between(0, 30))
    frame = table(trip.recording.ranges)
    other = frame.head(3).with_columns(satellite=pl.lit("R07"))
    pl.concat([frame, other]).sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "r.csv")
    (tmp_path / "recording.toml").write_text('imu = "imu.csv"\nranges = "r.csv"')
    read = undrift.read_recording(tmp_path).ranges
    assert np.sort(read.pseudorange) == pytest.approx(np.sort(trip.recording.ranges.pseudorange))
    report = tmp_path / "r.html"
    text, notes, stop = cli("navigate", tmp_path, "-o", tmp_path / "o.gpx", "--report", report)
    assert not stop
    assert "for GNSS ranges" in notes
    assert "other systems: 3" in notes
    assert "Satellites: 9.0 used of 9.0" in text
    assert "<h2>Satellites" in report.read_text()
    assert "GNSS position" in cli("navigate", tmp_path, "--no-ranges")[0]
    for wrong, cause in (
        (frame.drop("z"), "lacks z"),
        (frame.with_columns(pl.col("x", "y", "z") / 1000), "Earth-centred, in metres"),
        (frame.with_columns(pl.col("pseudorange [m]") / 1000), "must be in metres"),
        (frame.filter(pl.col("satellite") < "E06"), "at most 1 satellites"),
    ):
        wrong.write_csv(tmp_path / "r.csv")
        assert cause in str(cli("navigate", tmp_path)[2])


@pytest.fixture(scope="module")
def epochs():
    return list(satellites.observations())


def read(folder, ranges, ephemeris=None, start=satellites.START):
    still = np.tile([0.0, 0, 0, 0, 0, 9.8], (500, 1)) + np.random.default_rng(0).normal(
        0, 1e-3, (500, 6)
    )
    log = undrift.ImuLog(np.arange(500) / 100, still[:, :3], still[:, 3:], epoch_ns=start * 10**9)
    write_log(folder / "imu.csv", log)
    (folder / "a*b").write_bytes(ranges if isinstance(ranges, bytes) else ranges.encode())
    (folder / "b.nav").write_text(ephemeris or "")
    keys = 'imu = "imu.csv"\nranges = "a*b"\n' + 'ephemeris = "b.nav"' * (ephemeris is not None)
    (folder / "recording.toml").write_text(keys)
    return undrift.read_recording(folder)


FORMS = {
    "RINEX": satellites.rinex,
    "on BeiDou's time": lambda epochs: satellites.rinex(epochs, "BDT"),
    "CRLF, cut short": lambda epochs: satellites.rinex(epochs).replace("\n", "\r\n")[:-200],
    "UBX": satellites.ubx,
    "gzipped": lambda epochs: gzip.compress(satellites.ubx(epochs)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_system_gives_the_place_from_its_own_signal(epochs, tmp_path, form):
    ranges = read(tmp_path, FORMS[form](epochs), satellites.navigation_file()).ranges
    assert ranges.epoch_ns == satellites.START * 10**9
    assert ranges.epoch_ns - ranges.utc_ns == 18 * 10**9
    line = ranges.position - pymap3d.geodetic2ecef(*satellites.PLACE, deg=False)
    distance = np.linalg.norm(line, axis=1)
    offsets = np.array([signal[-1] for signal in satellites.SYSTEMS.values()])
    assert set(ranges.system) == {0, 1, 2, 3}
    assert ranges.pseudorange - distance == pytest.approx(offsets[ranges.system], abs=0.1)
    assert ranges.rate == pytest.approx(np.sum(line * ranges.velocity, axis=1) / distance, abs=0.01)
    found = pymap3d.geodetic2enu(*ranges.single_point.position.T, *satellites.PLACE, deg=False)
    assert np.abs(found).max() < 0.2


def test_an_imu_on_seconds_of_the_week(epochs, tmp_path):
    recording = read(tmp_path, satellites.rinex(epochs), satellites.navigation_file(), 346_200)
    assert recording.ranges.epoch_ns == recording.imu.epoch_ns


def test_what_is_wrong_with_the_files_is_named(epochs, tmp_path):
    rinex, orbits = satellites.rinex(epochs), satellites.navigation_file()
    for ranges, ephemeris, cause in (
        (rinex, None, "name that day's navigation file as ephemeris"),
        (rinex, satellites.navigation_file(day=9), "another time: it runs from 2024-02-09"),
        (rinex, "", "b.nav: it holds no ephemeris"),
        (rinex, rinex, "holds no ephemeris"),
        (rinex, "\n".join(orbits.splitlines()[:18]), "for only 2 of the satellites"),
        (orbits, orbits, "not observations"),
        (rinex.replace("3.04", "2.11"), orbits, "must be RINEX 3"),
        (satellites.rinex(epochs, "GLO"), orbits, "time system is GLO"),
        (satellites.ubx(epochs), None, "holds no ephemeris"),
        (b"\xb5\x62\x01\x07\0\0\x08\x19" * 9, None, "UBX-RXM-RAWX"),
        (gzip.compress(rinex.encode())[:-30], orbits, "damaged gzip"),
    ):
        with pytest.raises(undrift.UndriftError, match=cause):
            read(tmp_path, ranges, ephemeris)


def test_a_real_receiver_gives_one_track_from_rinex_and_from_ubx(data):
    rinex, ubx = (undrift.fuse(trips.walk(data, ubx)) for ubx in (False, True))
    assert rinex.trajectory.position == pytest.approx(ubx.trajectory.position, abs=0.01)
    assert np.linalg.norm(trips.off_truth(rinex, *trips.walk_truth(data))[0].std(axis=0)[:2]) < 0.7


@pytest.mark.skipif(not shutil.which("rnx2rtkp"), reason="needs RTKLIB's programs")
def test_the_single_point_solution_is_rtklibs(data):
    """With four satellites, the weights make no difference."""
    ranges = trips.walk(data).ranges
    ours, (t, theirs) = ranges.only(ranges.system == 0).single_point, trips.rtklib(data, systems=1)
    rows = np.searchsorted(ours.t + ours.epoch_ns / 1e9, t - 0.1)
    apart = pymap3d.geodetic2enu(*ours.position[rows].T, *theirs.T, deg=False)
    assert np.median(np.abs(apart), axis=1).max() < 0.1


def test_a_real_city(data):
    for recording, most in ((trips.city(data), 3.3), (trips.city(data, ranges=False), 6)):
        error, sigma = trips.off_truth(undrift.fuse(recording), *trips.city_truth(data))
        assert np.sqrt(np.mean(np.sum(error[:, :2] ** 2, axis=1))) < most
        assert np.mean((np.abs(error) > 3 * sigma)[:, :2].any(axis=1)) < 0.05
