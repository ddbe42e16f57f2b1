"""A run's history: a row of numbers for each epoch."""

from pathlib import Path

from fundusgraph.core.csvfile import read_csv, write_csv

History = list[dict[str, float | None]]


def write_history(path: Path, history: History) -> None:
    columns = list(dict.fromkeys(name for epoch in history for name in epoch)) or ["epoch"]
    write_csv(path, columns, ([epoch.get(name) for name in columns] for epoch in history))


def read_history(path: Path) -> History:
    rows = read_csv(path, ["epoch"])
    return [{name: float(cell) if cell else None for name, cell in row.items()} for row in rows]
