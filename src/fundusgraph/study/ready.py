"""The models that come with the package: where they lie, and what a study makes them of."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fundusgraph.core.hashing import short_digest
from fundusgraph.study.documents import read_yaml, workflow_root
from fundusgraph.study.recipe import Recipe
from fundusgraph.study.specs import RunSpec, SegmenterMethod, SegmenterSet, SegmenterSpec

# What a study writes in place of a folder.
READY = "ready"
PACKAGED = Path(__file__).parents[1] / "weights"
# Raise it when the same models and data would be shipped as other files.
SHIPMENT_VERSION = 1


def ready_grader(root: Path = PACKAGED) -> Path:
    """Return the folder of the grader that comes with the package."""
    return root / READY


def ready_segmenter(task: str, root: Path = PACKAGED) -> Path:
    """Return the folder of the packaged segmenter for lesions, the disc or the fovea."""
    return root / "segmenters" / task


def ready_segmenters() -> SegmenterSet:
    """Return the packaged segmenters, with the thresholds of config/segmenters.yaml."""
    entry = read_yaml(workflow_root() / "config/segmenters.yaml")[READY]
    networks = (
        SegmenterSpec(task, SegmenterMethod(), Recipe(), (), weights=ready_segmenter(task))
        for task, value in entry.items()
        if isinstance(value, dict)
    )
    options = {key: value for key, value in entry.items() if not isinstance(value, dict)}
    return SegmenterSet(READY, tuple(networks), **options)


def ready_quality(root: Path = PACKAGED) -> Path:
    """Return the folder of the packaged check of picture quality."""
    return root / "quality"


def unless_own(own: Path, packaged: Path) -> Path:
    """Return the user's model if it is itself called `ready`, and otherwise the packaged one."""
    return own if own.is_file() or (own / "weights.safetensors").is_file() else packaged


@dataclass(frozen=True)
class Shipment:
    """The models that a study builds for the package.

    `tests` are the grader's runs on each dataset that it has learnt from, for its card.

    `terms` are the card's words on the `licence` and the `limits`.
    """

    grader: RunSpec
    tests: tuple[RunSpec, ...]
    segmenters: SegmenterSet
    terms: Mapping[str, str]

    @cached_property
    def id(self) -> str:
        settings = [self.grader.id, self.segmenters.id, self.terms, SHIPMENT_VERSION]
        return f"{READY}-{short_digest(settings)}"
