"""Completing a model's folder, so that it can grade photographs wherever it is copied to."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fundusgraph.core.files import atomic_folder, write_text
from fundusgraph.core.formats import CARD, FINDINGS, MODEL
from fundusgraph.core.hashing import file_digest
from fundusgraph.data.check.overlap import signatures_of
from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.data.eyes import RunData
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.preparation import prepare
from fundusgraph.data.quality import appearance
from fundusgraph.metrics.intervals import intervals
from fundusgraph.metrics.predictions import Predictions, RunPredictions
from fundusgraph.reporting.card import CARD_METRICS, card_markdown
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.study.layout import packed_segmenter
from fundusgraph.study.recipe import Preparation
from fundusgraph.training.model_folder import write_weights
from fundusgraph.training.status import prediction_checksum

# Enough for the few numbers that describe their appearance.
_MAX_MEASURED = 200


def pack_model(data: RunData) -> None:
    """Add the segmenters, calibration and card to a predicted run's model folder."""
    run, manifest = data.run, data.manifest
    folder, dataset = data.layout.model(run), run.dataset
    test = RunPredictions.load(data.layout.predictions(run), embeddings=False).test
    train, validation = (data.split.samples(manifest, part) for part in ("train", "validation"))
    counts = np.bincount([eye.grade for eye in train], minlength=len(dataset.grades))
    card = {
        "checksum": prediction_checksum(data),
        "weights_sha256": MODEL.read(folder)["weights_sha256"],
        "data": {
            "title": dataset.title,
            "credit": dataset.credit,
            "fundus": dataset.fundus,
            "split": run.split.number,
            "eyes_by_grade": counts.tolist(),
            "patients": len({eye.patient for eye in train}) if data.knows_patients else None,
            "views": dataset.views,
            "view_names": list(manifest.view_names),
        },
        "test": scores_with_intervals(test),
        "segmenters": _pack_segmenters(data, folder),
        "calibration": test.calibration.as_json(),
        "appearance": _appearance(manifest, train) if dataset.fundus else None,
    }
    seen = {sha for eye in (*train, *validation) for sha in manifest.contents(eye) if sha}
    if run.recipe.lesion_weight:
        seen.update(annotated.contents[0] for annotated in data.annotated())
    inherited = (run.start_from and TrainingHashes.read(run.start_from)) or TrainingHashes()
    (TrainingHashes.of(seen, signatures_of(data.layout, dataset)) | inherited).write(folder)
    write_text(folder / "card.md", card_markdown(MODEL.read(folder), card))
    CARD.write(folder, card)


def scores_with_intervals(test: Predictions) -> dict[str, Any]:
    """Return every metric of the predictions as JSON, with intervals for those on the card."""
    flat = test.scores.flat()
    more = {name: value for name, value in test.values.items() if name not in flat}
    return {**test.scores.as_json(), **more, "intervals": intervals(test, CARD_METRICS)}


def _appearance(manifest: Manifest, eyes: Sequence[Sample]) -> dict[str, Any]:
    """Fit an `Appearance` to a fixed sample of the training photographs, as JSON."""
    images = [image for eye in eyes for image in eye.images if image]
    images = sorted(images, key=manifest.checksums.__getitem__)[:_MAX_MEASURED]
    preparation = Preparation(appearance.SIZE)
    pictures = (prepare(manifest.root / image, preparation).pixels for image in images)
    return asdict(appearance.Appearance.fit(list(map(appearance.traits_of, pictures))))


def _pack_segmenters(data: RunData, folder: Path) -> dict[str, Any] | None:
    """Put the segmenters' weights into the model folder, and return their entry for the card.

    The rest of a segmenter's folder stays behind, as it has signatures of training photographs.
    """
    if not (findings := data.run.findings):
        return None
    segmenters, networks = findings.segmenters, {}
    for network in segmenters.networks:
        source, target = data.layout.segmenter(network), packed_segmenter(folder, network.task)
        segmenter = Segmenter.load(source, network)
        with atomic_folder(target.parent) as partial:
            if network.weights:
                write_weights(partial, segmenter.network.state_dict())
            else:
                _link(source / target.name, partial / target.name)
        settings = segmenter.spec.settings
        networks[network.task] = {
            **{key: settings[key] for key in ("method", "recipe")},
            "weights_sha256": file_digest(target),
        }
    return {
        "networks": networks,
        "options": {
            key: getattr(segmenters, key) for key in ("threshold", "half_turn", "least_peak")
        },
        "mask_size": findings.mask_size,
        "ready_masks": bool(findings.dataset.masks),
        "sources": FINDINGS.read(data.layout.findings(findings))["sources"],
    }


def _link(source: Path, target: Path) -> None:
    """Hard-link a file, or else copy it. Many models share one segmenter."""
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)
