import math
from dataclasses import replace

import pytest
import torch
from torch import nn

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.baselines.mvtsm import MVTSM
from tests.networks import batch, context, method


def test_the_logits_are_the_views_votes_weighed_by_their_scores():
    model, seen = method("mvtsm")[2].eval(), []
    model.score.register_forward_hook(
        lambda _, inputs, scores: seen.append(inputs[0]) or torch.tensor([[[0], [math.log(3)]]])
    )
    logits = model(batch(1)).logits
    first, second = model.head(seen[0]).unbind(dim=1)
    torch.testing.assert_close(logits, 0.25 * first + 0.75 * second)


def test_views_that_agree_give_their_common_logits():
    model = method("mvtsm", 4)[2].eval()
    nn.init.zeros_(model.head.weight)
    nn.init.normal_(model.score.weight)
    model.head.bias.data = torch.arange(5.0)
    torch.testing.assert_close(model(batch(1, 4)).logits, torch.arange(5.0)[None])


def test_an_absent_view_is_neither_attended_to_nor_given_a_vote():
    model, eye = method("mvtsm")[2].eval(), batch(1)
    eye.present[0, 1] = False
    expected = model(eye).logits
    nn.init.normal_(model.view_embedding[1], std=10)
    torch.testing.assert_close(model(eye).logits, expected)


def test_a_silent_reinforcement_brightens_by_half():
    model = method("mvtsm_lesions")[2].eval()
    for parameter in model.reinforcement.parameters():
        nn.init.zeros_(parameter)
    eyes = replace(batch(), masks=torch.ones(3, 2, 1, 64, 64))
    plain = method("mvtsm")[2].eval()(replace(eyes, images=1.5 * eyes.images))
    torch.testing.assert_close(model(eyes).embedding, plain.embedding)


def test_heads_must_divide_the_width():
    with pytest.raises(ConfigError, match="heads must divide width"):
        MVTSM(context(), width=10, heads=4)
