"""Quick checks that a study's inputs exist, made before any job starts."""

from pathlib import Path

from fundusgraph.core.errors import DataError, FormatError, listing
from fundusgraph.core.formats import ANALYSIS, MODEL, PREDICTIONS, SEGMENTER_SCORES
from fundusgraph.core.search import entries, find_all
from fundusgraph.study.dataset_specs import DatasetSpec
from fundusgraph.study.plan import Study
from fundusgraph.study.sources import lacking


def absence_notice(study: Study) -> str:
    """Say which datasets and files the study lacks, and how to get each."""
    lines = [f"{absence.name}: {absence.cure}" for absence in study.absences.values()]
    return (
        f"The study '{study.name}' lacks these, and the rows that need them are not run:"
        f"{listing(lines, len(lines))}\nIf the datasets lie elsewhere, say where with "
        "--config data_root=DIR."
    )


def require_inputs(study: Study) -> None:
    """Raise a `DataError` that lists every input that is missing and cannot be downloaded."""
    if study.absences and not (study.runs or study.datasets):
        raise DataError(f"Nothing can be run. {absence_notice(study)}")
    faults = [
        fault
        for dataset in study.photographed.values()
        for fault in absent_data(dataset, study.layout.source(dataset), study.download)
    ]
    faults += [
        f"The predictions {run.imported.absolute()} do not exist. Correct the model's "
        "'predictions', or give it fewer 'splits'."
        for run in study.runs.values()
        if run.imported and not run.imported.is_file()
    ]
    faults += [
        f"{folder.absolute()} is not a model folder. Correct the model's 'start_from'."
        for folder in sorted({run.start_from for run in study.runs.values() if run.start_from})
        if not MODEL.path(folder).is_file()
    ]
    recipes = [run.recipe for run in study.all_runs.values() if not run.start_from]
    recipes += [spec.recipe for spec in study.segmenters.values()]
    files = {recipe.backbone.weights_file for recipe in recipes}
    faults += [
        f"The weights file {file.absolute()} does not exist. Correct the recipe's "
        "backbone.weights: a file, 'pretrained' or 'random'."
        for file in sorted(filter(None, files))
        if not file.is_file()
    ]
    faults += [
        f"{network.weights.absolute()} does not exist. Correct 'weights' of the {network.task} "
        f"segmenter in '{segmenters.name}'."
        for segmenters in study.segmenter_sets.values()
        for network in segmenters.networks
        if network.weights and not network.weights.exists()
    ]
    faults += [
        f"{spec.dataset.title}: {spec.dataset.masks.absolute()} is not a folder. Correct 'masks'."
        for spec in study.findings.values()
        if spec.dataset.masks and not spec.dataset.masks.is_dir()
    ]
    faults += [
        f"The base model {spec.base_folder.absolute()} is not a folder. Correct "
        f"{spec.key('base')}: a diffusers folder, or a name on the hub such as owner/model."
        for spec in study.bases.values()
        if spec.base_folder and not spec.base_folder.is_dir()
    ]
    if faults:
        raise DataError(f"The study '{study.name}' cannot start:{listing(faults)}")


def absent_data(dataset: DatasetSpec, folder: Path, download: bool) -> list[str]:
    """List the parts of a dataset that the user must bring, because no rule can fetch them."""
    faults = [
        f"{dataset.title}: {file.absolute()} does not exist. Correct its path in the study file."
        for file in dataset.label_files
        if not file.is_file()
    ]
    elsewhere = "If it lies elsewhere, say where with --config data_root=DIR."
    if dataset.table and dataset.table.images and not folder.is_dir():
        faults.append(f"{dataset.title}: {folder.absolute()} is not a folder. Correct 'images'.")
    elif not (dataset.synthetic or dataset.table or dataset.sources or folder.is_dir()):
        faults.append(
            f"{dataset.title} is not at {folder.absolute()}. {dataset.obtain} {elsewhere}"
        )
    if dataset.sources and folder.is_symlink() and not folder.exists():
        return [f"{dataset.title}: {folder} is a link to nowhere. Mount its disk, or remove it."]
    for source in lacking(dataset.sources, folder):
        if source.optional or source.placed(folder):
            continue
        if (
            source.scriptable
            and not folder.exists()
            and (found := find_all(folder.parent, source.provides))
        ):
            faults.append(
                f"{dataset.title} is not at {folder}, but {found[0]} seems to be part of it. "
                "Move it there, or name its folder with the dataset's 'folder'. To download it "
                f"all the same, make the empty folder {folder}."
            )
        elif not (download and source.scriptable):
            state = f"lacks {source.provides}" if entries(folder) else f"is not at {folder}"
            faults.append(f"{dataset.title} {state}. {source.by_hand(folder)} {elsewhere}")
    return faults


def require_predictions(study: Study) -> None:
    """Raise a `FormatError` that lists the stored predictions that `from_predictions` lacks."""
    missing = [
        f"{row.name}, split {number}: {folder}"
        for row in study.rows
        for number, runs in row.runs.items()
        for folder in map(study.layout.predictions, (*runs, *row.view_choosers.get(number, ())))
        if not PREDICTIONS.path(folder).exists()
    ]
    records = [ANALYSIS.path(study.layout.analysis(spec)) for spec in study.analyses.values()]
    scored = map(study.layout.segmenter_scores, study.scored_sets.values())
    records += map(SEGMENTER_SCORES.path, scored)
    missing += [str(record.parent) for record in records if not record.exists()]
    if missing:
        raise FormatError(
            "These predictions are missing, or were made with other settings. Run the study "
            "without from_predictions, or give the settings that made them, such as 'protocol', "
            "'tables', 'rows' and 'splits':" + listing(missing)
        )
