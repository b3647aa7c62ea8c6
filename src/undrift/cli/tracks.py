from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from undrift.cli.arguments import CameraPath, RecordingPath, Seed, spans, with_reading_options
from undrift.core.errors import UndriftError

if TYPE_CHECKING:
    from undrift.io.logs.options import ReadOptions


def _simulated(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="With --simulate")


@with_reading_options
def tracks(
    recording: RecordingPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.csv", help="The tracks to write.")
    ],
    options: "ReadOptions",
    camera: CameraPath = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Simulate them, along the reference.")
    ] = False,
    features: Annotated[int | None, _simulated("In each frame (100).", "N")] = None,
    pixel_noise: Annotated[float | None, _simulated("One sigma (1).", "PIXELS")] = None,
    outliers: Annotated[float | None, _simulated("Of all observations (0.03).", "SHARE")] = None,
    thin: Annotated[list[str] | None, _simulated("Only four features.", "START:LENGTH")] = None,
    blackout: Annotated[list[str] | None, _simulated("No frames.", "START:LENGTH")] = None,
    seed: Seed = 0,
) -> None:
    """Follow features through a recording's images, or simulate that."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.io.manifest import input_files
    from undrift.io.output import write_tracks

    given = {"features": features, "pixel_noise": pixel_noise, "outliers": outliers}
    given = {key: value for key, value in given.items() if value is not None}
    if not simulate and (given or thin or blackout):
        raise UndriftError("those options are for --simulate")
    check_outputs([*input_files(recording), *filter(None, [camera])], track_file=output)
    read = undrift.read_recording(recording, options, reference=simulate)
    read = undrift.with_vision(
        read, recording, camera=camera, use="camera" if simulate else "images"
    )
    with console.progress() as progress:
        if simulate:
            tracking = undrift.Tracking.of(**given, thin=spans(thin), blackouts=spans(blackout))
            found = undrift.simulate_tracks(read, tracking, seed).tracks
        else:
            found = undrift.track_images(read, progress=progress)
    assert found is not None
    write_tracks(output, found)
    console.note(read.name, read.notes)
    console.show(f"Wrote {len(found.t):,} {'simulated ' * simulate}observations to {output}.")
