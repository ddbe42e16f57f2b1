"""The notes under a table: what a reader must know to trust its figures."""

from collections.abc import Callable, Iterable, Sequence

from fundusgraph.metrics.calibration import SENSITIVITY, first_referable
from fundusgraph.metrics.folds import OUT_OF_FOLD
from fundusgraph.reporting.generation import generation_notes, probe_note
from fundusgraph.reporting.headings import HEADINGS
from fundusgraph.reporting.results import SYNTHETIC_NOTICE, RowResult
from fundusgraph.study.plan import TableSpec
from fundusgraph.study.segmenters import TASKS
from fundusgraph.study.specs import BackboneSpec, DatasetSpec, RunSpec

UNKNOWN_PATIENTS = "Not every eye's patient is known, so a patient's eyes can lie on both sides."

# Each row's label in the table, and its results.
Rows = Sequence[tuple[str, RowResult]]
_DECISIONS = {"cut_points": "graded by cut points", "rounded": "graded by the expected grade"}


def section_notes(spec: TableSpec, rows: Rows) -> list[str]:
    notes = [SYNTHETIC_NOTICE] if spec.dataset.synthetic else []
    run = [(label, result) for label, result in rows if result.splits]
    trained = [(label, result) for label, result in run if result.first.run.has_model]
    if run:
        notes += [*_data_notes(spec, run), *_protocol_notes(run[0][1], trained)]
        notes += _screening_notes(spec)
    networks, sources = _users(trained, _network), _users(trained, _segmenters)
    if len(networks) > 1:
        notes.append(f"Backbones. {'; '.join(f'{who}: {it}' for it, who in networks.items())}.")
    else:
        notes += [f"Backbone: {it}." for it in networks]
    notes += [f"Segmenters{_of(it, sources)} for {it}." for it in sources]
    sourced = [(label, it.row.source.dataset) for label, it in run if it.row.source]
    pooled = [label for label, source in sourced if source.pool and _has_learnt(source, spec)]
    if pooled:
        notes.append(
            f"Trained and calibrated on a pool that holds this dataset: {'; '.join(pooled)}."
        )
    if external := [label for label, _ in sourced if label not in pooled]:
        notes.append(
            f"Trained and calibrated on another dataset: {'; '.join(external)}. Their segmenters, "
            "if they have any, may still have learnt from this one."
        )
    views = [(label, it.splits.values()) for label, it in run if it.picks_view]
    if said := [
        f"{label}: {joined(it.run.trained.views[0] + 1 for it in runs)}" for label, runs in views
    ]:
        notes.append(f"The view chosen on validation data, by split. {'; '.join(said)}.")
    for label, result in run:
        notes += [f"{label}: {note}" for note in _row_notes(result)]
    caveats = _users(run, lambda result: result.row.caveat)
    notes += [f"{labels}: {caveat}" for caveat, labels in caveats.items()]
    reasons = _users(rows, lambda result: "" if result.splits else result.row.not_run)
    notes += [f"Not run: {labels} ({reason})." for reason, labels in reasons.items()]
    if generated := spec.dataset.generated:
        notes += generation_notes(generated)
        if generated.probe:
            notes += [probe_note(label, result) for label, result in run]
    if spec.dataset.caveat:
        notes.append(spec.dataset.caveat)
    if spec.dataset.credit:
        notes.append(f"Data: {spec.dataset.credit}")
    return notes


def _has_learnt(source: DatasetSpec, spec: TableSpec) -> bool:
    left_out = source.pool and source.pool.left_out
    return spec.dataset.name in {it.name for it in source.origins} - {left_out}


def describe_weights(backbone: BackboneSpec) -> str:
    file = backbone.weights_file
    return f"weights from {file.name}" if file else f"{backbone.weights} weights"


def describe_start(run: RunSpec) -> str:
    """What its training began from."""
    if run.start_from:
        return f"fine-tuned from {run.start_from.name}"
    return describe_weights(run.recipe.backbone)


