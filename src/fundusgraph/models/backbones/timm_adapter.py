"""timm's networks as backbones."""

import inspect
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from fundusgraph.core.errors import ConfigError, suggest
from fundusgraph.models.backbones.base import NON_TIMM_NAMES, Backbone, Features, StagedBackbone
from fundusgraph.models.backbones.weights import (
    FETCH_BY_HAND,
    mismatch,
    read_weights,
    with_known_layout,
)
from fundusgraph.study.recipe import BackboneSpec

STAGES = 4
# How the names of the layers of timm's classifier heads begin.
_HEAD = ("global_pool", "head", "fc", "classifier")
STAGED_KINDS = "Set the recipe's backbone.name to a ResNet, ConvNeXt, Swin, PVT or plain ViT."


class TimmBackbone(Backbone):
    """Any timm classifier, without its last layer."""

    def __init__(self, spec: BackboneSpec, size: int) -> None:
        spec = with_known_layout(spec)
        net = _create(spec, size)
        super().__init__(net.pretrained_cfg["mean"], net.pretrained_cfg["std"])
        self.set_normalisation(spec)
        self.net: Any = net
        self.width, self.cam_layer = net.head_hidden_size, f"net.{_cam_layer(net)}"
        try:
            self._check(size)
        except (AssertionError, RuntimeError, ValueError) as error:
            raise ConfigError(
                f"The backbone '{spec.name}' cannot take an RGB picture of {size} px ({error}). "
                "Correct the recipe's preparation.size or backbone.options."
            ) from None

    def forward(self, images: Tensor) -> Tensor:
        return self.net(self.normalise(images))

    def _check(self, size: int) -> None:
        self._probe(self, size)

    @torch.no_grad()
    def _probe(self, forward: Callable[[Tensor], Tensor], size: int) -> Tensor:
        """Run `forward` on a fixed picture, leaving batch statistics and the random state alone."""
        self.eval()
        vector = forward(torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0)))
        self.train()
        return vector


class MapTimmBackbone(TimmBackbone):
    """A timm network whose last map, of `map_width` channels, can be had before it is pooled."""

    def __init__(self, spec: BackboneSpec, size: int) -> None:
        refusal = ConfigError(
            f"The backbone '{spec.name}' gives no feature map. Set the recipe's backbone.name to "
            "a Swin, or to one of timm's convolutional networks."
        )
        if spec.name in NON_TIMM_NAMES:
            raise refusal
        super().__init__(spec, size)
        maps = self._probe(self.last_map, size)
        if maps.ndim != 4:
            raise refusal
        self.map_width = maps.shape[1]

    def last_map(self, images: Tensor) -> Tensor:
        """The map before pooling, (n, map_width, height, width)."""
        maps = self.net.forward_features(self.normalise(images))
        return maps.permute(0, 3, 1, 2) if getattr(self.net, "output_fmt", None) == "NHWC" else maps


class StagedTimmBackbone(TimmBackbone, StagedBackbone):
    """A timm network that is a stem, four stages, a tail and a head, in that order.

    ResNet, ConvNeXt, Swin and PVT v2 are. The cut is read from `feature_info`, and one image
    is passed both ways to prove that the parts compute what the whole does.
    """

    def __init__(self, spec: BackboneSpec, size: int) -> None:
        super().__init__(spec, size)
        self._channels_last = getattr(self.net, "output_fmt", None) == "NHWC"
        try:
            self._cut()
            faithful = self._matches_whole(size)
        except (AssertionError, AttributeError, IndexError, RuntimeError, TypeError, ValueError):
            faithful = False
        if not faithful:
            raise ConfigError(
                f"The backbone '{spec.name}' cannot be run as {STAGES} stages at {size} px. "
                + STAGED_KINDS
            )

    def stem(self, images: Tensor) -> Features:
        return self._features(_chain(self._stem, self.normalise(images)))

    def stage(self, index: int, features: Features) -> Features:
        return self._features(self._stages[index](self._map(features)))

    def pool(self, features: Features) -> Tensor:
        return self.net.forward_head(_chain(self._tail, self._map(features)), pre_logits=True)

    def _cut(self) -> None:
        """Find the stem, stages and tail among the network's layers."""
        infos = list(self.net.feature_info)[-STAGES:]
        # Plain lists: the parts are registered once, under `net`, with timm's names.
        self._stages = [self.net.get_submodule(info["module"]) for info in infos]
        self.last_block = f"net.{infos[-1]['module']}"
        self.channels = tuple(info["num_chs"] for info in infos)
        children = dict(self.net.named_children())
        names = list(children)
        first, last = (names.index(infos[i]["module"].partition(".")[0]) for i in (0, -1))
        self._stem = [children[name] for name in names[:first]]
        self._tail = [children[name] for name in names[last + 1 :] if not name.startswith(_HEAD)]

    def _matches_whole(self, size: int) -> bool:
        if self.mean.is_meta:  # It is built only to be counted, and has no values.
            return True
        staged = self._probe(lambda image: self.pool(self.last_features(image)), size)
        whole = self._probe(self, size)
        return len(self._stages) == STAGES and torch.allclose(staged, whole, rtol=1e-3, atol=1e-4)

    def _features(self, maps: Tensor) -> Features:
        return Features.from_map(maps.permute(0, 3, 1, 2) if self._channels_last else maps)

    def _map(self, features: Features) -> Tensor:
        maps = features.to_map()
        return maps.permute(0, 2, 3, 1) if self._channels_last else maps


