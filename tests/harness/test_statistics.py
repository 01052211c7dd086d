import numpy as np
import pytest

from harness.compare.summary import Standing, decide
from harness.statistics import interquartile_mean, probability_of_improvement, stratified_mean


def verdict(*scores, failed=0):
    standings = [Standing(f"a{i}", len(own), failed, 0, stratified_mean([own])) for i, own in enumerate(scores)]
    return decide(standings, len(scores[0]))


def test_figures_worked_by_hand():
    assert stratified_mean([[0, 2], [10, 10, 10, 10]]).value == 5.5
    assert interquartile_mean([[-1000, 1, 2, 3], [4, 0, 5, 1000]]).value == 2.5
    # Of the first environment's four pairs, two are won and one is tied. All of the second's are lost.
    assert probability_of_improvement([[1, 3], [0, 0]], [[1, 2], [5, 6]]).value == (2.5 / 4 + 0) / 2


def test_each_environment_is_resampled_on_its_own():
    assert stratified_mean([[0, 0, 0], [10, 10, 10]]).ci == (5, 5)


def test_no_interval_is_given_where_the_runs_cannot_give_one():
    assert stratified_mean([[1.0]]).ci is None
    assert vars(probability_of_improvement([[5, 6]], [[1, 2]])) == {"value": 1, "ci": None}


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_intervals_cover_the_truth_even_with_few_seeds(seeds):
    intervals = [stratified_mean([scores]).ci for scores in np.random.default_rng(0).normal(size=(300, seeds))]
    assert 0.9 <= np.mean([low < 0 < high for low, high in intervals]) <= 0.985


def test_equal_algorithms_rarely_get_a_winner():
    random = np.random.default_rng(0)
    # Runs that either solve the task or do not are the hard case, since a few may all agree.
    for scores in (random.normal(size=(150, 2, 3)), random.choice([9, 500], size=(150, 2, 3))):
        assert np.mean([verdict(*pair)[0] is not None for pair in scores]) <= 0.06


def test_a_winner_needs_three_seeds_every_run_and_clear_intervals():
    low, high = [9, 10, 11], [499, 500, 501]
    assert verdict(low, high, low)[0] == "a1"
    for (winner, reason), words in [
        (verdict(low[:1], high[:1]), "at least 3 seeds"),
        (verdict([9, 9], [500, 500]), "at least 3 seeds"),
        (verdict(low, high, failed=1), "failed"),
        (verdict(low, high, [498, 499, 500]), "overlaps that of a2"),
        (verdict([500] * 3, [500] * 3), "overlaps"),
        (verdict(high), "only one"),
    ]:
        assert winner is None and words in reason
