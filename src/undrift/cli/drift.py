from pathlib import Path
from typing import Annotated

import typer

from undrift.cli.arguments import Duration, Grade, Json, ReportPath, ScenarioName, Scheduler, Seed


def drift(
    scenario: ScenarioName,
    sensor: Grade = None,
    duration: Duration = None,
    runs: Annotated[int, typer.Option(metavar="N", help="Units to draw.")] = 30,
    seed: Seed = 0,
    workers: Annotated[
        int, typer.Option(min=0, metavar="N", help="Local processes; 0 runs in this one.")
    ] = 0,
    scheduler: Scheduler = None,
    report: ReportPath = None,
    json: Json = False,
) -> None:
    """Budget a simulated sensor's drift in unaided navigation, by error source."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.report import budget as view

    loaded = undrift.load_scenario(scenario, sensor, duration)
    inputs = [Path(scenario), Path(getattr(loaded.motion, "reference", scenario))]
    check_outputs(inputs, report=report)
    with console.progress() as progress:
        budget = undrift.drift_budget(
            loaded, runs, seed, workers=workers, scheduler=scheduler, progress=progress
        )
    if report:
        undrift.write_budget_report(budget, report)
    if json:
        print(budget.model_dump_json(indent=2))
    else:
        console.show(view.verdict(budget), view.table(budget))
