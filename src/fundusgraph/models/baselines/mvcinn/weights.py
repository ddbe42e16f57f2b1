"""Starting the trunk from the ImageNet weights of Conformer-B."""

import torch
from torch import Tensor
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones.weights import mismatch, read_weights
from fundusgraph.models.baselines.mvcinn.conformer import Conformer
from fundusgraph.models.baselines.mvcinn.layers import GROUPS, HeterogeneousConv
from fundusgraph.study.specs import BackboneSpec

_UNUSED = (*(f"conv_trans_{n}." for n in range(9, 13)), "conv_cls_head.", "trans_cls_head.")


def load_weights(trunk: Conformer, spec: BackboneSpec) -> None:
    """The file must fill the trunk. Only its third stage and its heads may be left over."""
    if spec.weights == "random":
        return
    if not (path := spec.weights_file):
        raise ConfigError(
            f"The pretrained weights of '{spec.name}' cannot be fetched. Download "
            "Conformer_base_patch16.pth from the model zoo of github.com/pengzhiliang/Conformer, "
            "and set the recipe's backbone.weights to that file; or set it to 'random'."
        )
    state = {k: v for k, v in read_weights(path).items() if not k.startswith(_UNUSED)}
    try:
        # Channels beyond RGB start at zero, so that they do not disturb what was learnt.
        extra = trunk.conv1.in_channels - 3
        state["conv1.weight"] = functional.pad(state["conv1.weight"], (0, 0, 0, 0, 0, extra))
        for name, module in trunk.named_modules():
            if isinstance(module, HeterogeneousConv):
                parts = split_kernel(state.pop(f"{name}.weight"))
                state[f"{name}.grouped.weight"], state[f"{name}.pointwise.weight"] = parts
        trunk.load_state_dict({"mean": trunk.mean, "std": trunk.std, **state})
    except (IndexError, KeyError, RuntimeError) as error:
        raise mismatch(path, spec.name, error) from None


def split_kernel(dense: Tensor) -> tuple[Tensor, Tensor]:
    """A 3 x 3 kernel (C, C, 3, 3) as the grouped and the pointwise one of `HeterogeneousConv`.

    Taps within a group are kept, and those between groups are summed. The two layers then agree
    wherever the input is flat.
    """
    group = torch.arange(len(dense)) // (len(dense) // GROUPS)
    within = group[:, None] == group
    across = dense.sum(dim=(2, 3)).masked_fill(within, 0)
    return dense[within].unflatten(0, (len(dense), -1)), across[..., None, None]
