"""Reading the input of `grade`: a photograph, a folder, a public dataset or a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fundusgraph.core.errors import ConfigError, DataError, suggest
from fundusgraph.core.formats import StrPath
from fundusgraph.data.dicom import read_tags
from fundusgraph.data.labels.grouping import distinct
from fundusgraph.data.readers import dataset_formats, recognise
from fundusgraph.grading.cases import Case, GradingInputs, printable
from fundusgraph.grading.folders import FileList, holds_no_picture, is_unread_picture, list_pictures
from fundusgraph.grading.names import group_by_name
from fundusgraph.grading.owners import PatientMatcher
from fundusgraph.grading.table import read_table
from fundusgraph.grading.trained import ModelBundle
from fundusgraph.grading.views import ViewOrder
from fundusgraph.study.dataset_specs import LabelTable
from fundusgraph.study.datasets import check_pattern
from fundusgraph.study.documents import check

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True)
class Reading:
    """Options for reading the input of `grade`.

    Args:
        images: The folder that a table's paths start from. The default is the table's folder.
        columns: The table's column for a role, such as {"grade": "level"}. "" ignores the role.
        sheet: The sheet of a workbook.
        pattern: A regular expression that takes patient, eye, visit or view from each path.
        subset: The one part of a dataset or table to grade, such as "test".
        separate: Whether to grade each photograph as a separate eye.
        grades: The table's name for each of the model's grades, in order.
        encoding: A text table's encoding. By default it is detected.

    Example:
        grade(None, "labels.csv", reading=Reading(images="photos", subset="test"))
    """

    images: StrPath | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    pattern: str | None = None
    subset: str | None = None
    separate: bool = False
    grades: Sequence[str] = ()
    encoding: str | None = None


def read_input(source: Path, model: ModelBundle, how: Reading) -> GradingInputs:
    """Find the eyes in `source`, and give each a unique id."""
    if not source.exists():
        raise DataError(f"{source} does not exist. Name a photograph, a folder or a table.")
    check_reading(how, model)
    order = ViewOrder(model.dataset_views, model.view_names)
    if source.is_file() and source.name.lower().endswith(_TABLES):
        images = Path(how.images) if how.images else None
        table = LabelTable(
            source, images, how.sheet, how.columns, how.pattern, encoding=how.encoding
        )
        grades = how.grades or model.grades
        inputs = read_table(table, grades, order, how.subset, how.separate, bool(how.grades))
    elif how.images or how.columns or how.sheet or how.grades or how.encoding:
        raise ConfigError(
            f"{source} is no table, so --images, --column, --sheet, --encoding and --grades do not "
            "apply. Leave them out, or name the table."
        )
    else:
        inputs = _read_files(source, model, how, order)
        inputs = replace(inputs, cases=_separated(inputs)) if how.separate else inputs
    return with_distinct_ids(inputs)


def check_reading(how: Reading, model: ModelBundle) -> None:
    """Raise a `ConfigError` if the options are malformed, or do not suit the model."""
    check({"columns": dict(how.columns)}, "dataset", "The options")
    if how.pattern:
        check_pattern(how.pattern, "The options")
    if how.grades and len(set(how.grades)) != len(model.grades):
        raise ConfigError(
            f"--grades names {len(set(how.grades))} grades, and the model has "
            f"{len(model.grades)} ({', '.join(model.grades)}). Give your name for each, in order."
        )


def with_distinct_ids(inputs: GradingInputs) -> GradingInputs:
    """Number the ids that repeat."""
    ids = distinct(printable(case.id) for case in inputs.cases)
    cases = [replace(case, id=name) for case, name in zip(inputs.cases, ids, strict=True)]
    return replace(inputs, cases=cases)


def _read_files(source: Path, model: ModelBundle, how: Reading, order: ViewOrder) -> GradingInputs:
    """Read a photograph or a folder: as a public dataset if it is one, else by names and tags."""
    files = list_pictures(source) if source.is_dir() else FileList([source.name], [], [])
    notes: list[str] = []
    if source.is_dir() and not how.pattern:
        inputs, why_not = _read_dataset(source, len(files.pictures), model, how.subset)
        if inputs:
            return inputs
        notes += why_not
    if how.subset:
        raise ConfigError(
            f"{source} is neither a table nor a dataset that we know, so it has no subsets. "
            "Leave out --subset."
        )
    root = source if source.is_dir() else source.parent
    tags = {image: read_tags(root / image) for image in files.pictures}
    cases, said = group_by_name(files.pictures, how.pattern, order, tags)
    tagged = {eye.patient for eye in cases if any(tags[file].patient for file in eye.photographs)}
    owners = PatientMatcher(cases, certain=tagged)
    unread, passed_over = _unread_files(root, files, owners)
    if passed_over:
        notes.append(
            f"Files that are not pictures, and are passed over: {len(passed_over):,}, such as "
            f"{passed_over[0]}."
        )
    notes += [] if how.separate else said
    return GradingInputs(root, [owners.mark(case) for case in (*cases, *unread)], notes)


def _unread_files(
    root: Path, files: FileList, owners: PatientMatcher
) -> tuple[list[Case], list[str]]:
    """Return an ungradable case for each file that may hold a photograph, and the others' names."""
    cases, passed_over = [], []
    for name in files.others:
        path = root / name
        if not holds_no_picture(path) and (is_unread_picture(path) or owners.named_in(name)):
            fault = (
                f"{name} is not a kind of file that is read, and may hold a photograph. Export "
                "that as JPEG, PNG, TIFF or DICOM, or move the file away."
            )
            cases.append(Case(name, (name,), fault=fault))
        else:
            passed_over.append(name)
    for name in files.locked:
        fault = f"The folder {name} cannot be opened. Check its permissions."
        cases.append(Case(name, (f"{name}/",), fault=fault))
    return cases, passed_over


