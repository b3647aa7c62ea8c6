"""Run many jobs on the standard library's pool, or on Dask. One that fails loses no other."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    as_completed,
    wait,
)
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from undrift.core.errors import UndriftError, needs_extra

if TYPE_CHECKING:
    from distributed import Client

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_WORKERS = 1024
_MOST_ON_WINDOWS = 61  # processes that its pool can wait for
CONNECTING = 10.0  # s
WITHOUT_WORKERS = 30.0  # s: long enough for a cluster to start a worker, or to restart one
_POLLING = 1.0  # s
KILLED = "its worker was killed each time that it ran. Is there enough memory?"

_ONE_AT_A_TIME = threading.Lock()
"""Thread limits and random seeds belong to a whole process, and a Dask worker may have threads."""


def run_all(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None, scheduler: str | None
) -> Iterator[tuple[int, Result | UndriftError]]:
    """Each job's index and its result or refusal, as they finish. `work` must be importable.

    With no workers, they run in this process; with None, there is one for each core.
    """
    if workers is not None and not 0 <= workers <= MOST_WORKERS:
        raise UndriftError(f"the number of workers must be from 0 to {MOST_WORKERS}")
    calls = {k: partial(_attempt, work, job) for k, job in enumerate(jobs)}
    if scheduler:
        return _on_cluster(calls, scheduler)
    if workers == 0:
        return ((k, call()) for k, call in calls.items())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    most = _MOST_ON_WINDOWS if sys.platform == "win32" else MOST_WORKERS
    return _locally(calls, min(workers or cores or 1, most))


def _attempt(work: Callable[[Job], Result], job: Job) -> Result | UndriftError:
    try:
        with _ONE_AT_A_TIME:
            return work(job)
    except UndriftError as error:
        return UndriftError(str(error))
    except Exception as error:
        return UndriftError(f"it failed with {type(error).__name__}: {error}")


def _locally(
    calls: Mapping[int, Callable[[], Result]], workers: int
) -> Iterator[tuple[int, Result | UndriftError]]:
    """A pool that loses a process drops all its jobs. It starts them in order, so the first that
    are left were running: each of those is tried once more, alone."""
    while left := (yield from _pooled(calls, workers)):
        for k in left[:workers]:
            if (yield from _pooled({k: calls[k]}, 1)):
                yield k, UndriftError(KILLED)
        calls = {k: calls[k] for k in left[workers:]}


def _pooled(
    calls: Mapping[int, Callable[[], Result]], workers: int
) -> Generator[tuple[int, Result], None, list[int]]:
    """Returns the jobs that were dropped."""
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _end_with_parent)
    futures, left = {}, set(calls)
    try:
        with suppress(BrokenExecutor):
            for k, call in calls.items():
                futures[pool.submit(call)] = k
        for future in as_completed(futures):
            k = futures.pop(future)
            if not isinstance(future.exception(), BrokenExecutor):
                left.remove(k)
                yield k, future.result()
    finally:
        pool.shutdown(wait=not futures, cancel_futures=True)
    return sorted(left)


def _end_with_parent() -> None:
    """Quietly at Ctrl-C, which reaches the workers too; and if the parent is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(
    calls: Mapping[int, Callable[[], Result]], scheduler: str
) -> Iterator[tuple[int, Result | UndriftError]]:
    """The scheduler itself gives a dead worker's jobs to another."""
    with needs_extra("cluster"):
        from distributed import KilledWorker
        from distributed.utils import silence_logging_cmgr
    if not calls:
        return
    with silence_logging_cmgr(logging.CRITICAL), _connect(scheduler) as client:
        executor = client.get_executor(pure=False)
        futures = {executor.submit(call): k for k, call in calls.items()}
        while futures:
            done, _ = wait(futures, _POLLING, FIRST_COMPLETED)
            stalled = not done or any(future.cancelled() for future in done)
            if stalled and (fault := _fault(client, scheduler)):
                raise UndriftError(f"{fault}, and repeat this command. Jobs left: {len(futures)}.")
            for future in done:
                try:
                    result: Result | UndriftError = future.result()
                except KilledWorker:
                    result = UndriftError(KILLED)
                except Exception as error:
                    result = UndriftError(f"the cluster lost it ({type(error).__name__}: {error})")
                yield futures.pop(future), result


def _fault(client: "Client", scheduler: str) -> str | None:
    """Why the cluster can do no more, if so, with the cure."""
    with suppress(OSError, RuntimeError):
        if client.status == "running":
            try:
                client.wait_for_workers(1, timeout=WITHOUT_WORKERS)
                return None
            except TimeoutError:
                return f"the cluster has no workers. Run `dask worker {scheduler}`"
    return f"the scheduler at {scheduler} no longer answers. Start it again"


def _connect(scheduler: str) -> "Client":
    from distributed import Client
    from distributed.comm.core import connect

    async def probe() -> None:
        """A client would wait for ever at a port that is open, and is not a scheduler's."""
        await (await asyncio.wait_for(connect(scheduler), CONNECTING)).close()

    try:
        with ThreadPoolExecutor(1) as apart:  # from any event loop that the caller has
            apart.submit(asyncio.run, probe()).result()
        return Client(scheduler, timeout=CONNECTING, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise UndriftError(
            f"no Dask scheduler answers at {scheduler}. Give the address that it printed."
        ) from None
