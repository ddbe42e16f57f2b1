"""What a table says of a generated dataset."""

from pathlib import PurePath

import numpy as np

from fundusgraph.metrics.chance import PERMUTATIONS, permutation_test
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
            "The grades were shuffled among the eyes before generation, and the model seeks the "
            "shuffled grade from the generated views alone. Only a leak lets it beat chance."
        )
    elif generated.by_grade:
        notes.append(
            "The true grade picks the generator, for test eyes too, so the generated views may "
            "carry the answer. These figures do not measure grading."
        )
    return notes


def probe_note(label: str, result: RowResult) -> str:
    tests = [run.predictions.test for run in result.splits.values()]
    # Drawn test sets overlap in ways that their pseudonyms hide, so one has to do.
    shared = all(np.array_equal(it.labels, tests[0].labels) for it in tests)
    if not (evidence := permutation_test(tests if shared else tests[:1])):
        return f"{label}: a test set of one grade cannot show a leak."
    verdict = "the views leak the grade" if evidence.p <= _LEVEL else "no leak is found"
    return (
        f"{label}: {verdict}. Its AUC{'' if shared else ' in the first split'} is "
        f"{100 * evidence.auc:.2f}, where chance gives 50 (p = {evidence.p:.3f}, from "
        f"{PERMUTATIONS} permutations)."
    )
