"""A navigation result as a file, in the format that its extension names."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pymap3d
from scipy.spatial.transform import Rotation

from undrift.chain.attitude import euler_angles
from undrift.core.arrays import Floats, whole_nanoseconds
from undrift.core.earth import east_north_up
from undrift.core.errors import UndriftError
from undrift.core.logs import Trajectory
from undrift.core.rotations import compose, unit
from undrift.core.series import chunks, paced
from undrift.io.destination import BAGS
from undrift.io.files import write_bytes
from undrift.io.output import seconds_column, write_csv, write_tum
from undrift.navigation.result import Navigation

MAP_PERIOD = 0.2  # s between the points of a GPX or KML track
_DECIMALS = 9
_YEAR_1990, _YEAR_2100 = 631_152_000, 4_102_444_800  # s: a clock between them tells the date
_TUM, _MAPS = (".tum", ".txt", ""), (".gpx", ".kml")
_BIASES = [f"b{triad}{axis}" for triad in "ga" for axis in "xyz"]
_SIGMAS = ["sde", "sdn", "sdu", "sdve", "sdvn", "sdvu", "sd_tilt_e", "sd_tilt_n", "sd_heading"]
_GPX = """<?xml version="1.0" encoding="UTF-8"?>
<gpx creator="undrift" version="1.1" xmlns="http://www.topografix.com/GPX/1/1">
<trk><trkseg>
{}
</trkseg></trk>
</gpx>
"""
_KML = """<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>undrift</name>
<Placemark><name>track</name><LineString><tessellate>1</tessellate>
<altitudeMode>{}</altitudeMode><coordinates>
{}
</coordinates></LineString></Placemark>
</Document></kml>
"""


def check_track_format(path: Path, on_earth: bool) -> None:
    """`on_earth` is whether fixes will give the track a latitude and a longitude."""
    if (suffix := path.suffix.lower()) not in (*_TUM, ".csv", *_MAPS, *BAGS):
        raise UndriftError(
            f"{path}: a trajectory is written as .tum, .csv, .gpx or .kml, or as a bag: "
            f"{', '.join(BAGS)}"
        )
    if suffix in _MAPS and not on_earth:
        raise UndriftError(
            f"{path}: a map needs a filter's run on fixes of latitude and longitude. Write .csv "
            "or .tum."
        )


def write_trajectory(result: Navigation | Trajectory, path: str | os.PathLike[str]) -> None:
    """In the format that the extension names: .tum, .csv, .gpx, .kml or a bag."""
    path, run = Path(path), result if isinstance(result, Navigation) else None
    trajectory = result.trajectory if isinstance(result, Navigation) else result
    origin = run.origin if run else None
    check_track_format(path, origin is not None)
    if (suffix := path.suffix.lower()) in _TUM:
        write_tum(path, trajectory, "trajectory")
    elif suffix in BAGS:
        from undrift.export.odometry import write_odometry  # rosbags is slow to import

        write_odometry(path, trajectory, run)
    elif run and origin is not None and suffix in _MAPS:
        write_bytes(path, _map(run, origin, suffix == ".gpx").encode())
    else:
        parts = (track_table(result, k, as_text=True) for k in chunks(len(trajectory.t)))
        write_csv(parts, path, "trajectory", float_precision=_DECIMALS, quote_style="never")


def _geodetic(position: Floats, origin: Floats) -> Floats:
    """(3, n) latitude and longitude in degrees, and height."""
    return np.array(pymap3d.enu2geodetic(*position.T, *np.degrees(origin[:2]), origin[2]))


def _table(trajectory: Trajectory, origin: Floats | None, rows: slice) -> pl.DataFrame:
    """On the Earth, velocity and attitude are in the level frame of each point."""
    t, position, q_wb = trajectory.t[rows], trajectory.position[rows], unit(trajectory.q_wb[rows])
    velocity = None if trajectory.velocity is None else trajectory.velocity[rows]
    groups = []
    if origin is not None:
        place = _geodetic(position, origin)
        groups.append(("lat lon height", place))
        R_lw = east_north_up(*np.radians(place[:2])) @ east_north_up(*origin[:2]).T
        q_wb = compose(
            Rotation.from_matrix(R_lw, assume_valid=True).as_quat(scalar_first=True), q_wb
        )
        velocity = None if velocity is None else np.einsum("nij,nj->ni", R_lw, velocity)
    groups.append(("east north up", position.T))
    if velocity is not None:
        groups.append(("ve vn vu", velocity.T))
    groups.append(("roll pitch yaw", np.degrees(euler_angles(q_wb)).T))
    groups.append(("qw qx qy qz", q_wb.T))
    columns = {name: x for names, xs in groups for name, x in zip(names.split(), xs, strict=True)}
    return pl.DataFrame({"t": seconds_column(trajectory.epoch_ns, t), **columns})


def track_table(
    result: Navigation | Trajectory, rows: slice = np.s_[:], as_text: bool = False
) -> pl.DataFrame:
    """These rows of the CSV."""
    if isinstance(result, Trajectory):
        return _table(result, None, rows)
    table = _table(result.trajectory, result.origin, rows)
    return table.hstack(_estimated(result, rows, as_text)) if len(result.t) else table


def _estimated(run: Navigation, rows: slice, as_text: bool) -> pl.DataFrame:
    """At each sample, the last epoch's biases and sigmas. `as_text` they are one column, so that
    each epoch's numbers are formatted once."""
    last = np.searchsorted(run.t, run.trajectory.t[rows], "right") - 1
    epochs, each = np.unique(last, return_inverse=True)
    sigma = run.sigma[epochs]
    values = np.hstack([run.bias[epochs], sigma[:, :6], np.degrees(sigma[:, 6:9]), sigma[:, 9:]])
    table = pl.DataFrame(values, [*_BIASES, *_SIGMAS, *(f"sd_{b}" for b in _BIASES)], orient="row")
    if as_text:
        header, *lines = table.write_csv(float_precision=_DECIMALS).splitlines()
        table = pl.DataFrame({header: lines})
    return table[each]


def _map(run: Navigation, origin: Floats, gpx: bool) -> str:
    """Maps take heights from sea level, and times in UTC."""
    trajectory = run.trajectory
    rows = np.union1d(paced(trajectory.t, MAP_PERIOD), [len(trajectory.t) - 1])
    places = _geodetic(trajectory.position[rows], origin).T - [0, 0, run.sea_level or 0]
    if not gpx:
        mode = "clampToGround" if run.sea_level is None else "absolute"
        return _KML.format(
            mode, "\n".join(f"{lon:.8f},{lat:.8f},{up:.3f}" for lat, lon, up in places)
        )
    stamps = whole_nanoseconds(
        trajectory.epoch_ns + round(run.utc_offset * 1e9), trajectory.t[rows]
    )
    times = [""] * len(rows)
    if _YEAR_1990 < stamps[0] / 1e9 < _YEAR_2100:
        dates = np.datetime_as_string(stamps.astype("datetime64[ns]"), "ms", "UTC")
        times = [f"<time>{date}</time>" for date in dates]
    points = (
        f'<trkpt lat="{lat:.8f}" lon="{lon:.8f}"><ele>{up:.3f}</ele>{time}</trkpt>'
        for (lat, lon, up), time in zip(places, times, strict=True)
    )
    return _GPX.format("\n".join(points))
