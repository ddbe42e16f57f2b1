"""Small networks and batches for the tests."""

import torch

from fundusgraph.models import Batch, ModelContext
from fundusgraph.models.mvgfdr import MVGFDR
from fundusgraph.study.specs import BackboneSpec
from tests.helpers import TINY_BACKBONE

RESNET = BackboneSpec(**TINY_BACKBONE)
PVT = BackboneSpec(
    "pvt_medium",
    "random",
    {"depths": [1, 1, 1, 1], "widths": [8, 16, 16, 24], "heads": [1, 2, 2, 4]},
)


def context(views=2, backbone=RESNET, size=64):
    return ModelContext(views, 5, size, backbone)


def mvgfdr(views=2, backbone=RESNET, **settings):
    torch.manual_seed(0)
    return MVGFDR(context(views, backbone), **{"nodes": 8, "reconstructor_width": 8, **settings})


def batch(eyes=3, views=2, size=64, seed=0):
    images = torch.rand(eyes, views, 3, size, size, generator=torch.Generator().manual_seed(seed))
    present = torch.ones(eyes, views, dtype=torch.bool)
    return Batch(tuple(map(str, range(eyes))), images, present, torch.arange(eyes) % 5)
