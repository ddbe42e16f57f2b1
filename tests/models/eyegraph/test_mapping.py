import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.data.findings import Detections, landmark
from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import MASK_VALUES, photograph
from fundusgraph.models import Findings
from fundusgraph.models.eyegraph.mapping import map_eye, match, quadrant_counts
from fundusgraph.segmentation.components import disc_of, lesions_of
from tests.scenes import scene

# The disc is 0.1 across. Both views show an exudate 2 diameters towards the fovea and 1 below.
MACULA = scene([(2, 0.45, 0.6, 1e-4, 0.6), (0, 0.85, 0.3)], (0.25, 0.5), (0.5, 0.5), 0.1)
DISC = scene([(2, 0.7, 0.6, 3e-4, 0.6), (1, 0.2, 0.4)], (0.5, 0.5), (0.75, 0.5), 0.1)


def mapped(*views, present=None, **options):
    findings = Findings.stack(views).map(lambda tensor: tensor[None])
    return map_eye(findings, torch.tensor([present or [True] * len(views)]), **options)


def listed(*views, **options):
    """Rows of type, x, y, area and confidence, by type."""
    lesions = mapped(*views, **options).findings.lesions
    lesions = lesions.map(lambda tensor: tensor[lesions.present])
    columns = [
        lesions.type[:, None],
        lesions.position,
        lesions.area[:, None],
        lesions.confidence[:, None],
    ]
    return np.array(sorted(torch.cat(columns, dim=1).tolist()))


def test_a_lesion_in_two_views_becomes_one_and_is_surer():
    expected = [[0, 6, -2, 0.01, 0.9], [1, -3, -1, 0.01, 0.9], [2, 2, 1, 0.02, 1 - 0.4 * 0.4]]
    assert listed(MACULA, DISC) == pytest.approx(np.array(expected), abs=1e-5)
    first, second = mapped(MACULA, DISC).slot[0].tolist()
    assert first[0] == second[0]
    assert len(listed(MACULA, DISC, merging=False)) == 4


def test_each_view_is_turned_by_its_own_fovea():
    turned = scene([(2, 0.4, 0.7, 3e-4, 0.6), (1, 0.6, 0.2)], (0.5, 0.5), (0.5, 0.75), 0.1)
    assert listed(MACULA, turned) == pytest.approx(listed(MACULA, DISC), abs=1e-5)


@pytest.mark.parametrize(
    "fovea",
    [landmark(), landmark((0.55, 0.5), 0, 0.9), landmark((0.5, 0.8), 0, 0.2)],
    ids=["out of view", "on the disc's rim", "doubtful"],
)
def test_a_view_without_a_credible_fovea_takes_the_direction_of_the_others(fovea):
    # A right eye, so that the fall-back, which points to the right, would be wrong.
    first = scene([(2, 0.55, 0.6)], (0.75, 0.5), (0.5, 0.5), 0.1)
    second = scene([(2, 0.3, 0.6)], (0.5, 0.5), diameter=0.1)
    ((_, x, y, _, _),) = listed(first, Detections(second.disc, fovea, second.lesions))
    assert (x, y) == pytest.approx((2, -1), abs=1e-5)


def test_without_any_fovea_the_views_still_meet_at_the_disc():
    views = [Detections(view.disc, landmark(), view.lesions) for view in (MACULA, DISC)]
    assert listed(*views) == pytest.approx(listed(MACULA, DISC), abs=1e-5)
    assert not mapped(*views).findings.fovea.found


def test_a_disc_that_came_out_too_small_does_not_stretch_its_view():
    hazy = Detections(landmark((0.5, 0.5), 0.06, 0.8), DISC.fovea, DISC.lesions)
    assert listed(MACULA, hazy) == pytest.approx(listed(MACULA, DISC), abs=1e-5)


def test_a_view_without_the_disc_gives_unplaced_lesions_that_merge_with_nothing():
    lost = Detections(landmark(), DISC.fovea, DISC.lesions)
    rows = listed(MACULA, lost, lost)
    assert (len(rows), np.isnan(rows[:, 1]).sum()) == (6, 4)
    counts = quadrant_counts(mapped(MACULA, lost).findings.lesions)[0]
    assert counts.tolist() == [[1, 0, 0, 0], [0, 0, 1, 0], [0] * 4, [0] * 4, [0, 1, 1, 0]]


def test_the_counts_by_quadrant_take_a_merged_lesion_once():
    counts = quadrant_counts(mapped(MACULA, DISC).findings.lesions)[0]
    assert counts.tolist() == [[1, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0] * 4, [0] * 4]


def test_an_absent_view_adds_nothing():
    assert listed(MACULA, DISC, present=[True, False]) == pytest.approx(listed(MACULA))


def groups(*lesions):
    """Each is (x, radius, type, view)."""
    x, radii, types, views = map(np.array, zip(*lesions, strict=True))
    return match(np.column_stack([x, 0 * x]), radii, types, views).tolist()


def test_what_is_matched():
    assert groups((0, 0, 0, 0), (0.14, 0, 0, 1)) == [0, 0]
    assert groups((0, 0, 0, 0), (0.16, 0, 0, 1)) == [0, 1]
    assert groups((0, 0.3, 0, 0), (0.4, 0, 0, 1)) == [0, 0]
    assert groups((0, 0, 0, 0), (0, 0, 1, 1)) == [0, 1]
    # The nearer of two neighbours is taken, and they stay two.
    assert groups((0.1, 0, 0, 0), (0.02, 0, 0, 0), (0, 0, 0, 1)) == [0, 1, 1]
    # Nor are they joined through a chain.
    assert groups((0, 0, 0, 0), (0.05, 0, 0, 1), (0.12, 0, 0, 2), (0.15, 0, 0, 0)) == [0, 0, 1, 1]


@given(seed=st.integers(0, 10_000))
def test_no_order_of_views_changes_the_groups_even_where_distances_tie(seed):
    rng = np.random.default_rng(seed)
    places = np.unique(rng.integers(0, 5, (14, 2)), axis=0).astype(np.float32) / 8
    radii, types = np.zeros(len(places), np.float32), rng.integers(0, 2, len(places))
    views = rng.integers(0, 3, len(places))
    found = match(places, radii, types, views)
    assert len({*zip(found, views, strict=True)}) == len(places)
    for order in itertools.permutations(range(3)):
        again = match(places, radii, types, np.array(order)[views])
        assert ((again[:, None] == again) == (found[:, None] == found)).all()


def phantom_findings(eye, view, rng, size=160):
    """From the true masks."""
    shot = photograph(eye, view, size, rng)
    maps = np.stack([shot.mask == value for value in MASK_VALUES.values()])
    seen = np.hypot(*(shot.fovea / size - 0.5)) < 0.42
    fovea = landmark(shot.fovea / size, 0, 1) if seen else landmark()
    return Detections(disc_of(maps[4]), fovea, lesions_of(maps[:4].astype(np.float32))[0])


@pytest.mark.parametrize("views", [2, 4])
def test_on_phantoms_the_merged_count_is_nearer_the_truth_than_the_sum(views):
    rng, counts = np.random.default_rng(0), []
    for number in range(30):
        eye = grow_eye(rng, 1 + number % 4, views, left=number % 3 == 0)
        found = [phantom_findings(eye, view, rng) for view in range(views)]
        counts.append((len(eye.lesions), len(listed(*found)), sum(len(f.lesions) for f in found)))
    true, merged, summed = np.array(counts).T
    assert (merged >= true).all()
    assert (merged == true).mean() > 0.8
    assert np.abs(merged - true).sum() < np.abs(summed - true).sum() / 10
