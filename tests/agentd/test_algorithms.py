import numpy as np
import pytest
import torch

import agentd
from support import FAMILIES, LINE, PUSH, SMALL, TWO, Daemon, fingerprint


def learn_two_step_task(host, algorithm, actions, recipe="tuned"):
    """The first action should match the observation's sign, and is paid for only a step later."""
    settings = SMALL | {"hidden": [32, 32], "batch_size": 32, "n_step": 1, "gamma": 0.9, "schedule_steps": 1200}
    settings |= {"learning_rate": 3e-3, "learning_starts": 200}
    settings |= {"target_period": 20} if actions is TWO else {"polyak": 0.05, "noise": 0.5, "learning_starts": 500}
    agent = host.create(algorithm, algorithm, LINE, actions, recipe=recipe, settings=settings)
    with agent.stream(learn=True) as stream:
        for episode in range(700):
            sign = 1 if episode % 2 else -1
            action = stream.start([sign])
            right = bool(action == (sign > 0)) if actions is TWO else action[0] * sign > 0
            stream.step([3 if right else -3], 0)
            stream.step([0], 10.0 * right, True)
    chosen = agent.act([[-1], [1]])
    assert (chosen.ravel() > 0).tolist() == [False, True]
    assert agent.values([[-1], [1]], chosen) == pytest.approx([9, 9], abs=1.5)
    return agent


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("algorithm", ["dqn", "ddqn", "adqn", "adaadqn", "ddpg", "td3", "addpg", "adaaddpg"])
def test_each_algorithm_learns(algorithm, recipe):
    with agentd.embedded(device="cpu") as host:
        agent = learn_two_step_task(host, algorithm, TWO if "dqn" in algorithm else PUSH, recipe)
        assert (agent.stats().optimistic_share is not None) == algorithm.startswith("a")


def test_every_setting_is_documented():
    with agentd.embedded() as host:
        assert all(setting.description for algorithm in host.algorithms() for setting in algorithm.settings)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_both_families_train_and_serve_on_cuda(tmp_path, algorithm, actions):
    with Daemon(tmp_path) as daemon, daemon.connect() as host:
        assert daemon.events("listening")[0]["device"] == "cuda"
        agent = learn_two_step_task(host, algorithm, actions)
        agent.save()
        with agentd.embedded(daemon.store, device="cpu") as on_cpu:
            assert np.allclose(fingerprint(on_cpu.agent(algorithm)), fingerprint(agent), atol=1e-3)
