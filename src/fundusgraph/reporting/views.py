"""A figure of real and generated views, with an eye of each grade from each dataset."""

from pathlib import Path

from matplotlib.figure import Figure, SubFigure

from fundusgraph.core.errors import DataError
from fundusgraph.core.formats import MANIFEST
from fundusgraph.core.hashing import digest
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.preparation import prepare
from fundusgraph.reporting.style import hide_axes, show_reason
from fundusgraph.study.dataset_specs import DatasetSpec, DatasetUse
from fundusgraph.study.layout import Layout
from fundusgraph.study.plan import FigureSpec
from fundusgraph.study.recipe import Preparation

NO_PHOTOGRAPHS = "Not drawn: it shows photographs, which are not among these results"
_INCHES = 0.95
_LARGEST = 256


def draw_views(layout: Layout, spec: FigureSpec) -> Figure:
    """Draw a block of photographs for each dataset, or say why there are none."""
    if not spec.pictured:
        return _empty_figure(f"Not run: {spec.not_pictured}")
    datasets = [use.dataset for use in spec.pictured]
    if not all(MANIFEST.path(layout.manifest(dataset)).exists() for dataset in datasets):
        return _empty_figure(NO_PHOTOGRAPHS)
    # One size, so that the generated views do not merely look coarser.
    size = min([_LARGEST, *(data.generated.set.size for data in datasets if data.generated)])
    widths = [dataset.views + 0.3 for dataset in datasets]
    grades = max(len(dataset.grades) for dataset in datasets)
    figure = Figure(figsize=(_INCHES * sum(widths) + 0.3, _INCHES * grades + 1.3))
    blocks = figure.subfigures(1, len(datasets), width_ratios=widths, squeeze=False)[0]
    try:
        for block, use in zip(blocks, spec.pictured, strict=True):
            _draw_block(block, use.dataset, example_eyes(layout, use), size)
    except DataError:
        return _empty_figure("Not drawn: its photographs are no longer where they were")
    return figure


def example_eyes(layout: Layout, shown: DatasetUse) -> dict[int, list[Path]]:
    """The image paths of one training eye of each grade, which has all its views.

    A hash picks the eye, so that the examples are not chosen for their looks.
    """
    manifest = Manifest.load(layout.manifest(shown.dataset))
    subsets = shown.protocol.given({sample.subset for sample in manifest.samples}).train_on
    complete = [eye for eye in manifest.samples if eye.subset in subsets and all(eye.images)]
    return {
        eye.grade: [manifest.root / image for image in eye.images if image]
        for eye in sorted(complete, key=lambda sample: digest(sample.id))
    }


def _draw_block(
    block: SubFigure, dataset: DatasetSpec, eyes: dict[int, list[Path]], size: int
) -> None:
    block.suptitle(dataset.title, fontsize="medium")
    grid = hide_axes(block.subplots(len(dataset.grades), dataset.views, squeeze=False))
    generated = dataset.generated
    for view, axes in enumerate(grid[0], 2 if generated and generated.probe else 1):
        title = f"{view}: generated" if generated and view > 1 else f"View {view}"
        axes.set_title(title, size="small")
    for grade, row in enumerate(grid):
        row[0].set_ylabel(dataset.grades[grade], size="small")
        if grade not in eyes:
            show_reason(row[0], "No eye")
        for axes, path in zip(row, eyes.get(grade, ()), strict=False):
            axes.imshow(prepare(path, Preparation(size, dataset.fundus)).pixels)


def _empty_figure(reason: str) -> Figure:
    figure = Figure(figsize=(7, 1.6))
    show_reason(figure.subplots(), reason)
    figure.axes[0].set_frame_on(False)
    return figure
