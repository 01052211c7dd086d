"""Training on 16 environments through a daemon, beside the same run embedded. Both use the loop of `harness train`."""

from contextlib import ExitStack

import pytest

import agentd
from harness.envs.task import Task
from harness.running import loop
from support import Daemon

ENVS, WARM_UP = 16, 320


@pytest.mark.parametrize("recipe", ["paper", "tuned"])
@pytest.mark.parametrize(("task", "steps"), [("hopper", 160), ("breakout", 800)])
def test_sixteen_environments(race, tmp_path, task, steps, recipe):
    def trainer(host):
        envs = stack.enter_context(Task.named(task).instances(ENVS))
        spaces = envs[0].observation_space, envs[0].action_space
        agent = host.create("a", None, *spaces, recipe=recipe, settings={"learning_starts": WARM_UP})
        exchanges = loop.learn(stack.enter_context(agent.lane_stream(ENVS, learn=True)), envs, range(ENVS), 10**9)

        def train(count):
            for _ in range(count // ENVS):
                next(exchanges)

        train(WARM_UP + ENVS)
        return train

    with ExitStack() as stack:
        daemon = stack.enter_context(Daemon(tmp_path, "--device", "cpu"))
        served, embedded = (stack.enter_context(host) for host in (daemon.connect(), agentd.embedded(device="cpu")))
        race(trainer(served), {"embedded": trainer(embedded)}, steps)
