"""What the metrics are called in tables and figures."""

from collections.abc import Sequence
from itertools import groupby

HEADINGS = {
    "accuracy": "Acc.",
    "kappa": "Kappa",
    "qwk": "QWK",
    "precision_weighted": "Pre.",
    "f1_weighted": "F1",
    "f1_macro": "Macro F1",
    "specificity_weighted": "Spe.",
    "specificity_macro": "Macro Spe.",
    "auc_macro": "AUC",
}
_BY_GRADE = {
    "precision": "Pre.",
    "sensitivity": "Sens.",
    "specificity": "Spe.",
    "f1": "F1",
    "auc": "AUC",
}


def heading(metric: str) -> str:
    """One that stands by itself, such as "Grade 4 Sens."."""
    return f"{_group(metric)} {short_heading(metric)}".strip()


def short_heading(metric: str) -> str:
    """Without the grade, which `groups` puts above it."""
    return HEADINGS.get(metric) or _BY_GRADE[metric.rpartition("_")[0]]


def groups(leading: int, metrics: Sequence[str]) -> list[tuple[str, int]]:
    """The upper row of headings, with their spans. Empty if no metric is of one grade."""
    titles = [""] * leading + list(map(_group, metrics))
    return [(title, len(list(own))) for title, own in groupby(titles)] if any(titles) else []


def _group(metric: str) -> str:
    return "" if metric in HEADINGS else f"Grade {metric.rpartition('_')[2]}"
