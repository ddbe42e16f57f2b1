"""Adding a study's finished runs to its archive, for `fundusgraph keep`."""

import shutil
from collections.abc import Collection
from dataclasses import replace

from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.formats import (
    ANALYSIS,
    ARCHIVE,
    CHECK_SUMMARY,
    MANIFEST,
    PREDICTIONS,
    SEGMENTER_SCORES,
)
from fundusgraph.core.locks import wait_for_lock
from fundusgraph.core.progress import say
from fundusgraph.core.search import entries
from fundusgraph.data.manifest import Manifest
from fundusgraph.metrics.archived import (
    archive_analysis,
    copy_folder,
    is_of_this_data,
    keyed_orders,
    reordered,
    save_archived,
)
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.reporting.tsne import tsne_points
from fundusgraph.study.archive import (
    Archive,
    files_fingerprint,
    given_weights,
    other_weights,
    tsne_runs,
)
from fundusgraph.study.plan import LESION_FIGURES, Study
from fundusgraph.study.specs import RunSpec


def keep_finished(study: Study) -> None:
    """Archive each finished run, lesion analysis and segmenters' score that is not there yet.

    Ensembles are left out, as they follow from their members.
    """
    layout, archive, tsne_ids = study.layout, Archive.of(study), tsne_runs(study)
    with wait_for_lock(layout.item_lock("keep", "archive"), "Another job is archiving. Waiting."):
        _record_data(study, archive)
        for run in study.runs.values():
            if run.kind in ("trained", "tuned", "imported") and _is_predicted(study, run):
                _keep_model(study, archive, run, tsne_ids)
        for segmenters in study.scored_sets.values():
            source = layout.segmenter_scores(segmenters)
            if SEGMENTER_SCORES.path(source).exists() and not archive.has_scores(segmenters):
                copy_folder(source, archive.segmenter_scores(segmenters))
    runs = [run for run in study.runs.values() if not run.members]
    say(f"{archive.root} has {sum(map(archive.has_run, runs)):,} of the {len(runs):,} runs.")
    if others := [run.id for run in runs if archive.differs(layout, run)]:
        say(
            "It keeps its earlier predictions of these runs, which differ from yours. To replace "
            f"one, delete its folder in {archive.root / 'runs'}:{listing(others)}"
        )


def _record_data(study: Study, archive: Archive) -> None:
    """Record which data and weights the archived runs rest on, and refuse any others."""
    layout, recorded, others = study.layout, dict(archive.datasets()), other_weights(study)
    for name, dataset in study.photographed.items():
        if not MANIFEST.path(layout.manifest(dataset)).exists():
            continue
        manifest = Manifest.load(layout.manifest(dataset))
        checksum = manifest.checksum(manifest.samples)
        if name not in recorded:
            if not entries(source := layout.source(dataset)):
                raise DataError(f"{dataset.title} is not at {source}. Give the runs' data root.")
            about = {"title": dataset.title, "credit": dataset.credit, "checksum": checksum}
            recorded[name] = {**about, "files": files_fingerprint(layout, dataset)}
        elif recorded[name]["checksum"] != checksum:
            others.append(dataset.title)
    if others:
        raise DataError(
            f"The runs in {archive.root} were made from other files of {' and '.join(others)}, so "
            "yours cannot join them. Name another folder with the setting 'reference'."
        )
    weights = {**archive.weights(), **given_weights(study)}
    if recorded and (recorded, weights) != (archive.datasets(), archive.weights()):
        ARCHIVE.write(archive.root, {"study": study.name, "data": recorded, "weights": weights})
    for name, dataset in study.photographed.items():
        source, target = layout.check_summary(dataset), archive.check_summary(dataset)
        if name in recorded and CHECK_SUMMARY.path(source).exists() and not target.exists():
            copy_folder(source, target)


def _keep_model(study: Study, archive: Archive, source: RunSpec, tsne_ids: Collection[str]) -> None:
    """Archive one model's predictions and analyses, so that parts of two trainings never mix.

    `tsne_ids` has the ids of the runs whose t-SNE a figure shows.
    """
    layout = study.layout
    records = {
        name: PREDICTIONS.read(layout.predictions(run))
        for name, run in study.runs.items()
        if run.trained.id == source.id and _is_predicted(study, run)
    }
    # Predictions that an earlier model of this id left behind are ignored.
    checksums = {
        name: record["checksum"]
        for name, record in records.items()
        if record["model"] == records[source.id]["model"]
    }
    runs = [study.runs[name] for name in checksums]
    analyses = [
        spec
        for spec in study.analyses.values()
        if spec.kind in LESION_FIGURES
        and spec.run.id in checksums
        and ANALYSIS.is_current(layout.analysis(spec), checksums[spec.run.id], key="predictions")
    ]
    due = [run for run in runs if not archive.has_run(run, with_tsne=run.id in tsne_ids)]
    if not due and all(map(archive.has_analysis, analyses)):
        return
    replaces = archive.differs(layout, source) or not archive.has_run(source)
    ready = {run.id: _in_keyed_order(study, run, tsne_ids) for run in (runs if replaces else due)}
    if None in ready.values():
        say(f"{source.id} is not archived: its data has changed since. Run the workflow first.")
        return
    if replaces and (earlier := archive.folders(source.id)):
        say(f"{source.id} was trained again, and replaces the archived run of that id.")
        for folder in earlier:
            shutil.rmtree(folder)
    # The training run sorts first. Without it, the external ones would be taken for leftovers.
    for name in sorted(ready):
        if predictions := ready[name]:
            save_archived(archive.run(study.runs[name]), predictions)
    for spec in analyses:
        if not archive.has_analysis(spec):
            archive_analysis(layout, archive, spec)


def _in_keyed_order(
    study: Study, spec: RunSpec, tsne_ids: Collection[str]
) -> RunPredictions | None:
    """A run's predictions in the archive's order, or None if its data has changed since.

    The embeddings become t-SNE coordinates if a figure shows them, and are dropped otherwise.
    """
    run = RunPredictions.load(study.layout.predictions(spec))
    if not is_of_this_data(study.layout, spec, run):
        return None
    run = reordered(run, keyed_orders(study.layout, spec))
    shown = spec.id in tsne_ids and run.embeddings.size
    return replace(run, embeddings=tsne_points(run.embeddings) if shown else run.embeddings[:, :0])


def _is_predicted(study: Study, run: RunSpec) -> bool:
    return PREDICTIONS.path(study.layout.predictions(run)).exists()
