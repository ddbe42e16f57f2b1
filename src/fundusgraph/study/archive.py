"""A study's archive: the predictions that git tracks, and which of them spare a training run."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fundusgraph.core.errors import DataError
from fundusgraph.core.formats import (
    ANALYSIS,
    ARCHIVE,
    ARCHIVED_RUN,
    MODEL,
    PREDICTIONS,
    SEGMENTER,
    SEGMENTER_SCORES,
    Record,
)
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.core.search import walk
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import WITHOUT_PHOTOGRAPHS, FigureSpec, Study
from fundusgraph.study.settings import Settings
from fundusgraph.study.specs import AnalysisSpec, RunSpec, SegmenterSet

_PICTURES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".dcm")
_LABEL_TABLES = (".csv", ".xls", ".xlsx")

# The kinds of result that an archive holds.
Archived = RunSpec | AnalysisSpec | SegmenterSet


@dataclass(frozen=True)
class Archive:
    """The paths and records of a study's archive. `root` is <reference>/<study>."""

    root: Path

    @classmethod
    def of(cls, study: Study) -> Self:
        """The archive that the study's settings name."""
        return cls((study.settings or Settings()).reference / study.name)

    def run(self, run: RunSpec) -> Path:
        return self.root / "runs" / run.id

    def analysis(self, analysis: AnalysisSpec) -> Path:
        return self.root / "analyses" / analysis.id

    def segmenter_scores(self, segmenters: SegmenterSet) -> Path:
        return self.root / "segmenters" / segmenters.id

    def check_summary(self, dataset: DatasetSpec) -> Path:
        return self.root / "checks" / dataset.id

    def folders(self, prefix: str = "") -> list[Path]:
        """List the archived runs, analyses and scores whose ids start with `prefix`.

        A run's id begins the ids of all results that use its model.
        """
        kinds = ("runs", "analyses", "segmenters")
        return sorted(path for kind in kinds for path in self.root.glob(f"{kind}/{prefix}*"))

    def datasets(self) -> Record:
        """The checksums of the datasets behind the archived runs, by the dataset's id."""
        return ARCHIVE.read(self.root)["data"] if ARCHIVE.path(self.root).exists() else {}

    def weights(self) -> Record:
        """The checksums of the starting weights behind the archived runs, as `given_weights`."""
        return ARCHIVE.read(self.root)["weights"] if ARCHIVE.path(self.root).exists() else {}

    def has_run(self, run: RunSpec, with_tsne: bool = False) -> bool:
        """Whether the run is archived, with its t-SNE coordinates if `with_tsne`."""
        if not ARCHIVED_RUN.path(self.run(run)).exists():
            return False
        return not with_tsne or ARCHIVED_RUN.read(self.run(run))["tsne"]

    def has_analysis(self, analysis: AnalysisSpec) -> bool:
        return ANALYSIS.path(self.analysis(analysis)).exists()

    def has_scores(self, segmenters: SegmenterSet) -> bool:
        return SEGMENTER_SCORES.path(self.segmenter_scores(segmenters)).exists()

    def differs(self, layout: Layout, run: RunSpec) -> bool:
        """Whether the results folder has predictions of this run that are not the archived ones."""
        if not (self.has_run(run) and PREDICTIONS.path(layout.predictions(run)).exists()):
            return False
        archived = ARCHIVED_RUN.read(self.run(run))["predictions"]
        return bool(archived["checksum"] != PREDICTIONS.read(layout.predictions(run))["checksum"])


def files_fingerprint(layout: Layout, dataset: DatasetSpec) -> str:
    """A hash of a dataset's label tables and its pictures' sizes, which is cheap enough for a plan.

    The exact checksum needs the manifest, and is compared when a run is restored.
    """
    listed = () if dataset.synthetic or dataset.table else walk(layout.source(dataset))
    files = [path for path in (*map(Path, listed), *dataset.label_files) if path.is_file()]
    sizes = sorted(path.stat().st_size for path in files if path.suffix.lower() in _PICTURES)
    tables = sorted(file_digest(path) for path in files if path.suffix.lower() in _LABEL_TABLES)
    return digest([sizes, tables])


def given_weights(study: Study) -> dict[str, Record]:
    """The checksum of each weights file that the study starts from, which no id covers."""
    networks = (net for segmenters in study.segmenter_sets.values() for net in segmenters.networks)
    paths = {network.id: network.weights for network in networks if network.weights}
    paths |= {
        run.start_from.name if run.start_from else file.name: file
        for run in study.trained.values()
        if (file := run.first_weights)
    }
    files = {
        name: path / "weights.safetensors" if path.is_dir() else path
        for name, path in paths.items()
    }
    return {
        name: {"weights_sha256": file_digest(file)}
        for name, file in files.items()
        if file.is_file()
    }


