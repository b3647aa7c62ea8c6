from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undrift.cli.arguments import (
    Json,
    OptionalCalibration,
    RecordingPath,
    ReportPath,
    with_reading_options,
)
from undrift.core.errors import UndriftError

if TYPE_CHECKING:
    from undrift.io.logs.options import ReadOptions


@with_reading_options
def allan(
    recording: RecordingPath,
    options: "ReadOptions",
    calibration: OptionalCalibration = None,
    store: Annotated[
        bool, typer.Option("--store", help="Put the corrected log's noise into the calibration.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", "--kalibr", metavar="FILE.yaml", help="Kalibr's imu.yaml."),
    ] = None,
    report: ReportPath = None,
    json: Json = False,
) -> None:
    """Measure a sensor's noise, with intervals, on a log at rest."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.io.manifest import input_files
    from undrift.report import noise
    from undrift.workflows.export import write_kalibr

    if store and calibration is None:
        raise UndriftError("--store needs --calibration, the file to store the noise in")
    inputs = [*input_files(recording), *filter(None, [calibration])]
    if output and output.suffix.lower() not in (".yaml", ".yml"):
        raise UndriftError(
            f"{output}: -o is Kalibr's YAML, so end it in .yaml. --json prints JSON."
        )
    check_outputs(inputs, settings_export=output, report=report)
    loaded = undrift.load_calibration(calibration) if calibration else None
    with console.progress() as progress:
        known = loaded.formats if loaded else []
        log = undrift.read_recording(
            recording, options, known=known, reference=False, progress=progress
        )
        analysis = undrift.allan(log, loaded, progress=progress)
    advice = write_kalibr(analysis, log, output) if output else []
    if report:
        undrift.write_noise_report(analysis, report)
    if store and calibration and loaded:
        undrift.save_calibration(undrift.with_noise(loaded, analysis), calibration)

    console.note(log.name, (*log.notes, *analysis.notes, *advice))
    if json:
        print(analysis.model_dump_json(indent=2))
    else:
        console.show(*noise.verdict(analysis), *noise.tables(analysis))