def joined(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _data_notes(spec: TableSpec, rows: Rows) -> list[str]:
    fullest = max((result for _, result in rows), key=lambda result: len(result.splits))
    tests = fullest.tests(fullest.splits)
    eyes = " or ".join(f"{size:,}" for size in sorted({len(test.ids) for test in tests}))
    note = f"Test set of {eyes} eyes; figures times 100; {_over(fullest)}."
    if lacking := sorted(
        {g for t in tests for g, n in enumerate(t.scores.confusion.sum(1)) if not n}
    ):
        note += f" A test set lacks grade {joined(lacking)}; macro means cover the defined grades."
    if any(metric.endswith("_weighted") for metric in spec.columns):
        weighted = joined(HEADINGS[m] for m in spec.columns if m.endswith("_weighted"))
        note += f" Weighted by each grade's count: {weighted.removesuffix('.')}."
    fewer = _users(rows, lambda it: "" if it.splits.keys() == fullest.splits.keys() else _over(it))
    return [note, *(f"{labels}: {over}." for over, labels in fewer.items())]


def _screening_notes(spec: TableSpec) -> list[str]:
    meanings = {
        "referable_s": (
            f"Referable is grade {first_referable(len(spec.dataset.grades))} or worse, at a "
            f"threshold that validation data fixes for a sensitivity of {SENSITIVITY:.0%}."
        ),
        "calibration": (
            "ECE is the expected calibration error, at a temperature from validation data. "
            "Lower is better. Chance alone gives it some points, so it is not tested."
        ),
        "referable_auc": "The referable AUC ranks eyes by their probability of being referable.",
        "log_loss": "The log loss is that of calibrated probabilities. Lower is better.",
        "brier": "The Brier score sums the squared errors over the grades. Lower is better.",
        "_review": "With review, the least confident eyes are set aside, and the rest are scored.",
        "_views": "With fewer views, each eye keeps a random choice of its own.",
    }
    return [note for part, note in meanings.items() if any(part in it for it in spec.columns)]


def _over(result: RowResult) -> str:
    numbers, count = joined(result.splits), len(result.splits)
    if result.folds == count:
        return f"{OUT_OF_FOLD}: the {count} folds' predictions are pooled, and test each eye once"
    if result.folds:
        eyes, folds = len(result.out_of_fold(result.splits).ids), "fold" + "s" * (count > 1)
        return f"{OUT_OF_FOLD}, on only the {eyes:,} eyes of {folds} {numbers} of {result.folds}"
    return f"mean ± sd over {count} splits ({numbers})" if count > 1 else f"split {numbers} only"


def _protocol_notes(result: RowResult, trained: Rows) -> list[str]:
    """What a reader would not assume."""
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
    if not all(it.first.predictions.validation.ids for _, it in trained):
        notes.append("No validation data: each run keeps its last epoch.")
        if choosing := [label for label, it in trained if it.row.view_choosers]:
            notes[-1] += f" Further runs hold some out to choose the view of {joined(choosing)}."
    if options := split.dataset.options.items():
        said = (f"{key}: {getattr(value, 'name', value)}" for key, value in options)
        notes.append(f"The dataset's options are {joined(said)}.")
    return notes


def _row_notes(result: RowResult) -> list[str]:
    notes, runs = [], result.splits.values()
    if result.first.run.imported:
        files = joined(dict.fromkeys(it.predictions.record["imported"] for it in runs))
        notes.append(f"read from {files}. Nothing checks what its model was trained on.")
        if any(it.predictions.record["grades_only"] for it in runs):
            notes.append("it gives no probabilities, so any AUC is that of one threshold.")
    return notes


def _network(result: RowResult) -> str:
    recipe = (run := result.first.run).recipe
    dropped = recipe.view_dropout and len(run.trained.views) > 1
    parts = [
        f"{recipe.backbone.name}, {describe_start(run)}",
        f"{recipe.preparation.size} px, {recipe.epochs} epochs",
        "enhanced pictures" if recipe.preparation.enhance else "",
        "normalised colours" if recipe.preparation.normalise else "",
        "its transformer frozen" if _is_frozen(run) else "",
        f"{recipe.loss} loss" if recipe.loss != "focal" else "",
        _DECISIONS.get(recipe.decision, ""),
        f"frozen up to stage {recipe.frozen_stages}" if recipe.frozen_stages else "",
        "trained with views dropped" if dropped else "",
    ]
    return ", ".join(filter(None, parts))


def _is_frozen(run: RunSpec) -> bool:
    return run.recipe.backbone.name == "patch_pyramid" or run.model.target.endswith(":PatchGrader")


def _segmenters(result: RowResult) -> str:
    if not (findings := result.first.predictions.record.get("findings")):
        return ""
    return "; ".join(f"{task}: {findings['sources'].get(task, 'none')}" for task in TASKS)


def _users(rows: Rows, describe: Callable[[RowResult], str]) -> dict[str, str]:
    """Each description that is not empty, with the labels of the rows that it fits."""
    users: dict[str, list[str]] = {}
    for label, result in rows:
        if description := describe(result):
            users.setdefault(description, []).append(label)
    return {description: joined(labels) for description, labels in users.items()}


def _of(description: str, users: dict[str, str]) -> str:
    return f" of {users[description]}" if len(users) > 1 else ""
