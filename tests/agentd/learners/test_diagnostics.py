import numpy as np
import pytest
from gymnasium.spaces import Discrete

from agentd_client import Episode

NETWORK = {"learning_starts": 8, "batch_size": 16, "hidden": [8], "updates_per_step": 1}


def stats_after(host, name, algorithm, settings, rewards):
    agent = host.create(name, algorithm, Discrete(1), Discrete(2), settings=settings)
    actions = np.arange(len(rewards)) % 2
    agent.upload([Episode([0] * (len(rewards) + 1), actions, rewards, False)])
    return agent.stats()


@pytest.mark.parametrize(
    ("algorithm", "settings", "length"),
    [
        ("aq", {"m": 2, "n": 6, "clock": "updates"}, 4),
        ("adqn", {"m": 2, "n": 6, **NETWORK}, 4),
        ("adaaq", {"tau": 1e-9}, 2),
        ("adaadqn", {"tau": 1e-9, **NETWORK}, 2),
        ("q", {}, None),
    ],
)
def test_run_length_and_value_bound(host, name, algorithm, settings, length):
    stats = stats_after(host, name, algorithm, {"gamma": 0.9, **settings}, [0.1, -0.5] * 100)
    assert stats.choice_run_length == (length and pytest.approx(length, rel=0.2))
    assert stats.value_bound == pytest.approx(5)


def test_undiscounted_values_have_no_bound(host, name):
    assert stats_after(host, name, "q", {"gamma": 1}, [1.0]).value_bound is None
