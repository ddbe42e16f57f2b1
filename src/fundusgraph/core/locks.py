"""Locks that end with their process, however it ends, so none is left to clear by hand."""

import errno
import fcntl
from pathlib import Path
from typing import IO

from fundusgraph.core.progress import say


def try_lock(path: Path) -> IO[bytes] | None:
    """The lock is held until the file is closed. None if another holds it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error is from a cluster's file system that has no locks, and must do without.
        if error.errno in (errno.EAGAIN, errno.EACCES):
            file.close()
            return None
    return file


def wait_for_lock(path: Path, notice: str) -> IO[bytes]:
    if file := try_lock(path):
        return file
    say(notice)
    file = path.open("ab")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file
