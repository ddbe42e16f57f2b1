"""The workflow's segmentation stages. Each skips work that is already up to date."""

import shutil
import time
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch

from fundusgraph import __version__
from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import FINDINGS, SEGMENTER, SEGMENTER_SCORES
from fundusgraph.core.hashing import digest, file_digest, short_digest
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress, detail, duration, say
from fundusgraph.data.check.inspection import load_signatures
from fundusgraph.data.check.overlap import CheckedDataset, load_checked, tested_contents
from fundusgraph.data.check.seen import TRAINING_SIGNATURES
from fundusgraph.data.findings import count_fall_backs, load_findings, save_findings
from fundusgraph.data.lesion_masks import PackedMasks, has_masks
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.ready_masks import match_masks
from fundusgraph.data.train_only import seen_by
from fundusgraph.segmentation.examples import prepare_examples
from fundusgraph.segmentation.image import load_image
from fundusgraph.segmentation.learner import SegmenterLearner
from fundusgraph.segmentation.predictor import SegmenterPredictor
from fundusgraph.segmentation.scoring import SegmentationTestSet
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.segmentation.splits import SegmentationSplit, draw_segmentation_split
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.layout import Layout, given_segmenter
from fundusgraph.study.plan import Study
from fundusgraph.study.segmenters import require_shared_encoder
from fundusgraph.study.siblings import SharedNetwork, has_recorded_weights
from fundusgraph.study.specs import FindingsSpec, SegmenterSet, SegmenterSpec
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.loop import fit
from fundusgraph.training.memory import explain_lack_of_memory
from fundusgraph.training.monitor import Monitor

# Seconds of segmenting that a killed job can lose.
_SAVE_EVERY = 60


@explain_lack_of_memory()
def make_segmenter(study: Study, spec: SegmenterSpec, hardware: Hardware) -> None:
    """Train one segmenter or copy it from another study, unless it is up to date."""
    layout, folder = study.layout, study.layout.segmenter(spec)
    sources = [_checked(study, source.dataset) for source in study.training_sets(spec)]
    graded = [_checked(study, dataset) for dataset in study.segmented_by(spec)]
    split = draw_segmentation_split(spec, sources, graded)
    encoder_source, start = spec.encoder_of, spec.recipe.backbone.weights_file
    starts = [
        start and file_digest(start),
        encoder_source and _weights_digest(layout, encoder_source),
    ]
    checksum, basis = (
        digest([images_checksum, *starts])
        for images_checksum in (split.checksum, split.candidates_checksum)
    )
    # A segmenter that excluded more images than necessary is kept, so `rows` never retrains it.
    stricter = SEGMENTER.is_current(folder, basis, key="basis") and (
        set() < load_signatures(folder / TRAINING_SIGNATURES).keys() <= split.signatures.keys()
    )
    is_intact = partial(has_recorded_weights, SEGMENTER)
    if not ((stricter or SEGMENTER.is_current(folder, checksum)) and is_intact(folder)):
        shared = SharedNetwork(layout, SEGMENTER, folder, checksum, is_intact)
        shared.copy_or_train(partial(_train, study, spec, split, checksum, basis, hardware))


