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
    from undrift.workflows.simulate import write_simulation

    loaded = undrift.load_scenario(scenario, sensor, duration)
    if unit is not None:
        loaded = loaded.but(unit=unit)
    like = undrift.load_calibration(calibration) if calibration else None
    with console.progress() as progress:
        progress("Simulating", 0, 2)
        run = undrift.simulate_scenario(loaded, seed, like)
        progress("Simulating", 1, 2)
        inputs = [scenario, calibration, getattr(loaded.motion, "reference", None)]
        write_simulation(output, run, map(Path, filter(None, inputs)))
    log = run.recording.imu
    console.show(f"Simulated {len(log.t):,} samples over {log.duration:.0f} s into {output}")
