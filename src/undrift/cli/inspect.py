from typing import TYPE_CHECKING

from undrift.cli.arguments import Json, RecordingPath, ReportPath, with_reading_options

if TYPE_CHECKING:
    from undrift.io.logs.options import ReadOptions


@with_reading_options
def inspect(
    recording: RecordingPath, options: "ReadOptions", report: ReportPath = None, json: Json = False
) -> None:
    """Say what is in a recording, what is wrong with it, and what it can calibrate."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.io.manifest import input_files
    from undrift.report import inspection

    check_outputs(input_files(recording), report=report)
    with console.progress() as progress:
        read = undrift.read_recording(recording, options, progress=progress)
        found = undrift.inspect(read, progress=progress)
    if report:
        undrift.write_inspection_report(found, read.imu, report)
    if json:
        print(found.model_dump_json(indent=2))
        return
    console.show(inspection.overview(found))
    for heading, lines in inspection.sections(found).items():
        console.show(f"\n{heading}:", *(f"- {line}" for line in lines))
