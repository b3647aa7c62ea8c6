import io

import numpy as np
import polars as pl
import pytest

from undrift import ReadOptions, read_recording
from undrift.io.live.stream import Stream
from undrift.io.output import log_table

from makers import noisy, still

LOG = noisy(still(4))
FIELD = np.random.default_rng(0).normal([20, 5, -40], 0.5, (40, 3))
SPARSE = np.full((200, 3), np.nan)
SPARSE[::5] = FIELD


def table(values, names=("mx", "my", "mz")):
    return log_table(LOG).hstack(pl.DataFrame(values, list(names), nan_to_null=True).fill_nan(None))


@pytest.mark.parametrize(
    ("frame", "columns"),
    [
        (table(SPARSE), None),
        (table(np.nan_to_num(SPARSE)), None),
        (table(FIELD.repeat(5, axis=0) / 100, [f"Mag {x} (gauss)" for x in "XYZ"]), None),
        (table(SPARSE, "pqr"), "t,gx,gy,gz,ax,ay,az,mx,my,mz"),
    ],
    ids=["empty cells", "zeros", "held, in gauss", "by position"],
)
def test_only_new_readings_count_in_files_and_streams(tmp_path, frame, columns):
    options = ReadOptions(columns=columns)
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_csv(tmp_path / "a.csv")
    for name in ("a.csv", "a.parquet"):
        np.testing.assert_allclose(read_recording(tmp_path / name, options).imu.mag, SPARSE)
    stream = Stream(io.BytesIO(frame.write_csv().encode()), options, (), None)
    np.testing.assert_allclose(np.vstack([rows.mag for rows in stream]), SPARSE)


def test_a_file_of_its_own_and_one_that_is_unusable(tmp_path):
    log_table(LOG).write_csv(tmp_path / "imu.csv")
    (tmp_path / "recording.toml").write_text('imu = "imu.csv"\nmag = "mag.csv"')
    np.savetxt(tmp_path / "mag.csv", np.c_[LOG.t[::5] - 0.007, FIELD], header="time_s x y z")
    np.testing.assert_allclose(read_recording(tmp_path).imu.mag, SPARSE)
    for text in ("", "a,b,c\n1,2,3\n", "t [s],x,y,z\n900,1,2,3\n901,2,3,4\n"):
        (tmp_path / "mag.csv").write_text(text)
        recording = read_recording(tmp_path)
        assert recording.imu.mag is None
        assert "magnetometer is ignored" in recording.notes[0]
