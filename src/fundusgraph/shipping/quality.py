"""Training the quality check, on DeepDRiD's quality labels and on synthetic faults."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import QUALITY
from fundusgraph.core.hashing import digest, file_digest, short_digest
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.datasets.deepdrid import QualityRating, read_quality
from fundusgraph.data.manifest import Manifest
from fundusgraph.data.preparation import prepare
from fundusgraph.data.quality.faults import BLURRED, FAULTS, spoil
from fundusgraph.data.quality.measures import SIZES, measure
from fundusgraph.grading.quality import LEAST_SCORE, Array, QualityCheck
from fundusgraph.study.dataset_specs import DatasetUse
from fundusgraph.study.layout import Layout
from fundusgraph.study.recipe import Preparation

# Raise it when the same photographs would give another check.
QUALITY_VERSION = 1

# Classes are good, each of the faults, and poor for a reason that nobody has recorded.
_GOOD, _POOR = 0, -1
# In pixels at the working size: blur under the first is harmless, and over the second a fault.
_HARMLESS_SIGMA, _FAULTY_SIGMA = 0.8, 1.5
_WIDEST_SIGMA = 24
_HIDDEN = 48
# A real judgement counts for this many synthetic pictures.
_REAL_WEIGHT = 3


@dataclass(frozen=True)
class _Photograph:
    """A photograph and its quality label. One without a label counts as good."""

    path: Path
    content: str
    tested: bool
    judgement: QualityRating | None


@dataclass(frozen=True)
class _Example:
    """A picture's quality measures at one size, and its class."""

    size: int
    measures: Array
    kind: int
    real: bool


def make_quality_check(layout: Layout, sources: Sequence[DatasetUse], threads: int = 1) -> None:
    """Train the quality check on the training subsets, and score it on the test sets."""
    photographs = [photograph for source in sources for photograph in _photographs(layout, source)]
    about = [
        [photograph.content, photograph.tested, repr(photograph.judgement)]
        for photograph in photographs
    ]
    if QUALITY.is_current(layout.quality, checksum := digest([about, QUALITY_VERSION])):
        return
    learnt = [photograph for photograph in photographs if not photograph.tested]
    progress = Progress("Adding synthetic faults", len(learnt))
    made = progress.counting(
        ordered_map(lambda photograph: [*_examples(photograph)], learnt, threads)
    )
    examples = [example for group in made for example in group]
    weights = {
        f"{size}.{name}": array
        for size in SIZES
        for name, array in _fit([example for example in examples if example.size == size]).items()
    }
    tested = [
        photograph for photograph in photographs if photograph.tested and photograph.judgement
    ]
    record = {
        "checksum": checksum,
        "taught_by": [source.dataset.title for source in sources],
        "photographs": len(learnt),
        "test": _score(QualityCheck(weights), tested, threads),
    }
    with atomic_folder(layout.quality) as partial:
        (partial / "weights.safetensors").write_bytes(save(weights))
        weights_sha256 = file_digest(partial / "weights.safetensors")
        QUALITY.write(partial, {**record, "weights_sha256": weights_sha256})


def _photographs(layout: Layout, source: DatasetUse) -> Iterator[_Photograph]:
    manifest = Manifest.load(layout.manifest(source.dataset))
    protocol = source.protocol.given({sample.subset for sample in manifest.samples})
    if not protocol.test_on:
        raise ConfigError(
            f"The quality check cannot learn from '{source.dataset.name}', of which any "
            "photograph can be in a test set. Give its split a 'test_on'."
        )
    judged = read_quality(manifest.root) if source.dataset.reader == "deepdrid" else {}
    for eye in (sample for sample in manifest.samples if sample.subset in protocol.parts):
        for image in filter(None, eye.images):
            judgement = judged.get(Path(image).stem.lower())
            tested = eye.subset in protocol.test_on
            yield _Photograph(manifest.root / image, manifest.checksums[image], tested, judgement)


