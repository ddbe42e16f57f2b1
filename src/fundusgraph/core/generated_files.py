"""Writing into a folder without overwriting the files that a user has added or edited there."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from fundusgraph.core.files import atomic_file
from fundusgraph.core.hashing import file_digest


class GeneratedFiles:
    """The files that fundusgraph has written under `root`. Any other file is the user's.

    `checksums` has the SHA-256 of each file as it was written, by its path from `root`. `kept`
    lists the user's files that were in the way of a write.
    """

    def __init__(self, root: Path, checksums: Mapping[str, str]) -> None:
        self.root, self.checksums = root, dict(checksums)
        self.kept: list[str] = []

    def is_edited(self, name: str) -> bool:
        """Whether the file exists, and the user has made or edited it."""
        path = self.root / name
        if not (path.exists() or path.is_symlink()):
            return False
        return not path.is_file() or file_digest(path) != self.checksums.get(name)

    def write(self, name: str, content: bytes) -> bool:
        """Write the file. If the user's file has that name, leave it and return False."""
        path = self.root / name
        if not (path.is_file() and path.read_bytes() == content):
            if self.is_edited(name):
                self.kept.append(name)
                return False
            with atomic_file(path) as partial:
                partial.write_bytes(content)
        self.checksums[name] = sha256(content).hexdigest()
        return True
