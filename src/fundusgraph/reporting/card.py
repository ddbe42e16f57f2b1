"""A model's card in words: what it learnt from, how it scored, and what not to expect of it."""

from collections.abc import Mapping
from typing import Any

from fundusgraph.core.formats import Record
from fundusgraph.reporting.headings import heading
from fundusgraph.reporting.notes import joined
from fundusgraph.reporting.tables import escape_markdown

DISCLAIMER = (
    "This is research software, and not a medical device. Do not base a patient's care on it."
)
SYNTHETIC_MODEL = "This model learnt from SYNTHETIC phantoms, and is of no use on real eyes."
CARD_METRICS = (
    *("accuracy", "qwk", "auc_macro"),
    *("referable_sensitivity", "referable_specificity", "calibration_error"),
)


def card_facts(model: Record, card: Record | None) -> dict[str, str]:
    """From the two records of a model folder, of which an old one has only the first."""
    recipe = model["settings"]["recipe"]
    facts = {
        "Model": (
            f"{model['settings']['model']['target'].partition(':')[2]} on "
            f"{recipe['backbone']['name']} at {recipe['preparation']['size']} px, "
            f"epoch {model['epoch']} of {recipe['epochs']}."
        ),
        "Grades": joined(f"{number} {name}" for number, name in enumerate(model["grades"])) + ".",
    }
    if not card:
        return {**facts, "Trained on": f"{model['training_eyes']:,} eyes of {model['dataset']}."}
    data, calibration = card["data"], card["calibration"]
    dropped = " Views were dropped at random." if recipe.get("view_dropout") else ""
    own = model["settings"]["views"]
    views = "all" if len(own) == data["views"] else f"view {own[0] + 1} of the"
    facts["Trained on"] = (
        f"{data['title']}, split {data['split']}: {sum(data['eyes_by_grade']):,} eyes of "
        f"{data['patients']:,} patients (by grade: {joined(data['eyes_by_grade'])})."
    ) + (f" It takes {views} {data['views']} views.{dropped}" if data["views"] > 1 else "")
    if start := model["settings"].get("start_from"):
        facts["Fine-tuned from"] = start
    if sources := (card["segmenters"] or {}).get("sources"):
        facts["Segmenters"] = "; ".join(f"{task}: {it}" for task, it in sources.items()) + "."
    facts["Calibration"] = (
        f"Temperature {calibration['temperature']:g}, from {eyes:,} validation eyes, of which "
        f"{len(calibration['referable']):,} are referable. They also chose the epoch."
        if (eyes := len(calibration["confidences"]))
        else "None, as it had no validation eyes."
    )
    test = card["test"]
    facts["Test scores"] = f"{test['samples']:,} eyes of {data['title']}. {describe_scores(test)}"
    facts["Limits"] = "Other cameras and other populations may give far lower scores."
    return facts | ({"Data": data["credit"]} if data["credit"] else {})


def describe_scores(scores: Mapping[str, Any]) -> str:
    """`scores` has values by metric, and their `intervals`."""

    def said(metric: str) -> str:
        ends = scores["intervals"].get(metric)
        within = f" ({100 * ends[0]:z.1f} to {100 * ends[1]:z.1f})" if ends else ""
        return f"{heading(metric)} {100 * scores[metric]:z.1f}{within}"

    bounded = ", with 95% intervals" if any(scores["intervals"].values()) else ""
    known = [said(metric) for metric in CARD_METRICS if scores[metric] is not None]
    return f"Times 100{bounded}: {'; '.join(known)}."


def card_markdown(model: Record, card: Record) -> str:
    warnings = [DISCLAIMER, *[SYNTHETIC_MODEL] * model["synthetic"]]
    facts = card_facts(model, card).items()
    parts = [
        f"# {escape_markdown(model['run'])}",
        *(f"**{warning}**" for warning in warnings),
        "\n".join(f"- **{name}:** {escape_markdown(text)}" for name, text in facts),
        "Grade photographs with `fundusgraph grade THIS_FOLDER INPUT --out DIR`.",
    ]
    return "\n\n".join(parts) + "\n"
