from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from fundusgraph.models import Findings
from fundusgraph.models.paragraph.graph import NodeKind, Tiers, build_graph
from fundusgraph.models.paragraph.ordering import largest, take
from fundusgraph.models.paragraph.regions import cluster
from tests.scenes import random_scene, scene

# A microaneurysm on the disc, one beside it, and a hard exudate above the fovea.
THREE = scene([(0, 0.31, 0.5, 1e-4, 0.6), (0, 0.42, 0.5, 1e-4, 0.8), (2, 0.6, 0.26, 0.0072, 1.0)])


def graph_of(*photographs, **tiers):
    return build_graph(Findings.stack(photographs), Tiers(**tiers))


def links(graph):
    edges = set(map(tuple, graph.edges.T.tolist()))
    assert len(edges) == graph.edges.shape[1]
    assert edges == {(b, a) for a, b in edges}
    return {(a, b) for a, b in edges if a <= b}


def test_a_small_graph_worked_by_hand():
    graph = graph_of(THREE)
    assert graph.kind.tolist() == [0, 1, 2, 2, 3, 3, 3, 4, 4, 4]
    to_hubs = {(hub, node) for hub in (0, 1) for node in range(2, 7)}
    assert links(graph) == {(0, 1), *to_hubs, (2, 7), (2, 8), (3, 9), (0, 7)}
    # The disc is as sure as the mean category: (0.7 + 1) / 2.
    assert graph.confidence[:4].tolist() == pytest.approx([0.85, 1, 0.7, 1])
    assert graph.priors[1].tolist() == pytest.approx([2.5, 0, 0, 0, 0, 0, 0])
    assert graph.priors[9].tolist() == pytest.approx([2.5, 2, 0, 0, 1, 0, 0.5])
    assert not graph.priors[[0, 2, 3]].any()


def test_without_categories_each_lesion_is_linked_to_both_hubs():
    graph = graph_of(THREE, categories=False, regions=False)
    assert links(graph) == {(0, 1), *((hub, node) for hub in (0, 1) for node in (2, 3, 4))}
    assert graph.confidence[0] == pytest.approx(0.8)


@given(counts=st.lists(st.integers(0, 12), min_size=1, max_size=4), seed=st.integers(0, 1000))
def test_the_numbers_of_nodes_and_edges(counts, seed):
    scenes = [random_scene(count, seed + index) for index, count in enumerate(counts)]
    nodes = edges = 0
    for found in scenes:
        lesions, types = len(found.lesions), len(set(found.lesions["type"]))
        regions = min(4, lesions) if lesions >= 3 else 0
        away = np.linalg.norm(found.lesions["position"] - found.disc["position"], axis=1)
        nodes += 2 + lesions + types + regions
        edges += 2 * (
            1 + 2 * types + 2 * regions + lesions + sum(away < found.disc["diameter"] / 2)
        )
    graph = graph_of(*scenes)
    assert (len(graph.kind), graph.edges.shape[1]) == (nodes, edges)
    owner = graph.filled.nonzero()[:, 0]
    assert torch.equal(*owner[graph.edges])


def test_a_healthy_eye_has_the_two_hubs_and_its_discs_own_confidence():
    graph = graph_of(scene())
    assert graph.kind.tolist() == [NodeKind.DISC, NodeKind.GLOBAL]
    assert graph.confidence.tolist() == pytest.approx([0.8, 1])


def test_coinciding_lesions_make_fewer_regions_at_their_weighted_middle():
    graph = graph_of(scene([(kind, x, 0.5) for kind in (0, 1) for x in (0.42, 0.54)]))
    assert sorted(graph.priors[graph.kind == NodeKind.REGION, 0].tolist()) == pytest.approx([1, 2])
    far = [(0, 0.9, y) for y in (0.1, 0.5, 0.9)]
    graph = graph_of(scene([(0, 0.3, 0.5, 1e-4, 0.5), (1, 0.303, 0.5, 1e-4, 1.0), *far]))
    assert graph.priors[graph.kind == NodeKind.REGION, 0].min() == pytest.approx(
        0.025 * 2 / 3, rel=1e-3
    )


@given(count=st.integers(4, 60), seed=st.integers(0, 1000))
def test_regions_are_a_fixed_point_of_k_means(count, seed):
    points = torch.randn(1, count, 2, generator=torch.Generator().manual_seed(seed))
    regions = cluster(points, torch.ones(1, count, dtype=torch.bool))[0].numpy()
    points = points[0].double().numpy()
    centres = np.stack([points[regions == region].mean(axis=0) for region in range(4)])
    assert (KMeans(4, init=centres, n_init=1).fit(points).labels_ == regions).all()


def test_the_limit_keeps_the_largest_of_each_type():
    found = random_scene(60)
    lesions = Findings.stack([found, random_scene(2)]).lesions
    index, kept = largest(lesions, 5)
    kinds, areas = (take(values, index)[0].tolist() for values in (lesions.type, lesions.area))
    assert kept.sum(dim=1).tolist() == [20, 2]
    assert Counter(kinds) == dict.fromkeys(range(4), 5)
    rows = found.lesions
    assert areas == [a for k in range(4) for a in sorted(rows["area"][rows["type"] == k])[:-6:-1]]
