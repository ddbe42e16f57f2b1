"""Storing predictions and analyses in a study's archive, and restoring them from it.

An archive is compact, and lists the eyes in keyed order: an order that only those who have the
photographs can map back to the dataset.
"""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.errors import DataError, FormatError
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import ANALYSIS, ARCHIVED_RUN, PREDICTIONS, StrPath
from fundusgraph.data.eyes import RunData
from fundusgraph.data.pseudonyms import keyed_order
from fundusgraph.metrics.analyses import Values, load_analysis, save_analysis
from fundusgraph.metrics.bootstrap import patient_numbers
from fundusgraph.metrics.predictions import Predictions, RunPredictions
from fundusgraph.study.archive import Archive
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import AnalysisSpec, RunSpec

# For the test and the validation part, the eyes' indices in their new order.
Orders = Mapping[str, NDArray[np.int64]]

_PARTS = ("test", "validation")


def save_archived(folder: Path, run: RunPredictions) -> None:
    """Write a run to an archive, unrounded. Its embeddings must be t-SNE points, or be empty."""
    columns = list(dict.fromkeys(name for epoch in run.history for name in epoch))
    history = [[epoch.get(name) for name in columns] for epoch in run.history]
    arrays: Values = {"history": np.array(history, np.float64), "tsne": run.embeddings}
    for name, part in zip(_PARTS, (run.test, run.validation), strict=True):
        arrays[f"{name}_patients"] = patient_numbers(part).astype(np.int32)
        arrays[f"{name}_labels"] = part.labels.astype(np.int16)
        arrays[f"{name}_probabilities"] = part.probabilities
    for count, probabilities in run.test.by_views.items():
        if not np.array_equal(probabilities, run.test.probabilities):
            arrays[f"test_views{count}"] = probabilities
    record = {
        "views": sorted(run.test.by_views),
        "history": columns,
        "tsne": bool(run.embeddings.size),
        "predictions": run.record,
    }
    with atomic_folder(folder) as partial:
        np.savez_compressed(partial / "values.npz", allow_pickle=False, **arrays)
        ARCHIVED_RUN.write(partial, record)


def load_archived(folder: StrPath) -> RunPredictions:
    """Open a run of an archive. Its eyes are in keyed order, and it is not yet calibrated.

    Args:
        folder: A folder such as `results/reference/ready/runs/<run>`.

    Example:
        run = load_archived(folder)
        run.test.calibrated(run.validation, "most_probable").value("qwk")
    """
    folder = Path(folder)
    record = ARCHIVED_RUN.read(folder)
    try:
        with np.load(folder / "values.npz") as stored:
            arrays = dict(stored)
        test, validation = (
            Predictions.pseudonymous(
                part,
                arrays[f"{part}_patients"].tolist(),
                arrays[f"{part}_labels"].astype(np.int64),
                arrays[f"{part}_probabilities"],
            )
            for part in _PARTS
        )
        history = [
            {
                name: None if np.isnan(value) else float(value)
                for name, value in zip(record["history"], epoch, strict=True)
            }
            for epoch in arrays["history"]
        ]
        points = arrays["tsne"]
    except (BadZipFile, EOFError, KeyError, OSError, ValueError) as error:
        raise FormatError(
            f"{folder} is damaged ({error}). Restore it from git, or delete it and run the study."
        ) from None
    by_views = {n: arrays.get(f"test_views{n}", test.probabilities) for n in record["views"]}
    test = replace(test, by_views=by_views)
    return RunPredictions(record["predictions"], test, validation, points, history)


def keyed_orders(layout: Layout, run: RunSpec) -> Orders:
    """The permutations from the split's order to the archive's, for the test and validation eyes.

    An external validation takes its validation eyes from the run that trained the model.
    """
    orders = {}
    for part, owner in zip(_PARTS, (run, run.trained), strict=True):
        data = RunData(layout, owner)
        eyes = data.split.samples(data.manifest, part)
        orders[part] = np.array(keyed_order(data.manifest, eyes), np.int64)
    return orders


