from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from fundusgraph.core.formats import PREDICTIONS
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes
from fundusgraph.models import GradingModel, Output
from fundusgraph.models.views import PresentViews
from fundusgraph.training.model_folder import load_model
from fundusgraph.training.model_size import count_multiply_adds, measure_size
from tests.networks import context


class Worked(GradingModel):
    """For each view: four patches of width 6, attention with two heads, and a linear head."""

    def __init__(self):
        super().__init__(context(size=8))
        self.patches = nn.Conv2d(3, 6, 4, stride=4).requires_grad_(False)
        self.head = nn.Linear(6, 5)

    def grade(self, batch):
        views = PresentViews(batch.present)
        tokens = self.patches(views.pack(batch.images)).flatten(2).mT
        heads = tokens.unflatten(2, (2, 3)).transpose(1, 2).contiguous()
        read = functional.scaled_dot_product_attention(heads, heads, heads).mean(dim=2).flatten(1)
        embedding = views.unpack(read).sum(dim=1)
        return Output.from_logits(self.head(embedding), embedding)


def test_a_hand_worked_network_is_counted_on_an_eye_that_has_all_its_views():
    rows, pixels = np.array([[0, ABSENT], [1, 2]]), np.zeros((3, 8, 8, 3), np.uint8)
    eyes, model = Eyes(("a", "b"), ("a", "b"), np.zeros(2, np.int64), rows, pixels), Worked()
    convolution = 4 * 6 * (3 * 4 * 4)
    attention = 2 * (4 * 4 * 3 + 4 * 4 * 3)  # Each head's scores, and its weighted values.
    assert measure_size(model, eyes) == {
        "parameters": (6 * 48 + 6) + (5 * 6 + 5),
        "multiply_adds": 2 * (convolution + attention) + 6 * 5,
    }
    assert [weight.requires_grad for weight in model.parameters()] == [False, False, True, True]
    assert measure_size(model, replace(eyes, ids=())) is None


def test_torchs_own_transformer_is_counted_in_full():
    layer = nn.TransformerEncoderLayer(8, 2, dim_feedforward=16, batch_first=True)
    projections, attention, feed_forward = 4 * 5 * 8 * 8, 2 * 5 * 5 * 8, 2 * 5 * 8 * 16
    assert count_multiply_adds(layer, torch.ones(1, 5, 8)) == projections + attention + feed_forward
    assert torch.backends.mha.get_fastpath_enabled()


def test_the_attention_of_apples_gpus_is_counted():
    name = "_scaled_dot_product_attention_math_for_mps"

    class Attention(nn.Module):
        def forward(self, queries, tokens):
            return getattr(torch.ops.aten, name)(queries, tokens, tokens)

    # Only MPS has a kernel for it, so the CPU is lent one.
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(name, lambda query, *_: (query.clone(), query.clone()), "CPU")
        counted = count_multiply_adds(Attention(), torch.ones(1, 2, 3, 8), torch.ones(1, 2, 5, 8))
    assert counted == 2 * (3 * 5 * 8 + 3 * 5 * 8)


def test_a_learnt_query_and_a_product_with_a_vector_are_counted():
    class Query(nn.Module):
        def __init__(self):
            super().__init__()
            self.query, self.projection = nn.Parameter(torch.ones(1, 4)), nn.Linear(4, 4)

        def forward(self, tokens):
            return tokens @ self.projection(self.query.expand(1, -1))[0]

    assert count_multiply_adds(Query(), torch.ones(7, 4)) == 4 * 4 + 7 * 4


def test_predicting_stores_the_size_of_the_model_that_was_trained(finished):
    study = finished.study()
    single, both = (row.runs[1][0] for row in study.rows)
    one, two = (PREDICTIONS.read(study.layout.predictions(run))["size"] for run in (single, both))
    model = load_model(study.layout.model(single), [single.model.target])
    assert one["parameters"] == sum(weight.numel() for weight in model.parameters())
    pictures = torch.zeros(1, 3, 32, 32)
    backbone = count_multiply_adds(model.backbone, pictures)
    assert one["multiply_adds"] == pytest.approx(backbone, rel=0.01)
    assert two["multiply_adds"] > 2 * backbone
