"""Files appear whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from undrift.core.errors import about


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` if all goes well."""
    target = path.resolve()
    temporary = target.with_name(f".undrift-{secrets.token_hex(8)}.tmp")
    try:
        with about(path):
            temporary.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
            yield temporary
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