def reordered(run: RunPredictions, orders: Orders) -> RunPredictions:
    """The same predictions, with the eyes and patients numbered anew in this order."""

    def take(name: str, part: Predictions) -> Predictions:
        if not part.ids:  # Imported predictions have no validation eyes, whatever the split has.
            return part
        order = orders[name]
        patients = [part.patients[index] for index in order]
        taken = part.pseudonymous(name, patients, part.labels[order], part.probabilities[order])
        return replace(taken, by_views={n: array[order] for n, array in part.by_views.items()})

    test, validation = take("test", run.test), take("validation", run.validation)
    return replace(run, test=test, validation=validation, embeddings=run.embeddings[orders["test"]])


def is_of_this_data(layout: Layout, spec: RunSpec, run: RunPredictions) -> bool:
    """Whether `run` was predicted from the dataset at hand: the same files and test labels."""
    data = RunData(layout, spec)
    grades = [eye.grade for eye in data.split.samples(data.manifest, "test")]
    same_files = run.record["dataset_checksum"] == data.dataset_checksum
    return bool(same_files) and run.test.labels.tolist() == grades


def restore_run(layout: Layout, archive: Archive, spec: RunSpec) -> None:
    """Copy a run to the results folder, in the split's order, as if it had been predicted there."""
    run, orders = load_archived(archive.run(spec)), keyed_orders(layout, spec)
    fits = all(run.record["eyes"][part] == len(order) for part, order in orders.items())
    if fits:
        run = reordered(run, {part: order.argsort() for part, order in orders.items()})
    if not (fits and is_of_this_data(layout, spec, run)):
        raise DataError(
            f"{archive.run(spec)} was made from other photographs or labels than yours. To train "
            "your own runs, give the setting reference=none."
        )
    folder = layout.predictions(spec)
    if not PREDICTIONS.is_current(folder, run.record["checksum"]):
        run.save(folder)
    elif run.embeddings.size and not RunPredictions.load(folder).embeddings.size:
        run.save(folder)  # The archive has gained its t-SNE since it was last restored.


def archive_analysis(layout: Layout, archive: Archive, spec: AnalysisSpec) -> None:
    """Copy an analysis to the archive, with none of its arrays left in the split's order."""
    source = layout.analysis(spec)
    values = load_analysis(source)
    if spec.kind == "degradation":
        values = _reordered_degradation(values, keyed_orders(layout, spec.run)["test"])
    elif values:
        # These have a row for each photograph and name no eye, so they are sorted by their values.
        rows: Sequence[tuple[NDArray[np.generic], ...]] = [*zip(*values.values(), strict=True)]
        order = sorted(range(len(rows)), key=lambda at: [value.tobytes() for value in rows[at]])
        values = {name: array[order] for name, array in values.items()}
    save_analysis(archive.analysis(spec), values, ANALYSIS.read(source))


def restore_analysis(layout: Layout, archive: Archive, spec: AnalysisSpec) -> None:
    """Copy an archived analysis to the results folder, in the split's order."""
    source = archive.analysis(spec)
    values, record = load_analysis(source), ANALYSIS.read(source)
    if spec.kind == "degradation":
        values = _reordered_degradation(values, keyed_orders(layout, spec.run)["test"].argsort())
    if not ANALYSIS.is_current(layout.analysis(spec), record["checksum"]):
        save_analysis(layout.analysis(spec), values, record)


def copy_folder(source: Path, target: Path) -> None:
    """Copy a folder so that the target appears atomically."""
    with atomic_folder(target) as partial:
        shutil.copytree(source, partial, dirs_exist_ok=True)


def _reordered_degradation(values: Values, order: NDArray[np.int64]) -> Values:
    """Permute a degradation analysis, each of whose arrays has the test eyes as its last axis."""
    return {name: array[..., order] for name, array in values.items()}