def _read_dataset(
    folder: Path, files: int, model: ModelBundle, subset: str | None
) -> tuple[GradingInputs | None, list[str]]:
    """Read a folder as a public dataset, with its eyes and grades.

    If the folder is not a whole dataset, return None and any notes on why.
    """
    if len(found := recognise(folder)) > 1:
        raise DataError(f"{folder} holds several datasets ({', '.join(found)}). Name one's folder.")
    if not found:
        return None, []
    try:
        manifest = dataset_formats()[found[0]].read(folder)
    except DataError as error:
        return None, [f"It is read as a plain folder, and not as the dataset {found[0]}: {error}"]
    subsets = {eye.subset for eye in manifest.samples}
    if subset and subsets and subset not in subsets:
        raise ConfigError(f"{folder} has no subset '{subset}'. {suggest(subset, subsets)}")
    listed = [eye for eye in manifest.samples if subset in (None, eye.subset)]
    there = [eye for eye in listed if any(file and (folder / file).exists() for file in eye.images)]
    if not there:
        return None, []
    # A patient must not be cleared on one eye because the other's files are lost.
    patients = {(eye.subset, eye.patient) for eye in there}
    there = [eye for eye in listed if (eye.subset, eye.patient) in patients]
    notes = [f"It is read as the dataset {found[0]}, with its own eyes and grades."]
    if absent := len(listed) - len(there):
        notes.append(f"Of the eyes that it lists, {absent:,} have no photograph, and are left out.")
    if (others := files - sum((folder / image).exists() for image in manifest.images)) > 0:
        notes.append(f"{others:,} other pictures are left out. To grade them, name their folder.")
    fits = len(model.grades) == dataset_formats()[found[0]].grades
    if not fits:
        notes.append("Its grades are on another scale than the model's, so nothing is scored.")
    cases = [Case(s.id, s.images, s.patient, label=s.grade if fits else None) for s in there]
    return GradingInputs(manifest.root, cases, notes, absent=absent), []


def _separated(inputs: GradingInputs) -> list[Case]:
    """Make a separate case of each photograph."""
    return [
        replace(case, id=image, images=(image,), doubts=())
        for case in inputs.cases
        for image in case.photographs
    ]
