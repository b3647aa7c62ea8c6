from typing import TYPE_CHECKING

from undrift.cli.arguments import (
    CalibrationPath,
    Json,
    RecordingPaths,
    ReportPath,
    with_reading_options,
)

if TYPE_CHECKING:
    from undrift.io.logs.options import ReadOptions


@with_reading_options
def evaluate(
    calibration: CalibrationPath,
    recordings: RecordingPaths,
    options: "ReadOptions",
    report: ReportPath = None,
    json: Json = False,
) -> None:
    """Show what each stage gains, beside the attitude with no calibration."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.io.manifest import input_files
    from undrift.report import summary
    from undrift.report.headline import headline

    inputs = [calibration, *(f for path in recordings for f in input_files(path))]
    check_outputs(inputs, report=report)
    loaded = undrift.load_calibration(calibration)
    logs = [undrift.read_recording(path, options, known=loaded.formats) for path in recordings]
    with console.progress() as progress:
        evaluation = undrift.evaluate(loaded, logs, progress=progress)
    if report:
        undrift.write_report(loaded, evaluation, report)

    for score in evaluation.recordings:
        console.note(score.name, score.notes)
    if json:
        print(evaluation.model_dump_json(indent=2))
        return
    tables = [table for score in evaluation.recordings if (table := summary.recording_table(score))]
    console.show(
        headline(loaded, evaluation).text,
        summary.tilt_table(evaluation),
        summary.attitude_table(evaluation),
        summary.aided_table(evaluation),
        *["\nEach column includes the stages before it."] * bool(tables),
        *tables,
    )
