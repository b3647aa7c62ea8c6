"""The one exception that undrift raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class UndriftError(Exception):
    """A refusal. Its message gives the cause and, where there is one, the cure."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Name the file or recording that any refusal raised inside is about."""
    try:
        yield
    except UndriftError as error:
        raise UndriftError(f"{subject}: {error}") from None
    except OSError as error:
        raise UndriftError(f"{subject}: {error.strerror or error}") from None
