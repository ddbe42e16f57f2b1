from fundusgraph.core.hashing import digest


def test_spelling_does_not_change_a_digest_but_values_do():
    assert digest({"a": 30, "b": (1, 2)}) == digest({"b": [1, 2], "a": 30.0})
    assert digest({"a": 30}) != digest({"a": 30.5})
