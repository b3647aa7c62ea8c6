"""What a sensor's errors do to unaided navigation, by Monte Carlo."""

from collections.abc import Iterator
from functools import lru_cache, partial

from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent
from undrift.metrics.budget import Budget
from undrift.navigation.error_budget import Course, Run, run_unit, summarise
from undrift.parallel.jobs import run_all
from undrift.simulate.datasheet import sources
from undrift.simulate.scenario import Scenario
from undrift.workflows.simulate import truth_of

MOST_SAMPLES = 3e9
MOST_RUNS = 10_000


def drift_budget(
    scenario: Scenario,
    runs: int = 30,
    seed: int = 0,
    *,
    workers: int | None = 0,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Budget:
    """Each run is a new unit and power-up, integrated from the true state over the same motion."""
    if not 1 <= runs <= MOST_RUNS:
        raise UndriftError(f"runs must be from 1 to {MOST_RUNS:,}")

    def results() -> Iterator[tuple[int, Run]]:
        found = run_all(partial(_run, scenario, seed), range(runs), workers, scheduler)
        for done, (run, result) in enumerate(found, 1):
            if isinstance(result, UndriftError):
                raise UndriftError(f"run {run}: {result}")
            yield run, result
            progress("Monte Carlo", done, runs)

    try:
        course = _course(scenario, seed)
        if (total := runs * (len(sources(scenario)) + 2) * len(course.log.t)) > MOST_SAMPLES:
            raise UndriftError(
                f"runs and duration: {total:.2g} samples to integrate is more than the limit of "
                f"{MOST_SAMPLES:.0e}. Give fewer --runs, or a shorter --duration."
            )
        return summarise(course, scenario, results())
    finally:
        _course.cache_clear()


@lru_cache(maxsize=1)
def _course(scenario: Scenario, seed: int) -> Course:
    """Each process makes it once."""
    truth = truth_of(scenario, seed)
    return Course.of(truth.log, truth.trajectory, truth.earth)


def _run(scenario: Scenario, seed: int, run: int) -> Run:
    return run_unit(_course(scenario, seed), scenario, seed, run)
