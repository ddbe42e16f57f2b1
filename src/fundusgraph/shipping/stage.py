"""The last stage of a study with `ship`: exporting its models as the package holds them."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.files import atomic_folder, write_text
from fundusgraph.core.formats import CARD, MODEL, QUALITY, SEGMENTER, SEGMENTER_SCORES, Record
from fundusgraph.core.progress import Progress, say
from fundusgraph.data.check.inspection import load_signatures
from fundusgraph.data.check.overlap import load_checked
from fundusgraph.data.check.seen import TRAINING_SIGNATURES, TrainingHashes
from fundusgraph.data.framing import frame_mask
from fundusgraph.data.masks import LESIONS, read_mask
from fundusgraph.data.preparation import prepare
from fundusgraph.grading.packing import scores_with_intervals
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.models.backbones.patches import on_retina
from fundusgraph.models.backbones.published import PublishedBackbone
from fundusgraph.models.frozen import FrozenModel
from fundusgraph.reporting.card import card_markdown
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.segmentation.splits import AnnotatedImage, annotated_images
from fundusgraph.shipping.quality import make_quality_check
from fundusgraph.study.plan import Study
from fundusgraph.study.ready import READY, Shipment, ready_grader, ready_quality, ready_segmenter
from fundusgraph.study.recipe import Preparation
from fundusgraph.study.specs import SegmenterSpec
from fundusgraph.training.model_folder import load_model, write_weights

MOST_BYTES = 30 * 10**6


def ship(study: Study, shipment: Shipment, threads: int = 1) -> None:
    """Export the grader, segmenters and quality check.

    No exported file holds a picture, or a photograph's name or checksum.
    """
    layout = study.layout
    make_quality_check(layout, study.training_sets(shipment.segmenters), threads)
    with atomic_folder(layout.shipment) as root:
        shutil.copytree(layout.quality, ready_quality(root))
        for network in shipment.segmenters.networks:
            _ship_segmenter(layout.segmenter(network), network, ready_segmenter(network.task, root))
        _ship_grader(study, shipment, ready_grader(root))
        size = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
        if size > MOST_BYTES:
            raise ConfigError(
                f"The models of the study '{study.name}' take {size / 1e6:.1f} MB, and the package "
                f"holds {MOST_BYTES / 1e6:.0f} MB at most. Choose smaller networks."
            )
    say(f"The ready models are in {layout.shipment}, and take {size / 1e6:.1f} MB.")


def _ship_segmenter(source: Path, spec: SegmenterSpec, target: Path) -> None:
    """Export a segmenter without its unused stages, and with float16 kernels."""
    network = Segmenter.load(source, spec).network
    idle = network.unused_weights()
    weights = {
        name: _halved(tensor) for name, tensor in network.state_dict().items() if name not in idle
    }
    checksum = write_weights(target, weights)
    shutil.copyfile(source / "history.csv", target / "history.csv")
    signatures = load_signatures(source / TRAINING_SIGNATURES)
    TrainingHashes(hashes=TrainingHashes.of(signatures, signatures).hashes).write(target)
    SEGMENTER.write(target, {**SEGMENTER.read(source), "weights_sha256": checksum})


def _halved(tensor: Tensor) -> Tensor:
    """Cast kernels, which are nearly all of the size, to float16. Norms need float32's range."""
    return tensor.half() if tensor.ndim == 4 else tensor


def _ship_grader(study: Study, shipment: Shipment, target: Path) -> None:
    """Export the grader and its card, without the tensors of a public backbone."""
    run, source = shipment.grader, study.layout.model(shipment.grader)
    model = load_model(source, [run.model.target])
    record, card = MODEL.read(source), CARD.read(source)
    weights = model.state_dict()
    record |= {"run": READY, "made_as": run.id}
    if isinstance(model, FrozenModel) and run.recipe.backbone.weights == "pretrained":
        backbone = PublishedBackbone.of(
            model.encoder.net.pretrained_cfg["hf_hub_id"], "encoder.net."
        )
        public = backbone.weights()
        weights = {
            k: v for k, v in weights.items() if k not in public or not torch.equal(v, public[k])
        }
        record["published_backbone"] = asdict(backbone)
    record["weights_sha256"] = card["weights_sha256"] = write_weights(target, weights)
    shutil.copyfile(source / "history.csv", target / "history.csv")
    TrainingHashes(hashes=(TrainingHashes.read(source) or TrainingHashes()).hashes).write(target)
    card["shipped"] = _shipped_facts(study, shipment)
    if isinstance(model, FrozenModel):
        card["shipped"]["evidence"] = _evidence(study, shipment, model)
    MODEL.write(target, record)
    CARD.write(target, card)
    write_text(target / "card.md", card_markdown(record, card))


def _shipped_facts(study: Study, shipment: Shipment) -> Record:
    """The scores, licence and limits that the ready grader's card states."""
    layout = study.layout
    tests = {
        run.dataset.title: RunPredictions.load(layout.predictions(run)) for run in shipment.tests
    }
    segmenters = SEGMENTER_SCORES.read(layout.segmenter_scores(shipment.segmenters))
    return {
        "tests": {title: scores_with_intervals(stored.test) for title, stored in tests.items()},
        "segmenters": {key: segmenters[key] for key in ("networks", "tests")},
        "quality": QUALITY.read(layout.quality)["test"],
        **shipment.terms,
    }


def _evidence(study: Study, shipment: Shipment, model: FrozenModel) -> dict[str, float] | None:
    """Score the grader's evidence map on the test images that have lesion masks, if any."""
    sources = study.training_sets(shipment.segmenters)
    datasets = (load_checked(study.layout, source.dataset, source.protocol) for source in sources)
    images = [
        image for image in annotated_images("lesions", datasets) if not image.annotation.is_training
    ]
    return peaks_on_lesions(model, shipment.grader.recipe.preparation, images) if images else None


@torch.no_grad()
def peaks_on_lesions(
    model: FrozenModel, preparation: Preparation, images: Sequence[AnnotatedImage]
) -> dict[str, float]:
    """The pointing game: how often the evidence map's peak lies on a true lesion.

    `chance` is the mean share of retina patches that hold a lesion.
    """
    hits, chances = 0, []
    for image in Progress("Scoring maps", len(images)).counting(images):
        prepared = prepare(image.path, preparation)
        lesions = np.zeros((1, preparation.size, preparation.size), np.float32)
        for path in (path for name, path in image.mask_paths.items() if name in LESIONS):
            lesions[0] += frame_mask(read_mask(path), prepared.box, preparation.size) > 127
        pixels = torch.from_numpy(prepared.pixels).permute(2, 0, 1)[None] / 255
        features = model.encoder.patches(pixels.to(model.encoder.mean.device))
        evidence, retina = model.evidence(features)[0].cpu(), on_retina(features)[0].cpu()
        truth = functional.max_pool2d(torch.from_numpy(lesions), model.encoder.patch)[0] > 0
        hits += int(truth.flatten()[evidence.argmax()])
        chances.append(float(truth[retina].float().mean()))
    return {"photographs": len(images), "hits": hits, "chance": fmean(chances)}
