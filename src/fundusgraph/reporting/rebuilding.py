"""Rebuilding a study's tables, figures and report from its archive, and comparing them with it."""

import math
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from fundusgraph.core.csvfile import read_csv
from fundusgraph.core.errors import FormatError, listing
from fundusgraph.core.files import atomic_file
from fundusgraph.core.progress import say
from fundusgraph.metrics.archived import copy_folder, load_archived
from fundusgraph.metrics.ensembles import average_predictions
from fundusgraph.reporting.figures import write_figure
from fundusgraph.reporting.report import write_report_and_listings
from fundusgraph.reporting.tables import write_table
from fundusgraph.study.archive import Archive, first_runs
from fundusgraph.study.plan import WITHOUT_PHOTOGRAPHS, FigureSpec, Row, Study, TableSpec
from fundusgraph.study.specs import RunSpec

UNFINISHED = "no run of it is archived yet"
# Processors differ in how they round exp, log and sums of float32.
_RELATIVE, _ABSOLUTE = 1e-4, 1e-7


@dataclass
class ArchiveDiff:
    """The rebuilt files, by how they compare with the archive's. Paths are relative to the study.

    `rounded` are CSV files that differ only in the last digits of their numbers.
    """

    identical: list[str] = field(default_factory=list)
    rounded: list[str] = field(default_factory=list)
    different: list[str] = field(default_factory=list)


def rebuild(study: Study) -> None:
    """Empty the study's results folder, and make all its outputs from the archive."""
    archive, layout = Archive.of(study), study.layout
    if not archive.datasets():
        raise FormatError(f"{archive.root} is not an archive. Make one with `fundusgraph keep`.")
    ids = {*study.runs, *study.analyses, *study.scored_sets}
    if unused := [str(path) for path in archive.folders() if path.name not in ids]:
        say(f"The study no longer uses these, which can be deleted:{listing(unused)}")
    whole, study = study, _archived_part(study, archive)
    lacking = [run.id for run in whole.runs.values() if not (run.members or archive.has_run(run))]
    lacking += [name for name, spec in whole.scored_sets.items() if not archive.has_scores(spec)]
    lacking += [
        f"the figure {name}"
        for name, figure in whole.figures.items()
        if figure.kind in WITHOUT_PHOTOGRAPHS and name not in study.figures
    ]
    if lacking:
        say(f"{archive.root} is unfinished, so these are left out:{listing(lacking)}")
    shutil.rmtree(layout.root, ignore_errors=True)
    _unpack(study, archive)
    for table in study.tables.values():
        write_table(layout, table)
    for figure in study.figures.values():
        write_figure(layout, figure)
    write_report_and_listings(study)


def compare(study: Study) -> ArchiveDiff:
    """Compare what `rebuild` made with the archive's copies. A file that either lacks differs."""
    roots, found = (study.layout.root, Archive.of(study).root), ArchiveDiff()
    for name in sorted({name for root in roots for name in _outputs(study, root)}):
        ours, theirs = (root / name for root in roots)
        if not (ours.is_file() and theirs.is_file()):
            found.different.append(name)
        elif ours.read_bytes() == theirs.read_bytes():
            found.identical.append(name)
        elif ours.suffix == ".csv" and _equal_but_for_rounding(ours, theirs):
            found.rounded.append(name)
        else:
            found.different.append(name)
    return found


def update(study: Study) -> list[str]:
    """Replace the archive's outputs with those of `rebuild`, and return the files that changed.

    A table or figure that the study does not make may be the user's own, so it is only named.
    """
    found, archive = compare(study), Archive.of(study)
    changed = []
    for name in found.rounded + found.different:
        if (source := study.layout.root / name).is_file():
            with atomic_file(archive.root / name) as partial:
                shutil.copyfile(source, partial)
            changed.append(name)
        else:
            say(f"The study does not make {archive.root / name}. Delete it, or move it elsewhere.")
    return changed


def _archived_part(study: Study, archive: Archive) -> Study:
    """The study with only the splits that are archived, and the figures that these suffice for."""

    def has(run: RunSpec) -> bool:
        if run.members:
            return all(map(has, run.members))
        segmenters = run.findings and run.findings.segmenters
        unscored = segmenters and segmenters.training_sets and not archive.has_scores(segmenters)
        return archive.has_run(run) and not unscored

    def row(whole: Row) -> Row:
        runs = {split: specs for split, specs in whole.runs.items() if all(map(has, specs))}
        reason = UNFINISHED if whole.runs else whole.not_run
        return replace(whole, runs=runs, not_run=reason, source=whole.source and row(whole.source))

    def table(whole: TableSpec) -> TableSpec:
        rows, beside = tuple(map(row, whole.rows)), tuple(map(table, whole.beside))
        return replace(whole, rows=rows, beside=beside)

    def can_draw(figure: FigureSpec) -> bool:
        mapped = first_runs([figure] if figure.kind == "tsne" else [])
        return (
            figure.kind in WITHOUT_PHOTOGRAPHS
            and all(row(shown).runs == shown.runs for shown in figure.all_rows)
            and all(map(archive.has_analysis, figure.analyses))
            and all(archive.has_run(run, with_tsne=True) for run in mapped.values())
        )

    shipment = study.shipment
    return replace(
        study,
        tables={name: table(spec) for name, spec in study.tables.items()},
        figures={name: spec for name, spec in study.figures.items() if can_draw(spec)},
        shipment=shipment if shipment and archive.has_scores(shipment.segmenters) else None,
    )


def _unpack(study: Study, archive: Archive) -> None:
    """Copy the archive to the results folder as ordinary predictions, still in keyed order."""
    layout = study.layout
    for run in study.runs.values():
        if run.members:
            average_predictions(layout, run)
            continue
        stored = load_archived(archive.run(run))
        # Tables and ensembles refuse runs whose checksums differ, so the two orders never pair.
        marked = f"{stored.record['dataset_checksum']}, in keyed order"
        record = {**stored.record, "dataset_checksum": marked}
        replace(stored, record=record).save(layout.predictions(run))
    for analysis in study.analyses.values():
        copy_folder(archive.analysis(analysis), layout.analysis(analysis))
    for segmenters in study.scored_sets.values():
        copy_folder(archive.segmenter_scores(segmenters), layout.segmenter_scores(segmenters))
    for dataset in study.datasets.values():
        if archive.check_summary(dataset).exists():
            copy_folder(archive.check_summary(dataset), layout.check_summary(dataset))


def _outputs(study: Study, root: Path) -> list[str]:
    """The tables, figures, listings and report that exist under `root`, as relative paths."""
    layout = replace(study.layout, root=root)
    paths = [layout.report, layout.metrics, layout.statistics, layout.ledger, layout.runs]
    for patterns in (layout.table("*"), layout.figure("*"), layout.sweep("*")):
        for pattern in patterns.values():
            paths += pattern.parent.glob(pattern.name)
    return [path.relative_to(root).as_posix() for path in paths if path.is_file()]


def _equal_but_for_rounding(ours: Path, theirs: Path) -> bool:
    """Whether two CSV files are equal, but for the last digits of their numbers."""

    def close(one: str, other: str) -> bool:
        try:
            return math.isclose(float(one), float(other), rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)
        except ValueError:
            return False

    try:
        return all(
            list(a) == list(b) and all(a[key] == b[key] or close(a[key], b[key]) for key in a)
            for a, b in zip(read_csv(ours), read_csv(theirs), strict=True)
        )
    except (FormatError, ValueError):
        return False
