"""Training's progress on disk, so that an interrupted fit goes on where it stopped."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from undrift.io.files import atomic


class Checkpoint:
    """States by a key that names their data and settings. With no path, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._earlier: dict[str, Any] = {}
        self._states: dict[str, Any] = {}
        if path is not None and path.exists():
            # It only saves time, so any damage means starting again.
            with suppress(Exception):
                self._earlier = dict(torch.load(path, map_location="cpu", weights_only=True))

    def get(self, key: str) -> Any:
        if key in self._earlier:
            self._states[key] = self._earlier[key]
        return self._earlier.get(key)

    def put(self, key: str, state: Any) -> None:
        if self._path is not None:
            self._states[key] = state
            with atomic(self._path) as temporary, temporary.open("wb") as file:
                torch.save(self._states, file)

    def discard(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)
