"""From a scenario to a recording with its truth."""

from collections.abc import Iterable
from pathlib import Path

from undrift.core.errors import UndriftError, about
from undrift.core.model.calibration import Calibration
from undrift.io.aids.reference import read_reference
from undrift.io.calibration_file import save_calibration
from undrift.io.destination import check_replaceable, check_writable, claim_folder
from undrift.io.output import AID_FILES, RECORDING, write_recording
from undrift.simulate.motion import FEWEST_REPLAYED
from undrift.simulate.power_up import Simulation, power_up
from undrift.simulate.scenario import Replay, Scenario
from undrift.simulate.truth import Truth, make_truth


def simulate_scenario(
    scenario: Scenario, seed: int = 0, like: Calibration | None = None
) -> Simulation:
    """One power-up. The seed draws its motion, turn-on bias and noise; `scenario.unit` draws the
    errors that repeat. With `like`, the sensor is that calibration's model instead."""
    return power_up(scenario, truth_of(scenario, seed), seed, like)


def truth_of(scenario: Scenario, seed: int) -> Truth:
    replayed = None
    if isinstance(scenario.motion, Replay):
        with about(path := scenario.motion.reference):
            replayed, _ = read_reference(Path(path))
            if len(replayed.t) < FEWEST_REPLAYED:
                raise UndriftError(f"too little data: a replay needs {FEWEST_REPLAYED} poses")
    return make_truth(scenario, seed, replayed)


def write_simulation(folder: Path, run: Simulation, inputs: Iterable[Path]) -> None:
    """No aid of an earlier simulation is left in the folder."""
    claim_folder(folder, "simulate")
    names = ["imu.csv", "recording.toml", "truth.json", *AID_FILES.values()]
    check_writable([folder / name for name in names], inputs)
    for name in ("imu.csv", *AID_FILES.values()):
        check_replaceable(folder / name, RECORDING)
    write_recording(folder, run.recording)
    save_calibration(run.calibration, folder / "truth.json")
    for aid, name in AID_FILES.items():
        if getattr(run.recording, aid) is None:
            (folder / name).unlink(missing_ok=True)
