"""Whether a run's stored model and predictions match its data. Asking this imports no torch."""

from fundusgraph.core.errors import FormatError
from fundusgraph.core.formats import CARD, MODEL, PREDICTIONS
from fundusgraph.core.hashing import digest, file_digest
from fundusgraph.data.eyes import RunData
from fundusgraph.study.layout import packed_segmenter


def prediction_checksum(data: RunData) -> str:
    """The checksum of the trained model and of the data that it is tested on."""
    if source := data.run.model_of:
        tested = [data.run.id, data.dataset_checksum, *data.findings_checksums("test")]
        return digest([prediction_checksum(RunData(data.layout, source)), *tested])
    # A model of other data may have been trained on what is now its test set.
    if not is_trained(data):
        raise FormatError(
            f"{data.layout.model(data.run)} is missing, damaged or trained on other data. "
            "Run the workflow, which trains it."
        )
    model = MODEL.read(data.layout.model(data.run))
    return digest([model, data.dataset_checksum, *data.findings_checksums("test")])


def is_trained(data: RunData) -> bool:
    """Whether the stored model is intact, and was trained on the present data."""
    folder = data.layout.model(data.run)
    if not MODEL.is_current(folder, data.training_checksum()):
        return False
    return MODEL.read(folder)["weights_sha256"] == file_digest(folder / "weights.safetensors")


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
