"""Choosing a sweep's best candidate on validation data. This imports no torch."""

import shutil

from fundusgraph.core.errors import DataError, TrainingError
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import MODEL, PREDICTIONS, Record
from fundusgraph.core.progress import say
from fundusgraph.data.eyes import RunData
from fundusgraph.metrics.history import read_history
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import RunSpec
from fundusgraph.training.status import require_trained


def choose(layout: Layout, run: RunSpec) -> tuple[RunSpec, Record]:
    """Return a tuned run's best candidate, and the record of every candidate's validation scores.

    Among equals the first is taken, and one that diverged never is. An external test keeps the
    choice made on the model's own data.
    """
    if run.model_of:
        source = PREDICTIONS.read(layout.predictions(run.model_of))
        return run.chosen(source["model"]["run"]), source["sweep"]
    metric = run.recipe.select_by
    candidates = [_validation_record(layout, candidate) for candidate in run.candidates]
    if all("diverged" in candidate for candidate in candidates):
        raise TrainingError(
            f"{run.id}: every candidate of the sweep has diverged. Add a lower learning_rate to "
            "the sweep, or look for a division by zero in the model. To try precision=float32, "
            f"first delete their folders, such as {layout.model(run.candidates[0])}."
        )
    if not (scored := [each for each in candidates if each["validation"].get(metric) is not None]):
        raise DataError(
            f"{run.id}: the validation {metric} is undefined for every setting of the sweep, so "
            "none can be chosen. Raise the dataset's split.validation_fraction, or change the "
            "recipe's select_by."
        )
    best = max(scored, key=lambda candidate: candidate["validation"][metric])
    return run.chosen(best["run"]), {"select_by": metric, "candidates": candidates}


def save_choice(layout: Layout, run: RunSpec, chosen: RunSpec, sweep: Record) -> None:
    """Store the chosen candidate's predictions as the tuned run's, with the sweep's record."""
    source, folder = layout.predictions(chosen), layout.predictions(run)
    record = {**PREDICTIONS.read(source), "sweep": sweep}
    if PREDICTIONS.is_current(folder, record["checksum"]) and PREDICTIONS.read(folder) == record:
        return
    with atomic_folder(folder) as partial:
        shutil.copytree(source, partial, copy_function=shutil.copyfile, dirs_exist_ok=True)
        PREDICTIONS.write(partial, record)
    say(f"{run.id}: of {len(run.candidates)} candidates, {layout.model(chosen)} validates best.")


def stored_choice(layout: Layout, run: RunSpec) -> RunSpec:
    """The candidate behind a tuned run's stored predictions. Any other run is returned as it is."""
    if not run.candidates:
        return run
    return run.chosen(PREDICTIONS.read(layout.predictions(run))["model"]["run"])


def _validation_record(layout: Layout, run: RunSpec) -> Record:
    """A run's validation scores, at the epoch whose weights it kept, or none if it diverged."""
    require_trained(RunData(layout, run))
    record = MODEL.read(layout.model(run))
    if "diverged" in record:
        return {"run": run.id, "validation": {}, "diverged": True}
    epoch = record["epoch"]
    kept = read_history(layout.model(run) / "history.csv")[epoch - 1]
    scores = {
        name.removeprefix("validation_"): value
        for name, value in kept.items()
        if name.startswith("validation_")
    }
    return {"run": run.id, "epoch": epoch, "validation": scores}