def _train(
    study: Study,
    spec: SegmenterSpec,
    split: SegmentationSplit,
    checksum: str,
    basis: str,
    hardware: Hardware,
) -> None:
    """Train one segmenter, and save its folder."""
    layout, folder, encoder_source = study.layout, study.layout.segmenter(spec), spec.encoder_of
    say(
        f"{spec.id}: {len(split.train):,} training and {len(split.validation):,} validation "
        f"photographs; {len(split.excluded):,} are withheld as copies of test photographs."
    )
    torch.manual_seed(spec.recipe.seed)
    segmenter = Segmenter.build(spec, pretrained=not encoder_source)
    if encoder_source:
        pretrained = Segmenter.load(layout.segmenter(encoder_source), encoder_source)
        require_shared_encoder(
            pretrained.spec, spec.method, spec.recipe, str(layout.segmenter(encoder_source))
        )
        segmenter.network.encoder.load_state_dict(pretrained.network.encoder.state_dict())
    checkpoint = Checkpoint(layout.checkpoint(spec), checksum)
    train, validation = (
        prepare_examples(images, spec, checkpoint.folder, torch.get_num_threads())
        for images in (split.train, split.validation)
    )
    learner = SegmenterLearner(segmenter, hardware)
    monitor = Monitor.of(study, spec)
    history = fit(learner, train, validation, spec.recipe.seed, checkpoint, spec.id, monitor)
    seconds = sum(epoch["seconds"] or 0 for epoch in history)
    record = {
        "segmenter": spec.id,
        "synthetic": any(source.dataset.synthetic for source in study.training_sets(spec)),
        "taught_by": dict(Counter(image.source.title for image in split.train)),
        "healthy": dict(Counter(image.source.title for image in split.train if image.healthy)),
        "validation_photographs": len(split.validation),
        "withheld_photographs": len(split.excluded),
        "seconds": round(seconds, 2),
        "checksum": checksum,
        "basis": basis,
        "hardware": hardware.describe(),
        "fundusgraph": __version__,
    }
    segmenter.save(folder, history, split.signatures, record)
    shutil.rmtree(checkpoint.folder, ignore_errors=True)
    say(f"{spec.id}: trained in {duration(seconds)}.")


@explain_lack_of_memory()
def make_scores(study: Study, spec: SegmenterSet, hardware: Hardware) -> None:
    """Score a set of segmenters on the test sets of their training datasets."""
    layout, crop = study.layout, spec.networks[0].recipe.preparation.crop
    datasets = [source.dataset for source in study.training_sets(spec)]
    test_sets = [SegmentationTestSet(_checked(study, dataset), crop) for dataset in datasets]
    weights = [_weights_digest(layout, network) for network in spec.networks]
    checksum = digest([weights, [test_set.checksum for test_set in test_sets]])
    if SEGMENTER_SCORES.is_current(layout.segmenter_scores(spec), checksum):
        return
    predictor, tests = SegmenterPredictor(layout, spec, hardware), []
    for dataset, test_set in zip(datasets, test_sets, strict=True):
        if scores := test_set.score(predictor):
            about = {
                "title": dataset.title,
                "synthetic": dataset.synthetic,
                "credit": dataset.credit,
            }
            tests.append({"dataset": dataset.name, **about, "scores": scores})
            lines = [f"{name}: {score['value']:.3f}" for name, score in scores.items()]
            detail(f"Segmenters '{spec.name}' on {dataset.title}:{listing(lines, len(lines))}")
    networks = {network.task: _provenance(layout, network) for network in spec.networks}
    record = {"name": spec.name, "checksum": checksum, "networks": networks, "tests": tests}
    with atomic_folder(layout.segmenter_scores(spec)) as unfinished:
        SEGMENTER_SCORES.write(unfinished, record)


