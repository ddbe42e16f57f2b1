"""Scoring the graded eyes against the labels that came with the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.hashing import file_digest
from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.data.check.signature import WORKING_SIZE, sign
from fundusgraph.data.images import read_photograph
from fundusgraph.data.preparation import locate
from fundusgraph.grading.cases import GradingInputs
from fundusgraph.grading.packing import scores_with_intervals
from fundusgraph.grading.results import OK, Result
from fundusgraph.grading.trained import ModelBundle
from fundusgraph.metrics.calibration import Flags, Screened, first_referable
from fundusgraph.metrics.predictions import Predictions


@dataclass(frozen=True)
class _FinalPredictions(Predictions):
    """Predictions that are already calibrated, with each grade and referral as it was made."""

    referred: Flags | None = None
    given: Sequence[int | None] = ()

    @cached_property
    def grades(self) -> NDArray[np.int64]:
        return np.array(self.given, np.int64)

    @cached_property
    def screened(self) -> Screened:
        chances = self.probabilities.astype(np.float64)
        return Screened(chances, self.referred, self.labels, self.grades)


def validate(
    results: Sequence[Result], inputs: GradingInputs, models: Sequence[ModelBundle]
) -> dict[str, Any] | None:
    """Return the content of metrics.json, or None if no eye has both a label and a grade."""
    labelled = [eye for eye in results if eye.case.label is not None]
    if not (scored := [eye for eye in labelled if eye.probabilities]):
        return None
    test = _FinalPredictions(
        ids=[eye.case.id for eye in scored],
        patients=[eye.case.patient or eye.case.id for eye in scored],
        labels=np.array([eye.case.label for eye in scored]),
        probabilities=np.array([eye.probabilities for eye in scored]),
        referred=np.array([eye.referable for eye in scored]),
        given=[eye.prediction for eye in scored],
    )
    sure = [eye.prediction == eye.case.label for eye in scored if eye.status == OK]
    missed = [eye.case.label or 0 for eye in labelled if not eye.probabilities]
    first = first_referable(len(models[0].grades))
    ill = [eye.cleared for eye in labelled if (eye.case.label or 0) >= first]
    healthy = [eye.cleared for eye in labelled if eye.case.label == 0]
    return {
        **scores_with_intervals(test),
        "review_share": 1 - len(sure) / len(scored),
        "accuracy_without_review": sum(sure) / len(sure) if sure else None,
        "referable_cleared": fmean(ill) if ill else None,
        "healthy_cleared": fmean(healthy) if healthy else None,
        "ungradable": len(missed),
        "ungradable_referable": sum(label >= first for label in missed),
        "unlabelled": len(results) - len(labelled),
        "off_scale": len(inputs.off_scale),
        "seen_in_training": _count_seen(scored, inputs.root, models),
        "synthetic_model": any(model.record["synthetic"] for model in models),
    }


def _count_seen(eyes: Sequence[Result], root: Path, models: Sequence[ModelBundle]) -> int | None:
    """Count the eyes that the models were trained on, or return None if one keeps no record."""
    lists = [
        hashes for model in models if (hashes := TrainingHashes.read(model.folder)) is not None
    ]
    if len(lists) < len(models):
        return None
    seen = reduce(or_, lists)

    def known(path: Path) -> bool:
        if seen.holds(checksum := file_digest(path)):
            return True
        photograph = read_photograph(path, at_least=2 * WORKING_SIZE)
        return seen.holds(checksum, sign(photograph, locate(photograph, path, models[0].fundus)))

    return sum(any(known(root / image) for image in eye.used if image) for eye in eyes)


def caveats(scores: dict[str, Any]) -> list[str]:
    """Return a sentence for each thing that may make the scores look better than they are."""
    said, counts = [], np.sum(scores["confusion"], axis=1)
    if count := scores["off_scale"]:
        said.append(
            f"Labels that are not on the model's scale, and are not scored: {count:,}. If the "
            "table has another scale, all the scores are wrong: name it with --grades."
        )
    elif len(counts) > 2 and counts[1] and not counts[2:].any():
        said.append("Every label is 0 or 1. If these mean no and yes, the scores are wrong.")
    if scores["seen_in_training"] is None:
        said.append("A model does not list what it has learnt from, which may be these very eyes.")
    if count := scores["seen_in_training"]:
        said.append(
            f"The model has learnt from {count:,} of these eyes, so this is no independent test."
        )
    if count := scores["ungradable"]:
        said.append(
            f"Labelled eyes that got no grade, and are not scored: {count:,}, of which "
            f"{scores['ungradable_referable']:,} are referable."
        )
    return said
