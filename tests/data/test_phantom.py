import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.data.phantom.anatomy import Lesion, grade_of, grow_eye
from fundusgraph.data.phantom.camera import MASK_VALUES, photograph
from fundusgraph.data.phantom.dataset import write_phantoms
from fundusgraph.data.readers.phantom import read_phantoms
from fundusgraph.study.dataset_specs import PhantomSpec


@pytest.mark.parametrize(
    ("types", "radius", "grade"),
    [
        ("", 0, 0),
        ("MA MA", 0.04, 1),
        ("MA EX", 0.05, 2),
        ("HE", 0.1, 2),
        ("SE", 0.1, 3),
        ("HE", 0.2, 4),
    ],
)
def test_the_grade_follows_from_the_lesions(types, radius, grade):
    assert grade_of([Lesion(kind, 0, 0, radius) for kind in types.split()]) == grade


@given(seed=st.integers(0, 999), severity=st.integers(0, 4), views=st.integers(1, 4))
def test_an_eye_has_the_grade_asked_for_and_every_lesion_is_in_some_view(seed, severity, views):
    eye = grow_eye(np.random.default_rng(seed), severity, views, left=False)
    assert eye.grade == severity
    for lesion in eye.lesions:
        nearest = np.linalg.norm(eye.view_centres - (lesion.x, lesion.y), axis=1).min()
        assert nearest + lesion.radius < 1


def test_about_half_of_the_diseased_eyes_look_healthy_from_one_view():
    rng = np.random.default_rng(0)
    hidden = []
    for _ in range(250):
        eye = grow_eye(rng, 2, 2, left=False)
        masks = [photograph(eye, view, 64, rng).mask for view in (0, 1)]
        hidden.append(sum(not np.isin(mask, [1, 2, 3, 4]).any() for mask in masks))
    assert max(hidden) == 1
    assert 0.42 < np.mean(hidden) < 0.62


@pytest.mark.parametrize("left", [True, False])
def test_masks_and_landmarks_lie_on_what_is_drawn(left):
    rng = np.random.default_rng(1)
    eye = grow_eye(rng, 2, 1, left)
    drawn = photograph(eye, 0, 256, rng)
    rows, columns = np.nonzero(drawn.mask == MASK_VALUES["disc"])
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx(drawn.disc, abs=0.3)
    assert (drawn.disc[0] < drawn.fovea[0]) == left
    green = drawn.pixels[..., 1]
    assert green[drawn.mask == MASK_VALUES["EX"]].mean() > 160
    assert green[drawn.mask == MASK_VALUES["MA"]].mean() < 30


def test_a_dataset_depends_on_its_seed_and_not_on_threads(tmp_path):
    def contents(name, seed, threads):
        write_phantoms(tmp_path / name, PhantomSpec(3, 2, 48, seed), 3, threads)
        manifest = read_phantoms(tmp_path / name).with_checksums()
        assert [s.subset for s in manifest.samples] == ["train"] * 6 + ["test"] * 4
        assert len(set(manifest.checksums.values())) == 30
        return manifest.checksum(manifest.samples)

    assert contents("a", 0, 1) == contents("b", 0, 3) != contents("c", 1, 1)
