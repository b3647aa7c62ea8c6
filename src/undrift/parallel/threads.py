"""undrift's matrices are small: more threads only slow them, and their number changes rounding."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    with threadpool_limits(1, "blas"):
        yield
