"""A training history: the losses and scores of each epoch, and its history.csv."""

from pathlib import Path

from fundusgraph.core.csvfile import read_csv, write_csv

History = list[dict[str, float | None]]


def write_history(path: Path, history: History) -> None:
    """Write a line for each epoch. A value that an epoch lacks is an empty cell."""
    columns = list(dict.fromkeys(name for epoch in history for name in epoch)) or ["epoch"]
    write_csv(path, columns, ([epoch.get(name) for name in columns] for epoch in history))


def read_history(path: Path) -> History:
    """Read history.csv, with None for an empty cell."""
    rows = read_csv(path, ["epoch"])
    return [{name: float(cell) if cell else None for name, cell in row.items()} for row in rows]
