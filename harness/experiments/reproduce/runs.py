"""What the experiments share: each run's seeds, and means over runs."""

import numpy as np


def run_seeds(seed: int, runs: int) -> list[tuple[int, int]]:
    """For the agent and the environment. More runs extend the list, and every algorithm gets the same one."""
    words = np.random.SeedSequence(seed).generate_state(2 * runs, np.uint64).tolist()
    return list(zip(words[::2], words[1::2], strict=True))


def mean_and_error(scores: np.ndarray) -> tuple[list[float], list[float]]:
    """The mean over runs, which are the first axis, and its standard error."""
    return scores.mean(0).tolist(), (scores.std(0, ddof=1) / np.sqrt(len(scores))).tolist()
