"""The notes under a table, which say what a reader must know to trust its scores."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath

import numpy as np

from fundusgraph.metrics.bootstrap import RESAMPLES
from fundusgraph.metrics.calibration import first_referable
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.metrics.intervals import LEVEL, PERMUTATIONS, permutation_test
from fundusgraph.reporting.results import SYNTHETIC_NOTICE, RowResult
from fundusgraph.reporting.tuning_notes import tuning_notes
from fundusgraph.study.dataset_specs import DatasetSpec, Generated
from fundusgraph.study.generation import TINY
from fundusgraph.study.plan import SIZE_COLUMNS, TableSpec
from fundusgraph.study.recipe import BackboneSpec
from fundusgraph.study.segmenters import TASKS
from fundusgraph.study.specs import RunSpec

UNKNOWN_PATIENTS = "Not every eye's patient is known, so a patient's eyes can lie on both sides."
_VALIDATION = (
    "These are validation scores, not test scores. The same eyes chose each run's epoch, "
    "temperature and thresholds, so the scores are optimistic."
)
_SIZES = {
    "parameters": "Params counts every weight, frozen or not.",
    "multiply_adds": (
        "Mult-adds are those of the convolutions, matrix products and attention that grade one eye "
        "from its pictures."
    ),
}

# Each row's label in the table, and its results.
Rows = Sequence[tuple[str, RowResult]]
# These metrics' notes come first, as they explain the threshold and the temperature.
_EXPLAINED_FIRST = ("referable_sensitivity", "referable_specificity", "calibration_error")
_DECISIONS = {"cut_points": "graded by cut points", "rounded": "graded by the expected grade"}


def section_notes(spec: TableSpec, rows: Rows) -> list[str]:
    """The notes for one section of a table, on its data, protocol, models and rows not run."""
    notes = [SYNTHETIC_NOTICE] if spec.dataset.synthetic else []
    notes += [_VALIDATION] if spec.scored_on == "validation" else []
    run = [(label, result) for label, result in rows if result.splits]
    trained = [(label, result) for label, result in run if result.first.run.has_model]
    if favoured := [label for label, result in run if result.scored_on_its_choice]:
        notes.append(
            f"The same eyes chose the settings or the view of {joined(favoured)}. That makes a "
            "row's scores more optimistic still, and favours it over rows that had no such choice."
        )
    if run:
        notes += [*_data_notes(spec, run), *_protocol_notes(run[0][1], trained)]
        notes += [*_metric_notes(spec), *_size_notes(spec, run)]
    networks = _group_labels(trained, _describe_network)
    sources = _group_labels(trained, _describe_segmenters)
    if len(networks) > 1:
        by_labels = "; ".join(f"{labels}: {network}" for network, labels in networks.items())
        notes.append(f"Backbones. {by_labels}.")
    else:
        notes += [f"Backbone: {network}." for network in networks]
    for source, labels in sources.items():
        notes.append(f"Segmenters{f' of {labels}' if len(sources) > 1 else ''} for {source}.")
    sourced = [(label, result.row.source.dataset) for label, result in run if result.row.source]
    pooled = [label for label, source in sourced if source.pool and _pool_includes(source, spec)]
    if pooled:
        notes.append(
            f"Trained and calibrated on a pool that holds this dataset: {'; '.join(pooled)}."
        )
    if external := [label for label, _ in sourced if label not in pooled]:
        notes.append(
            f"Trained and calibrated on another dataset: {'; '.join(external)}. Their segmenters, "
            "if they have any, may still have learnt from this one."
        )
    if choices := [
        f"{label}: {joined(split.run.trained.views[0] + 1 for split in result.splits.values())}"
        for label, result in run
        if result.picks_view
    ]:
        notes.append(f"The view chosen on validation data, by split. {'; '.join(choices)}.")
    notes += tuning_notes(run)
    for label, result in run:
        notes += [f"{label}: {note}" for note in _row_notes(result)]
    caveats = _group_labels(run, lambda result: result.row.caveat)
    notes += [f"{labels}: {caveat}" for caveat, labels in caveats.items()]
    reasons = _group_labels(rows, lambda result: "" if result.splits else result.row.not_run)
    notes += [f"Not run: {labels} ({reason})." for reason, labels in reasons.items()]
    if generated := spec.dataset.generated:
        notes += _generation_notes(generated)
        if generated.probe:
            notes += [_probe_note(label, result) for label, result in run]
    if spec.dataset.caveat:
        notes.append(spec.dataset.caveat)
    if spec.dataset.credit:
        notes.append(f"Data: {spec.dataset.credit}")
    return notes


def _pool_includes(source: DatasetSpec, spec: TableSpec) -> bool:
    """Whether the table's dataset is among the training data of the pool `source`."""
    left_out = source.pool and source.pool.left_out
    return spec.dataset.name in {origin.name for origin in source.origins} - {left_out}


