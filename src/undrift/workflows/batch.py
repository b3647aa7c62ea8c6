"""Calibrate every unit of a production line."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from undrift.core.errors import UndriftError, about
from undrift.core.model.calibration import Calibration
from undrift.core.progress import Progress, silent
from undrift.io.calibration_file import load_calibration, save_calibration
from undrift.io.destination import check_folder, claim_folder, write_bytes
from undrift.io.line import unit_folders, unit_recordings, write_summary
from undrift.io.logs.options import ReadOptions
from undrift.io.manifest import input_files
from undrift.io.recording import read_recordings
from undrift.metrics.line import Parameters, judge, parameters
from undrift.metrics.line_summary import Limits, Line
from undrift.parallel.workers import run_all
from undrift.report.page import write_line_report
from undrift.workflows.fit import fit


@dataclass(frozen=True)
class _Job:
    folder: Path
    options: ReadOptions
    network: bool
    seed: int

    def stamp(self) -> bytes:
        """It changes with the unit's files, the settings and the release."""
        files = {f for path in unit_recordings(self.folder) for f in input_files(path)}
        seen = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]
        text = ascii([sorted(seen), self.options, self.network, self.seed, version("undrift")])
        return hashlib.sha256(text.encode()).hexdigest().encode()


def _fit(job: _Job) -> Calibration:
    recordings = read_recordings(unit_recordings(job.folder), job.options)
    return fit(recordings, network=job.network, seed=job.seed)


def _stamp_file(output: Path, name: str) -> Path:
    return output / f".{name}.stamp"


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
    """Writes a calibration for each subfolder, and the summary. A unit that is in `output`
    already, from the same files and settings, is not fitted again."""
    folder, output = Path(folder).absolute(), Path(output)
    folders = unit_folders(folder, output)
    check_folder(output, "batch")
    found: dict[str, Parameters | str] = {}
    jobs: list[tuple[_Job, bytes]] = []
    for n, path in enumerate(folders):
        progress("Looking for what is done", n, len(folders))
        job, name = _Job(path, options or ReadOptions(), network, seed), path.name
        try:
            with about(name):
                stamp = job.stamp()
        except UndriftError as error:
            found[name] = str(error)
            continue
        with suppress(OSError, UndriftError):
            if _stamp_file(output, name).read_bytes() == stamp:
                found[name] = parameters(load_calibration(output / f"{name}.json"))
                continue
        jobs.append((job, stamp))

    results = run_all(_fit, [job for job, _ in jobs], workers, scheduler)
    for done, (k, result) in enumerate(results, 1):
        name = jobs[k][0].folder.name
        if isinstance(result, UndriftError):
            found[name] = str(result)
        else:
            claim_folder(output, "batch")
            _stamp_file(output, name).unlink(missing_ok=True)
            save_calibration(result, output / f"{name}.json")
            write_bytes(_stamp_file(output, name), jobs[k][1])
            found[name] = parameters(result)
        progress("Fitting", done, len(jobs))

    claim_folder(output, "batch")
    for name, reason in found.items():
        if isinstance(reason, str):
            found[name] = reason.replace(f"{folder}{os.sep}", "")
            # An earlier calibration must not pass for that of these files.
            with suppress(FileNotFoundError):
                (output / f"{name}.json").replace(output / f"{name}.json.old")
    line = judge({path.name: found[path.name] for path in folders}, limits or {}, len(jobs))
    write_summary(output, line)
    write_line_report(line, output / "summary.html")
    return line
