"""Photographed beside generated views: an eye of each grade, from each dataset."""

from pathlib import Path

from matplotlib.figure import Figure, SubFigure

from fundusgraph.core.errors import DataError
from fundusgraph.core.formats import MANIFEST
from fundusgraph.core.hashing import digest
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.preparation import prepare
from fundusgraph.reporting.style import bare, excuse
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import FigureSpec
from fundusgraph.study.specs import DatasetSpec, Preparation, Teacher

NO_PHOTOGRAPHS = "Not drawn: it shows photographs, which are not among these results"
_INCHES = 0.95
_LARGEST = 256


def draw_views(layout: Layout, spec: FigureSpec) -> Figure:
    if not spec.pictured:
        return _excused(f"Not run: {spec.not_pictured}")
    datasets = [it.dataset for it in spec.pictured]
    if not all(MANIFEST.path(layout.manifest(it)).exists() for it in datasets):
        return _excused(NO_PHOTOGRAPHS)
    # One size, so that the generated views do not merely look coarser.
    size = min([_LARGEST, *(it.generated.set.size for it in datasets if it.generated)])
    widths = [it.views + 0.3 for it in datasets]
    grades = max(len(it.grades) for it in datasets)
    figure = Figure(figsize=(_INCHES * sum(widths) + 0.3, _INCHES * grades + 1.3))
    blocks = figure.subfigures(1, len(datasets), width_ratios=widths, squeeze=False)[0]
    try:
        for block, shown in zip(blocks, spec.pictured, strict=True):
            _draw_block(block, shown.dataset, example_eyes(layout, shown), size)
    except DataError:
        return _excused("Not drawn: its photographs are no longer where they were")
    return figure


def example_eyes(layout: Layout, shown: Teacher) -> dict[int, list[Path]]:
    """For each grade, a training eye with every view. A hash picks it, and nobody's taste."""
    manifest = Manifest.load(layout.manifest(shown.dataset))
    subsets = shown.protocol.given({sample.subset for sample in manifest.samples}).train_on
    whole = [it for it in manifest.samples if it.subset in subsets and all(it.images)]
    return {
        eye.grade: [manifest.root / image for image in eye.images if image]
        for eye in sorted(whole, key=lambda it: digest(it.id))
    }


def _draw_block(
    block: SubFigure, dataset: DatasetSpec, eyes: dict[int, list[Path]], size: int
) -> None:
    block.suptitle(dataset.title, fontsize="medium")
    grid = bare(block.subplots(len(dataset.grades), dataset.views, squeeze=False))
    made = dataset.generated
    for view, axes in enumerate(grid[0], 2 if made and made.probe else 1):
        axes.set_title(f"{view}: generated" if made and view > 1 else f"View {view}", size="small")
    for grade, row in enumerate(grid):
        row[0].set_ylabel(dataset.grades[grade], size="small")
        if grade not in eyes:
            excuse(row[0], "No eye")
        for axes, path in zip(row, eyes.get(grade, ()), strict=False):
            axes.imshow(prepare(path, Preparation(size, dataset.fundus)).pixels)


def _excused(reason: str) -> Figure:
    figure = Figure(figsize=(7, 1.6))
    excuse(figure.subplots(), reason)
    figure.axes[0].set_frame_on(False)
    return figure
