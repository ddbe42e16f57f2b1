"""Exporting a finished study's aggregate results, which show no photograph and no single eye."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fundusgraph import __version__
from fundusgraph.core.csvfile import csv_bytes
from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.files import keep_out_of_git
from fundusgraph.core.formats import ARCHIVE, REFERENCE
from fundusgraph.core.generated_files import GeneratedFiles
from fundusgraph.core.progress import say
from fundusgraph.core.search import entries
from fundusgraph.reporting.results import RowResult, load_results
from fundusgraph.study.plan import WITHOUT_PHOTOGRAPHS, Study
from fundusgraph.study.render_hash import is_outdated, render_hashes

_BENCH, _EARLIER = "bench.json", "earlier"


def write_reference(study: Study, out: Path, bench: Path | None = None) -> None:
    """Copy the tables, sweeps, listings and photograph-free figures to `out`, with confusions.

    An earlier export there is replaced. The user's files stay, as does the benchmark unless `bench`
    names a new one.
    """
    layout = study.layout
    others = [entry for entry in entries(out) if not ARCHIVE.path(Path(entry)).exists()]
    if others and not REFERENCE.path(out).exists():
        raise DataError(f"{out} holds other files, which would be lost. Choose another --out.")
    if due := [
        file.stem for file, digest in render_hashes(study).items() if is_outdated(file, digest)
    ]:
        raise DataError(
            f"These outputs in {layout.root} are missing, or were made with other settings. Run "
            f"the workflow, and give both the same settings:{listing(due)}"
        )
    figures = [figure.id for figure in study.figures.values() if figure.kind in WITHOUT_PHOTOGRAPHS]
    files = [
        *(layout.metrics, layout.statistics, layout.runs),
        *(path for name in study.tables for path in layout.table(name).values()),
        *(layout.figure(name)["png"] for name in figures),
        *(path for path in study.sweep_files if path.suffix != ".pdf"),
    ]
    contents = {file.relative_to(layout.root).as_posix(): file.read_bytes() for file in files}
    header = ("dataset", "test_dataset", "model", "split", "label", "prediction", "eyes")
    contents["confusions.csv"] = csv_bytes(header, _confusions(load_results(study)))
    if bench:
        contents[_BENCH] = bench.read_bytes()
    about = {"study": study.name, "synthetic": study.synthetic, "fundusgraph": __version__}
    credits = {data.title: data.credit for data in study.datasets.values() if data.credit}
    _renew(out, contents, {**about, "data": credits})


def _renew(out: Path, contents: Mapping[str, bytes], about: Mapping[str, object]) -> None:
    """Replace the files of an earlier export, and refuse to overwrite one that was edited."""
    record = REFERENCE.read(out) if REFERENCE.path(out).exists() else {"files": {}}
    files = GeneratedFiles(out, record.get("files", {}))
    edited = [name for name in contents if files.is_edited(name)]
    edited = [name for name in edited if (out / name).read_bytes() != contents[name]]
    if edited and ("files" in record or (out / _EARLIER).exists()):
        raise DataError(
            f"These files in {out} have been changed, and would be overwritten. Move them, or "
            f"choose another --out:{listing(edited)}"
        )
    if edited:  # Release 0.1.0 kept no checksums, so any of them may have been edited.
        for name in edited:
            (out / _EARLIER / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).rename(out / _EARLIER / name)
        keep_out_of_git(out, [_EARLIER])
        say(f"The files that this replaces are in {out / _EARLIER}.")
    try:
        for name in files.checksums.keys() - {*contents, _BENCH}:
            if not files.is_edited(name) and (out / name).resolve().is_relative_to(out.resolve()):
                (out / name).unlink(missing_ok=True)
            del files.checksums[name]
        for name, content in contents.items():
            files.write(name, content)
    finally:
        REFERENCE.write(out, {**about, "files": files.checksums})


def _confusions(results: Sequence[RowResult]) -> Iterator[Sequence[object]]:
    """The lines of confusions.csv: one for each cell of each run's confusion matrix."""
    for result in (result for result in results if result.row.scored_on == "test"):
        row = result.row.source or result.row
        for split, test in result.tests_by_split.items():
            about = row.dataset.name, result.row.dataset.name, row.name, split
            for label, counts in enumerate(test.scores.confusion.tolist()):
                yield from ((*about, label, *cell) for cell in enumerate(counts))
