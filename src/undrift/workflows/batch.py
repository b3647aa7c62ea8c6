"""Calibrate every unit of a production line."""

import os
from functools import partial
from pathlib import Path

from undrift.core.errors import UndriftError, about
from undrift.core.model.calibration import Calibration
from undrift.core.progress import Progress, silent
from undrift.export.firmware.blobs import packed
from undrift.io.destination import check_folder, claim_folder
from undrift.io.line import (
    load_unit,
    retire_unit,
    save_blob,
    save_unit,
    unit_folders,
    unit_recordings,
    unit_stamp,
    write_summary,
)
from undrift.io.logs.options import ReadOptions
from undrift.io.recording import read_recordings
from undrift.metrics.line import Limits, Line, Parameters, judge, parameters
from undrift.parallel.jobs import run_all
from undrift.report.page import write_line_report
from undrift.workflows.fit import fit


def _fit(options: ReadOptions | None, network: bool, seed: int, folder: Path) -> Calibration:
    return fit(read_recordings(unit_recordings(folder), options), network=network, seed=seed)


def batch(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    limits: Limits | None = None,
    network: bool = True,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Line:
    """Writes a calibration and a blob for each subfolder, and the summary. A unit that is in
    `output` already, from the same files and settings, is not fitted again."""
    folder, output = Path(folder).absolute(), Path(output)
    folders = unit_folders(folder, output)
    check_folder(output, "batch")
    found: dict[str, Parameters | str] = {}
    settings, stamps = (options or ReadOptions(), network, seed), {}
    for n, path in enumerate(folders):
        progress("Looking for what is done", n, len(folders))
        try:
            with about(path.name):
                stamp = unit_stamp(path, settings)
        except UndriftError as error:
            found[path.name] = str(error)
            continue
        if earlier := load_unit(output, path.name, stamp):
            save_blob(output, path.name, packed(earlier))
            found[path.name] = parameters(earlier)
        else:
            stamps[path] = stamp

    jobs = list(stamps)
    results = run_all(partial(_fit, *settings), jobs, workers, scheduler)
    for done, (k, result) in enumerate(results, 1):
        if isinstance(result, UndriftError):
            found[jobs[k].name] = str(result)
        else:
            claim_folder(output, "batch")
            save_unit(output, jobs[k].name, stamps[jobs[k]], result)
            save_blob(output, jobs[k].name, packed(result))
            found[jobs[k].name] = parameters(result)
        progress("Fitting", done, len(jobs))

    claim_folder(output, "batch")
    for name, reason in found.items():
        if isinstance(reason, str):
            found[name] = reason.replace(f"{folder}{os.sep}", "")
            retire_unit(output, name)
    line = judge({path.name: found[path.name] for path in folders}, limits or {}, len(jobs))
    write_summary(output, line)
    write_line_report(line, output / "summary.html")
    return line
