"""Nothing that a user has is lost, and nothing half written is left."""

import os
import signal
from pathlib import Path

import pytest

import undrift
from undrift.io.files import atomic
from undrift.io.output import write_log


@pytest.fixture
def logs(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "b.csv"):
        write_log(Path(name), runs[0].imu.between(0, 10))
    return Path("a.csv").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        "fit -o a.csv b.csv",
        "fit b.csv -o c.json --report a.csv",
        "apply {} b.csv -o a.csv",
        "inspect --report a.csv b.csv",
        "export {} --to kalibr -o a.csv",
        "export {} --to ardupilot -o a.csv",
    ],
)
def test_a_log_is_never_overwritten(cli, logs, released, command):
    assert "will not be overwritten" in cli(*command.format(released).split())[2]
    assert Path("a.csv").read_bytes() == logs


@pytest.mark.parametrize(
    "command",
    [
        "apply {} a.csv -o out.csv",
        "apply {} a.csv -o out.csv --format euroc",
        "apply {} a.csv -o out.parquet",
        "attitude a.csv -o out.csv",
        "navigate a.csv -o out.tum --estimator ins",
        "navigate a.csv -o out.csv --estimator ins",
        "simulate rest --duration 2 -o out",
        "export {} --to onnx -o out",
        "export {} --to px4 -o out",
        "export {} --to ardupilot -o out",
        "export {} --to kalibr -o out --noise consumer --rate 50",
        "export {} --to vins -o out --noise consumer --rate 50",
    ],
)
def test_an_earlier_output_is_replaced(cli, logs, released, command):
    for _ in range(2):
        assert not cli(*command.format(released).split())[2]


@pytest.mark.parametrize(
    "command",
    [
        "apply {} a.csv -o out.csv",
        "apply {} a.csv -o out.parquet",
        "attitude a.csv -o out.csv",
        "navigate a.csv --estimator ins -o out.tum",
        "navigate a.csv --estimator ins -o out.csv",
        "export {} --to px4 -o out",
        "export {} --to ardupilot -o out",
    ],
)
def test_a_users_file_of_the_same_shape_is_kept(cli, logs, released, command):
    arguments = command.format(released).split()
    assert not cli(*arguments)[2]
    theirs = (path := Path(arguments[-1])).read_bytes()
    path.unlink()
    path.write_bytes(theirs)
    assert "will not be overwritten" in cli(*arguments)[2]
    assert path.read_bytes() == theirs


def test_ground_truth_in_a_simulations_folder_is_kept(cli, logs):
    simulate = "simulate", "rest", "--duration", 2, "-o", "run"
    assert not cli(*simulate)[2]
    assert "not be overwritten" in cli("navigate", "a.csv", "-o", "run/reference.tum")[2]
    Path("run/gnss.csv").write_text("the user's own")
    assert "not be overwritten" in cli(*simulate)[2]


@pytest.mark.parametrize("flags", ["out.csv", "out.parquet", "out.csv --format euroc"])
def test_a_corrected_log_is_refused_the_second_time(cli, logs, released, flags):
    assert not cli("apply", released, "a.csv", "-o", *flags.split())[2]
    assert "corrected already" in cli("apply", released, flags.split()[0], "-o", "twice.csv")[2]
    assert undrift.read_recording(flags.split()[0]).format.corrected


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_writing_leaves_no_file(tmp_path, stop):
    with pytest.raises(SystemExit, match=str(128 + stop)), atomic(tmp_path / "a") as temporary:
        temporary.write_text("half")
        os.kill(os.getpid(), stop)
    assert not list(tmp_path.iterdir())
    assert signal.getsignal(stop) == signal.SIG_DFL
