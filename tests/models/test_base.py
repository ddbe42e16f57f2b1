from dataclasses import replace

import pytest
import torch

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.baselines.single_view import SingleView
from fundusgraph.models.baselines.view_concat import ViewConcat
from fundusgraph.models.factory import build_model
from fundusgraph.study.specs import ModelSpec
from tests.networks import batch, context, mvgfdr


@pytest.fixture(params=["concat", "mvgfdr"])
def model(request):
    torch.manual_seed(0)
    return ViewConcat(context()) if request.param == "concat" else mvgfdr()


def views_of(eyes, views):
    return replace(eyes, images=eyes.images[:, views], present=eyes.present[:, views])


def test_the_pixels_of_an_absent_view_reach_nothing_even_in_training(model):
    eyes, outputs = batch(), []
    eyes.present[0, 1] = eyes.present[2, 0] = False
    for fill in (0.0, float("nan")):
        eyes.images[~eyes.present] = fill
        torch.manual_seed(0)
        outputs.append(model(eyes))
    torch.testing.assert_close(outputs[0].logits, outputs[1].logits)
    torch.testing.assert_close(outputs[0].losses, outputs[1].losses)


def test_fewer_views_count_as_absent(model):
    eyes = batch()
    eyes.present[:, 1] = False
    torch.testing.assert_close(model.eval()(views_of(eyes, [0])).logits, model(eyes).logits)


def test_surplus_views_are_graded_in_groups_and_averaged(model):
    eyes = batch(2, 5)
    eyes.present[1, 2:] = False
    groups = [model.eval()(views_of(eyes, g)).probabilities for g in ([0, 1], [2, 3], [4])]
    output = model(eyes)
    torch.testing.assert_close(output.probabilities[0], sum(groups)[0] / 3)
    torch.testing.assert_close(output.probabilities[1], groups[0][1])
    torch.testing.assert_close(output.logits.softmax(dim=1), output.probabilities)


def test_an_eye_without_any_view_gets_the_heads_prior(model):
    eyes = batch(1)
    eyes.present[:] = False
    torch.testing.assert_close(model.eval()(eyes).logits, model.head(torch.zeros(1, 32)))


def test_concatenation_is_a_linear_head_on_each_views_own_vector():
    model, eyes = ViewConcat(context()).eval(), batch()
    joined = torch.cat([model.backbone(eyes.images[:, view]) for view in (0, 1)], dim=1)
    torch.testing.assert_close(model(eyes).logits, model.head(joined))


def test_a_single_view_model_averages_over_the_views_that_it_is_given():
    model, eyes = SingleView(context()).eval(), batch()
    each = [model.head(model.backbone(eyes.images[:, view])).softmax(dim=1) for view in (0, 1)]
    torch.testing.assert_close(model(eyes).probabilities, sum(each) / 2)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (ModelSpec("no_such_module:Net"), "cannot be imported"),
        (ModelSpec("fundusgraph.models.mvgfdr:MVGDR"), "Did you mean 'MVGFDR'"),
        (ModelSpec("pathlib:Path"), "Derive your class"),
        (ModelSpec("fundusgraph.models.mvgfdr:MVGFDR", 1, {"node": 8}), "Did you mean 'nodes'"),
    ],
)
def test_a_model_that_cannot_be_built_is_explained(spec, message):
    with pytest.raises(ConfigError, match=message):
        build_model(spec, context())
