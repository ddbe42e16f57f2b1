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
from fundusgraph.core.hashing import digest, stat_fingerprint

# A file with this suffix stands for the paths that it lists, which may be too many for a receipt.
PATH_LIST = ".paths"


def write_path_list(path: Path, listed: Iterable[str]) -> None:
    write_text(path, json.dumps(sorted(listed), indent=0) + "\n")


def write_receipt(path: Path, vouched: Iterable[Path]) -> None:
    write_text(path, json.dumps(_fingerprints(vouched), indent=1) + "\n")


def is_void(path: Path, vouched: Iterable[Path]) -> bool:
    """Whether the receipt at `path` fails to describe any of `vouched` as it is now."""
    try:
        return not _fingerprints(vouched).items() <= json.loads(path.read_bytes()).items()
    except (AttributeError, OSError, TypeError, ValueError):
        return True


def _fingerprints(vouched: Iterable[Path]) -> dict[str, str | None]:
    return {str(item.absolute()): _fingerprint(item.absolute()) for item in vouched}


def _fingerprint(path: Path) -> str | None:
    if path.suffix == PATH_LIST and path.is_file():
        return digest([stat_fingerprint(Path(item)) for item in json.loads(path.read_bytes())])
    return stat_fingerprint(path)
