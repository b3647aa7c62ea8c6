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
    report: ReportPath = None,
    json: Json = False,
) -> None:
    """Measure a sensor's noise, with intervals, on a log at rest."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.io.manifest import input_files
    from undrift.report import noise

    if store and calibration is None:
        raise UndriftError("--store needs --calibration, the file to store the noise in")
    check_outputs([*input_files(recording), *filter(None, [calibration])], report=report)
    loaded = undrift.load_calibration(calibration) if calibration else None
    with console.progress() as progress:
        known = loaded.formats if loaded else []
        log = undrift.read_recording(
            recording, options, known=known, reference=False, progress=progress
        )
        analysis = undrift.allan(log, loaded, progress=progress)
    if report:
        undrift.write_noise_report(analysis, report)
    if store and calibration and loaded:
        undrift.save_calibration(undrift.with_noise(loaded, analysis), calibration)

    console.note(log.name, log.notes + analysis.notes)
    if json:
        print(analysis.model_dump_json(indent=2))
    else:
        console.show(*noise.verdict(analysis), *noise.tables(analysis))
