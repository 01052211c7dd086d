"""Updates and batched actions on each device. `scripts/check-gpu` runs these with the GPU's tests."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from gymnasium import spaces

import agentd

OBSERVATIONS, ACTIONS = spaces.Box(-10, 10, (11,)), spaces.Box(-1, 1, (3,))
CUDA = pytest.param(
    "cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")]
)


@pytest.fixture(params=["cpu", CUDA])
def create(request, tmp_path):
    with agentd.embedded(tmp_path, device=request.param) as host:
        settings = {"learning_starts": 0, "updates_per_step": 10, "replay_size": 10_000}
        yield lambda name: host.create(name, "adaaddpg", OBSERVATIONS, ACTIONS, recipe="paper", settings=settings)


@pytest.mark.parametrize("learners", [1, 8])
def test_updates(benchmark, report, create, learners):
    steps, agents = 16 // learners, [create(f"agent-{number}") for number in range(learners)]

    def learn(agent):
        with agent.stream(learn=True) as stream:
            stream.start(OBSERVATIONS.sample())
            for _ in range(steps):
                stream.step(OBSERVATIONS.sample(), 1.0)

    with ThreadPoolExecutor(learners) as pool:
        benchmark.pedantic(lambda: list(pool.map(learn, agents)), warmup_rounds=1, rounds=3)
    updates = sum(agent.stats().updates for agent in agents) / 4
    report("all learners", f"{updates / benchmark.stats.stats.median:,.0f} updates/s")


def test_batched_actions(benchmark, report, create):
    agent, observations = create("agent"), np.random.default_rng(0).standard_normal((16_384, 11), np.float32)
    benchmark.pedantic(agent.act, (observations,), warmup_rounds=1, rounds=5)
    report("agentd", f"{len(observations) / benchmark.stats.stats.median:,.0f} actions/s")