def _describe_weights(backbone: BackboneSpec) -> str:
    file = backbone.weights_file
    return f"weights from {file.name}" if file else f"{backbone.weights} weights"


def describe_start(run: RunSpec) -> str:
    """The weights that a run's training began from, in words."""
    if run.start_from:
        return f"fine-tuned from {run.start_from.name}"
    return _describe_weights(run.recipe.backbone)


def joined(items: Iterable[object]) -> str:
    """The items, separated by commas."""
    return ", ".join(map(str, items))


def either(texts: Iterable[str]) -> str:
    """The distinct texts, as in "A or B". A sweep can choose another setting in each split."""
    return " or ".join(dict.fromkeys(texts))


def _data_notes(spec: TableSpec, rows: Rows) -> list[str]:
    """Notes on the scored set's size, the grades that it lacks, and each row's splits."""
    fullest = max((result for _, result in rows), key=lambda result: len(result.splits))
    tests = fullest.tests(fullest.splits)
    eyes = " or ".join(f"{size:,}" for size in sorted({len(test.ids) for test in tests}))
    part = spec.scored_on
    note = f"{part.capitalize()} set of {eyes} eyes; scores times 100; {_describe_splits(fullest)}."
    if lacking := sorted(
        {grade for test in tests for grade in np.flatnonzero(test.scores.confusion.sum(1) == 0)}
    ):
        note += (
            f" A {part} set lacks grade {joined(lacking)}; macro means cover the defined grades."
        )
    if weighted := [METRICS[name].heading for name in spec.metrics if name.endswith("_weighted")]:
        note += f" Weighted by each grade's count: {joined(weighted).removesuffix('.')}."
    if part == "validation" and any(METRICS[name].views for name in spec.metrics):
        note += " Only test eyes are scored by their number of views."
    others = [row for row in rows if row[1].splits.keys() != fullest.splits.keys()]
    fewer = _group_labels(others, _describe_splits)
    return [note, *(f"{labels}: {over}." for over, labels in fewer.items())]


def _metric_notes(spec: TableSpec) -> list[str]:
    """The notes that the table's metrics carry, each once."""
    referable = first_referable(len(spec.dataset.grades))
    notes = (METRICS[name].note for name in (*_EXPLAINED_FIRST, *METRICS) if name in spec.columns)
    return [note.format(referable=referable) for note in dict.fromkeys(notes) if note]