def _examples(photograph: _Photograph) -> Iterator[_Example]:
    """Yield examples of the photograph, and if it is good, of copies with synthetic faults."""
    judgement = photograph.judgement
    if judgement and not (judgement.clearly_good or judgement.clearly_poor):
        return
    cropped = prepare(photograph.path, Preparation(SIZES[-1])).pixels
    kind = _POOR if judgement and judgement.clearly_poor else _GOOD
    yield from (_Example(size, measure(cropped, size), kind, True) for size in SIZES)
    rng = np.random.default_rng(int(short_digest(photograph.content), 16))
    faults = [None, BLURRED, BLURRED, FAULTS[rng.integers(1, len(FAULTS))]]
    for fault in faults if kind == _GOOD else ():
        sigma = rng.uniform(0.3, _HARMLESS_SIGMA) * (rng.random() < 0.4)
        if fault == BLURRED:
            sigma = math.exp(rng.uniform(math.log(_FAULTY_SIGMA), math.log(_WIDEST_SIGMA)))
        picture = spoil(cropped, fault, rng, sigma)
        for size in SIZES:
            seen = sigma * size / SIZES[-1]
            if not _HARMLESS_SIGMA < seen < _FAULTY_SIGMA:
                shown = None if fault == BLURRED and seen <= _HARMLESS_SIGMA else fault
                label = FAULTS.index(shown) + 1 if shown else _GOOD
                yield _Example(size, measure(picture, size), label, False)


def _fit(examples: Sequence[_Example]) -> dict[str, Array]:
    """Train the classifier, and return its weights with the standardisation folded in.

    A first network, trained on the synthetic faults, labels the faults of the real poor
    photographs.
    """
    measures, kinds = (
        np.array([example.measures for example in examples]),
        np.array([example.kind for example in examples]),
    )
    if lacking := [fault for kind, fault in enumerate(FAULTS, 1) if kind not in kinds]:
        raise ConfigError(f"Too few photographs to show the fault '{lacking[0]}'. Add some.")
    mean, spread = measures.mean(axis=0), measures.std(axis=0) + 1e-6
    scaled, named = (measures - mean) / spread, kinds != _POOR
    if not named.all():
        first = _network(scaled[named], kinds[named])
        kinds[~named] = 1 + first.predict_proba(scaled[~named])[:, 1:].argmax(axis=1)
    counts = [_REAL_WEIGHT if example.real else 1 for example in examples]
    network = _network(scaled.repeat(counts, axis=0), kinds.repeat(counts))
    (w1, w2), (b1, b2) = network.coefs_, network.intercepts_
    arrays = {"w1": w1 / spread[:, None], "b1": b1 - (mean / spread) @ w1, "w2": w2, "b2": b2}
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def _network(measures: Array, kinds: NDArray[np.int64]) -> MLPClassifier:
    network = MLPClassifier((_HIDDEN,), alpha=0.3, learning_rate_init=3e-3, max_iter=80)
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        return network.set_params(random_state=0).fit(measures, kinds)


def _score(
    check: QualityCheck, tested: Sequence[_Photograph], threads: int
) -> dict[str, dict[str, int]]:
    """Count the test photographs of each quality label, and how many pass at the full size."""

    def passes(photograph: _Photograph) -> bool:
        cropped = prepare(photograph.path, Preparation(SIZES[-1])).pixels
        return check.judge(cropped, SIZES[-1]).score >= LEAST_SCORE

    passed = zip(tested, ordered_map(passes, tested, threads), strict=True)
    outcomes = [(photograph.judgement, ok) for photograph, ok in passed if photograph.judgement]
    groups = {
        "good": [ok for judgement, ok in outcomes if judgement.good],
        "not_good": [ok for judgement, ok in outcomes if not judgement.good],
        "clearly_poor": [ok for judgement, ok in outcomes if judgement.clearly_poor],
    }
    return {
        name: {"photographs": len(results), "passed": sum(results)}
        for name, results in groups.items()
    }
