"""Which code made a result, and the command that makes it again."""

import shlex
import subprocess
from functools import cache
from pathlib import Path

from fundusgraph.study.documents import workflow_root
from fundusgraph.study.overrides import as_assignments, without_folders
from fundusgraph.study.plan import Study
from fundusgraph.study.settings import Settings


@cache
def commit() -> str | None:
    """The checkout's commit, with -dirty if its files differ. None if there is no checkout."""
    root = workflow_root()
    if not (root / ".git").exists():  # Or git would answer for a repository further up.
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        done = subprocess.run([*command, "--exclude=*"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() or None


def command_for(study: Study, table: str) -> str:
    """Return the command that rebuilds a table, without paths, as reports are passed on."""
    settings = study.settings or Settings(study=study.name)
    narrowed = {key: value for key, value in settings.selection.items() if key != "figures"}
    shown = {row.name for row in study.tables[table].all_rows}
    narrowed["rows"] = ",".join(name for name in settings.rows if name in shown)
    values = {"study": Path(settings.study).name, "protocol": settings.protocol, **narrowed}
    values |= {"tables": table, "scored_on": settings.scored_on}
    config = [f"{key}={value}" for key, value in values.items() if value]
    config += as_assignments(without_folders(settings.recipe))
    return shlex.join(["snakemake", "--cores", "all", "--config", *config])
