import pytest

import agentd
from support import PUSH, TWO, learn_two_step_task


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("algorithm", ["dqn", "ddqn", "adqn", "adaadqn", "ddpg", "td3", "addpg", "adaaddpg"])
def test_each_algorithm_learns(algorithm, recipe):
    with agentd.embedded(device="cpu") as host:
        agent = learn_two_step_task(host, algorithm, TWO if "dqn" in algorithm else PUSH, recipe)
        assert (agent.stats().optimistic_share is not None) == algorithm.startswith("a")


def test_every_setting_is_documented():
    with agentd.embedded() as host:
        assert all(setting.description for algorithm in host.algorithms() for setting in algorithm.settings)
