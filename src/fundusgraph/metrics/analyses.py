"""The stored arrays of a model's analyses, and the scores that summarise them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from fundusgraph.core.errors import FormatError
from fundusgraph.core.files import atomic_folder
from fundusgraph.core.formats import ANALYSIS, StrPath
from fundusgraph.metrics.scores import score

# An analysis's arrays, by name.
Values = dict[str, NDArray[Any]]

# The logits with late fusion, and the graph's alone. The paper does not say which it used.
HEADS = ("fused", "graph")
FRACTIONS = np.linspace(0, 1, 21)
FAULTS = ("missed", "misclassified", "false_positive")
# A degradation analysis may have these after `FAULTS`: false lesions at random places, and the
# missed ones again without late fusion.
FURTHER_CURVES = ("invented", "missed_graph")
RATES = np.arange(11) / 10
GROUPS = ("disc", "global", "category", "region")


def save_analysis(folder: Path, values: Values, record: Mapping[str, Any]) -> None:
    """Write an analysis's arrays and its record atomically."""
    with atomic_folder(folder) as partial:
        np.savez_compressed(partial / "values.npz", **values)  # type: ignore[arg-type]
        ANALYSIS.write(partial, record)


def load_analysis(folder: StrPath) -> Values:
    """Read the arrays of an analysis, which the functions in `explanation` describe.

    Args:
        folder: A folder that holds `analysis.json` and `values.npz`.

    Example:
        faithfulness_scores(load_analysis(folder))["deletion_gap_auc_fused"]
    """
    folder = Path(folder)
    ANALYSIS.read(folder)
    try:
        with np.load(folder / "values.npz") as stored:
            return dict(stored)
    except (BadZipFile, EOFError, OSError, ValueError) as error:
        raise FormatError(
            f"{folder} is damaged ({error}). Delete it and run the workflow to rebuild it."
        ) from None


def faithfulness_scores(values: Values) -> dict[str, float]:
    """The scores of a faithfulness analysis as `{score}_{head}`, averaged over photographs.

    Two are areas between the curves of deleting lesions in ranked and in random order, signed and
    absolute. Two are the fall in the predicted grade's probability without the top fifth of the
    lesions, and with those alone. The result is empty if no photograph had enough lesions.
    """
    if not values:
        return {}
    ranked, random = (values[name] - values[name][..., :1] for name in ("ranked", "random"))
    scores = {
        "deletion_gap_auc": np.trapezoid(random - ranked, FRACTIONS),
        # Lesions are ranked by how far they move the grade, and some move it up when they go.
        "deletion_change_auc": np.trapezoid(np.abs(ranked) - np.abs(random), FRACTIONS),
        **{name: values[name] for name in ("deleting_top", "keeping_top")},
    }
    return {
        f"{name}_{head}": float(mean)
        for name, by_photograph in scores.items()
        for head, mean in zip(HEADS, np.mean(by_photograph, axis=0), strict=True)
    }


def degraded_qwk(values: Values, grades: int) -> NDArray[np.float64]:
    """The QWK under each fault and rate of a degradation analysis, as (curves, rates), or NaN."""

    def qwk(predictions: NDArray[np.int64]) -> float | None:
        return score(values["labels"], predictions, grades=grades).summary["qwk"]

    curves = [*values["predictions"], *(values[name] for name in FURTHER_CURVES if name in values)]
    return np.array([list(map(qwk, rates)) for rates in curves], np.float64)


def shares_by_grade(
    values: Values, name: str, grades: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each grade's mean attribution shares (grades, 4), and the number of photographs behind them.

    Only correct predictions count. `name` is `groups` or `types`.
    """
    counted = (values["label"] == values["predicted"]) & np.isfinite(values[name]).all(axis=1)
    members = values["label"][counted] == np.arange(grades)[:, None]
    counts = members.sum(axis=1)
    return members @ values[name][counted] / counts.clip(min=1)[:, None], counts
