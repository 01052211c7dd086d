"""A task whose values are known, for the tests and the benchmarks of the bias's interval."""

from harness.analysis import bias
from harness.analysis.episodes import Episode


def covers_a_planted_five(random, episodes, gamma=0.9, noise=2):
    """Each step pays 1 and noise, and ends the episode with chance 0.05."""
    estimate = 1 / (1 - gamma * 0.95) + 5
    lengths = random.geometric(0.05, episodes)
    played = [Episode(0, 999, random.normal(1, noise, n).tolist(), [estimate] * n, True) for n in lengths]
    low, high = bias.measure(played, gamma).ci
    return low < 5 < high
