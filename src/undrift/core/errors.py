"""The exceptions that undrift raises on purpose."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class UndriftError(Exception):
    """A refusal. Its message gives the cause and, where there is one, the cure."""


class MissingOption(UndriftError):
    """A refusal that a reading option would cure, with the values that are worth testing."""

    def __init__(self, message: str, option: str = "", guesses: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.option, self.guesses = option, guesses
        self.cure: dict[str, object] = {}
        """Options that the log's data bear out. None is a blank that only the user can fill."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports that one of undrift's extras makes possible."""
    try:
        yield
    except ImportError as error:
        raise UndriftError(
            f"this needs the extra `{extra}` ({error}). Install undrift again with it: "
            f"pip install '.[{extra}]' in its folder."
        ) from None


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Name the file or recording that any refusal raised inside is about."""
    try:
        yield
    except UndriftError as error:
        error.args = (f"{subject}: {error}",)
        raise
    except OSError as error:
        raise UndriftError(f"{subject}: {error.strerror or error}") from None
