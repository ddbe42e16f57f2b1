"""Writing into a folder that a user may have edited since the last call."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from fundusgraph.core.files import atomic_file
from fundusgraph.core.hashing import file_digest


class OwnedFiles:
    """`checksums` has the SHA-256 of each file as we wrote it, by its path from `root`.

    Any other file is the user's. `kept` lists those that were in the way of a write.
    """

    def __init__(self, root: Path, checksums: Mapping[str, str]) -> None:
        self.root, self.checksums = root, dict(checksums)
        self.kept: list[str] = []

    def is_users(self, name: str) -> bool:
        path = self.root / name
        if not (path.exists() or path.is_symlink()):
            return False
        return not path.is_file() or file_digest(path) != self.checksums.get(name)

    def write(self, name: str, content: bytes) -> bool:
        """False if the user's file has that name, and is left as it is."""
        path = self.root / name
        if not (path.is_file() and path.read_bytes() == content):
            if self.is_users(name):
                self.kept.append(name)
                return False
            with atomic_file(path) as partial:
                partial.write_bytes(content)
        self.checksums[name] = sha256(content).hexdigest()
        return True
