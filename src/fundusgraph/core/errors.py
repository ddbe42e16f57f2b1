"""Errors that a user can act on. Each message gives the place, the cause and the cure."""

import difflib
from collections.abc import Iterable, Sequence


class FundusgraphError(Exception):
    """The base of the errors that the command prints as a message, without a traceback."""


class ConfigError(FundusgraphError):
    """A setting is unknown, malformed or impossible."""


class DataError(FundusgraphError):
    """A dataset, table or photograph cannot be used."""


class FormatError(FundusgraphError):
    """A stored result is missing, damaged or from a newer release."""


class TrainingError(FundusgraphError):
    """A run cannot start or go on."""


def suggest(name: object, known: Iterable[str]) -> str:
    """Return a sentence that proposes the known name nearest to `name`, or else lists all."""
    names = {candidate.lower(): candidate for candidate in sorted(known)}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest:
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(names.values())}." if names else "None is expected here."


def listing(lines: Sequence[str], most: int = 10) -> str:
    """Format the first `most` lines as an indented list, and say how many more there are."""
    shown = list(lines[:most])
    if len(lines) > most:
        shown.append(f"... and {len(lines) - most:,} more")
    return "".join(f"\n  {line}" for line in shown)
