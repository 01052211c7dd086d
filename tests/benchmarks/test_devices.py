"""Updates and batched actions on a GPU. `scripts/check-gpu` runs these with the GPU's tests."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from gymnasium import spaces

import agentd
from agentd_client import Event

pytestmark = pytest.mark.gpu

OBSERVATIONS, ACTIONS = spaces.Box(-10, 10, (11,)), spaces.Box(-1, 1, (3,))
ENVIRONMENTS = 16


@pytest.fixture
def create(tmp_path):
    """Makes an AdaADDPG of Hopper's shape, with 256-256 networks and batches of 256 unless told otherwise."""
    with (
        agentd.embedded(tmp_path / "gpu", device="cuda") as gpu,
        agentd.embedded(tmp_path / "cpu", device="cpu") as cpu,
    ):
        names = (f"agent-{number}" for number in count())

        def make(on_gpu=True, recipe="paper", **given):
            settings = {"learning_starts": 0, "updates_per_step": 1, "batch_size": 256} | given
            host = gpu if on_gpu else cpu
            return host.create(next(names), "adaaddpg", OBSERVATIONS, ACTIONS, recipe=recipe, settings=settings)

        yield make


def learning(*agents, environments=ENVIRONMENTS):
    """Each agent gets a thread, and an equal share of the steps. A step is one update; there is no simulator."""
    observations = np.random.default_rng(0).standard_normal((environments, 11), np.float32)
    lanes, rewards = np.arange(environments), np.ones(environments)

    def learn(agent, steps):
        before = agent.stats().updates
        with agent.lane_stream(environments, learn=True) as stream:
            stream.exchange(lanes, [Event.START] * environments, observations, rewards)
            for _ in range(steps // environments):
                stream.exchange(lanes, [Event.STEP] * environments, observations, rewards)
        assert agent.stats().updates == before + steps

    def run(steps):
        with ThreadPoolExecutor(len(agents)) as pool:
            list(pool.map(learn, agents, [steps // len(agents)] * len(agents)))

    return run


@pytest.mark.parametrize(
    "given",
    [{}, {"recipe": "tuned"}, {"hidden": [64, 64]}, {"hidden": [1024, 1024]}, {"batch_size": 4096}],
    ids=["paper", "tuned", "64 units", "1024 units", "batch 4096"],
)
def test_updates(race, create, given):
    race(learning(create(**given)), {"eager": learning(create(cuda_graphs=False, **given))}, 256)


def test_updates_with_one_environment(race, create):
    race(learning(create(), environments=1), {"eager": learning(create(cuda_graphs=False), environments=1)}, 256)


def test_eight_learners(race, create):
    race(learning(*(create() for _ in range(8))), {"one learner": learning(create())}, 4096)


@pytest.mark.parametrize("rows", [1, 64, 256, 4096, 65_536])
def test_batched_actions(race, create, rows):
    observations = np.random.default_rng(0).standard_normal((rows, 11), np.float32)

    def acting(agent):
        return lambda actions: [agent.act(observations) for _ in range(actions // rows)]

    race(acting(create()), {"CPU": acting(create(on_gpu=False))}, max(rows, min(1000 * rows, 2**17)))
