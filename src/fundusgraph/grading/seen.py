"""Finding the graded eyes whose photographs a model was trained or calibrated on."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from pathlib import Path

from fundusgraph.core.hashing import file_digest
from fundusgraph.core.progress import Progress
from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.data.check.signature import WORKING_SIZE, sign
from fundusgraph.data.images import read_photograph
from fundusgraph.data.preparation import locate
from fundusgraph.grading.results import Result
from fundusgraph.grading.trained import ModelBundle


def fingerprint(path: Path, fundus: bool) -> tuple[str, bytes]:
    """Return a photograph's checksum, and the signature that survives saving it again."""
    photograph = read_photograph(path, at_least=2 * WORKING_SIZE)
    return file_digest(path), sign(photograph, locate(photograph, path, fundus))


def seen_eyes(eyes: Sequence[Result], root: Path, models: Sequence[ModelBundle]) -> set[str] | None:
    """Return the ids of the eyes that the models have seen, or None if one keeps no record."""
    records = [
        hashes for model in models if (hashes := TrainingHashes.read(model.folder)) is not None
    ]
    if len(records) < len(models):
        return None
    seen, fundus = reduce(or_, records), models[0].fundus
    return {
        eye.case.id
        for eye in Progress("Looking for training photographs", len(eyes)).counting(eyes)
        if any(seen.holds(*fingerprint(root / image, fundus)) for image in eye.used if image)
    }
