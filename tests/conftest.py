import os
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import undrift
from undrift.cli import main
from undrift.simulate.rig import consumer_sensor, record

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("UNDRIFT_DATA"):
        pytest.skip("UNDRIFT_DATA is unset, so the real recordings are not at hand")
    return Path(os.environ["UNDRIFT_DATA"])


@pytest.fixture(scope="session")
def released():
    """A file in format version 1, fitted by `undrift demo`. It must never be written again."""
    return Path(__file__).parent / "data" / "format-1.json"


@pytest.fixture(scope="session")
def calibration(released):
    """With every stage, for a simulated 50 Hz sensor."""
    return undrift.load_calibration(released)


@pytest.fixture(scope="session")
def runs():
    """Four short power-ups of the sensor that `calibration` is for."""
    sensor = consumer_sensor(np.random.default_rng(0))
    return [record(f"run-{n}", sensor, np.random.default_rng(100 + n), 120) for n in range(4)]


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process. Returns stdout, stderr, and the refusal if any."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["undrift", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return *capsys.readouterr(), stop.value.code

    return run
