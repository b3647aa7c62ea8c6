import shlex
import shutil
import sys
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undrift.cli.arguments import Baud, with_reading_options
from undrift.core.errors import about

if TYPE_CHECKING:
    from undrift.calibrate.guidance.coverage import Coverage
    from undrift.io.logs.options import ReadOptions


@with_reading_options
def record(
    port: Annotated[Path, typer.Argument(metavar="PORT", help="Such as /dev/ttyUSB0 or COM3.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.csv", help="A new file.")],
    options: "ReadOptions",
    baud: Baud = 115_200,
    duration: Annotated[
        float | None, typer.Option(min=0, max=1e6, metavar="SECONDS", help="Stop after this long.")
    ] = None,
) -> None:
    """Record a sensor on a serial port, with guidance for a by-hand calibration. Ctrl-C stops."""
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.io.live.port import open_input

    check_outputs([], new_file=output)  # a recording cannot be made again
    tell, shown, rows = partial(console.note, str(port)), "", 0
    with about(port), open_input(port, baud, tell, batched=False) as opened:
        from undrift.workflows.record import record as recorded  # while the port fills

        tell([f"listening at {baud} baud. Hold each pose for 4 s, and press Ctrl-C to stop."])
        if duration is not None:
            timer = threading.Timer(duration, opened.stop)
            timer.daemon = True
            timer.start()
        for rows, coverage in recorded(opened, output, options, tell):
            state = f"{_state(coverage)}. {_lacking(coverage)}"
            line = f"{rows:,} samples at {coverage.rate_hz or 0:.3g} Hz, {state}"
            if sys.stderr.isatty():
                line = line[: shutil.get_terminal_size().columns - 1]
                print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
            elif state != shown:
                print(line, file=sys.stderr, flush=True)
            shown = state
        print(end="\n" * sys.stderr.isatty(), file=sys.stderr)
    console.show(
        f"Saved {rows:,} samples. Next: undrift fit {shlex.quote(str(output))} -o imu.json"
    )


def _state(coverage: "Coverage") -> str:
    if coverage.still is None:
        return "listening"
    return "still: move on" if coverage.held else "still: hold it" if coverage.still else "moving"


def _lacking(coverage: "Coverage") -> str:
    if coverage.enough:
        return "That is enough."
    faces = [" ".join(coverage.missing_faces) + " up"] * bool(coverage.missing_faces)
    tilted = [f"{coverage.missing_tilted} tilted"] * bool(coverage.missing_tilted)
    return f"Needs {', '.join(faces + tilted)}."
