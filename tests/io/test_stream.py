"""`undrift apply - -o -`."""

import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from undrift.io.output import log_table


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(333)


@pytest.fixture
def both(cli, released, tmp_path, monkeypatch):
    """What `apply` gives for some text as a stream, and as a file."""

    def run(text, *flags):
        (tmp_path / "log.csv").write_bytes(text.encode())
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=Trickle(text.encode())))
        return [
            cli("apply", released, name, "-o", "-", *flags) for name in ("-", tmp_path / "log.csv")
        ]

    return run


@pytest.fixture(scope="module")
def lines(runs):
    return log_table(runs[0].imu.between(0, 12)).write_csv().splitlines()


@pytest.mark.parametrize(
    "save",
    [
        lambda s: s,
        lambda s: (
            "\ufeffBench run\r\n\r\n" + s.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
        ),
        lambda s: s.replace("t [s]", "time"),
    ],
)
def test_a_stream_gives_what_a_file_does(both, lines, save):
    streamed, whole = both(save("\n".join(lines)))
    assert not streamed[2]
    assert streamed[0] == whole[0]
    assert streamed[0].count("\n") == len(lines)


def test_faulty_rows_are_dropped_and_a_reset_is_continued(both, lines):
    lines = list(lines)
    lines[50] = lines[50][:30]
    lines[60] = "9e6" + lines[60][11:]
    lines[70] = lines[69]
    lines[400:] = [
        f"{float(line[:12].split(',')[0]) - 7:.3f},{line.split(',', 1)[1]}" for line in lines[400:]
    ]
    (out, err, code), _ = both("\n".join(lines))
    t = np.loadtxt(io.StringIO(out), delimiter=",", skiprows=1)[:, 0]
    np.testing.assert_allclose(t, np.delete(np.arange(600) / 50, [49, 59, 69, 399]))
    assert not code
    assert "out of order: 3" in err


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("t,gx,gy,gz,ax,ay,az,temp", "--gyro-unit"),
        ("t,gx,gy,gz,ax,ay,az,status", "is corrected"),
        (None, "empty"),
    ],
)
def test_refusals(both, lines, header, cause):
    out, _, refusal = both("\n".join([header, *lines[1:]]) if header else "")[0]
    assert cause in refusal
    assert not out


def test_each_row_comes_out_before_the_next_goes_in(released, lines):
    command = [sys.executable, "-m", "undrift", "apply", released, "-", "-o", "-"]
    with subprocess.Popen(
        ["timeout", "100", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as pipe:
        print(lines[0], file=pipe.stdin)
        for n, line in enumerate(lines[1:20]):
            print(line, file=pipe.stdin, flush=True)
            if n == 0:
                assert pipe.stdout.readline().startswith("t,gx")
            assert pipe.stdout.readline().split(",")[0] == line.split(",")[0]
