import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.models import Findings
from fundusgraph.models.paragraph.frame import DiscFrame
from fundusgraph.models.paragraph.graph import NodeKind, Tiers, build_graph
from tests.scenes import random_scene, scene


def locate(found, point):
    frame = DiscFrame.of(Findings.stack([found]))
    return frame.locate(torch.tensor([[point]]))[0, 0].tolist()


@pytest.mark.parametrize("fovea", [(0.75, 0.5), (0.5, 0.75), (0.35, 0.3)])
def test_the_disc_is_the_origin_and_the_fovea_lies_on_the_u_axis(fovea):
    found = scene(disc=(0.5, 0.5), fovea=fovea, diameter=0.1)
    assert locate(found, (0.5, 0.5)) == [0, 0]
    assert locate(found, fovea) == pytest.approx([2.5, 0], abs=1e-5)


def test_v_points_up_when_the_fovea_is_to_the_right():
    assert locate(scene(diameter=0.1), (0.3, 0.3)) == pytest.approx([0, 2], abs=1e-5)


@given(
    angle=st.floats(-math.pi, math.pi),
    zoom=st.floats(0.3, 0.8),
    shift=st.floats(-0.05, 0.05),
    mirrored=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_moving_the_scene_keeps_place_and_area_and_a_mirror_negates_v(
    angle, zoom, shift, mirrored, seed
):
    findings = Findings.stack([random_scene(6, seed)])
    cos, sin, sign = math.cos(angle), math.sin(angle), -1 if mirrored else 1
    linear = zoom * torch.tensor([[sign * cos, -sin], [sign * sin, cos]])
    matrix = torch.cat([linear, 0.5 + shift - linear.sum(dim=1, keepdim=True) / 2], dim=1)
    before, after = (
        build_graph(variant, Tiers()) for variant in (findings, findings.moved(matrix[None]))
    )
    expected = before.priors[before.kind == NodeKind.LESION] * torch.tensor(
        [1, sign, 1, 1, 1, 1, 1]
    )
    assert torch.allclose(after.priors[after.kind == NodeKind.LESION], expected, atol=1e-3)
    assert after.priors[NodeKind.GLOBAL] == pytest.approx(before.priors[NodeKind.GLOBAL], abs=1e-4)


def test_without_a_disc_the_frame_is_centred_and_a_tenth_wide():
    found = scene(disc=None, fovea=(0.5, 0.8))
    assert locate(found, (0.5, 0.7)) == pytest.approx([2, 0], abs=1e-5)
    assert DiscFrame.of(Findings.stack([found])).confidence == 0


@pytest.mark.parametrize("fovea", [None, (0.3, 0.5), (0.3005, 0.5), (math.nan, math.inf)])
def test_without_a_usable_fovea_u_points_to_the_right(fovea):
    found = scene(fovea=fovea, diameter=0.1)
    assert locate(found, (0.4, 0.5)) == pytest.approx([1, 0], abs=1e-5)
    assert DiscFrame.of(Findings.stack([found])).fovea_distance == 0


def test_what_is_moved_out_of_view_is_no_longer_found():
    findings = Findings.stack([scene([(0, 0.2, 0.5), (1, 0.9, 0.5)])])
    moved = findings.moved(torch.tensor([[[1, 0, -0.4], [0, 1, 0]]]))
    assert (bool(moved.disc.found), bool(moved.fovea.found)) == (False, True)
    assert moved.lesions.present.tolist() == [[False, True]]
