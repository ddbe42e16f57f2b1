"""From a set's entry in the config to its `SegmenterSet`."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from fundusgraph.core.errors import ConfigError
from fundusgraph.study.dataset_specs import DatasetUse
from fundusgraph.study.datasets import Entry
from fundusgraph.study.ready import READY, ready_segmenter, unless_own
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import SegmenterMethod, SegmenterSet, SegmenterSpec
from fundusgraph.study.split_protocol import TrainOnly

TASKS = ("lesions", "disc", "fovea")

# The tasks on which a setting has an effect, where that is not all.
_ONLY_FOR = {
    **{"patch": "lesions", "healthy": "lesions", "centres": "disc"},
    **{"sigma": "fovea", "encoder_of_disc": "fovea"},
}
_FOR_GRADERS = (
    *("select_by", "sampling", "schedule", "restart_epochs", "milestones", "rate_drop", "patience"),
    *("stop_after", "layer_decay", "frozen_epochs", "frozen_learning_rate", "mixup"),
    *("class_weights", "view_dropout", "frozen_stages"),
    *("loss", "decision", "cached_copies", "lesion_weight"),
)


def anchor_weights(entry: Entry, beside: Path) -> None:
    """Resolve the paths of a set's weights against the folder of the study file."""
    for network in filter(None, map(entry.get, TASKS)):
        if network.get("weights"):
            network["weights_path"] = beside / Path(network["weights"]).expanduser()


def segmenter_set(
    name: str, entry: Entry, training_sets: Sequence[DatasetUse], crop: bool, place: str
) -> SegmenterSet:
    """Resolve a set's entry into a spec for each of its networks.

    `crop` is the grading model's, so that both see a photograph in the same frame.
    """
    networks: dict[str, SegmenterSpec] = {}
    for task in TASKS:
        if (network := entry.get(task)) is None:
            continue
        here = f"{place}, {task}"
        recipe = _recipe(network.get("recipe", {}), crop, here)
        method = _method(task, network, recipe, here)
        written = network.get("weights") or None
        weights = written and network.get("weights_path", Path(written))
        if weights and written == READY:
            weights = unless_own(weights, ready_segmenter(task))
        if not (weights or any(not use.optional for use in training_sets)):
            raise ConfigError(f"{here}: it has nothing to learn from. Add 'datasets' or 'weights'.")
        shared = None
        if network.get("encoder_of_disc") and not weights:
            shared = networks.get("disc")
            if not (shared and shared.weights):  # A folder's own settings count, once it is read.
                require_shared_encoder(shared, method, recipe, place)
        networks[task] = SegmenterSpec(
            task, method, recipe, tuple(training_sets), shared, weights, written
        )
    options = {key: entry[key] for key in ("threshold", "least_peak", "half_turn") if key in entry}
    return SegmenterSet(name, tuple(networks.values()), **options)


def train_only_set(name: str, entry: Entry, place: str) -> TrainOnly:
    """Resolve the set that a dataset's `train_only` names: only its networks with given weights."""
    given = {
        task: network for task in TASKS if (network := entry.get(task)) and network.get("weights")
    }
    if "lesions" not in given:
        raise ConfigError(
            f"{place}: the set '{name}' has no lesion segmenter with 'weights', so what it has "
            "seen is not known when the splits are drawn. Train it in a study of its own, and name "
            "its folder in 'weights'; or take 'train_only' out."
        )
    networks = segmenter_set(name, given, (), True, place).networks
    return TrainOnly(name, tuple(network.weights for network in networks if network.weights))


def _recipe(settings: Entry, crop: bool, place: str) -> Recipe:
    """Resolve a segmenter's recipe, refusing the settings that only graders have."""
    if "crop" in settings.get("preparation", {}):
        raise ConfigError(f"{place}: 'crop' follows the grading model's recipe. Set it there.")
    given = [*settings, *settings.get("preparation", {})]
    given += settings.get("backbone", {})
    if idle := [key for key in (*_FOR_GRADERS, "enhance", "normalise", "pooling") if key in given]:
        raise ConfigError(f"{place}: '{idle[0]}' has no effect on a segmenter. Take it out.")
    recipe = Recipe.from_settings(settings)
    return replace(recipe, preparation=replace(recipe.preparation, crop=crop))


def _method(task: str, entry: Entry, recipe: Recipe, place: str) -> SegmenterMethod:
    """Resolve a segmenter's decoder and sampling, refusing the settings of another task."""
    if idle := [key for key, owner in _ONLY_FOR.items() if entry.get(key) and owner != task]:
        raise ConfigError(f"{place}: '{idle[0]}' is only for {_ONLY_FOR[idle[0]]}. Take it out.")
    method = SegmenterMethod.from_settings(
        {f.name: entry[f.name] for f in fields(SegmenterMethod) if f.name in entry}
    )
    if method.decoder == "paper" and len(method.widths) != 4:
        raise ConfigError(f"{place}: the paper's decoder has four blocks. Give four 'widths'.")
    if (method.patch or 0) > (size := recipe.preparation.size):
        raise ConfigError(f"{place}: 'patch' is larger than the picture, of {size} px. Lower it.")
    return method


def require_shared_encoder(
    disc: SegmenterSpec | None, method: SegmenterMethod, recipe: Recipe, place: str
) -> None:
    """Raise unless the fovea's network can share the encoder of the disc's."""

    def encoder(method: SegmenterMethod, recipe: Recipe) -> list[object]:
        backbone = recipe.backbone
        return [backbone.name, backbone.options, recipe.preparation, method.even_lighting]

    if disc is None or encoder(disc.method, disc.recipe) != encoder(method, recipe):
        raise ConfigError(
            f"{place}: the fovea's 'encoder_of_disc' needs a disc segmenter with the same "
            "backbone, size and even_lighting. Make them agree, or set it to false."
        )
