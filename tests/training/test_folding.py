import pytest
import torch
from torch import nn

from fundusgraph.segmentation.networks import UNet
from fundusgraph.study.recipe import BackboneSpec
from fundusgraph.study.specs import SegmenterMethod
from fundusgraph.training.folding import fold_norms
from tests.networks import PVT, RESNET, as_if_trained, norms

NARROW = {"layers": [1, 1, 1, 1], "channels": [8, 8, 16, 16]}


@pytest.mark.parametrize("decoder", ["light", "paper"])
@pytest.mark.parametrize(
    "backbone",
    [RESNET, PVT, *(BackboneSpec(name, "random", NARROW) for name in ("resnet18", "resnet50"))],
    ids=lambda spec: spec.name,
)
def test_a_folded_network_gives_the_same_logits_and_leaves_the_original(backbone, decoder):
    network = as_if_trained(UNet("lesions", SegmenterMethod(decoder, (8, 8, 8, 8)), backbone, 64))
    pictures = torch.rand(2, 3, 64, 64)
    before = network(pictures)
    folded = fold_norms(network)
    torch.testing.assert_close(folded(pictures), before, atol=1e-4, rtol=1e-4)
    assert torch.equal(network(pictures), before)
    assert len(norms(folded)) < len(norms(network))


def test_the_default_segmenter_keeps_no_norm():
    network = UNet("lesions", SegmenterMethod(), BackboneSpec("resnet18", "random", NARROW), 64)
    assert not norms(fold_norms(network.eval()))


def test_a_norm_that_is_only_listed_after_a_convolution_stays():
    class NormFirst(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)

        def forward(self, x):
            return self.convolution(self.norm(x))

    network, x = as_if_trained(NormFirst()), torch.rand(1, 3, 4, 4)
    assert torch.equal(fold_norms(network)(x), network(x))
