import numpy as np
import pytest

from harness.analysis import bias
from harness.analysis.episodes import Episode
from harness.analysis.statistics import (
    interquartile_mean,
    is_clearly_better,
    mean_interval,
    probability_of_improvement,
    stratified_mean,
)
from harness.experiments.compare.summary import Standing, decide


def verdict(*scores, failed=0):
    standings = [Standing(f"a{i}", len(own), failed, 0, stratified_mean([own])) for i, own in enumerate(scores)]
    return decide(standings, len(scores[0]))


def test_figures_worked_by_hand():
    assert stratified_mean([[0, 2], [10, 10, 10, 10]]).value == 5.5
    assert interquartile_mean([[-1000, 1, 2, 3], [4, 0, 5, 1000]]).value == 2.5
    # Of the first environment's four pairs, two are won and one is tied. All of the second's are lost.
    assert probability_of_improvement([[1, 3], [0, 0]], [[1, 2], [5, 6]]).value == (2.5 / 4 + 0) / 2


def test_each_environment_varies_on_its_own():
    assert stratified_mean([[0, 0, 0], [10, 10, 10]]).ci == (5, 5)


def test_no_interval_is_given_where_the_runs_cannot_give_one():
    assert mean_interval([1.0]) is None
    assert stratified_mean([[1.0]]).ci is None
    assert vars(probability_of_improvement([[5, 6]], [[1, 2]])) == {"value": 1, "ci": None}


def test_symmetric_returns_get_the_textbook_interval_and_skew_lengthens_one_side():
    assert mean_interval([1, 2, 3]) == pytest.approx((2 - 2.4841, 2 + 2.4841), abs=1e-4)
    low, high = mean_interval([0, 0, 3])
    assert low == pytest.approx(1 - 4.3027, abs=1e-4) and high > 1 + 5


@pytest.mark.parametrize("count", [2, 3, 4, 5, 10, 50])
def test_intervals_cover_95_percent_of_normal_returns_at_every_count(count):
    samples = np.random.default_rng(0).normal(size=(2000, count))
    assert 0.94 <= np.mean([low < 0 < high for low, high in map(mean_interval, samples)]) <= 0.975
    middles = (interquartile_mean([scores]).ci for scores in samples[:500])
    assert np.mean([low < 0 < high for low, high in middles]) >= 0.92


def test_scores_bias_and_comparisons_have_the_same_interval():
    returns = [3.0, 1.0, 40.0, 7.0]
    episodes = [Episode(index, 9, [0], [value], True) for index, value in enumerate(returns)]
    assert stratified_mean([returns]).ci == pytest.approx(mean_interval(returns))
    assert bias.measure(episodes, 0.5).ci == pytest.approx(mean_interval(returns))


def test_the_best_of_equal_versions_is_rarely_called_better_and_shared_seeds_reveal_a_gain():
    returns = np.random.default_rng(0).normal(size=(1000, 10, 5))
    assert np.mean([is_clearly_better(max(run[:9], key=sum), run[9], tries=9) for run in returns]) <= 0.05
    assert is_clearly_better([11, 112, 210, 311, 411], [0, 100, 200, 300, 400], tries=9)
    assert not is_clearly_better([500], [0], tries=1)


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
