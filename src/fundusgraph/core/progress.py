"""Progress as whole lines, which read as well in a cluster's log as in a terminal."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO, TypeVar

T = TypeVar("T")
# The workflow sets this environment variable for a study of many small runs, such as the demo.
BRIEF = "FUNDUSGRAPH_BRIEF"


def say(message: str) -> None:
    """Print a message to standard error. Standard output is kept for results."""
    try:
        print(message, file=sys.stderr, flush=True)
    except OSError:  # The reader has gone, as `head` does. The work goes on.
        silence(sys.stderr)


def detail(message: str) -> None:
    """Print a routine message, whose content the results hold too, unless output is to be brief."""
    if not is_brief():
        say(message)


def is_brief() -> bool:
    """Whether routine messages are left out."""
    return BRIEF in os.environ


def silence(stream: TextIO) -> None:
    """Discard all further output, which Python would otherwise fail to flush as it exits."""
    with Path(os.devnull).open("w") as sink:
        os.dup2(sink.fileno(), stream.fileno())


def duration(seconds: float) -> str:
    """Format seconds as in "3 min 05 s" or "2 h 10 min"."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


class Progress:
    """A counter of work that prints a line every `interval` seconds, with the time that is left."""

    def __init__(
        self,
        task: str,
        total: int | None,
        *,
        done: int = 0,
        interval: float = 20.0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.task, self.total, self.done = task, total, done
        self._done_before, self._interval, self._clock = done, interval, clock
        self._started = self._said = clock()

    def counting(self, items: Iterable[T]) -> Iterator[T]:
        """Yield the items, and count each as one step."""
        for item in items:
            yield item
            self.advance()

    def advance(self, note: str = "", steps: int = 1) -> None:
        """Count finished steps. `note` replaces the count in the next line that is printed."""
        self.done += steps
        if (now := self._clock()) - self._said >= self._interval:
            self._print(note, now)

    def report(self, note: str = "") -> None:
        """Print a line now. At least one step must have been counted."""
        self._print(note, self._clock())

    def _print(self, note: str, now: float) -> None:
        self._said = now
        if not self.total:
            say(f"{self.task}: {note or self.done}")
        else:
            pace = (now - self._started) / (self.done - self._done_before)
            left = duration(pace * (self.total - self.done))
            note = note or f"{self.done:,} of {self.total:,}"
            say(f"{self.task}: {self.done / self.total:.0%}, {note}, {left} left")
