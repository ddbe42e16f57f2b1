"""RETFound's head, for one view and for several."""

from dataclasses import replace

from torch import nn

from fundusgraph.models.base import ModelContext
from fundusgraph.models.baselines.view_concat import ViewConcat


class MultiViewRETFound(ViewConcat):
    """RETFound on joined views. Its head starts near zero, so as not to disturb the encoder."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        nn.init.trunc_normal_(self.head.weight, std=2e-5)
        nn.init.zeros_(self.head.bias)


class RETFound(MultiViewRETFound):
    """RETFound on one photograph. Given several views, it averages their probabilities."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(replace(context, views=1))
