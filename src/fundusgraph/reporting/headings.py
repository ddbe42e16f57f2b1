"""What the metrics are called in tables and figures."""

import re
from collections.abc import Sequence
from itertools import groupby

from fundusgraph.metrics.screening import SCREENING_METRICS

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
    return " ".join(_parts(metric)).strip()


def short_heading(metric: str) -> str:
    """Without what `groups` puts above it."""
    return _parts(metric)[1]


def groups(leading: int, metrics: Sequence[str]) -> list[tuple[str, int]]:
    """The upper row of headings, with their spans. Empty if no metric has one."""
    titles = [""] * leading + [_parts(metric)[0] for metric in metrics]
    return [(title, len(list(own))) for title, own in groupby(titles)] if any(titles) else []


def is_metric(name: str) -> bool:
    numbered = re.fullmatch(r".*_(views)?\d+", name)
    return name in HEADINGS or name in SCREENING_METRICS or bool(numbered)


def _parts(metric: str) -> tuple[str, str]:
    """The upper heading, and the lower."""
    if metric in HEADINGS:
        return "", HEADINGS[metric]
    if metric in SCREENING_METRICS:
        return SCREENING_METRICS[metric].heading
    name, _, last = metric.rpartition("_")
    if last.startswith("views"):
        count = last.removeprefix("views")
        return f"{HEADINGS[name]} from", f"{count} view" + "s" * (count != "1")
    return f"Grade {last}", _BY_GRADE[name]
