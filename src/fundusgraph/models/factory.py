"""Building a model from its entry in the config."""

import importlib
import inspect
import sys
from dataclasses import replace
from pathlib import Path

from fundusgraph.core.errors import ConfigError, suggest
from fundusgraph.core.sources import is_shipped
from fundusgraph.models.backbones.base import backbones
from fundusgraph.models.backbones.timm_adapter import TimmBackbone
from fundusgraph.models.base import GradingModel, ModelContext
from fundusgraph.models.baselines.hybrid.trunk import Trunk
from fundusgraph.study.recipe import BackboneSpec, Recipe
from fundusgraph.study.specs import ModelSpec


def build_model(spec: ModelSpec, context: ModelContext) -> GradingModel:
    """Instantiate the model's class with its settings, which are checked first."""
    model = find_class(spec.target)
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
    built = model(context, **spec.settings)
    _require_settable(built, context.backbone)
    set_normalisation(built, context.backbone)
    return built


def _require_settable(model: GradingModel, spec: BackboneSpec) -> None:
    """Refuse a `mean`, `std` or `pooling` that the model's backbone would ignore."""
    for backbone in backbones(model):
        fixed = ["mean", "std"] * isinstance(backbone, Trunk)
        fixed += ["pooling"] * (not isinstance(backbone, TimmBackbone))
        if idle := [key for key in fixed if getattr(spec, key) is not None]:
            raise ConfigError(
                f"backbone.{idle[0]} has no effect on '{spec.name}'. Take it out of the recipe."
            )


def set_normalisation(model: GradingModel, spec: BackboneSpec) -> None:
    """Give all of the model's backbones the recipe's mean and standard deviation."""
    for backbone in backbones(model):
        backbone.set_normalisation(spec)


def build_from_recipe(
    spec: ModelSpec, recipe: Recipe, views: int, grades: int, pretrained: bool = True
) -> GradingModel:
    """Build a run's model. Unless `pretrained`, its weights are random and nothing is fetched."""
    backbone = recipe.backbone
    if not pretrained:
        # With this option, timm would open whichever file a model's record names.
        options = {
            key: value for key, value in backbone.options.items() if key != "checkpoint_path"
        }
        backbone = replace(backbone, weights="random", options=options)
    return build_model(spec, ModelContext(views, grades, recipe.preparation.size, backbone))


def find_class(target: str) -> type[GradingModel]:
    """Import the class "module:Class". This runs the module, so the user must have named it."""
    module_name, _, name = target.partition(":")
    if not is_shipped(target):
        # `python -m fundusgraph` has the working folder on its path, and the command does not.
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.insert(0, here)
        importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"The model {target} cannot be imported: {error}. Install that module, or put it in "
            f"the working folder, {Path.cwd()}."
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
