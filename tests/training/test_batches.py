import numpy as np
import pytest
import torch

from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.study.specs import Augmentation, Recipe
from fundusgraph.training.batches import evaluation_batches, training_batches
from tests.scenes import scene

CPU = torch.device("cpu")
Y, X = (np.mgrid[:64, :64] + 0.5) / 64
PLACES = [(0.3, 0.4), (0.6, 0.55), (0.45, 0.7)]


def spotted_eyes(rows, labels):
    """Each photograph is one white spot, which is also its lesion and its disc."""
    spots = np.array([np.hypot(X - x, Y - y) < 0.08 for x, y in PLACES])
    pixels = (spots[..., None] * np.uint8([255] * 3)).astype(np.uint8)
    findings = {
        row: scene([(row, *place, spots[row].mean())], disc=place, diameter=0.16)
        for row, place in enumerate(PLACES)
    }
    ids = tuple(map(str, range(len(rows))))
    return Eyes(ids, ids, np.array(labels), np.array(rows), pixels, findings)


@pytest.mark.parametrize("seed", range(5))
def test_findings_move_with_their_pictures(seed):
    moves = Augmentation(rotation=180, zoom=0.2, shift=0.05, brightness=0, saturation=0)
    eyes = spotted_eyes([[0, 1], [2, 0], [1, 2]], [0, 1, 2])
    (batch,) = training_batches(eyes, Recipe(augmentation=moves), CPU, seed)
    findings = batch.findings.map(lambda tensor: tensor.flatten(0, 1))
    for index, picture in enumerate(batch.images[:, :, 0].flatten(0, 1).numpy()):
        centre = [np.average(axis, weights=picture) for axis in (X, Y)]
        assert findings.lesions.position[index, 0].tolist() == pytest.approx(centre, abs=0.006)
        assert findings.disc.position[index].tolist() == pytest.approx(centre, abs=0.006)
        assert findings.lesions.area[index, 0] == pytest.approx(picture.mean(), rel=0.03)
        diameter = 2 * (picture.mean() / np.pi) ** 0.5
        assert findings.disc.diameter[index] == pytest.approx(diameter, rel=0.04)


def test_an_absent_view_has_no_findings():
    (batch,) = evaluation_batches(spotted_eyes([[2, ABSENT], [ABSENT, 1]], [0, 1]), 2, CPU)
    assert torch.equal(batch.findings.disc.found, batch.present)
    assert batch.findings.lesions.type[batch.findings.lesions.present].tolist() == [2, 1]
    assert batch.labels is None


def test_balanced_sampling_draws_each_grade_as_often():
    eyes = spotted_eyes([[0]] * 300, [0] * 285 + [3] * 15)
    batches = training_batches(eyes, Recipe(sampling="balanced", batch_size=100), CPU, 0)
    labels = torch.cat([batch.labels for batch in batches])
    assert len(labels) == 300
    assert 120 < (labels == 3).sum() < 180
