"""Run many jobs in local processes, or on a Dask cluster. One that fails loses no other."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from undrift.core.errors import UndriftError, needs_extra

Job = TypeVar("Job")
Result = TypeVar("Result")

ATTEMPTS = 2
CONNECTING = 10  # s
KILLED = "its worker was killed each time that it ran. Is there enough memory?"

_ONE_AT_A_TIME = threading.Lock()
"""Thread limits and random seeds belong to a whole process, and a Dask worker may have threads."""


def run_all(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None, scheduler: str | None
) -> Iterator[tuple[int, Result | UndriftError]]:
    """Each job's place and its result or refusal, as they finish. `work` must be importable.

    With no workers, they run in this process; with None, there is one for each core.
    """
    if workers is not None and not 0 <= workers <= 1024:
        raise UndriftError("the number of workers must be from 0 to 1024")
    if scheduler:
        return _on_cluster(work, jobs, scheduler)
    if workers == 0:
        return ((k, _attempt(work, job)) for k, job in enumerate(jobs))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _locally(work, jobs, workers or cores or 1)


def _attempt(work: Callable[[Job], Result], job: Job) -> Result | UndriftError:
    try:
        with _ONE_AT_A_TIME:
            return work(job)
    except UndriftError as error:
        return UndriftError(str(error))
    except Exception as error:
        return UndriftError(f"it failed with {type(error).__name__}: {error}")


def _stop_quietly() -> None:
    """Ctrl-C reaches the workers too."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _locally(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int
) -> Iterator[tuple[int, Result | UndriftError]]:
    """Each worker is a pool of its own, since a pool that loses a process drops all its jobs."""
    waiting = deque((k, 1) for k in range(len(jobs)))
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[Result | UndriftError], tuple[ProcessPoolExecutor, int, int]] = {}
    spawn = multiprocessing.get_context("spawn")
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                pool = idle.pop() if idle else ProcessPoolExecutor(1, spawn, _stop_quietly)
                try:
                    running[pool.submit(_attempt, work, jobs[waiting[0][0]])] = pool, *waiting[0]
                    waiting.popleft()
                except BrokenProcessPool:  # killed while it was idle
                    pool.shutdown()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool, k, attempt = running.pop(future)
                if not isinstance(future.exception(), BrokenProcessPool):
                    idle.append(pool)
                    yield k, future.result()
                    continue
                pool.shutdown()
                if attempt < ATTEMPTS:
                    waiting.append((k, attempt + 1))
                else:
                    yield k, UndriftError(KILLED)
    finally:
        for pool in (*idle, *(pool for pool, _, _ in running.values())):
            pool.shutdown(wait=not running, cancel_futures=True)


def _on_cluster(
    work: Callable[[Job], Result], jobs: Sequence[Job], scheduler: str
) -> Iterator[tuple[int, Result | UndriftError]]:
    """The scheduler itself gives a dead worker's jobs to another."""
    with needs_extra("cluster"):
        from distributed import Client, KilledWorker, as_completed
        from distributed.comm.core import connect
    if not jobs:
        return

    async def knock() -> None:
        """A client would wait for ever at a port that is open, and is not a scheduler's."""
        await (await asyncio.wait_for(connect(scheduler), CONNECTING)).close()

    try:
        with ThreadPoolExecutor(1) as apart:  # from any event loop that the caller has
            apart.submit(asyncio.run, knock()).result()
        client = Client(scheduler, timeout=CONNECTING, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise UndriftError(
            f"no Dask scheduler answers at {scheduler}. Give the address that it printed."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * CONNECTING)
        except TimeoutError:
            raise UndriftError(
                f"the scheduler has no workers. Run `dask worker {scheduler}`."
            ) from None
        places = {client.submit(_attempt, work, job, pure=False): k for k, job in enumerate(jobs)}
        for future in as_completed(list(places), loop=client.loop):
            try:
                result = future.result()
            except KilledWorker:
                result = UndriftError(KILLED)
            except Exception as error:
                result = UndriftError(f"the cluster lost it ({type(error).__name__}: {error})")
            yield places.pop(future), result
            future.release()
