"""A sensor on a pseudo-terminal."""

import fcntl
import os
import pty
import signal
import termios
import threading
import time
import tty

import numpy as np
import pytest

import undrift
from undrift.calibrate.guidance.coverage import FACES
from undrift.io.output import log_table

from makers import noisy, still

UPS = [*FACES.values(), (1, 1, 0), (1, 0, 1), (0, 1, 1), (-1, 1, 0), (1, 0, -1), (0, -1, 1)]
POSES = np.vstack([noisy(still(5, 20, up), k).samples for k, up in enumerate(UPS)])
MS = 50 * np.arange(len(POSES))


@pytest.fixture
def device():
    """Gives the name of a port that sends some pieces of text, and is then unplugged."""
    master, slave = pty.openpty()
    tty.setraw(slave)

    def send(pieces, pause, end):
        for piece in pieces:
            os.write(master, piece if isinstance(piece, bytes) else piece.encode())
            # Hanging up discards what has not been taken yet.
            for _ in range(6000):
                time.sleep(pause)
                if not any(fcntl.ioctl(slave, termios.FIONREAD, bytes(4))):
                    break
        time.sleep(0.1)
        end()

    def plug(pieces, pause=0.005, end=lambda: os.close(master)):
        threading.Thread(target=send, args=(pieces, pause, end), daemon=True).start()
        return os.ttyname(slave)

    yield plug
    os.close(slave)


def pieces(text):
    return [text[k : k + 2000] for k in range(0, len(text), 2000)]


def rows(form, values):
    return "".join(form.replace("#", "{:.6f}").format(*row) + "\r\n" for row in values)


def test_it_guides_and_unplugging_loses_only_the_cut_line(cli, device, tmp_path):
    text = "ready\r\nmillis,gx,gy,gz,ax,ay,az\r\n" + rows("{:.0f},#,#,#,#,#,#", np.c_[MS, POSES])
    port = device(pieces(text + "60000,0,0,0,0,0,9"))
    out, err, code = cli("record", port, "-o", tmp_path / "a.csv", "--gyro-unit", "rad/s")
    assert not code
    assert "Saved 1,200 samples" in out
    assert "at 20 Hz" in err
    assert "+x -x +y -y +z -z up, 6 tilted" in err
    assert err.index("That is enough") < err.index("unplugged")
    log = undrift.read_recording(tmp_path / "a.csv").imu
    np.testing.assert_allclose(np.c_[log.t, log.samples], np.c_[MS / 1e3, POSES], atol=1e-6)
    assert "will not be overwritten" in cli("record", port, "-o", tmp_path / "a.csv")[2]


def test_labelled_counts_with_no_clock_get_arrival_times_and_ctrl_c_stops(cli, device, tmp_path):
    counts = np.round(POSES[:150] * np.repeat([131 * 180 / np.pi, 16384 / 9.80665], 3))
    lines = rows("gX = # | gY = # | gZ = # | aX = # | aY = # | aZ = #", counts).splitlines(True)
    port = device(lines, end=lambda: os.kill(os.getpid(), signal.SIGINT))
    _, err, code = cli("record", port, "-o", tmp_path / "a.csv", "--gyro-counts", 131)
    assert not code
    assert "enough" not in err
    log = undrift.read_recording(tmp_path / "a.csv").imu
    np.testing.assert_allclose(log.samples, POSES[:150], atol=4e-4)
    assert abs(log.epoch_ns / 1e9 - time.time()) < 600


@pytest.mark.parametrize("named", [True, False])
def test_rows_with_no_header_are_saved(cli, device, tmp_path, named):
    options = {"columns": "gx,gy,gz,ax,ay,az", "rate": "20", "gyro_unit": "rad/s"}
    flags = [
        f"--{key.replace('_', '-')}={x}" for key, x in options.items() if named or key == "rate"
    ]
    port = device(pieces(rows("# # # # # #", POSES[:200])))
    assert not cli("record", port, "-o", tmp_path / "a.csv", *flags)[2]
    found = undrift.read_recording(
        tmp_path / "a.csv", None if named else undrift.ReadOptions(**options)
    )
    np.testing.assert_allclose(found.imu.samples, POSES[:200], atol=1e-6)
    assert found.imu.step == pytest.approx(0.05)


def test_a_wrong_speed_and_a_missing_port_are_named(cli, device, tmp_path):
    port = device([np.random.default_rng(0).bytes(3000)])
    assert "--baud" in cli("record", port, "-o", tmp_path / "a.csv")[2]
    assert "No such file" in cli("record", tmp_path / "ttyUSB9", "-o", tmp_path / "a.csv")[2]
    assert not list(tmp_path.iterdir())


def test_apply_gives_from_a_port_what_it_does_from_a_file(cli, device, released, runs, tmp_path):
    (tmp_path / "log.csv").write_text(text := log_table(runs[0].imu.between(0, 4)).write_csv())
    assert not cli("apply", released, device(pieces(text)), "-o", tmp_path / "a.csv")[2]
    assert (tmp_path / "a.csv").read_text() == cli(
        "apply", released, tmp_path / "log.csv", "-o", "-"
    )[0]
