"""Grading from one photograph."""

from dataclasses import replace

from fundusgraph.models.base import ModelContext
from fundusgraph.models.baselines.view_concat import ViewConcat


class SingleView(ViewConcat):
    """An encoder and a linear head. Given several views, it averages their probabilities."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(replace(context, views=1))