@explain_lack_of_memory()
def make_findings(study: Study, spec: FindingsSpec, hardware: Hardware) -> None:
    """Segment each of a dataset's photographs that has no findings from these weights and masks."""
    layout, folder, networks = study.layout, study.layout.findings(spec), spec.segmenters.networks
    manifest = Manifest.load(layout.manifest(spec.dataset))
    # Eyes that these segmenters were trained on are in no test set, and landmarks leak no grade.
    named = study.protocol(spec.dataset).train_only
    excused = set(map(given_segmenter, named.weights if named else ()))
    for origin, network in product(spec.dataset.origins, networks):
        if layout.segmenter(network) not in excused:
            _require_unseen(layout.segmenter(network), _checked(study, origin))
    ready = match_masks(spec.dataset.masks, manifest.images) if spec.dataset.masks else {}
    images = {manifest.checksums[image]: image for image in manifest.images}
    masks = {
        content: short_digest({name: file_digest(path) for name, path in ready[image].items()})
        for content, image in images.items()
        if ready
    }
    weights = [_weights_digest(layout, network) for network in networks]
    basis = digest([weights, masks])
    checksum = digest([basis, sorted(images)])
    kept = PackedMasks(spec.mask_size) if spec.mask_size else None
    whole = not kept or has_masks(folder)
    if whole and FINDINGS.is_current(folder, checksum):
        return
    sources = {network.task: _provenance(layout, network)["source"] for network in networks}
    if ready:
        sources["lesions"] = "ready masks"
    record = {"basis": basis, "sources": sources, "weights": weights, "masks": masks}
    stored = whole and FINDINGS.is_current(folder, basis, key="basis")
    findings = {k: v for k, v in load_findings(folder).items() if k in images} if stored else {}
    if kept and stored:
        kept.resume(folder, list(findings))
    due = [content for content in images if content not in findings]

    predictor = SegmenterPredictor(layout, spec.segmenters, hardware)
    paths = (manifest.root / images[content] for content in due)
    decoded = ordered_map(
        lambda path: load_image(path, spec.crop, predictor.size), paths, threads=1
    )
    progress = Progress(f"Segmenting {spec.dataset.title}", len(images), done=len(findings))
    saved = time.monotonic()
    for content, fundus in zip(due, decoded, strict=True):
        with hardware.autocast():  # This halves the longest stage of a study on a CPU.
            segmented = predictor.find(fundus, ready.get(images[content]))
        findings[content] = segmented.found
        if kept:
            kept.add(content, segmented.lesions)
        if time.monotonic() - saved > _SAVE_EVERY:
            save_findings(folder, findings, record, kept)
            saved = time.monotonic()
        progress.advance()
    save_findings(folder, findings, {**record, "checksum": checksum}, kept)
    counts = count_fall_backs(list(findings.values()))
    say(
        f"{spec.dataset.title}: of {len(findings):,} photographs, {counts['no_disc']:,} show no "
        f"disc, {counts['no_fovea']:,} no fovea and {counts['no_lesion']:,} no lesion."
    )


def _require_unseen(segmenter: Path, dataset: CheckedDataset) -> None:
    """Raise if a segmenter, perhaps from another study, was trained on the dataset's test set."""
    if not segmenter.is_dir():
        return
    SEGMENTER.read(segmenter)
    tested = tested_contents(dataset)
    known = seen_by(segmenter, {key: dataset.signatures[key] for key in tested})
    if seen := [path for key, path in tested.items() if key in known]:
        raise DataError(
            f"The segmenter {segmenter} was trained on copies of {len(seen):,} photographs that "
            f"can be in a test set of {dataset.title}. Take its 'weights' out, so that one is "
            f"trained without them, or name its set in the dataset's 'train_only':"
            f"{listing(seen, 5)}"
        )


def _provenance(layout: Layout, spec: SegmenterSpec) -> dict[str, Any]:
    """A segmenter's network and training data, for the report. No photograph is named."""
    if not (path := layout.segmenter(spec)).is_dir():
        return {"source": f"{path.name}, whose training photographs are unknown"}
    record = SEGMENTER.read(path)
    recipe = record["settings"]["recipe"]
    data = " and ".join(f"{n:,} photographs of {title}" for title, n in record["taught_by"].items())
    network = f"{recipe['backbone']['name']} at {recipe['preparation']['size']} px"
    if healthy := sum(record.get("healthy", {}).values()):
        data += f", of which {healthy:,} show healthy eyes"
    data += ", synthetic" * record["synthetic"]
    kept = ("seconds", "hardware", "validation_photographs", "withheld_photographs")
    return {"source": f"{network}, trained on {data}", **{key: record[key] for key in kept}}


def _checked(study: Study, dataset: DatasetSpec) -> CheckedDataset:
    return load_checked(study.layout, dataset, study.protocol(dataset))


def _weights_digest(layout: Layout, spec: SegmenterSpec) -> str:
    path = layout.segmenter(spec)
    return file_digest(path / "weights.safetensors" if path.is_dir() else path)
