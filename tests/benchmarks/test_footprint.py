import numpy as np
import pytest

import agentd
from agentd_client import Event
from benchmarks.memory import bytes_in_use
from harness.envs.task import Task
from support import run


@pytest.mark.parametrize("program", ["agentd", "harness"])
def test_help(benchmark, report, program):
    benchmark.pedantic(run, (program, "--help"), rounds=7)
    report("median", f"{benchmark.stats.stats.median:.2f} s")


@pytest.mark.parametrize("game", ["Breakout", "Seaquest"])
def test_a_minatar_replay_of_a_million(benchmark, report, game):
    """Seaquest has MinAtar's largest observations. What is timed is the save."""
    env, lanes = Task.named(f"MinAtar/{game}-v0").make(), range(1000)
    frames = np.random.default_rng(0).random((len(lanes), *env.observation_space.shape)) < 0.1
    with agentd.embedded(device="cpu") as host:
        settings = {"replay_size": 10**6, "learning_starts": 10**6}
        agent = host.create("a", "adaadqn", env.observation_space, env.action_space, settings=settings)
        before = bytes_in_use()
        with agent.lane_stream(len(lanes), learn=True) as stream:
            for event in [Event.START] + [Event.STEP] * 1000:
                stream.exchange(lanes, [event] * len(lanes), frames, np.ones(len(lanes)))
            assert agent.stats().steps == 10**6
            report("resident memory", f"{(bytes_in_use() - before) / 1e6:.0f} MB")
            benchmark.pedantic(agent.save, rounds=3)
            report("save", f"{benchmark.stats.stats.median:.2f} s")
