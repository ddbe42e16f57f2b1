"""Small networks and batches for the tests."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from fundusgraph.models import Batch, Findings, ModelContext
from fundusgraph.models.eyegraph import EyeGraph
from fundusgraph.models.factory import build_model
from fundusgraph.models.mvgfdr import MVGFDR
from fundusgraph.models.paragraph import PARAGraph
from fundusgraph.study.catalogue import Catalogue
from fundusgraph.study.recipe import BackboneSpec
from fundusgraph.study.specs import ModelSpec
from tests.helpers import REPOSITORY, TINY_BACKBONE

RESNET = BackboneSpec(**TINY_BACKBONE)
PVT = BackboneSpec(
    "pvt_medium",
    "random",
    {"depths": [1, 1, 1, 1], "widths": [8, 16, 16, 24], "heads": [1, 2, 2, 4]},
)
SWIN = BackboneSpec(
    "swin_tiny_patch4_window7_224",
    "random",
    {"embed_dim": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 2, 2]},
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


def paragraph(backbone=RESNET, size=64, **settings):
    """With every part that starts at zero shaken, so that it has an effect to test."""
    torch.manual_seed(0)
    return shaken(PARAGraph(context(1, backbone, size), **{"width": 16, "heads": 2, **settings}))


def eyegraph(backbone=RESNET, **settings):
    torch.manual_seed(0)
    return shaken(EyeGraph(context(2, backbone), **{"width": 16, "heads": 2, **settings}))


def shaken(model):
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():
                parameter.normal_(std=0.2)
    return model.eval()


def norms(network):
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]


def as_if_trained(network):
    """A fresh norm does next to nothing, so leaving one out, or applying it twice, would pass."""
    torch.manual_seed(0)
    for norm in norms(network.requires_grad_(False)):
        for tensor in (norm.weight, norm.running_var):
            tensor.uniform_(0.5, 2)
        for tensor in (norm.bias, norm.running_mean):
            tensor.normal_(0, 0.3)
    return network.eval()


def batch_with(photographs, views=1, size=64):
    """`photographs` are each one's findings, eye by eye."""
    findings = Findings.stack(photographs).map(lambda tensor: tensor.unflatten(0, (-1, views)))
    return replace(batch(len(photographs) // views, views, size), findings=findings)


def evidence_of(model, photographs):
    with torch.no_grad():
        return model.encoder(batch(len(photographs), 1).images[:, 0], Findings.stack(photographs))


def method(name, views=2, size=64, tiny=True):
    """A shipped model's entry and recipe, as a study resolves them, and the model itself."""
    recipe = {"backbone": TINY_BACKBONE, "preparation": {"size": size}}
    study = {"recipes": {"default": recipe}, **({"shrink": {}} if tiny else {})}
    catalogue = Catalogue(REPOSITORY / "config", study, Path("test"))
    entry = catalogue.model(name, "test")
    recipe = catalogue.recipe("mfiddr", entry)
    if tiny:
        recipe = replace(recipe, preparation=replace(recipe.preparation, size=size))
    own = ModelContext(
        1 if entry.get("each_view") else views,
        5,
        recipe.preparation.size,
        replace(recipe.backbone, weights="random"),
    )
    torch.manual_seed(0)
    return entry, recipe, build_model(ModelSpec(entry["model"], 1, entry["settings"]), own)
