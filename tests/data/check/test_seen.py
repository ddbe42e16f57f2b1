from fundusgraph.data.check.seen import TrainingHashes
from fundusgraph.data.check.signature import LENGTH, sign
from fundusgraph.data.compression import jpeg_round_trip
from fundusgraph.data.preparation import locate
from tests.helpers import drawn_eye


def signature(pixels):
    return sign(pixels, locate(pixels, "x", crop=True))


def test_a_photograph_is_known_after_saving_it_again_and_a_stranger_is_not(tmp_path):
    eyes = [drawn_eye(seed, 256) for seed in range(12)]
    TrainingHashes.of("abcdef", dict(zip("abcdef", map(signature, eyes), strict=False))).write(
        tmp_path
    )
    seen = TrainingHashes.read(tmp_path)
    found = [seen.holds("other", signature(jpeg_round_trip(eye, 70))) for eye in eyes]
    assert found == [True] * 6 + [False] * 6
    assert seen.holds("a")
    assert (tmp_path / "seen.txt").stat().st_size < 6 * 150


def test_a_picture_without_detail_is_known_by_its_file_alone():
    seen = TrainingHashes.of(["flat"], {"flat": bytes(LENGTH)})
    assert (seen.holds("flat"), seen.holds("other", bytes(LENGTH))) == (True, False)


def test_the_hash_of_a_signature_never_changes():
    (found,) = TrainingHashes.of("a", {"a": bytes(range(256)) * 4}).hashes
    assert found.startswith("3829c94392f1d817be2820b0")