def _cam_layer(net: Any) -> str:
    """The name of the last layer whose patches or cells reach the network's pooled vector."""
    if getattr(net, "global_pool", None) == "token" and hasattr(net, "blocks"):
        # After the last attention, only the class token is read.
        attention = "attn.qkv" if isinstance(net, VisionTransformer) else "norm1"
        return f"blocks.{len(net.blocks) - 1}.{attention}"
    head = (*_HEAD, "attn_pool", "pre_logits")
    *_, last = takewhile(lambda name: not name.startswith(head), dict(net.named_children()))
    return last


def _chain(modules: Iterable[nn.Module], x: Tensor) -> Tensor:
    for module in modules:
        x = module(x)
    return x


def pretrained_config(name: str) -> Any:
    """timm's record of a network's input and weights, if it has one."""
    architecture = name.partition(".")[0]
    if not timm.is_model(architecture):
        hint = suggest(architecture, [*timm.list_models(), *NON_TIMM_NAMES])
        hint = hint if len(hint) < 200 else "timm.list_models() gives the names."
        raise ConfigError(f"The recipe's backbone.name: unknown network '{name}'. {hint}")
    try:
        return timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        tags = timm.list_pretrained(f"{architecture}.*")
        raise ConfigError(
            f"The recipe's backbone.name: unknown weights '{name}'. {suggest(name, tags)}"
        ) from None


def _create(spec: BackboneSpec, size: int) -> Any:
    """Create the timm network without its classifier, and load its weights."""
    config = pretrained_config(spec.name)
    options = {"img_size": size} if config and config.fixed_input_size else {}
    options.update(spec.options)
    pretrained = spec.weights == "pretrained"
    try:
        net = timm.create_model(spec.name, pretrained, **options)
    except Exception as error:  # timm passes on whatever the network, the hub or torch raises.
        if not pretrained or isinstance(error, TypeError):
            raise ConfigError(
                f"The backbone '{spec.name}' cannot be built ({error}). Correct backbone.options."
            ) from None
        if "state_dict" in str(error):
            raise mismatch("The pretrained file", spec.name, error) from None
        raise ConfigError(
            f"The pretrained weights of '{spec.name}' cannot be fetched ({error}). {FETCH_BY_HAND}"
        ) from None
    # Only now: told to drop the classifier while loading, timm overlooks any missing tensor.
    net.reset_classifier(0)
    if spec.weights_file:
        _load(net, spec.weights_file, spec.name)
    if spec.pooling:
        # Not through the constructor, where a ViT's pooling also moves and renames its last norm.
        try:
            net.reset_classifier(0, spec.pooling)
        except (AssertionError, TypeError, ValueError):
            raise ConfigError(
                f"The backbone '{spec.name}' has no pooling '{spec.pooling}'. Correct the recipe's "
                "backbone.pooling."
            ) from None
    return net


def _load(net: Any, path: Path, name: str) -> None:
    """Load a file that holds all the network's tensors, and at most a classifier beside them."""
    state = read_weights(path)
    classifier = net.pretrained_cfg.get("classifier") or ()
    names = [classifier] if isinstance(classifier, str) else classifier
    try:
        # A family's filter renames its authors' keys, and resizes position embeddings.
        if translate := getattr(inspect.getmodule(net), "checkpoint_filter_fn", None):
            state = translate(state, net)
        net.load_state_dict({k: v for k, v in state.items() if k.rpartition(".")[0] not in names})
    except (AttributeError, KeyError, RuntimeError, ValueError) as error:
        raise mismatch(path, name, error) from None
