"""What a table says of a generated dataset."""

from pathlib import PurePath

from fundusgraph.metrics.chance import SHUFFLES, permutation_test
from fundusgraph.reporting.results import RowResult
from fundusgraph.study.generation import TINY, Generated

_LEVEL = 0.05


def generation_notes(generated: Generated) -> list[str]:
    own = generated.set
    base = PurePath(own.base).name if own.base_folder else own.base
    base = "a tiny stand-in for Stable Diffusion" if own.base == TINY else base
    how = f"LoRA of rank {own.tuning.lora_rank}" if own.tuning.lora_rank else "the whole U-Net"
    notes = [
        f"Views generated at {own.size} px by {base}, tuned on {own.teacher.dataset.title} "
        f"({how}, {own.tuning.steps:,} steps)."
    ]
    if generated.probe:
        notes.append(
            "The grades were shuffled among the eyes before generation, and the model recovers the "
            "shuffled grade from the generated views alone. Only a leak can take its kappa above 0."
        )
    elif generated.by_grade:
        notes.append(
            "The true grade picks the generator, for test eyes too, so the generated views may "
            "carry the answer. These figures do not measure grading."
        )
    return notes


def probe_note(label: str, result: RowResult) -> str:
    chance = permutation_test([run.predictions.test for run in result.splits.values()])
    verdict = "the views leak the grade" if chance.p <= _LEVEL else "no leak is found"
    return (
        f"{label}: {verdict}. Its accuracy by chance is {100 * chance.accuracy:.2f} "
        f"(p = {chance.p:.3f}, from {SHUFFLES} permutations)."
    )
