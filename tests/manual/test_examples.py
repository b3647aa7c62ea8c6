import re
import runpy
from pathlib import Path

import matplotlib
import pytest


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs one, and returns the numbers that it printed after each colon."""

    def run(name):
        matplotlib.use("agg")
        monkeypatch.chdir(tmp_path)
        runpy.run_path(Path(__file__).parents[2] / "examples" / f"{name}.py")
        assert (tmp_path / f"{name}.png").stat().st_size > 5000
        lines = [line.split(": ")[-1] for line in capsys.readouterr().out.splitlines()]
        return [[float(x) for x in re.findall(r"[-+]?\d[\d.]*", line)] for line in lines]

    return run


def test_bias_at_rest(example):
    accel, gyro = example("bias_at_rest")
    assert accel == pytest.approx([0.01 * 300**2 / 2, 2], rel=0.005)
    assert gyro == pytest.approx([9.80665 * 0.0017453 * 300**3 / 6, 3], rel=0.01)


def test_scale_error(example):
    assert example("scale_error") == [pytest.approx([6, -0.1 * 9.80665 * 60**2 / 2], rel=0.002)]


def test_circle(example):
    raw, calibrated = example("circle")
    assert calibrated[0] < raw[0] / 20
