"""Which learner trains which model."""

from fundusgraph.models import GradingModel
from fundusgraph.models.baselines.co_trained import CoTrained
from fundusgraph.study.specs import Recipe
from fundusgraph.training.co_training import CoTrainer
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.step import Learner


def build_learner(model: GradingModel, recipe: Recipe, hardware: Hardware) -> Learner:
    if isinstance(model, CoTrained):
        return CoTrainer(model, recipe, hardware)
    return Learner(model, recipe, hardware)
