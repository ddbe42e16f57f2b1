"""Whether a table, a figure or the report on disk is the one that would be made now.

Snakemake notices changed settings only through records in the working folder, which a copy of the
results lacks, and changed code not at all. So each of these outputs has a receipt, which holds a
digest of all that shapes it.
"""

from pathlib import Path

from fundusgraph.core.hashing import file_digest, short_digest
from fundusgraph.study.plan import Study
from fundusgraph.study.published import published_files


def appearances(study: Study) -> dict[Path, str]:
    """What each receipt must hold, by its path."""
    package = Path(__file__).parents[1]
    files = [path for name in ("metrics", "reporting") for path in (package / name).rglob("*.*")]
    code = [file_digest(path) for path in sorted(files) if path.suffix != ".pyc"]

    def appearance(shown: object) -> str:
        return short_digest([repr(shown), code])

    receipt = study.layout.receipt
    own = study.settings.config_dir if study.settings else None
    published = [file_digest(path) for path in published_files(own)]
    whole = [study.title, study.tables, study.figures, published]
    return {
        **{receipt("table", name): appearance(t) for name, t in study.tables.items()},
        **{receipt("figure", name): appearance(f) for name, f in study.figures.items()},
        receipt("report", "report"): appearance(whole),
    }


def drop_outdated(expected: dict[Path, str]) -> None:
    for receipt, digest in expected.items():
        if is_outdated(receipt, digest):
            receipt.unlink(missing_ok=True)


def is_outdated(receipt: Path, digest: str) -> bool:
    return not receipt.exists() or digest not in receipt.read_text()
