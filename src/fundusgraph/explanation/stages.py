"""The workflow's stage for one analysis. It skips work that is already up to date."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.core.formats import ANALYSIS
from fundusgraph.core.hashing import digest
from fundusgraph.core.progress import Progress
from fundusgraph.data.cache import ImageCache
from fundusgraph.data.check.overlap import load_checked
from fundusgraph.data.eyes import Eyes, RunData
from fundusgraph.data.preparation import prepare
from fundusgraph.explanation.attribution import attribution
from fundusgraph.explanation.degradation import degradation, invent
from fundusgraph.explanation.encoding import encode
from fundusgraph.explanation.faithfulness import faithfulness
from fundusgraph.explanation.high_nodes import high_node_maps
from fundusgraph.metrics.analyses import Values, save_analysis
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.models import GradingModel
from fundusgraph.models.mvgfdr import MVGFDR
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.segmentation.components import lesions_of
from fundusgraph.segmentation.image import load_image
from fundusgraph.segmentation.predictor import SegmenterPredictor
from fundusgraph.segmentation.splits import AnnotatedImage, annotated_images, annotations_checksum
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import Study
from fundusgraph.study.specs import AnalysisSpec
from fundusgraph.training.features import feature_cache
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.memory import explain_lack_of_memory
from fundusgraph.training.model_folder import load_model
from fundusgraph.training.status import prediction_checksum

Model = TypeVar("Model", bound=GradingModel)


@explain_lack_of_memory()
def make_analysis(study: Study, spec: AnalysisSpec, hardware: Hardware) -> None:
    """Run one analysis of a trained model on its test set, and save the values."""
    data, folder = RunData(study.layout, spec.run), study.layout.analysis(spec)
    truths = {"annotated": _annotated, "unseen": _unseen}.get(spec.lesions, lambda _: None)(data)
    predictions = prediction_checksum(data)
    checksum = digest([predictions, truths and annotations_checksum(truths.values())])
    if ANALYSIS.is_current(folder, checksum):
        return
    model = hardware.place(load_model(study.layout.model(spec.run)))
    if truths is None:
        eyes = data.eyes("test")
    elif spec.lesions == "unseen":
        eyes = _as_eyes(data, list(truths.values()), hardware)
    else:
        eyes = _with_true_lesions(data, truths)
    if cache := feature_cache(data, model):
        eyes = cache.attach(eyes)
    if spec.kind == "high_nodes":
        values = high_node_maps(_required(MVGFDR, model, spec), eyes)
    else:
        values = _edit_graphs(_required(PARAGraph, model, spec), eyes, spec, study.layout)
    save_analysis(folder, values, {"checksum": checksum, "predictions": predictions})


def _required(kind: type[Model], model: GradingModel, spec: AnalysisSpec) -> Model:
    if not isinstance(model, kind):
        raise ConfigError(
            f"A {spec.kind} figure looks into {kind.__name__}'s graph, and "
            f"{spec.run.model.target} is not derived from it. Take the row out of the figure."
        )
    return model


def _edit_graphs(model: PARAGraph, eyes: Eyes, spec: AnalysisSpec, layout: Layout) -> Values:
    """Run the faithfulness, attribution or degradation analysis."""
    encoded = partial(
        encode, model, eyes, spec.run.recipe.batch_size, f"{spec.run.id}, {spec.kind}"
    )
    if spec.kind == "faithfulness":
        return faithfulness(model, encoded())
    if spec.kind == "attribution":
        return attribution(model, encoded())
    # The run's decision rule gives the grades, so that the curves start at the table's score.
    test = RunPredictions.load(layout.predictions(spec.run), embeddings=False).test
    batches = encoded(partial(invent, rng=np.random.default_rng(1)))
    faulty = degradation(
        model,
        batches,
        len(eyes),
        lambda probabilities: replace(test, probabilities=probabilities).grades,
    )
    return {"labels": eyes.labels, **faulty}


def _masked(data: RunData) -> dict[str, AnnotatedImage]:
    """The dataset's photographs that have lesion masks, by a key that copies share."""
    manifest, split = data.manifest, data.run.split
    manifest.segmentations()
    images = annotated_images("lesions", [load_checked(data.layout, split.dataset, split.protocol)])
    return {manifest.picture(image.annotation.image): image for image in images}


def _unseen(data: RunData) -> dict[str, AnnotatedImage]:
    """The photographs with masks, graded or not, of which the model's training had no copy."""
    met = (
        eye for part in ("train", "validation") for eye in data.split.samples(data.manifest, part)
    )
    seen = {data.manifest.picture(image) for eye in met for image in eye.images if image}
    if not (truths := {key: image for key, image in _masked(data).items() if key not in seen}):
        raise DataError(
            f"{data.run.id} has learnt from every photograph that has lesion masks. Set the "
            "figure's 'lesions' to segmented."
        )
    return truths


def _as_eyes(data: RunData, images: list[AnnotatedImage], hardware: Hardware) -> Eyes:
    """An unlabelled eye for each annotated image, with findings from its true masks."""
    assert data.run.findings
    preparation = data.run.recipe.preparation
    predictor = SegmenterPredictor(data.layout, data.run.findings.segmenters, hardware)
    findings, pixels = {}, []
    for row, image in enumerate(Progress("Reading masks", len(images)).counting(images)):
        findings[row] = predictor.find(
            load_image(image.path, preparation.crop), image.mask_paths
        ).found
        pixels.append(prepare(image.path, preparation).pixels)
    ids, rows = tuple(map(str, findings)), np.arange(len(images))
    return Eyes(ids, ids, np.zeros_like(rows), rows[:, None], np.stack(pixels), findings)


def _annotated(data: RunData) -> dict[str, AnnotatedImage]:
    """The masks of each test photograph, or of a copy of it, by the photograph's checksum."""
    manifest, split, by_picture = data.manifest, data.run.split, _masked(data)
    images = (
        image for eye in data.split.samples(manifest, "test") for image in eye.images if image
    )
    truths = {
        manifest.checksums[image]: by_picture[manifest.picture(image)]
        for image in images
        if manifest.picture(image) in by_picture
    }
    if not truths:
        raise DataError(
            f"No test photograph of {split.dataset.title} has lesion masks. Set the figure's "
            "'lesions' to segmented."
        )
    return truths


def _with_true_lesions(data: RunData, truths: dict[str, AnnotatedImage]) -> Eyes:
    """The test eyes' annotated views, with true lesions. The disc and fovea stay as predicted."""
    eyes, index = data.eyes("test"), ImageCache(data.layout.cache(data.run.cache)).index
    assert eyes.findings is not None
    findings = {}
    for content, image in truths.items():
        fundus = load_image(image.path, data.run.recipe.preparation.crop)
        lesions, _ = lesions_of(fundus.lesion_maps(image.mask_paths))
        findings[index[content]] = replace(eyes.findings[index[content]], lesions=lesions)
    return replace(eyes.with_views(np.isin(eyes.rows, list(findings))), findings=findings)
