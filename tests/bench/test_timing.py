"""The timing loop of the benchmarks in Python."""

from bench import timing


def test_ways_take_turns_to_go_first_and_the_warm_up_is_dropped():
    calls = []

    def way(name):
        return lambda number: calls.append(name) or f"{name}{number}"

    assert timing.take_turns([way("a"), way("b")], 2) == [["a1", "a2"], ["b1", "b2"]]
    assert "".join(calls) == "abbaab"


def test_a_speedup_is_the_median_of_each_rounds_ratio():
    """The machine slows down as it goes, so the ratio of the medians would be 1."""
    result = timing.speedup([100, 50, 10], [200, 50, 20], target=1.5)
    assert (result["stock"], result["logitkit"], result["times"]) == (50, 50, 2)
    assert (result["times target"], result["quartiles"]) == ("≥ 1.5", "1.50 to 2.00")
