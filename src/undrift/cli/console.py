"""Results go to stdout; notes and progress to stderr."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import rich.progress
import rich.table
from rich import box
from rich.console import Console

from undrift.core.progress import Progress
from undrift.report.text import Table

_QUIET = 10.0  # s between lines of progress, where stderr is not a terminal


def show(*parts: str | Table | None) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for part in parts:
        if isinstance(part, Table):
            table = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
            for n, name in enumerate(part.header):
                table.add_column(
                    name, justify="right" if n and not part.prose else "left", overflow="fold"
                )
            for row in part.rows:
                table.add_row(*row)
            console.print(f"\n{part.title}", style="bold", soft_wrap=True)
            console.print(table)
        elif part is not None:
            console.print(part, soft_wrap=True)


def note(name: str, notes: Iterable[str]) -> None:
    for line in notes:
        print(f"{name}: {line}", file=sys.stderr)


@contextmanager
def progress() -> Iterator[Progress]:
    """A bar with the time left on a terminal, and an occasional line elsewhere."""
    console = Console(stderr=True)
    bars = rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal)
    printed = time.monotonic()

    def report(task: str, done: int, total: int) -> None:
        nonlocal printed
        if not bars.tasks or bars.tasks[-1].description != task:
            bars.add_task(task, total=total, completed=done)
        bar = bars.tasks[-1]
        bars.update(bar.id, completed=done)
        if bars.disable and bar.time_remaining and time.monotonic() - printed > _QUIET:
            print(f"{task}: {done / total:.0%}, {bar.time_remaining:.0f} s left", file=sys.stderr)
            printed = time.monotonic()

    with bars:
        yield report
