"""The instrument, on real agents whose tables hold values that are known to be right, or wrong by a known amount."""

import gymnasium as gym
import numpy as np
import pytest

import agentd
from agentd.store import formats
from agentd_client import Stats
from agentd_client.records import AgentSpec
from harness.envs.environment import Environment
from harness.envs.models import known_model
from harness.envs.tabular import Model, ModelEnv
from harness.envs.task import Task
from harness.running import evaluation

GAMMA, LENGTH = 0.9, 20


def judge(table, make, episodes, limit=None):
    envs = [Environment(make(), limit) for _ in range(min(episodes, 32))]
    spec = AgentSpec("q", envs[0].observation_space, envs[0].action_space, settings={"gamma": GAMMA})
    with agentd.embedded(device="cpu") as host:
        arrays = {"q": table, "evidence": np.zeros((*table.shape, 3))}
        agent = host.import_("known", formats.export(spec, formats.Checkpoint(arrays, Stats())))
        measured = evaluation.evaluate(agent, Task("known"), envs, episodes, 0, lambda: None).bias
        host.delete("known")
    return measured


def optimal_table(identifier):
    """By plain value iteration, which shares nothing with the harness's solver."""
    env = gym.make(identifier).unwrapped
    table = np.zeros((env.observation_space.n, env.action_space.n))
    for _ in range(200):
        best = table.max(1).tolist()
        for state, action in np.ndindex(table.shape):
            outcomes = env.P[state][action]
            table[state, action] = sum(p * (r + GAMMA * best[after] * (not end)) for p, after, r, end in outcomes)
    return table


def corridor():
    """Twenty steps that each pay 0 or 2."""
    states = np.arange(LENGTH)[:, None]
    rewards = np.tile([0.0, 2.0], (LENGTH, 1, 1))
    return ModelEnv(Model((states + 1) % LENGTH, states == LENGTH - 1, np.full((LENGTH, 1), 0.5), rewards))


CORRIDOR = (1 - GAMMA ** np.arange(LENGTH, 0, -1.0)[:, None]) / (1 - GAMMA)


@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize("identifier", ["FrozenLake-v1", "CliffWalkingSlippery-v1"])
def test_an_exact_table_shows_no_bias(identifier, limit):
    measured = judge(optimal_table(identifier), lambda: gym.make(identifier), 100, limit)
    slack = 0.005 * abs(measured.mean_estimate)
    assert measured.ci[0] - slack < 0 < measured.ci[1] + slack
    assert measured.verdict == "calibrated"
    assert max(measured.exact.all_pairs.policy_rms_error, measured.exact.all_pairs.optimal_rms_error) < 1e-5


def test_a_planted_five_is_found():
    measured = judge(CORRIDOR + 5, corridor, 100)
    assert measured.ci[0] < 5 < measured.ci[1] and measured.verdict == "overestimates"
    assert measured.exact.along_episodes.policy_error == pytest.approx(5)


@pytest.mark.parametrize("planted", [5, -5])
@pytest.mark.parametrize("propagated", [False, True])
def test_a_five_planted_at_one_step_is_found_there(propagated, planted):
    ahead = 12.0 - np.arange(LENGTH)[:, None]
    error = planted * (GAMMA**ahead * (ahead >= 0) if propagated else ahead == 0)
    measured = judge(CORRIDOR + error, corridor, 200)
    busiest = measured.origins.busiest_step
    assert busiest.first == 12 and busiest.born.mean == pytest.approx(planted, abs=0.25)
    assert measured.origins.propagated.mean == pytest.approx(GAMMA * error[1:].sum() / LENGTH, abs=0.3)


def test_a_poor_policy_is_told_apart_from_poor_estimates():
    # Always north, where each step costs 1 for ever. The best path takes four steps to a goal worth 5.
    table = np.tile([-10.0, -11, -11, -11], (9, 1))
    start = judge(table, lambda: gym.make("Gridworld3x3-v0"), 1, limit=5).exact.at_start
    assert (start.policy_value, start.policy_error) == pytest.approx((-10, 0))
    assert start.optimal_value == pytest.approx(5 * GAMMA**4 - (1 - GAMMA**4) / (1 - GAMMA))


def test_a_model_is_used_only_where_it_is_the_whole_truth():
    taxi = next(name for name in gym.registry if name.startswith("Taxi"))
    assert known_model(gym.make(taxi), clipped=False).reachable().sum() == 400
    assert known_model(gym.make(taxi, fickle_passenger=True), clipped=False) is None
    assert known_model(gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), abs), clipped=False) is None
    assert known_model(gym.make("CliffWalking-v1"), clipped=True).rewards.min() == -1
