from pathlib import Path
from typing import Annotated

import typer

from undrift.cli.arguments import Duration, Grade, ScenarioName, Seed


def simulate(
    scenario: ScenarioName,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ],
    seed: Seed = 0,
    unit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Another unit of the same type.")
    ] = None,
    sensor: Grade = None,
    duration: Duration = None,
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Simulate this calibration's sensor.")
    ] = None,
) -> None:
    """Write a simulated recording, with its reference and its true calibration."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_writable, claim_folder
    from undrift.io.output import write_recording

    loaded = undrift.load_scenario(scenario, sensor, duration)
    if unit is not None:
        loaded = loaded.but(unit=unit)
    like = undrift.load_calibration(calibration) if calibration else None
    with console.progress() as progress:
        progress("Simulating", 0, 2)
        run = undrift.simulate_scenario(loaded, seed, like)
        progress("Simulating", 1, 2)
        claim_folder(output, "simulate")
        optional = {
            "encoder": "encoder.csv",
            "gnss": "gnss.csv",
            "tracks": "tracks.csv",
            "camera": "camera.yaml",
        }
        names = ["imu.csv", "reference.tum", "recording.toml", "truth.json", *optional.values()]
        inputs = [scenario, calibration, getattr(loaded.motion, "reference", None)]
        check_writable([output / name for name in names], map(Path, filter(None, inputs)))
        write_recording(output, run.recording)
        undrift.save_calibration(run.calibration, output / "truth.json")
        for part, name in optional.items():
            if getattr(run.recording, part) is None:
                (output / name).unlink(missing_ok=True)
    log = run.recording.imu
    console.show(f"Simulated {len(log.t):,} samples over {log.duration:.0f} s into {output}")