def _size_notes(spec: TableSpec, rows: Rows) -> list[str]:
    """Notes on what the parameters and multiply-adds count, and on the rows that lack them."""
    if not (shown := [name for name in SIZE_COLUMNS if name in spec.columns]):
        return []
    parts = [_SIZES[name] for name in shown]
    if any(result.row.findings for _, result in rows):
        parts.append("Segmenters are not counted.")
    if any(result.first.run.members for _, result in rows):
        parts.append("An ensemble counts each member in full.")
    if uneven := [label for label, result in rows if any(map(result.size_varies, shown))]:
        parts.append(f"The counts of {joined(uneven)} differ between the splits, and are averaged.")

    def lack(result: RowResult) -> str:
        if result.size(shown[0]) is not None:
            return ""
        if result.first.run.imported:
            return "a file of predictions has no network to count"
        return "the predictions were stored without these counts, which predicting again adds"

    reasons = _group_labels(rows, lack).items()
    return [" ".join(parts), *(f"Not measured: {labels} ({reason})." for reason, labels in reasons)]


def interval_note(rows: Sequence[RowResult]) -> str:
    """What the intervals of a table's rows mean, and why a score can lack one."""
    run = [result for result in rows if result.splits]
    note = f"In brackets are 95% intervals, from {RESAMPLES:,} resamples of the patients"
    if any(len(result.splits) > 1 for result in run):
        parts = "folds" if all(result.folds for result in run) else "splits"
        note += f" and the variation between {parts}"
    if any(len(result.splits) == 1 for result in run):
        note += ". With one split they ignore the variation between training runs"
    return (
        f"{note}. A score has none if too few patients or splits support one, or it never varies."
    )


def significance_note(proposed: str, rows: Sequence[RowResult]) -> str:
    """What the marks ▼ and ▲ mean, given the label of the proposed row."""
    note = (
        f"▼ marks a score that is lower than that of {proposed}, and ▲ one that is higher, by a "
        f"two-sided paired test (p ≤ {LEVEL} after Holm's correction within the column and "
        "dataset). An unmarked score is not shown to differ, or could not be tested. Bold marks "
        "the best score, whatever the tests say."
    )
    single = any(len(result.splits) == 1 for result in rows)
    return note + " With one split, a test ignores the variation between training runs." * single


def _describe_splits(result: RowResult) -> str:
    numbers, count = joined(result.splits), len(result.splits)
    if result.folds == count:
        return f"{OUT_OF_FOLD}: the {count} folds' predictions are pooled, and test each eye once"
    if result.folds:
        eyes, folds = len(result.out_of_fold(result.splits).ids), "fold" + "s" * (count > 1)
        return f"{OUT_OF_FOLD}, on only the {eyes:,} eyes of {folds} {numbers} of {result.folds}"
    return f"mean ± sd over {count} splits ({numbers})" if count > 1 else f"split {numbers} only"


def _protocol_notes(result: RowResult, trained: Rows) -> list[str]:
    """Notes on whatever is unusual in how the data was split."""
    split = result.first.run.split
    notes = []
    if split.protocol.by != "patient":
        notes.append("Split by photograph, so a patient's two eyes can lie on both sides.")
    elif result.first.predictions.record.get("patients_known") is False:
        notes.append(UNKNOWN_PATIENTS)
    if named := split.protocol.train_only:
        notes.append(
            f"Patients whom the lesion segmenter of '{named.name}' was trained on are in no "
            "validation or test set. Its disc and fovea networks may have seen the marked "
            "landmarks of tested eyes, which say nothing of a grade."
        )
    if not all(result.first.predictions.validation.ids for _, result in trained):
        notes.append("No validation data: each run keeps its last epoch.")
        if choosing := [label for label, result in trained if result.row.view_choosers]:
            notes[-1] += f" Further runs hold some out to choose the view of {joined(choosing)}."
    if options := split.dataset.options.items():
        settings = (f"{key}: {getattr(value, 'name', value)}" for key, value in options)
        notes.append(f"The dataset's options are {joined(settings)}.")
    return notes


def _row_notes(result: RowResult) -> list[str]:
    """Notes on a row of imported predictions."""
    notes, runs = [], result.splits.values()
    if result.first.run.imported:
        files = joined(dict.fromkeys(run.predictions.record["imported"] for run in runs))
        notes.append(f"read from {files}. Nothing checks what its model was trained on.")
        if any(run.predictions.record["grades_only"] for run in runs):
            notes.append("it gives no probabilities, so any AUC is that of one threshold.")
    return notes


