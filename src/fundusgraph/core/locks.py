"""File locks that end with their process, even after kill -9, so none needs clearing by hand."""

from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from fundusgraph.core.progress import say


def try_lock(path: Path) -> ExitStack | None:
    """Take the lock, or return None if it is taken. Leaving the returned context releases it."""
    try:
        return _acquire(path, blocking=False)
    except Timeout:
        return None


def wait_for_lock(path: Path, notice: str) -> ExitStack:
    """Take the lock. If it is taken, print `notice` and wait."""
    if held := try_lock(path):
        return held
    say(notice)
    return _acquire(path, blocking=True)


def _acquire(path: Path, blocking: bool) -> ExitStack:
    held = ExitStack()
    held.enter_context(FileLock(path, blocking=blocking, thread_local=False))
    return held
