"""Building a model from its entry in the config."""

import importlib
import inspect
from dataclasses import replace

from fundusgraph.core.errors import ConfigError, suggest
from fundusgraph.models.base import GradingModel, ModelContext
from fundusgraph.study.specs import ModelSpec, Recipe


def build_model(spec: ModelSpec, context: ModelContext) -> GradingModel:
    model = _find_class(spec.target)
    signature = inspect.signature(model)
    try:
        signature.bind(context, **spec.settings)
    except TypeError as error:
        known = list(signature.parameters)[1:]
        unknown = [name for name in spec.settings if name not in known]
        fault = (
            f"unknown setting '{unknown[0]}'. {suggest(unknown[0], known)}" if unknown else error
        )
        raise ConfigError(f"Correct the settings of the model {spec.target}: {fault}") from None
    return model(context, **spec.settings)


def build_from_recipe(
    spec: ModelSpec, recipe: Recipe, views: int, grades: int, pretrained: bool = True
) -> GradingModel:
    """If not `pretrained`, its weights are random, and nothing is downloaded."""
    backbone = recipe.backbone if pretrained else replace(recipe.backbone, weights="random")
    return build_model(spec, ModelContext(views, grades, recipe.preparation.size, backbone))


def _find_class(target: str) -> type[GradingModel]:
    module_name, _, name = target.partition(":")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"The model {target} cannot be imported: {error}. Install that module, or put it in "
            "the folder from which you start the workflow."
        ) from None
    models = {
        key: value
        for key, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, GradingModel) and value is not GradingModel
    }
    if name not in models:
        raise ConfigError(
            f"{module_name} has no subclass of fundusgraph.models.GradingModel named '{name}'. "
            + (suggest(name, models) if models else "Derive your class from it.")
        )
    return models[name]
