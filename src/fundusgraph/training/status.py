"""Whether a run's stored model and predictions match its data. Asking this imports no torch."""

import shutil
from pathlib import Path

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import CARD, MODEL, PREDICTIONS
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.core.progress import say
from fundusgraph.core.sources import is_shipped
from fundusgraph.data.eyes import RunData
from fundusgraph.study.layout import packed_segmenter
from fundusgraph.study.siblings import SharedNetwork, has_recorded_weights


def prediction_checksum(data: RunData) -> str:
    """The checksum of the trained model and of the data that it is tested on."""
    if source := data.run.model_of:
        tested = [data.run.id, data.dataset_checksum, *data.findings_checksums("test")]
        return digest([prediction_checksum(RunData(data.layout, source)), *tested])
    require_trained(data)  # A model of other data may have learnt from what is now its test set.
    model = MODEL.read(data.layout.model(data.run))
    return digest([model, data.dataset_checksum, *data.findings_checksums("test")])


def is_trained(data: RunData) -> bool:
    """Whether the stored model is intact, and was trained on the present data."""
    folder = data.layout.model(data.run)
    current = MODEL.is_current(folder, data.training_checksum())
    return current and has_recorded_weights(MODEL, folder)


def require_trained(data: RunData) -> None:
    """Raise a `FormatError` unless `is_trained`."""
    if not is_trained(data):
        raise FormatError(
            f"{data.layout.model(data.run)} is missing, damaged or trained on other data. "
            "Run the workflow, which trains it."
        )


def shared_model(data: RunData) -> SharedNetwork:
    """The run's model, as another study in the results folder may have trained it."""
    run = data.run

    def is_sound(folder: Path) -> bool:
        record = MODEL.read(folder)
        # An id covers neither the grades' names nor, if release 0.1.0 made it, the user's code.
        same = (record["run"], record["grades"]) == (run.id, list(run.dataset.grades))
        known_code = bool(run.code) or is_shipped(run.model.target)
        # A run that diverged there is tried again, as this study may use another precision.
        usable = "diverged" not in record and has_recorded_weights(MODEL, folder)
        return same and known_code and usable

    folder = data.layout.model(run)
    return SharedNetwork(data.layout, MODEL, folder, data.training_checksum(), is_sound)


def keep_superseded(data: RunData) -> None:
    """Move aside the model that this run is about to replace, with a copy of its predictions."""
    layout, run = data.layout, data.run
    if not (weights := layout.model(run) / "weights.safetensors").is_file():
        return
    if (kept := layout.superseded(run, file_digest(weights))).exists():
        return
    kept.parent.mkdir(exist_ok=True)
    shutil.move(layout.model(run), kept)
    if (predictions := layout.predictions(run).parent).is_dir():
        shutil.copytree(predictions, kept / "predictions")
    say(f"{run.id}: the model that this one replaces is now in {kept}.")


def is_predicted(data: RunData) -> bool:
    """Whether the stored predictions are those of the present model and data."""
    return PREDICTIONS.is_current(data.layout.predictions(data.run), prediction_checksum(data))


def is_packed(data: RunData) -> bool:
    """Whether the model's folder has its card and its segmenters."""
    if data.run.model_of:  # The run that trained the model packs it.
        return True
    folder = data.layout.model(data.run)
    networks = data.run.findings.segmenters.networks if data.run.findings else ()
    whole = all(packed_segmenter(folder, network.task).exists() for network in networks)
    return whole and CARD.is_current(folder, prediction_checksum(data))
