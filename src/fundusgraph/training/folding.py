"""Folding each batch normalisation into the convolution before it, for a frozen network."""

from copy import deepcopy
from itertools import pairwise
from typing import Any, TypeVar

from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

Network = TypeVar("Network", bound=nn.Module)

# In these, a norm that is listed after a convolution is also applied right after it.
_IN_ORDER = (nn.Sequential, ResNet, BasicBlock, Bottleneck)


def fold_norms(network: Network) -> Network:
    """Return a faster copy of `network`, which must be in eval mode, with the same output.

    The copy can be neither trained nor saved in the original's place.
    """
    # Given as deepcopy's memo, these also reach the stages that a backbone keeps in plain lists.
    substitutes: dict[int, Any] = {}
    for parent in network.modules():
        for first, second in pairwise(parent.children() if type(parent) in _IN_ORDER else ()):
            if type(first) is nn.Conv2d and type(second) is nn.BatchNorm2d:
                substitutes[id(first)] = fuse_conv_bn_eval(first, second)
                substitutes[id(second)] = nn.Identity()
    return deepcopy(network, substitutes)
