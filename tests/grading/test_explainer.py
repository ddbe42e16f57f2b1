from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from fundusgraph.data.findings import Detections, landmark
from fundusgraph.grading import Result, drawing
from fundusgraph.grading.cases import Case
from fundusgraph.grading.explainer import Explainer
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.photographs import View, as_eyes
from fundusgraph.grading.trained import open_models
from fundusgraph.reporting.templating import environment
from fundusgraph.training.hardware import set_up_hardware
from tests import networks
from tests.grading.conftest import model_of
from tests.models.eyegraph.test_mapping import DISC, MACULA
from tests.scenes import scene


def opened(folder):
    return Grader(open_models([folder]), set_up_hardware("cpu", "float32", 1))


def views_of(*findings):
    rng = np.random.default_rng(0)
    return [View(rng.integers(0, 256, (32, 32, 3), np.uint8), found=found) for found in findings]


def expected_grade(grader, views):
    return grader.probabilities(as_eyes([views]))[0] @ np.arange(5)


def explained(grader, views):
    probabilities = tuple(grader.probabilities(as_eyes([views]))[0])
    return Explainer(grader).explain(views, Result(Case("eye", ()), "ok", (), probabilities))


@pytest.mark.parametrize("kind", ["eyegraph", "paragraph"])
def test_a_lesions_effect_is_that_of_grading_again_without_it(whole_eye, kind):
    grader, views = opened(model_of(whole_eye, kind)), views_of(MACULA, DISC)
    # Untrained weights, which answer to every lesion, and no temperature to flatten that.
    grader.networks = [getattr(networks, kind)()]
    grader.models = [replace(grader.model, calibration=type(grader.model.calibration)(0.2))]

    def grade_with(wanted):
        edited = [
            replace(view.found, lesions=view.found.lesions[wanted(view.found.lesions["type"])])
            for view in views
        ]
        return expected_grade(grader, views_of(*edited))

    explanation, whole = explained(grader, views), expected_grade(grader, views)
    assert len(explanation.attributions) >= 2
    for slot, effect, alone in explanation.attributions:
        # Each lesion of this eye has a type of its own.
        chosen = int(explanation.lesions.map.findings.lesions.type[0, slot])
        assert effect == pytest.approx(
            whole - grade_with(lambda t, chosen=chosen: t != chosen), abs=1e-4
        )
        assert explanation.by_type[chosen] == pytest.approx(effect, abs=1e-4)
        bare = grade_with(lambda types: types > 9)
        assert alone == pytest.approx(
            grade_with(lambda t, chosen=chosen: t == chosen) - bare, abs=1e-4
        )
    sizes = [abs(lesion.effect + lesion.alone) for lesion in explanation.attributions]
    assert sizes == sorted(sizes, reverse=True)
    assert explanation.heat is None


@pytest.mark.parametrize("count", [2, 3])
def test_a_views_effect_is_that_of_grading_again_without_it(model, count):
    grader, views = opened(model), [*views_of(*[None] * count)]
    views.insert(1, None)
    explanation, whole = explained(grader, views), expected_grade(grader, views)
    for view, (grade, effect) in zip(filter(None, views), explanation.views, strict=True):
        others = [None if other is view else other for other in views]
        assert effect == pytest.approx(whole - expected_grade(grader, others), abs=1e-6)
        alone = as_eyes([[other if other is view else None for other in views]])
        assert grade == grader.probabilities(alone).argmax()
    assert len(explanation.heat) == count


@pytest.fixture(scope="module")
def mapped(whole_eye):
    grader = opened(model_of(whole_eye, "eyegraph"))
    return lambda *findings: explained(grader, views_of(*findings)).lesions


@pytest.mark.parametrize("right", [False, True])
def test_quadrants_and_the_map_are_as_in_the_photograph_for_either_eye(mapped, right):
    def x(value):
        return 1 - value if right else value

    # One superior temporal, two inferior temporal, and one superior nasal.
    lesions = [(0, x(0.6), 0.3), (1, x(0.6), 0.7), (1, x(0.7), 0.7), (2, x(0.2), 0.3)]
    eye = mapped(scene(lesions, (x(0.3), 0.5), (x(0.6), 0.5)))
    counts = drawing.lesion_counts(eye)
    assert counts == {
        "All": [1, 2, 1, 0],
        "ST": [1, 0, 0, 0],
        "IT": [0, 2, 0, 0],
        "SN": [0, 0, 1, 0],
        "IN": [0, 0, 0, 0],
    }
    over, chart = (
        np.array(sorted((mark["x"], mark["y"]) for mark in drawn["marks"])) / 1000
        for drawn in (drawing.overlay(eye, 0, []), drawing.eye_map(eye, []))
    )
    assert over == pytest.approx(np.array(sorted(lesion[1:] for lesion in lesions)), abs=1e-5)
    assert chart == pytest.approx(0.5 + 0.96 * (over - 0.5), abs=1e-5)


def test_a_lesion_seen_twice_has_one_number_and_is_filled_on_the_map(mapped):
    eye = mapped(MACULA, DISC)
    twice = [int(eye.map.findings.lesions.type[0].argmax())]
    for drawn in (drawing.overlay(eye, 0, twice), drawing.overlay(eye, 1, twice)):
        assert [mark["type"] for mark in drawn["marks"] if mark["number"] == 1] == ["hard_exudates"]
    chart = drawing.eye_map(eye, twice)
    assert [mark["type"] for mark in chart["marks"] if mark["filled"]] == ["hard_exudates"]
    svg = environment("fundusgraph.grading").get_template("drawing.svg").render(side=1000, **chart)
    assert len(ElementTree.fromstring(svg).find("*[@id='lesions']")) == 3


def test_without_a_disc_there_is_no_map_and_the_lesions_are_unplaced(mapped):
    eye = mapped(Detections(landmark(), DISC.fovea, DISC.lesions))
    assert drawing.eye_map(eye, []) is None
    assert drawing.lesion_counts(eye) == {"All": [0, 1, 1, 0], "Unplaced": [0, 1, 1, 0]}
    assert len(drawing.overlay(eye, 0, [])["marks"]) == 2


def test_contours_surround_the_peak_at_the_levels_that_it_reaches():
    heat = np.zeros((5, 5), np.float32)
    heat[1, 3] = 0.5
    paths = drawing.contours(heat, np.full((50, 50, 3), 255, np.uint8))["paths"]
    outer, inner = (np.array(path.strip("Mz").split(), int).reshape(-1, 2) for path in paths)
    for ring in (outer, inner):
        assert (ring.min(axis=0) + ring.max(axis=0)) / 2 == pytest.approx([700, 300], abs=6)
    assert np.ptp(outer[:, 0]) > np.ptp(inner[:, 0]) > 100
