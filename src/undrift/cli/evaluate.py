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
    """Show what each stage gains, on recordings with a reference or with rests."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.io.manifest import input_files
    from undrift.report import summary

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
    console.show(
        "Each column includes the stages before it.",
        *map(summary.recording_table, evaluation.recordings),
        summary.attitude_table(evaluation),
        summary.aided_table(evaluation),
    )
