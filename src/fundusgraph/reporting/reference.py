"""A finished study's aggregates, which show no photograph and no single eye's grade."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fundusgraph import __version__
from fundusgraph.core.csvfile import csv_bytes
from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.files import keep_out_of_git
from fundusgraph.core.formats import ARCHIVE, REFERENCE
from fundusgraph.core.owned import OwnedFiles
from fundusgraph.core.progress import say
from fundusgraph.core.search import entries
from fundusgraph.reporting.results import RowResult, load_row
from fundusgraph.study.appearance import appearances, is_outdated
from fundusgraph.study.plan import WITHOUT_PHOTOGRAPHS, Study

_BENCH, _EARLIER = "bench.json", "earlier"


def write_reference(study: Study, out: Path, bench: Path | None = None) -> None:
    """Renews a reference in `out`. The user's files stay, as does its benchmark by default."""
    layout = study.layout
    others = [entry for entry in entries(out) if not ARCHIVE.path(Path(entry)).exists()]
    if others and not REFERENCE.path(out).exists():
        raise DataError(f"{out} holds other files, which would be lost. Choose another --out.")
    if due := [it.stem for it, digest in appearances(study).items() if is_outdated(it, digest)]:
        raise DataError(
            f"These outputs in {layout.root} are missing, or were made with other settings. Run "
            f"the workflow, and give both the same settings:{listing(due)}"
        )
    figures = [it.id for it in study.figures.values() if it.kind in WITHOUT_PHOTOGRAPHS]
    files = [
        *(layout.metrics, layout.statistics, layout.runs),
        *(path for name in study.tables for path in layout.table(name).values()),
        *(layout.figure(name)["png"] for name in figures),
    ]
    results = [load_row(layout, row, embeddings=False) for row in study.rows]
    contents = {file.relative_to(layout.root).as_posix(): file.read_bytes() for file in files}
    header = ("dataset", "test_dataset", "model", "split", "label", "prediction", "eyes")
    contents["confusions.csv"] = csv_bytes(header, _confusions(results))
    if bench:
        contents[_BENCH] = bench.read_bytes()
    about = {"study": study.name, "synthetic": study.synthetic, "fundusgraph": __version__}
    credits = {it.title: it.credit for it in study.datasets.values() if it.credit}
    _renew(out, contents, {**about, "data": credits})


def _renew(out: Path, contents: Mapping[str, bytes], about: Mapping[str, object]) -> None:
    record = REFERENCE.read(out) if REFERENCE.path(out).exists() else {"files": {}}
    files = OwnedFiles(out, record.get("files", {}))
    theirs = [name for name in contents if files.is_users(name)]
    theirs = [name for name in theirs if (out / name).read_bytes() != contents[name]]
    if theirs and ("files" in record or (out / _EARLIER).exists()):
        raise DataError(
            f"These files in {out} have been changed, and would be overwritten. Move them, or "
            f"choose another --out:{listing(theirs)}"
        )
    if theirs:  # Release 0.1.0 kept no checksums, so any of them may have been edited.
        for name in theirs:
            (out / _EARLIER / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).rename(out / _EARLIER / name)
        keep_out_of_git(out, [_EARLIER])
        say(f"The files that this replaces are in {out / _EARLIER}.")
    try:
        for name in files.checksums.keys() - {*contents, _BENCH}:
            if not files.is_users(name) and (out / name).resolve().is_relative_to(out.resolve()):
                (out / name).unlink(missing_ok=True)
            del files.checksums[name]
        for name, content in contents.items():
            files.write(name, content)
    finally:
        REFERENCE.write(out, {**about, "files": files.checksums})


def _confusions(results: Sequence[RowResult]) -> Iterator[Sequence[object]]:
    for result in results:
        row = result.row.source or result.row
        for split, test in result.listed.items():
            about = row.dataset.name, result.row.dataset.name, row.name, split
            for label, counts in enumerate(test.scores.confusion.tolist()):
                yield from ((*about, label, *cell) for cell in enumerate(counts))
