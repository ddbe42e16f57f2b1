import numpy as np
import pytest

from fundusgraph.segmentation.components import disc_mask, disc_of, fovea_of, lesions_of

Y, X = np.mgrid[:1024, :1024].astype(np.float32) + 0.5


def circle(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def test_lesions_are_8_connected_and_only_a_microaneurysm_may_be_tiny():
    maps = np.zeros((4, 1024, 1024), np.float32)
    maps[0, 10, 20] = maps[1, 10, 20:24] = 0.9
    maps[2, range(100, 105), range(200, 205)] = [0.6, 0.7, 0.8, 0.9, 1.0]
    maps[3, :50, :50] = 0.5
    lesions, masks = lesions_of(maps)
    assert lesions["type"].tolist() == [0, 2]
    assert (lesions["position"] * 1024).tolist() == [[20.5, 10.5], [202.5, 102.5]]
    assert (lesions["area"] * 1024**2).tolist() == [1, 5]
    assert lesions["confidence"] == pytest.approx([0.9, 0.8])
    assert masks.sum(axis=(1, 2)).tolist() == [1, 0, 5, 0]


def test_black_masks_have_no_lesion():
    assert len(lesions_of(np.zeros((4, 64, 64), np.float32))[0]) == 0


@pytest.mark.parametrize("step", [1, 4])
def test_the_disc_is_the_largest_blob_with_its_vessels_closed_at_any_size(step):
    mask = circle(300, 500, 80) & (abs(X - 300) > 4) | circle(700, 200, 40)
    disc = disc_of(disc_mask(mask[::step, ::step].astype(np.float32)))
    assert disc["position"] * 1024 == pytest.approx([300, 500], abs=step)
    assert disc["diameter"] * 1024 == pytest.approx(160, rel=0.02)
    assert disc["confidence"] > 0.93


def test_a_faint_disc_keeps_its_size_until_it_is_not_in_view():
    soft = np.interp(np.hypot(X - 300, Y - 500), (40, 120), (1, 0)).astype(np.float32)
    assert disc_of(disc_mask(0.6 * soft))["diameter"] * 1024 == pytest.approx(160, abs=1)
    assert not disc_mask(0.4 * soft).any()


def test_a_speck_is_no_disc_and_a_ragged_one_has_low_confidence():
    assert not disc_of(disc_mask(circle(300, 500, 12).astype(np.float32)))["found"]
    assert disc_of(circle(300, 500, 80) & ~circle(330, 500, 70))["confidence"] < 0.5


def test_the_fovea_is_the_highest_peak_and_not_the_middle_of_two():
    heat = sum(
        peak * np.exp(-((X - x) ** 2 + (Y - 400.3) ** 2) / 450)
        for x, peak in ((100, 0.9), (900, 0.8))
    )
    assert fovea_of(heat)["position"] * 1024 == pytest.approx([100, 400.3], abs=0.05)
    assert not fovea_of(heat / 10)["found"]


def test_a_lesion_needs_one_sure_pixel_and_then_keeps_its_whole_outline():
    maps = np.zeros((4, 1024, 1024), np.float32)
    maps[1, 10:20, 10:20] = maps[1, 50:60, 50:60] = 0.6
    maps[1, 55, 55] = 0.9
    assert len(lesions_of(maps)[0]) == 2
    (lesion,), masks = lesions_of(maps, least_peak=0.8)
    assert lesion["area"] * 1024**2 == masks.sum() == masks[1, 50:60, 50:60].sum() == 100
