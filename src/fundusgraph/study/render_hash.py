"""Render hashes: digests of all that shapes a table, a figure or the report.

These outputs have no hashed id, so their stages store the render hash as a fingerprint. A changed
caption, a narrowed study or a change to the reporting code then rebuilds them.
"""

from functools import cache
from pathlib import Path

from fundusgraph.core.hashing import file_digest, short_digest
from fundusgraph.study.plan import Study
from fundusgraph.study.published import published_files


def render_hash(spec: object) -> str:
    """Hash a table's or a figure's settings and runs, with the code that renders it."""
    return short_digest([repr(spec), _code_digests()])


def report_hash(study: Study) -> str:
    """Hash all tables and figures, and the published scores that the report compares with."""
    config_dir = study.settings.config_dir if study.settings else None
    published = [file_digest(path) for path in published_files(config_dir)]
    return render_hash([study.title, study.tables, study.figures, published])


def render_hashes(study: Study) -> dict[Path, str]:
    """Return the current render hash of every output, by the path of the output's state file."""
    state = study.layout.state
    return {
        **{state("table", name): render_hash(table) for name, table in study.tables.items()},
        **{state("figure", name): render_hash(figure) for name, figure in study.figures.items()},
        state("report", "report"): report_hash(study),
    }


def is_outdated(state: Path, expected: str) -> bool:
    """Whether an output is missing, or was made with another render hash than `expected`."""
    return not state.exists() or state.read_text() != expected


@cache
def _code_digests() -> list[str]:
    package = Path(__file__).parents[1]
    files = [path for name in ("metrics", "reporting") for path in (package / name).rglob("*.*")]
    return [file_digest(path) for path in sorted(files) if path.suffix != ".pyc"]
