"""Which items share a job.

A batch that is done keeps its members. Dealt afresh, one changed run would rename its whole batch,
and Snakemake would then rebuild every table that shows any of the others.
"""

import json
from collections.abc import Sequence

from fundusgraph.core.files import write_text
from fundusgraph.core.hashing import short_digest
from fundusgraph.study.layout import Layout


def job_name(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{len(items)}-items-{short_digest(items)}"


class Batches:
    """A job on a cluster loads the workflow again, and takes the batches `as_saved`."""

    def __init__(self, layout: Layout, as_saved: bool = False) -> None:
        self._path = layout.batches
        try:
            saved = json.loads(self._path.read_bytes())
        except (OSError, ValueError):  # They only save time.
            saved = {}
        self._members: dict[str, dict[str, list[str]]] = {
            stage: {
                name: items
                for name, items in jobs.items()
                if as_saved or layout.receipt(stage, name).exists()
            }
            for stage, jobs in saved.items()
        }

    def form(self, stage: str, items: Sequence[str], size: int) -> dict[str, list[str]]:
        """By the job's name. Those that are in no finished batch are dealt `size` to a job."""
        members = self._members.setdefault(stage, {})
        homes = {item: name for name, own in members.items() for item in own}
        loose = [item for item in items if item not in homes]
        for start in range(0, len(loose), size):
            own = loose[start : start + size]
            members[job_name(own)] = own
            homes |= dict.fromkeys(own, job_name(own))
        batches: dict[str, list[str]] = {}
        for item in items:
            batches.setdefault(homes[item], []).append(item)
        return batches

    def save(self) -> None:
        write_text(self._path, json.dumps(self._members, indent=1) + "\n")
