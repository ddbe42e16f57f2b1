"""MV-HFMD (Black and Souvenir, WACV 2024): hybrid fusion of views, with mutual distillation."""

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.core.errors import ConfigError
from fundusgraph.models.backbones import build_backbone
from fundusgraph.models.backbones.timm_adapter import TimmBackbone
from fundusgraph.models.base import Batch, GradingModel, ModelContext, Output
from fundusgraph.models.views import PresentViews

_TEMPERATURE = 4.0
_DISTILLATION_WEIGHT = 0.1


def mutual_distillation(first: Tensor, second: Tensor) -> Tensor:
    """0.1 T^2 (KL(q || p) + KL(p || q)) / 2 for each eye, from logits of shape (eyes, grades).

    p and q are the softmaxes at temperature T. In each term, the teacher passes no gradient.
    """
    p, q = ((logits.float() / _TEMPERATURE).log_softmax(dim=1) for logits in (first, second))
    forth, back = (
        functional.kl_div(student, teacher.detach(), reduction="none", log_target=True)
        for student, teacher in ((p, q), (q, p))
    )
    return _DISTILLATION_WEIGHT * _TEMPERATURE**2 * (forth + back).sum(dim=1) / 2


class MVHFMD(GradingModel):
    """One transformer reads the patches of all views behind one class token.

    In training it also reads each view alone. Those logits have a separate cross-entropy, and
    their mean and the joint logits are distilled into each other.
    """

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        backbone = build_backbone(context.backbone, context.size)
        if not (
            isinstance(backbone, TimmBackbone)
            and isinstance(backbone.net, VisionTransformer)
            and backbone.net.global_pool == "token"
        ):
            raise ConfigError(
                f"MV-HFMD cannot use the backbone '{context.backbone.name}'. Set the recipe's "
                "backbone.name to one of timm's ViTs that grades by its class token."
            )
        self.backbone = backbone
        self.view_embedding = nn.Parameter(torch.empty(1, context.views, backbone.width))
        self.head = nn.Linear(backbone.width, context.grades)
        nn.init.xavier_uniform_(self.view_embedding)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def cam_layers(self) -> list[nn.Module]:
        """The last layer before the views are joined into one sequence."""
        return [self.backbone.net.pos_drop]

    def grade(self, batch: Batch) -> Output:
        net, views = self.backbone.net, PresentViews.of(batch)
        tokens = net._pos_embed(net.patch_embed(self.backbone.normalise(views.pack(batch.images))))
        embedding = self._encode(*self._join(tokens, views))
        logits = self.head(embedding)
        if batch.labels is None:
            return Output.from_logits(logits, embedding)

        alone = views.unpack(self.head(self._encode(tokens))).float()
        labels = batch.labels[:, None].expand_as(batch.present)
        shares = batch.present / batch.present.sum(dim=1, keepdim=True).clamp_min(1)
        entropy = functional.cross_entropy(alone.mT, labels, reduction="none")
        mean_alone = (shares[..., None] * alone).sum(dim=1)
        losses = {
            "single_view": (shares * entropy).sum(dim=1).mean(),
            "distillation": mutual_distillation(logits, mean_alone).mean(),
        }
        return Output.from_logits(logits, embedding, losses)

    def _join(self, tokens: Tensor, views: PresentViews) -> tuple[Tensor, Tensor | None]:
        """One sequence an eye, and the attention bias that hides the patches of absent views."""
        prefix, present = self.backbone.net.num_prefix_tokens, views.present
        marks = functional.normalize(self.view_embedding, dim=2)[:, :, None]
        patches = views.unpack(tokens[:, prefix:]) + marks
        # The class token has not yet met any patch, so it is the same in every photograph.
        first = tokens[:1, :prefix].expand(len(present), -1, -1)
        joined = torch.cat([first, patches.flatten(1, 2)], dim=1)
        if present.all():
            return joined, None
        bias = torch.where(present, 0.0, -torch.inf).repeat_interleave(patches.shape[2], dim=1)
        return joined, functional.pad(bias, (prefix, 0))[:, None, None]

    def _encode(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        net = self.backbone.net
        tokens = net.norm_pre(tokens)
        for block in net.blocks:
            tokens = block(tokens, attn_mask=bias)
        return net.forward_head(net.norm(tokens), pre_logits=True)
