"""The workflow's stages for one run: train it, and predict with it."""

import shutil
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from fundusgraph import __version__
from fundusgraph.core.errors import TrainingError
from fundusgraph.core.formats import FINDINGS, MODEL
from fundusgraph.core.progress import detail, duration, say
from fundusgraph.data.cache import ABSENT
from fundusgraph.data.eyes import Eyes, RunData
from fundusgraph.data.findings import count_fall_backs
from fundusgraph.metrics.history import read_history
from fundusgraph.metrics.predictions import Predictions, RunPredictions
from fundusgraph.models import GradingModel
from fundusgraph.models.backbones.weights import with_known_layout
from fundusgraph.models.baselines.co_trained import CoTrained
from fundusgraph.models.factory import build_from_recipe, set_normalisation
from fundusgraph.models.frozen import FrozenModel
from fundusgraph.study.provenance import commit
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import RunSpec
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.co_training import CoTrainer
from fundusgraph.training.features import feature_cache
from fundusgraph.training.fine_tuning import (
    compare_preparation,
    load_matching_weights,
    require_unseen_test_set,
)
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.learner import GraderLearner
from fundusgraph.training.lesion_target import LesionLearner, lesion_targets
from fundusgraph.training.loop import fit
from fundusgraph.training.memory import explain_lack_of_memory
from fundusgraph.training.model_folder import load_model, save_model
from fundusgraph.training.model_records import read_model
from fundusgraph.training.model_size import measure_size
from fundusgraph.training.monitor import Monitor
from fundusgraph.training.optimisation import DivergenceError, best_epoch
from fundusgraph.training.status import keep_superseded, prediction_checksum


def build_learner(model: GradingModel, recipe: Recipe, hardware: Hardware) -> GraderLearner:
    """The learner that trains this kind of model."""
    if isinstance(model, CoTrained):
        return CoTrainer(model, recipe, hardware)
    return GraderLearner(model, recipe, hardware)


@explain_lack_of_memory()
def train_run(
    data: RunData, hardware: Hardware, monitor: Monitor | None = None, may_diverge: bool = False
) -> None:
    """Train one run, resuming its checkpoint if there is one, and save its model folder.

    With `may_diverge`, as for a sweep's candidate, a run that diverges raises no error. Its folder
    then says so, and has the usual files with no tensor in them, so that the workflow goes on.
    """
    run, recipe = data.run, _with_input_settings(data.run)
    train, validation = data.eyes("train"), data.eyes("validation")
    if not len(train.trainable):
        raise TrainingError(f"{run.id}: no training eye has the view that it needs. Drop the row.")
    checkpoint = Checkpoint(data.layout.checkpoint(run), data.training_checksum())

    torch.manual_seed(run.seed)
    grades = run.dataset.grades
    model = build_from_recipe(run.model, recipe, len(run.views), len(grades), not run.start_from)
    if run.start_from:
        require_unseen_test_set(data, run.start_from)
        load_matching_weights(model, run.start_from)
        set_normalisation(model, run.recipe.backbone)
        compare_preparation(recipe.preparation, run.start_from)
    learner = build_learner(model, recipe, hardware)
    annotated = data.annotated() if recipe.lesion_weight else []
    if cache := feature_cache(data, model):
        train, validation = cache.attach(train, recipe.cached_copies or 0), cache.attach(validation)
        if annotated and isinstance(model, FrozenModel):
            learner = LesionLearner(
                model, recipe, hardware, lesion_targets(annotated, cache, recipe)
            )
        elif recipe.lesion_weight:
            say(f"{run.id}: none of its data has lesion masks, so it learns from the grades alone.")
    diverged = False
    try:
        history = fit(learner, train, validation, run.seed, checkpoint, run.id, monitor)
    except DivergenceError:
        if not may_diverge:
            raise
        diverged, history = True, (checkpoint.load() or {}).get("history", [])
    kept = 0 if diverged else best_epoch(history, recipe.select_by)

    seconds = sum(epoch["seconds"] or 0 for epoch in history)
    record = {
        "run": run.id,
        "settings": {**run.settings, "recipe": recipe.settings},
        "dataset": run.dataset.name,
        "synthetic": run.dataset.synthetic,
        "grades": grades,
        "training_eyes": len(train),
        **({"annotated_photographs": len(annotated)} if recipe.lesion_weight else {}),
        "epoch": kept,
        **({"diverged": True} if diverged else {}),
        "seconds": round(seconds, 2),
        "checksum": checkpoint.checksum,
        "hardware": {**hardware.describe(), "micro_batch_size": learner.batcher.size},
        "fundusgraph": __version__,
        "commit": commit(),
    }
    keep_superseded(data)
    save_model(data.layout.model(run), {} if diverged else learner.best_weights, history, record)
    if checkpoint.folder.exists():  # A run that diverges in its first epoch has none.
        shutil.rmtree(checkpoint.folder)
    if diverged:
        name = monitor.name if monitor else run.id
        say(f"{name}: training diverged in epoch {len(history) + 1}, so this candidate loses.")
        return
    best = history[kept - 1].get(f"validation_{recipe.select_by}")
    why = "the last" if best is None else f"validation {recipe.select_by} {best:.3f}"
    detail(f"{run.id}: trained in {duration(seconds)}; kept epoch {kept} ({why}).")


