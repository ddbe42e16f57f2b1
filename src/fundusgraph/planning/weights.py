"""The weights that a study starts from, and the size of those that it will store."""

from collections.abc import Iterable, Iterator

import torch
from huggingface_hub import try_to_load_from_cache

from fundusgraph.core.errors import FundusgraphError
from fundusgraph.models.backbones.availability import weights_status
from fundusgraph.planning.networks import Network
from fundusgraph.planning.profiling import build_grader, stored_bytes
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.study.dataset_specs import GeneratorSet
from fundusgraph.study.generation import TINY
from fundusgraph.study.plan import Absence
from fundusgraph.study.specs import RunSpec, SegmenterSpec

# Stable Diffusion 1.5's U-Net in float32, and an adapter for it by rank.
_UNET_BYTES = 4 * 860_000_000
_ADAPTER_BYTES = 4 * 200_000


def weights_to_fetch(networks: Iterable[Network]) -> Iterator[Absence]:
    """The pretrained weights that the study would download, without files that users bring."""
    for spec in (network.spec for network in networks):
        if isinstance(spec, GeneratorSet):
            on_hub = spec.base != TINY and not spec.base_folder
            if on_hub and not try_to_load_from_cache(spec.base, "model_index.json"):
                yield Absence(spec.base, "`fundusgraph base`, or the workflow, fetches it.")
        elif not (spec.recipe.backbone.weights_file or getattr(spec, "start_from", None)):
            there, how = weights_status(spec.recipe.backbone)
            if not there:
                yield Absence(spec.recipe.backbone.name, how)


class WeightSizes:
    """Counts the bytes of networks' weights, without allocating them."""

    def __init__(self) -> None:
        self._known: dict[str, int | None] = {}

    def of(self, network: Network) -> int | None:
        """The network's bytes, or None if unknown. Similar networks share one count."""
        spec = network.spec
        if isinstance(spec, GeneratorSet):
            rank = spec.tuning.lora_rank
            return 0 if spec.base == TINY else _ADAPTER_BYTES * rank if rank else _UNET_BYTES
        kind = (spec.model.target, len(spec.views)) if isinstance(spec, RunSpec) else spec.task
        if (key := repr([kind, spec.recipe.backbone])) not in self._known:
            self._known[key] = _count(spec)
        return self._known[key]


def _count(spec: RunSpec | SegmenterSpec) -> int | None:
    try:
        with torch.device("meta"):
            if isinstance(spec, RunSpec):
                return stored_bytes(build_grader(spec))
            return stored_bytes(Segmenter.build(spec, pretrained=False).network)
    except (FundusgraphError, NotImplementedError, RuntimeError):
        return None  # A user's model may read its tensors' values as it is built.
