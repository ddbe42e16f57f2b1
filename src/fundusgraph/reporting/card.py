"""The text of a model card: a model's training data, scores and limits."""

from collections.abc import Mapping
from typing import Any

from fundusgraph.core.formats import Record
from fundusgraph.metrics.definitions import METRICS
from fundusgraph.reporting.notes import UNKNOWN_PATIENTS, joined
from fundusgraph.reporting.tables import escape_markdown

DISCLAIMER = (
    "This is research software, and not a medical device. Do not base a patient's care on it."
)
SYNTHETIC_MODEL = "This model learnt from SYNTHETIC phantoms, and is of no use on real eyes."
CARD_METRICS = (
    *("accuracy", "qwk", "auc_macro"),
    *("referable_sensitivity", "referable_specificity", "referable_auc", "calibration_error"),
)
# The segmenters' scores that a card shows, each with its description and its decimals.
_SEGMENTER_SCORES = {
    "aupr_mean": ("mean AUPR of the lesions", 3),
    "false_lesions_per_healthy_eye": ("lesions in a healthy eye's photograph", 2),
    "disc_dice": ("Dice of the disc", 3),
    "fovea_error_dd": ("error of the fovea in disc diameters", 2),
}


def card_facts(model: Record, card: Record | None) -> dict[str, str]:
    """A card's paragraphs by heading, from model.json and card.json. Old models have no card."""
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
    taken = model["settings"]["views"]
    views = "all" if len(taken) == data["views"] else f"view {taken[0] + 1} of the"
    known = data["patients"] is not None
    patients = f" of {data['patients']:,} patients" if known else ", not all of known patients"
    facts["Trained on"] = (
        f"{data['title']}, split {data['split']}: {sum(data['eyes_by_grade']):,} eyes"
        f"{patients} (by grade: {joined(data['eyes_by_grade'])})."
    ) + (f" It takes {views} {data['views']} views.{dropped}" if data["views"] > 1 else "")
    if start := model["settings"].get("start_from"):
        facts["Fine-tuned from"] = start
    if sources := (card["segmenters"] or {}).get("sources"):
        facts["Segmenters"] = "; ".join(f"{task}: {sources[task]}" for task in sources) + "."
    facts["Calibration"] = (
        f"Temperature {calibration['temperature']:g}, from {eyes:,} validation eyes, of which "
        f"{len(calibration['referable']):,} are referable. They also chose the epoch."
        if (eyes := len(calibration["confidences"]))
        else "None, as it had no validation eyes."
    )
    test = card["test"]
    facts["Test scores"] = f"{test['samples']:,} eyes of {data['title']}. {describe_scores(test)}"
    facts["Limits"] = "Other cameras and other populations may give far lower scores."
    if not known:
        facts["Limits"] += f" {UNKNOWN_PATIENTS}"
    if "shipped" in card:
        facts |= _shipped_facts(card["shipped"])
    if refit := card.get("recalibration"):
        facts["Calibration"] = (
            f"Refitted after training, on {eyes:,} other eyes of {refit['patients']:,} patients, "
            f"of which {len(calibration['referable']):,} eyes are referable. Any test scores "
            "below are from before that."
        )
        facts["Scores after refitting"] = f"Held out by patient. {describe_scores(refit['after'])}"
    return facts | ({"Data": data["credit"]} if data["credit"] else {})


def _shipped_facts(shipped: Record) -> dict[str, str]:
    """The ready grader's further paragraphs, on its other tests, segmenters and quality check."""
    facts = {
        f"On {title}": f"{scores['samples']:,} test eyes. {describe_scores(scores)}"
        for title, scores in shipped["tests"].items()
    }
    if evidence := shipped.get("evidence"):
        facts["Map of evidence"] = (
            f"Its highest patch holds a true lesion in {evidence['hits']} of "
            f"{evidence['photographs']} annotated test photographs. By chance, "
            f"{evidence['chance']:.0%} would."
        )
    networks = shipped["segmenters"]["networks"]
    sources = [f"{task}: {network['source']}" for task, network in networks.items()]
    scores = [
        f"{words} on {test['title']} {test['scores'][name]['value']:.{digits}f}"
        for name, (words, digits) in _SEGMENTER_SCORES.items()
        for test in shipped["segmenters"]["tests"]
        if name in test["scores"]
    ]
    facts["Segmenters"] = f"The grade does not use them. For {'; '.join(sources)}."
    facts["Segmenters' scores"] = f"On test photographs: {'; '.join(scores)}."
    good, poor = shipped["quality"]["good"], shipped["quality"]["clearly_poor"]
    if good["photographs"]:
        facts["Quality check"] = (
            f"It passes {good['passed']} of DeepDRiD's {good['photographs']} good test "
            f"photographs, and {poor['passed']} of the {poor['photographs']} clearly poor ones."
        )
    return facts | {"Limits": shipped["limits"], "Licence": shipped["licence"]}


def describe_scores(scores: Mapping[str, Any]) -> str:
    """The card's metrics in a sentence. `scores` has values by metric, and their `intervals`."""

    def describe(metric: str) -> str:
        ends = scores["intervals"].get(metric)
        within = f" ({100 * ends[0]:z.1f} to {100 * ends[1]:z.1f})" if ends else ""
        return f"{METRICS[metric].heading} {100 * scores[metric]:z.1f}{within}"

    bounded = ", with 95% intervals" if any(scores["intervals"].values()) else ""
    known = [describe(metric) for metric in CARD_METRICS if scores.get(metric) is not None]
    return f"Times 100{bounded}: {'; '.join(known)}."


def card_markdown(model: Record, card: Record) -> str:
    """The text of card.md, from model.json and card.json."""
    warnings = [DISCLAIMER, *[SYNTHETIC_MODEL] * model["synthetic"]]
    facts = card_facts(model, card).items()
    folder = "" if "shipped" in card and "recalibration" not in card else "THIS_FOLDER "
    parts = [
        f"# {escape_markdown(model['run'])}",
        *(f"**{warning}**" for warning in warnings),
        "\n".join(f"- **{name}:** {escape_markdown(text)}" for name, text in facts),
        f"Grade photographs with `fundusgraph grade {folder}INPUT --out DIR`.",
    ]
    return "\n\n".join(parts) + "\n"
