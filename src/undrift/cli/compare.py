from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undrift.cli.arguments import Json, with_reading_options

if TYPE_CHECKING:
    from undrift.io.logs.options import ReadOptions


@with_reading_options
def compare(
    first: Annotated[Path, typer.Argument(metavar="RECORDING_A")],
    second: Annotated[Path, typer.Argument(metavar="RECORDING_B")],
    options: "ReadOptions",
    calibrations: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="A.json B.json", help="One for each.")
    ] = None,
    json: Json = False,
) -> None:
    """Check two IMUs that were fixed together against each other, before and after correction."""
    import undrift
    from undrift.cli import console
    from undrift.report import bench

    loaded = [undrift.load_calibration(path) for path in calibrations or ()]
    a, b = (
        undrift.read_recording(
            path, options, known=loaded[k].formats if loaded else (), reference=False
        )
        for k, path in enumerate((first, second))
    )
    comparison = undrift.compare(a, b, (loaded[0], loaded[1]) if loaded else None)
    for recording in (a, b):
        console.note(recording.name, recording.notes)
    if json:
        print(comparison.model_dump_json(indent=2))
    else:
        console.show(bench.placement(comparison), bench.comparison_table(comparison))
