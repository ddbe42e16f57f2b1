"""Which learner trains which model."""

from fundusgraph.models import GradingModel
from fundusgraph.study.specs import Recipe
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.step import Learner


def build_learner(model: GradingModel, recipe: Recipe, hardware: Hardware) -> Learner:
    return Learner(model, recipe, hardware)