def other_weights(study: Study) -> list[str]:
    """Name the study's starting weights that differ from those behind its archive."""
    recorded = Archive.of(study).weights()
    given = given_weights(study)
    return [name for name in given if recorded.get(name, given[name]) != given[name]]


def other_data(study: Study) -> list[str]:
    """Name the study's datasets and weights whose files are not those behind its archive."""
    if not (recorded := Archive.of(study).datasets()):
        return []
    # An optional dataset that the authors lacked would change the segmenters, and not their ids.
    uses = (use for segmenters in study.segmenter_sets.values() for use in segmenters.training_sets)
    optional = {use.dataset.id for use in uses if use.optional}
    return other_weights(study) + [
        dataset.title
        for name, dataset in study.photographed.items()
        if (
            recorded[name]["files"] != files_fingerprint(study.layout, dataset)
            if name in recorded
            else name in optional
        )
    ]


def first_runs(figures: Iterable[FigureSpec]) -> dict[str, RunSpec]:
    """The runs of each row's first split, which is the one that a t-SNE or a picture shows."""
    rows = (row for figure in figures for row in figure.rows if row.runs)
    return {run.id: run for row in rows for run in row.runs[min(row.runs)] if run.has_model}


def tsne_runs(study: Study) -> dict[str, RunSpec]:
    """The runs whose embeddings a t-SNE figure shows, by id."""
    return first_runs(figure for figure in study.figures.values() if figure.kind == "tsne")


def archivable(study: Study) -> dict[str, Archived]:
    """Return the study's runs, analyses and scored sets of segmenters, by id."""
    return {**study.runs, **study.analyses, **study.scored_sets}


def restorable(study: Study) -> set[str]:
    """The ids of the runs, analyses and segmenters' scores to take from the archive.

    A model is trained if anything needs its weights. All that rests on it is then made anew,
    because a second training never gives quite the same model.
    """
    archive, layout, settings = Archive.of(study), study.layout, study.settings or Settings()
    if settings.rows or settings.from_predictions or not archive.datasets() or other_data(study):
        return set()
    runs, with_tsne = [run for run in study.runs.values() if run.has_model], tsne_runs(study)
    pictured = (
        figure for figure in study.figures.values() if figure.kind not in WITHOUT_PHOTOGRAPHS
    )
    needed = [
        *(run for run in runs if not archive.has_run(run, with_tsne=run.id in with_tsne)),
        *(run for run in runs if _has_models(layout, run)),
        *(run for run in runs if archive.differs(layout, run)),
        *(spec.run for spec in study.analyses.values() if not archive.has_analysis(spec)),
        *first_runs(pictured).values(),
        *([study.shipment.grader] if study.shipment else []),
    ]
    trained = {each.trained.id for run in needed for each in (run, *run.candidates)}
    taken = {run.id for run in runs if run.trained.id not in trained}
    made = (each for run in runs if run.id not in taken for each in run.alternatives)
    segmenting = {run.findings.segmenters.id for run in made if run.findings}
    segmenting |= {study.shipment.segmenters.id} if study.shipment else set()
    scores = {
        name
        for name, segmenters in study.scored_sets.items()
        if name not in segmenting
        and archive.has_scores(segmenters)
        and not any(
            SEGMENTER.path(layout.segmenter(network)).exists()
            for network in segmenters.networks
            if not network.weights
        )
    }
    return taken | scores | {name for name, spec in study.analyses.items() if spec.run.id in taken}


def _has_models(layout: Layout, run: RunSpec) -> bool:
    """Whether the results folder has the run's model, or those of all its candidates."""
    return all(MODEL.path(layout.model(each)).exists() for each in run.alternatives)


def archive_notice(study: Study, restored: Iterable[str]) -> str:
    """Return what the workflow says of the archive before it starts, which may be nothing."""
    root = Archive.of(study).root
    if titles := other_data(study):
        cause = f"The runs in {root} were not made from your files of {' and '.join(titles)}"
        if study.settings and study.settings.keep:
            raise DataError(
                f"{cause}, so yours cannot join them. Leave out keep=true, or name another "
                "folder with reference=DIR."
            )
        return f"{cause}, so the study trains its own."
    if count := len(study.runs.keys() & set(restored)):
        return f"Runs that are taken from {root}, and not trained: {count:,}."
    return ""