@explain_lack_of_memory()
def predict_run(data: RunData, hardware: Hardware) -> None:
    """Predict a run's validation and test sets, and save the predictions.

    The model is loaded from its folder, so that the tables describe the model that users get.
    """
    run = data.run
    folder = data.layout.model(run)
    # The test set can change without the model's being trained again.
    if source := folder if run.model_of else run.start_from:
        require_unseen_test_set(data, source)
    model, size = hardware.place(load_model(folder, [run.model.target])), run.recipe.batch_size

    cache = feature_cache(data, model)

    def eyes_of(part: str) -> Eyes:
        return cache.attach(data.eyes(part)) if cache else data.eyes(part)

    def predicted(part: str) -> tuple[Predictions, NDArray[np.float32]]:
        eyes = eyes_of(part)
        probabilities, embeddings = infer(model, eyes, size)
        return Predictions.pseudonymous(part, eyes.patients, eyes.labels, probabilities), embeddings

    if run.model_of:  # Thresholds and temperatures stay those of the model's training data.
        validation = RunPredictions.load(data.layout.predictions(run.model_of), False).validation
    else:
        validation, _ = predicted("validation")
    test, embeddings = predicted("test")
    by_views = _with_fewer_views(model, eyes_of("test"), size, run.split.number)
    test = replace(test, by_views={**by_views, len(run.views): test.probabilities})
    record = {
        "checksum": prediction_checksum(data),
        "test_dataset": run.dataset.name,
        "dataset_checksum": data.dataset_checksum,
        "eyes": {"validation": len(validation.ids), "test": len(test.ids)},
        "views": len(run.views),
        "patients_known": data.knows_patients,
        "size": measure_size(model, data.eyes("test")),
        "model": MODEL.read(folder),
        **({"findings": _about_findings(data)} if run.findings else {}),
    }
    history = read_history(folder / "history.csv")
    RunPredictions(record, test, validation, embeddings, history).save(data.layout.predictions(run))


def _with_input_settings(run: RunSpec) -> Recipe:
    """The run's recipe, with the normalisation and pooling that its initial weights expect."""
    if not run.start_from:
        return replace(run.recipe, backbone=with_known_layout(run.recipe.backbone))
    theirs = Recipe.from_settings(read_model(run.start_from)["settings"]["recipe"]).backbone
    return replace(run.recipe, backbone=run.recipe.backbone.or_inputs_of(theirs))


def _with_fewer_views(
    model: GradingModel, eyes: Eyes, batch_size: int, split: int
) -> dict[int, NDArray[np.float32]]:
    """Probabilities by the number of views kept, from 1 to all but one.

    Every model of a split loses the same views, so that their scores can be paired.
    """
    ranks = eyes.view_ranks(np.random.default_rng(split))
    counts = range(1, ranks.shape[1])
    return {count: infer(model, eyes.with_views(ranks < count), batch_size)[0] for count in counts}


def _about_findings(data: RunData) -> dict[str, object]:
    """The findings' sources, and how many photographs of each part lack a landmark or lesions."""
    assert data.run.findings
    counts = {}
    for part in ("train", "validation", "test"):
        eyes = data.eyes(part)
        assert eyes.findings is not None
        shown = eyes.rows[eyes.rows != ABSENT].tolist()
        counts[part] = count_fall_backs([eyes.findings[row] for row in shown])
    sources = FINDINGS.read(data.layout.findings(data.run.findings))["sources"]
    return {"sources": sources, "fall_backs": counts}
