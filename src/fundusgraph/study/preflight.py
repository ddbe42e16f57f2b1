"""Checks that take no time, made before any job starts."""

from fundusgraph.core.errors import DataError, FormatError, listing
from fundusgraph.core.formats import PREDICTIONS
from fundusgraph.study.plan import Study


def require_inputs(study: Study) -> None:
    faults = [
        f"{dataset.title} is not at {study.layout.source(dataset).absolute()}. {dataset.obtain} "
        "Unpack it there, or say where the datasets are with --config data_root=DIR."
        for dataset in study.datasets.values()
        if not dataset.synthetic and not study.layout.source(dataset).is_dir()
    ]
    files = {run.recipe.backbone.weights_file for run in study.runs.values()}
    faults += [
        f"The weights file {file.absolute()} does not exist. Correct the recipe's "
        "backbone.weights: a file, 'pretrained' or 'random'."
        for file in sorted(filter(None, files))
        if not file.is_file()
    ]
    if faults:
        raise DataError(f"The study '{study.name}' cannot start:{listing(faults)}")


def require_predictions(study: Study) -> None:
    missing = [
        f"{row.name}, split {number}: {folder}"
        for row in study.rows
        for number, runs in row.runs.items()
        for folder in map(study.layout.predictions, runs)
        if not PREDICTIONS.path(folder).exists()
    ]
    if missing:
        raise FormatError(
            "These predictions are missing, or were made with other settings. Run the study "
            "without from_predictions, or narrow it with the settings 'rows' and 'splits':"
            + listing(missing)
        )