def _describe_network(result: RowResult) -> str:
    by_part = zip(*(_network_parts(split.run) for split in result.splits.values()), strict=True)
    return joined(
        either(filter(None, texts)) + " in some splits" * (not all(texts))
        for texts in by_part
        if any(texts)
    )


def _network_parts(run: RunSpec) -> list[str]:
    """The phrases that describe a run's network and training. One that does not apply is empty."""
    recipe = run.recipe
    dropped = recipe.view_dropout and len(run.trained.views) > 1
    return [
        recipe.backbone.name,
        describe_start(run),
        f"{recipe.preparation.size} px",
        f"{recipe.epochs} epochs",
        "enhanced pictures" if recipe.preparation.enhance else "",
        "normalised colours" if recipe.preparation.normalise else "",
        "its transformer frozen" if _is_frozen(run) else "",
        f"{recipe.loss} loss" if recipe.loss != "focal" else "",
        _DECISIONS.get(recipe.decision, ""),
        f"frozen up to stage {recipe.frozen_stages}" if recipe.frozen_stages else "",
        "trained with views dropped" if dropped else "",
    ]


def _is_frozen(run: RunSpec) -> bool:
    return run.recipe.backbone.name == "patch_pyramid" or run.model.target.endswith(":PatchGrader")


def _describe_segmenters(result: RowResult) -> str:
    if not (findings := result.first.predictions.record.get("findings")):
        return ""
    return "; ".join(f"{task}: {findings['sources'].get(task, 'none')}" for task in TASKS)


def _group_labels(rows: Rows, describe: Callable[[RowResult], str]) -> dict[str, str]:
    """Map each description that is not empty to the labels of the rows that it fits."""
    groups: dict[str, list[str]] = {}
    for label, result in rows:
        if description := describe(result):
            groups.setdefault(description, []).append(label)
    return {description: joined(labels) for description, labels in groups.items()}


def _generation_notes(generated: Generated) -> list[str]:
    """Notes on how a dataset's views were generated, and whether they can leak the grade."""
    spec = generated.set
    base = PurePath(spec.base).name if spec.base_folder else spec.base
    base = "a tiny stand-in for Stable Diffusion" if spec.base == TINY else base
    how = f"LoRA of rank {spec.tuning.lora_rank}" if spec.tuning.lora_rank else "the whole U-Net"
    notes = [
        f"Views generated at {spec.size} px by {base}, tuned on {spec.teacher.dataset.title} "
        f"({how}, {spec.tuning.steps:,} steps)."
    ]
    if generated.probe:
        notes.append(
            "The grades were shuffled among the eyes before generation, and the model seeks the "
            "shuffled grade from the generated views alone. Only a leak lets it beat chance."
        )
    elif generated.by_grade:
        notes.append(
            "The true grade picks the generator, for test eyes too, so the generated views may "
            "carry the answer. These figures do not measure grading."
        )
    return notes


def _probe_note(label: str, result: RowResult) -> str:
    """The result of the permutation test for a leak, on a dataset with shuffled grades."""
    tests = [run.predictions.test for run in result.splits.values()]
    # Drawn test sets overlap in ways that their pseudonyms hide, so one has to do.
    shared = all(np.array_equal(test.labels, tests[0].labels) for test in tests)
    if not (found := permutation_test(tests if shared else tests[:1])):
        return f"{label}: a test set of one grade cannot show a leak."
    verdict = "the views leak the grade" if found.p <= LEVEL else "no leak is found"
    return (
        f"{label}: {verdict}. Its AUC{'' if shared else ' in the first split'} is "
        f"{100 * found.auc:.2f}, where chance gives 50 (p = {found.p:.3f}, from "
        f"{PERMUTATIONS} permutations)."
    )
