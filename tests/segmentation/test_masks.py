"""The findings stage of a model that takes lesion masks."""

import shutil

import numpy as np
import pytest
import torch

from fundusgraph.data.eyes import RunData
from fundusgraph.data.framing import frame_mask
from fundusgraph.data.masks import LESIONS, read_mask
from fundusgraph.segmentation import stages
from fundusgraph.segmentation.image import load_image
from fundusgraph.segmentation.predictor import SegmenterPredictor
from fundusgraph.training.batches import evaluation_batches

MASKED = {"paragraph": {"lesion_masks": True}}


def data_of(project):
    study = project.study()
    (run,) = study.runs.values()
    return RunData(study.layout, run)


def masks_of(project):
    eyes = data_of(project).eyes("test")
    return eyes.masks[np.arange(len(eyes.pixels))]


@pytest.fixture
def masked(segmented):
    assert data_of(segmented).eyes("test").masks is None
    assert not any(segmented.write_lesion_study(models=MASKED).run("manifest", "findings"))
    return segmented


def test_a_batchs_masks_show_the_lesions_of_its_findings(masked):
    eyes = data_of(masked).eyes("train")
    (batch,) = evaluation_batches(eyes, len(eyes), torch.device("cpu"))
    assert batch.masks.shape == (len(eyes), 1, 1, 32, 32)
    findings = eyes.gather_findings(np.arange(len(eyes)))
    assert any(len(found.lesions) for found in findings)
    for found, mask in zip(findings, batch.masks[:, 0, 0].numpy(), strict=True):
        # Halving the side can make a lesion up to four times as large, and never smaller.
        areas = found.lesions["area"]
        assert areas.max(initial=0) <= mask.mean() <= 4 * areas.sum()


def test_ready_masks_are_stored_in_the_prepared_frame(segmented):
    (truth,) = segmented.output.glob("data/phantoms/*/structures")
    segmented.write_lesion_study(models=MASKED, datasets={"lesion_phantom": {"masks": str(truth)}})
    assert not any(segmented.run("manifest", "findings"))
    data = data_of(segmented)
    eyes, root = data.eyes("test"), data.manifest.root
    annotations = {individual.image: individual for individual in data.manifest.annotations}
    samples = data.split.samples(data.manifest, "test")
    masks = eyes.gather_masks(np.arange(len(eyes)))[:, 0]
    assert masks.any()
    for sample, mask in zip(samples, masks, strict=True):
        annotation, union = annotations[sample.images[0]], np.zeros((64, 64), bool)
        for file in filter(None, map(annotation.masks.get, LESIONS)):
            union |= read_mask(root / file)
        covered = frame_mask(union, load_image(root / annotation.image, crop=True).box, 32)
        assert mask[covered > 160].all()
        assert not mask[covered == 0].any()


def test_masks_survive_an_interruption_and_are_made_again_if_lost(masked, monkeypatch):
    expected, find, calls = masks_of(masked), SegmenterPredictor.find, []
    (folder,) = (path.parent for path in masked.output.glob("data/findings/*/masks.json"))
    shutil.rmtree(folder)

    def find_or_stop(*arguments):
        calls.append(None)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return find(*arguments)

    monkeypatch.setattr(stages, "_SAVE_EVERY", -1)
    monkeypatch.setattr(SegmenterPredictor, "find", find_or_stop)
    assert masked.run("findings", "findings", "findings") == [130, 0, 0]
    assert len(calls) == 30 + 1
    assert np.array_equal(masks_of(masked), expected)
    (folder / "masks.npy").unlink()
    assert masked.run("findings") == [0]
    assert np.array_equal(masks_of(masked), expected)
