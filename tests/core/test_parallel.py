from fundusgraph.core.parallel import ordered_map


def test_results_keep_their_order_and_input_is_read_only_a_little_ahead():
    source = iter(range(1000))
    results = ordered_map(lambda n: n * n, source, threads=2)
    assert [next(results) for _ in range(4)] == [0, 1, 4, 9]
    assert next(source) < 20
