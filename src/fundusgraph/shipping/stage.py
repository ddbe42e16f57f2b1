"""The workflow's last stage for a study with `ship`: its models, as the package holds them."""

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
from fundusgraph.data.check.seen import TAUGHT, Seen
from fundusgraph.data.checked import load_checked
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
from fundusgraph.segmentation.splits import Lesson, lessons_for
from fundusgraph.shipping.quality import make_quality_check
from fundusgraph.study.plan import Study
from fundusgraph.study.ready import READY, Shipment, ready_grader, ready_quality, ready_segmenter
from fundusgraph.study.specs import Preparation, SegmenterSpec
from fundusgraph.training.model_folder import load_model, write_weights

MOST_BYTES = 30 * 10**6


def ship(study: Study, shipment: Shipment, threads: int = 1) -> None:
    """Nothing that it writes holds a picture, or a photograph's name or checksum."""
    layout = study.layout
    make_quality_check(layout, study.teachers(shipment.segmenters), threads)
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
    network = Segmenter.load(source, spec).network
    idle = network.idle_weights()
    weights = {name: _halved(it) for name, it in network.state_dict().items() if name not in idle}
    checksum = write_weights(target, weights)
    shutil.copyfile(source / "history.csv", target / "history.csv")
    signatures = load_signatures(source / TAUGHT)
    Seen(hashes=Seen.of(signatures, signatures).hashes).write(target)
    SEGMENTER.write(target, {**SEGMENTER.read(source), "weights_sha256": checksum})


def _halved(tensor: Tensor) -> Tensor:
    """Kernels are nearly all of the size. A norm's statistics need their range, and stay."""
    return tensor.half() if tensor.ndim == 4 else tensor


def _ship_grader(study: Study, shipment: Shipment, target: Path) -> None:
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
    Seen(hashes=(Seen.read(source) or Seen()).hashes).write(target)
    card["shipped"] = _shipped_facts(study, shipment)
    if isinstance(model, FrozenModel):
        card["shipped"]["evidence"] = _evidence(study, shipment, model)
    MODEL.write(target, record)
    CARD.write(target, card)
    write_text(target / "card.md", card_markdown(record, card))


def _shipped_facts(study: Study, shipment: Shipment) -> Record:
    layout = study.layout
    tests = {it.dataset.title: RunPredictions.load(layout.predictions(it)) for it in shipment.tests}
    segmenters = SEGMENTER_SCORES.read(layout.segmenter_scores(shipment.segmenters))
    return {
        "tests": {title: scores_with_intervals(own.test) for title, own in tests.items()},
        "segmenters": {key: segmenters[key] for key in ("networks", "tests")},
        "quality": QUALITY.read(layout.quality)["test"],
        **shipment.terms,
    }


def _evidence(study: Study, shipment: Shipment, model: FrozenModel) -> dict[str, float] | None:
    teachers = study.teachers(shipment.segmenters)
    datasets = (load_checked(study.layout, it.dataset, it.protocol) for it in teachers)
    lessons = [it for it in lessons_for("lesions", datasets) if not it.annotation.teaches]
    return peaks_on_lesions(model, shipment.grader.recipe.preparation, lessons) if lessons else None


@torch.no_grad()
def peaks_on_lesions(
    model: FrozenModel, preparation: Preparation, lessons: Sequence[Lesson]
) -> dict[str, float]:
    """How often the highest patch holds a lesion, and the share of all patches that do."""
    hits, chances = 0, []
    for lesson in Progress("Scoring maps", len(lessons)).counting(lessons):
        prepared = prepare(lesson.path, preparation)
        lesions = np.zeros((1, preparation.size, preparation.size), np.float32)
        for path in (path for name, path in lesson.mask_paths.items() if name in LESIONS):
            lesions[0] += frame_mask(read_mask(path), prepared.box, preparation.size) > 127
        image = torch.from_numpy(prepared.pixels).permute(2, 0, 1)[None] / 255
        features = model.encoder.patches(image.to(model.encoder.mean.device))
        evidence, retina = model.evidence(features)[0].cpu(), on_retina(features)[0].cpu()
        truth = functional.max_pool2d(torch.from_numpy(lesions), model.encoder.patch)[0] > 0
        hits += int(truth.flatten()[evidence.argmax()])
        chances.append(float(truth[retina].float().mean()))
    return {"photographs": len(lessons), "hits": hits, "chance": fmean(chances)}
