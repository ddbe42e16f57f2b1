"""MVGFDR's figures: frequency bands, the high nodes' maps, and sweeps."""

import shutil

import numpy as np
import pytest
import torch

from fundusgraph.cli import main
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.explanation.high_nodes import high_node_maps
from fundusgraph.reporting.bands import draw_bands, frequency_bands
from fundusgraph.reporting.high_nodes import draw_high_nodes
from fundusgraph.reporting.results import load_row
from fundusgraph.reporting.sweeps import sweep_scores
from tests.networks import PVT, RESNET, mvgfdr


@pytest.mark.parametrize(
    ("cycles", "gains"),
    [(0, (1, 0, 0)), (4, (0.5, 0.4576, 0.0424)), (16, (0, 0.5, 0.5)), (48, (0, 0.002, 0.998))],
)
def test_a_grating_is_shared_between_the_bands_by_its_frequency(cycles, gains):
    wave = np.cos(2 * np.pi * cycles * (np.arange(128) + 0.5) / 128)
    picture = np.broadcast_to(wave[None, :, None], (128, 128, 3))
    expected = np.multiply.outer(gains, picture)
    np.testing.assert_allclose(frequency_bands(picture), expected, atol=1e-4)


@pytest.mark.parametrize(("backbone", "selection"), [(RESNET, True), (PVT, False)])
def test_a_map_is_the_high_nodes_share_in_the_worst_eye_with_every_view(backbone, selection):
    model = mvgfdr(backbone=backbone, node_selection=selection).eval()
    pixels = np.random.default_rng(0).integers(0, 256, (6, 64, 64, 3), np.uint8)
    rows = np.array([[0, 1], [2, ABSENT], [4, 5]])
    values = high_node_maps(
        model, Eyes(tuple("abc"), tuple("abc"), np.array([1, 4, 3]), rows, pixels)
    )
    assert (values["eye"], values["label"], values["even_share"]) == (2, 3, 2 / 8)
    with torch.no_grad():
        images = torch.from_numpy(pixels[4:]).permute(0, 3, 1, 2) / 255
        q = model.graphs[0](model.backbone.stage(0, model.backbone.stem(images)).tokens).assignment
    np.testing.assert_allclose(values["stage1"], q[..., 6:].sum(2).view(2, 16, 16), atol=1e-5)
    assert values["stage4"].shape == (2, 2, 2)


def test_the_figures_show_the_rows_scores_and_do_without_photographs(finished):
    shown = {"dataset": "phantom", "rows": ["mvgfdr"]}
    sweep = {"grid": {"eta": [0.5, 0.9], "alpha": [0.1, 0.3]}, "metric": "auc_macro", "splits": 1}
    figures = {
        "map": {"sweeps": [sweep, {**sweep, "plot": "surface"}]},
        "bands": {"kind": "bands", "columns": ["accuracy", "auc_macro", "specificity_1"], **shown},
        "nodes": {"kind": "high_nodes", **shown},
    }
    study = finished.write_study(figures=figures).study()
    layout = study.layout
    assert not any(finished.run("train", "predict", "explain"))
    assert main(["figure", *finished.options]) == 0
    assert len(study.analyses) == 1

    result, (grid, _) = load_row(layout, study.figures["map"].rows[0]), study.figures["map"].sweeps
    scores = sweep_scores(grid, [load_row(layout, row) for row in grid.rows])
    assert scores[0, 1] == 100 * result.first.predictions.test.scores.summary["auc_macro"]

    def drawn(draw, name):
        figure = draw(layout, study.figures[name], [result])
        return figure, sum(len(axes.images) for axes in figure.axes)

    figure, pictures = drawn(draw_bands, "bands")
    accuracy = np.mean(
        [run.predictions.test.scores.summary["accuracy"] for run in result.splits.values()]
    )
    assert figure.axes[-1].lines[0].get_ydata()[0] == pytest.approx(100 * accuracy)
    assert (pictures, drawn(draw_high_nodes, "nodes")[1]) == (2 * 4, 2 * 5)
    shutil.rmtree(finished.output / "data")
    assert (drawn(draw_bands, "bands")[1], drawn(draw_high_nodes, "nodes")[1]) == (0, 2 * 4)
