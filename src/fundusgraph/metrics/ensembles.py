"""An ensemble's predictions, which are the mean of its members' probabilities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import PREDICTIONS, Record
from fundusgraph.core.hashing import digest
from fundusgraph.metrics.predictions import Predictions, RunPredictions
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import SIZE_COLUMNS
from fundusgraph.study.specs import RunSpec


def average_predictions(layout: Layout, run: RunSpec) -> None:
    """Write an ensemble's predictions folder, unless it is up to date.

    The members share a split, so none was trained on the validation eyes, and the mean is
    calibrated on them as one model would be.
    """
    folders = [layout.predictions(member) for member in run.members]
    members = [RunPredictions.load(folder, embeddings=False) for folder in folders]
    checksum = digest([member.record["checksum"] for member in members])
    # Members that are predicted again keep their checksums, and may have gained their sizes.
    size = _total_size([member.record.get("size") for member in members])
    folder = layout.predictions(run)
    if PREDICTIONS.is_current(folder, checksum) and PREDICTIONS.read(folder).get("size") == size:
        return
    if len({member.record["dataset_checksum"] for member in members}) > 1:
        raise FormatError(
            f"{' and '.join(map(str, folders))} rest on different versions of the data. "
            "Run the workflow, which predicts them again."
        )
    first = members[0].record
    record = {
        "checksum": checksum,
        **{key: first[key] for key in ("test_dataset", "dataset_checksum", "eyes")},
        "patients_known": first.get("patients_known"),
        "views": len(run.views),
        "size": size,
        "model": {
            "run": run.id,
            "settings": {"recipe": {"decision": run.recipe.decision}},
            "members": [member.id for member in run.members],
            "grades": first["model"]["grades"],
            "checksum": checksum,
            "epoch": None,
        },
    }
    test = _mean([member.test for member in members])
    validation = _mean([member.validation for member in members])
    stored = RunPredictions(record, test, validation, test.probabilities[:, :0], [])
    stored.save(folder)


def _total_size(sizes: Sequence[Record | None]) -> Record | None:
    """The members' parameters and multiply-adds together, if every member's are known."""
    known = [size for size in sizes if size]
    if len(known) < len(sizes):
        return None
    return {name: sum(size[name] for size in known) for name in SIZE_COLUMNS}


def _mean(parts: Sequence[Predictions]) -> Predictions:
    counts = [count for count in parts[0].by_views if all(count in part.by_views for part in parts)]
    return replace(
        parts[0],
        probabilities=np.mean([part.probabilities for part in parts], axis=0),
        by_views={n: np.mean([part.by_views[n] for part in parts], axis=0) for n in counts},
    )
