import numpy as np
import pytest

from harness import bias
from harness.loop import Episode
from harness.statistics import mean_interval

GAMMA, END_CHANCE = 0.99, 0.002
EXACT_Q = 1 / (1 - GAMMA * (1 - END_CHANCE))


def episodes(count, limit, cut, error=0.0):
    """Reward 1 a step, random terminations, and a constant estimate. `cut` is where play stops."""
    lengths = np.random.default_rng(0).geometric(END_CHANCE, count)
    return [
        Episode(index, limit, [1.0] * min(length, cut), [EXACT_Q + error] * min(length, cut), length <= cut)
        for index, length in enumerate(lengths)
    ]


def test_a_worked_example():
    measured = bias.measure([Episode(0, 9, [1, 2], [3, 3], True), Episode(1, 9, [4], [1], True)], 0.5)
    assert (measured.mean_estimate, measured.mean_discounted_return, measured.steps) == (7 / 3, 8 / 3, 3)
    assert measured.mean == pytest.approx(-1 / 3)


@pytest.mark.parametrize("error", [0, 5])
@pytest.mark.parametrize(("limit", "cut"), [(50, 50 + bias.run_on(GAMMA)), (700, 700)])
def test_a_time_limit_invents_no_bias(limit, cut, error):
    measured = bias.measure(episodes(3000, limit, cut, error), GAMMA)
    assert measured.ci[0] < error < measured.ci[1]
    assert measured.ci[1] - measured.ci[0] < 3
    assert ("first 173" in measured.note) == (cut == limit)


def test_a_short_limit_that_cannot_be_lifted_means_that_it_cannot_tell():
    measured = bias.measure(episodes(100, 500, 500), GAMMA)
    assert (measured.mean, measured.ci, measured.steps) == (None, None, 0)
    assert "cannot tell" in measured.note


def test_undiscounted_returns_need_episodes_that_end():
    assert bias.measure([Episode(0, 9, [1, 1], [2, 1], True)], 1).mean == 0
    assert "cannot tell" in bias.measure([Episode(0, 2, [1, 1], [2, 1], False)], 1).note


def test_intervals_cover_the_truth_with_few_episodes():
    samples = np.random.default_rng(0).normal(size=(300, 10))
    covered = np.mean([low < 0 < high for low, high in map(mean_interval, samples)])
    assert 0.92 < covered < 0.98
    assert mean_interval([1.0]) is None
