"""Receipts: the only output that a costly job declares.

Snakemake deletes a job's outputs before it reruns the job, so a job that declared its models
would lose the finished ones. A receipt instead lists the files that the job vouches for, each
with a fingerprint. When one has gone or changed, the receipt is void; the job then runs again
and builds only what is lacking.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from fundusgraph.core.files import write_text
from fundusgraph.core.hashing import stat_fingerprint


def write_receipt(path: Path, vouched: Iterable[Path]) -> None:
    fingerprints = {str(item.absolute()): stat_fingerprint(item.absolute()) for item in vouched}
    write_text(path, json.dumps(fingerprints, indent=1) + "\n")


def is_void(path: Path, vouched: Iterable[Path]) -> bool:
    """Whether the receipt at `path` fails to describe `vouched` as they are now."""
    try:
        fingerprints = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return True
    items = [item.absolute() for item in vouched]
    return fingerprints != {str(item): stat_fingerprint(item) for item in items}
