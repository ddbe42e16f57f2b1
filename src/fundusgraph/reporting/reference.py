"""A finished study's aggregates, which show no photograph and no single eye's grade."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from fundusgraph import __version__
from fundusgraph.core.csvfile import write_csv
from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import REFERENCE
from fundusgraph.core.search import entries
from fundusgraph.reporting.results import RowResult, load_row
from fundusgraph.study.appearance import appearances, is_outdated
from fundusgraph.study.plan import LESION_FIGURES, Study

# A list of those that are safe, so that a new kind is left out until someone has thought about it.
_WITHOUT_PHOTOGRAPHS = ("tsne", *LESION_FIGURES)


def write_reference(study: Study, out: Path, bench: Path | None = None) -> None:
    """Replaces an earlier reference in `out`, whose benchmark stays unless `bench` is given."""
    layout = study.layout
    if entries(out) and not REFERENCE.path(out).exists():
        raise DataError(f"{out} holds other files, which would be lost. Choose another --out.")
    if due := [it.stem for it, digest in appearances(study).items() if is_outdated(it, digest)]:
        raise DataError(
            f"These outputs in {layout.root} are missing, or were made with other settings. Run "
            f"the workflow, and give both the same settings:{listing(due)}"
        )
    figures = [it.id for it in study.figures.values() if it.kind in _WITHOUT_PHOTOGRAPHS]
    files = [
        *(layout.metrics, layout.statistics, layout.runs),
        *(path for name in study.tables for path in layout.table(name).values()),
        *(layout.figure(name)["png"] for name in figures),
    ]
    results = [load_row(layout, row, embeddings=False) for row in study.rows]
    with atomic_folder(out) as partial:
        for file in files:
            (copy := partial / file.relative_to(layout.root)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, copy)
        if bench or (out / "bench.json").exists():
            shutil.copyfile(bench or out / "bench.json", partial / "bench.json")
        header = ("dataset", "test_dataset", "model", "split", "label", "prediction", "eyes")
        write_csv(partial / "confusions.csv", header, _confusions(results))
        about = {"study": study.name, "synthetic": study.synthetic, "fundusgraph": __version__}
        credits = {it.title: it.credit for it in study.datasets.values() if it.credit}
        REFERENCE.write(partial, {**about, "data": credits})


def _confusions(results: Sequence[RowResult]) -> Iterator[Sequence[object]]:
    for result in results:
        row = result.row.source or result.row
        for split, run in result.splits.items():
            about = row.dataset.name, result.row.dataset.name, row.name, split
            for label, counts in enumerate(run.predictions.test.scores.confusion.tolist()):
                yield from ((*about, label, *cell) for cell in enumerate(counts))
