import numpy as np
import pytest

from harness.analysis import bias
from harness.analysis.episodes import Episode
from known_values import covers_a_planted_five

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


def test_episodes_abandoned_at_random_invent_no_bias():
    random = np.random.default_rng(0)
    lengths, patience = random.geometric(0.1, 4000), random.geometric(0.02, 4000)
    value, played = 1 / (1 - 0.9 * 0.9), np.minimum(lengths, patience)
    mixed = [Episode(0, 999, [1.0] * n, [value] * n, n == length) for n, length in zip(played, lengths, strict=True)]
    measured = bias.measure(mixed, 0.9)
    assert measured.ci[0] < 0 < measured.ci[1] and measured.verdict == "calibrated"
    assert bias.measure([episode for episode in mixed if episode.terminated], 0.9).verdict == "overestimates"


def test_the_interval_of_the_bias_covers_the_truth():
    random = np.random.default_rng(0)
    assert np.mean([covers_a_planted_five(random, 20) for _ in range(200)]) == pytest.approx(0.95, abs=0.04)


def test_the_breakdown_of_a_worked_example():
    # The returns are 2, 2, 4 and 4, so the errors are 1, 1, -1 and 0.
    first = Episode(0, 9, [1, 0, 4], [3, 3, 3], True, {"a": [4, 4, 4]}, [9, 2, 4])
    measured = bias.measure([first, Episode(1, 9, [4], [4], True, {"a": [4]}, [9])], 0.5)
    assert (measured.normalised.mean, measured.overestimated_share.mean) == (0.25 / 3, 0.5)
    assert measured.spread == pytest.approx(np.std([1, 1, -1, 0]))
    assert (measured.estimators["a"].mean, measured.target_gap.mean) == (1, 1.5)
    assert [(row.steps, row.mean_estimate, row.bias.mean) for row in measured.calibration] == [(3, 3, 1 / 3), (1, 4, 0)]
    assert [(row.bias.mean, row.born.mean) for row in measured.by_position] == [(0.5, 0.25), (1, 1.5), (-1, -1)]
    assert measured.verdict == "too few episodes to tell"


def test_origins_match_a_direct_sum_of_td_errors():
    rewards, estimates = np.random.default_rng(0).normal(size=(2, 30))
    born = estimates - rewards - 0.9 * np.append(estimates[1:], 0)
    step, source = np.indices((30, 30))
    carried = np.where(source >= step, 0.9 ** (source - step) * born, 0)
    origins = bias.measure([Episode(0, 99, rewards.tolist(), estimates.tolist(), True)], 0.9).origins
    for part, where in [
        (origins.at_this_step, source == step),
        (origins.soon_after, (step < source) & (source <= step + 10)),
        (origins.far_ahead, source > step + 10),
        (origins.propagated, source > step),
        (origins.before_termination, source >= 20),
    ]:
        assert part.mean == pytest.approx(carried[where].sum() / 30)


@pytest.mark.parametrize(
    ("count", "error", "verdict"),
    [(1000, 0, "calibrated"), (1000, 5, "overestimates"), (1000, -5, "underestimates"), (6, 0, "too few")],
)
def test_verdicts(count, error, verdict):
    assert bias.measure(episodes(count, 50, 50 + bias.run_on(GAMMA), error), GAMMA).verdict.startswith(verdict)


def test_the_missing_tail_is_no_overestimate():
    endless = [Episode(index, 5, [1.0] * 532, [100.0] * 532) for index in range(5)]
    measured = bias.measure(endless, GAMMA)
    assert measured.ci[0] > 0 and measured.verdict == "calibrated"
