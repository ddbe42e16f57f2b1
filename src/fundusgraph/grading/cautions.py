"""The warnings that go with a model's grades, in the terminal, on the page and in Python."""

from collections.abc import Sequence

from fundusgraph.grading.grader import Grader
from fundusgraph.grading.results import Result
from fundusgraph.grading.trained import ModelBundle
from fundusgraph.reporting.card import SYNTHETIC_MODEL


def model_warnings(grader: Grader) -> list[str]:
    """Return each warning that applies to a grader's models."""
    models = grader.models
    applying = {
        SYNTHETIC_MODEL: any(model.record["synthetic"] for model in models),
        "The probabilities are not calibrated: a model had no validation eyes, or has no card.": (
            not all(model.calibration.confidences for model in models)
        ),
        "No referral threshold is known, so an eye is referable by its grade alone.": (
            grader.rules.threshold is None
        ),
        "This model lets the eyes that it grades together change each other's grades.": (
            grader.networks[0].reads_batch
        ),
    }
    warnings = [text for text, applies in applying.items() if applies]
    fewest = min(len(model.calibration.referable) for model in models)
    if fewest and fewest / (fewest + 1) < grader.sensitivity:
        warnings.append(
            f"{fewest:,} referable validation eyes can fix a threshold for a sensitivity of "
            f"{fewest / (fewest + 1):.1%} at most, and not for {grader.sensitivity:.1%}."
        )
    return warnings


def domain_shift_warning(results: Sequence[Result], model: ModelBundle) -> list[str]:
    """Return a warning, in a list, if most photographs look unlike the model's training data."""
    traits = [view.traits for result in results for view in result.graded_views if view.traits]
    remark = model.appearance and model.appearance.shift_warning(traits)
    return [remark] if remark else []
