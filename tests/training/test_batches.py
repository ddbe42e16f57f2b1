from dataclasses import replace

import numpy as np
import pytest
import torch

from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.study.recipe import Augmentation, Recipe
from fundusgraph.training.batches import drop_views, evaluation_batches, training_batches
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


def masked(eyes):
    return replace(eyes, masks=eyes.pixels[..., 0])


@pytest.mark.parametrize("seed", range(3))
def test_masks_move_with_their_pictures_and_keep_their_values(seed):
    moves = Augmentation(rotation=180, zoom=0.2, shift=0.1, brightness=0, saturation=0)
    colours = replace(moves, brightness=0.5, tint=0.5, contrast=0.3, noise=0.1, blur=1)
    eyes = masked(spotted_eyes([[0, 1], [2, ABSENT], [ABSENT, 2]], [0, 1, 2]))
    (plain,), (coloured,) = (
        training_batches(eyes, Recipe(augmentation=augmentation), CPU, seed)
        for augmentation in (moves, colours)
    )
    torch.testing.assert_close(plain.masks, plain.images[:, :, :1])
    assert torch.equal(coloured.masks, plain.masks)
    assert not torch.allclose(coloured.images, plain.images, atol=0.05)
    assert torch.equal(plain.masks.flatten(2).amax(dim=2), plain.present.float())


def test_masks_change_nothing_else_in_a_batch():
    eyes, recipe = (
        spotted_eyes([[0, 1], [2, 0], [1, 2], [0, 2]], [0, 1, 2, 3]),
        Recipe(batch_size=2),
    )
    epochs = (training_batches(data, recipe, CPU, 0) for data in (eyes, masked(eyes)))
    for without, batch in zip(*epochs, strict=True):
        assert without.masks is None
        assert without.ids == batch.ids
        assert torch.equal(without.images, batch.images)


def test_evaluation_has_the_stored_masks_and_none_for_an_absent_view():
    eyes = masked(spotted_eyes([[2, ABSENT], [ABSENT, 1]], [0, 1]))
    (batch,) = evaluation_batches(eyes, 2, CPU)
    expected = torch.zeros(2, 2, 1, 64, 64)
    expected[0, 0], expected[1, 1] = (torch.from_numpy(eyes.masks[row] > 0) for row in (2, 1))
    torch.testing.assert_close(batch.masks, expected, atol=0, rtol=0)
    assert eyes.masks[ABSENT].any()


def test_views_are_dropped_at_their_chance_but_never_an_eyes_last():
    eyes = spotted_eyes([[0, 1, 2]] * 1000 + [[ABSENT, 1, ABSENT]] * 50, [0] * 1050)
    kept = drop_views(eyes, 0.25, np.random.default_rng(0)).rows != ABSENT
    assert kept[1000:].tolist() == [[False, True, False]] * 50
    assert np.bincount(kept[:1000].sum(axis=1)) == pytest.approx([0, 62, 375, 562], abs=30)
    assert kept[:1000].mean(axis=0) == pytest.approx([5 / 6] * 3, abs=0.03)


def test_a_dropped_view_is_absent_and_the_rest_of_the_batch_is_unchanged():
    eyes = spotted_eyes([[0, 1], [2, 0], [1, 2]] * 4, [0] * 12)
    (whole,), (fewer,) = (training_batches(eyes, Recipe(view_dropout=p), CPU, 0) for p in (0, 0.5))
    assert 12 <= fewer.present.sum() < 24
    assert torch.equal(fewer.images, whole.images * fewer.present[..., None, None, None])
    assert torch.equal(fewer.findings.lesions.present[..., 0], fewer.present)


def test_with_one_warp_the_views_of_an_eye_move_as_one():
    moves = Augmentation(rotation=180, shift=0.05, one_warp=True)
    (batch,) = training_batches(
        spotted_eyes([[1, 1]] * 2, [0, 1]), Recipe(augmentation=moves), CPU, 0
    )
    places = batch.findings.disc.position
    assert torch.equal(places[:, 0], places[:, 1])
    assert not torch.allclose(places[0], places[1], atol=0.01)
