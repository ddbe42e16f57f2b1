"""The state of an unfinished run, as of its last whole epoch.

It holds no random state, because each epoch seeds itself.
"""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_file
from fundusgraph.core.progress import say

VERSION = 1


@dataclass
class Checkpoint:
    """The checkpoint file in `folder`. It is resumed only for data with the same `checksum`."""

    folder: Path
    checksum: str

    @property
    def path(self) -> Path:
        return self.folder / "checkpoint.pt"

    def save(self, state: dict[str, Any]) -> None:
        """Write `state` atomically."""
        with atomic_file(self.path) as partial, partial.open("wb") as file:
            about = {"format_version": VERSION, "checksum": self.checksum}
            try:
                torch.save({**about, **state}, file)
            except RuntimeError as error:  # This is how torch reports a failed write.
                raise OSError(f"{self.path} cannot be written") from error

    def load(self) -> dict[str, Any] | None:
        """The saved state, or None if there is none for this data."""
        if not self.path.exists():
            return None
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except (EOFError, IndexError, KeyError, OSError, RuntimeError, pickle.UnpicklingError):
            raise FormatError(f"{self.path} is damaged. Delete it to start the run anew.") from None
        if state["format_version"] > VERSION:
            raise FormatError(f"{self.path} is from a newer release. Upgrade fundusgraph.")
        if state["checksum"] != self.checksum:
            say(f"{self.path} was made from other data, so the run starts anew.")
            return None
        return state
