import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from agentd.common.environments.names import SHORT_NAMES
from agentd_client import InvalidInput
from harness.analysis import bias
from harness.analysis.episodes import Episode
from harness.envs.task import Task
from support import run_json

OURS = [name for name, spec in gym.registry.items() if str(spec.entry_point).startswith("harness.envs")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("identifier", OURS)
def test_our_tasks_pass_gymnasiums_checks(identifier):
    check_env(gym.make(identifier).unwrapped)
    assert Task.named(f"harness.envs:{identifier}").short.id == identifier


def test_each_minatar_game_has_a_short_name():
    games = [name for name, short in SHORT_NAMES.items() if short.id.startswith("MinAtar/")]
    assert len(games) == 5
    assert [Task.named(name).make().action_space.n for name in games] == [6] * 5


def payouts(identifier, action):
    env = gym.make(identifier).unwrapped
    env.reset(seed=0)
    rewards, ended = zip(*(env.step(action)[1:3] for _ in range(20_000)), strict=True)
    assert not any(ended)
    return np.array(rewards)


def test_the_bandit_pays_standard_normal_noise():
    rewards = payouts("Bandit-v0", 9)
    assert (rewards.mean(), rewards.std()) == pytest.approx((0, 1), abs=0.02)


@pytest.mark.parametrize(("action", "win", "chance"), [(0, 1, 1 / 2), (6, 1, 18 / 38), (7, 2, 12 / 38)])
def test_roulettes_odds(action, win, chance):
    rewards = payouts("Roulette-v0", action)
    assert set(rewards) == {-1, win}
    assert (rewards == win).mean() == pytest.approx(chance, abs=0.01)


def test_a_gridworlds_walls_hold_and_any_action_at_the_goal_ends_it():
    env, steps, goals = gym.make("Gridworld3x3-v0"), set(), set()
    for seed in range(12):
        assert env.reset(seed=seed)[0] == 0
        states, rewards, ended, _, _ = zip(*map(env.step, [2, 3, 0, 0, 0, 1, 1, seed % 4]), strict=True)
        assert (states[:-1], ended) == ((0, 0, 3, 6, 6, 7, 8), (False,) * 7 + (True,))
        steps, goals = steps | {*rewards[:-1]}, goals | {rewards[-1]}
    assert (steps, goals) == ({-12, 10}, {-30, 40})


@pytest.mark.parametrize(
    ("climbs", "original", "its_error", "length"),
    [
        (lambda o, coin: False, -2.64, 0.02, 21.0),
        (lambda o, coin: True, -5.0, 0.0, 4.1),
        (lambda o, coin: coin < 0.1, -0.82, 0.09, 31.9),
        (lambda o, coin: o[2] + 8 * o[1] > o[3] and o[1] > 0, 18.10, 0.47, 142),
    ],
)
def test_pixelcopter_scores_as_the_original_game_does(climbs, original, its_error, length):
    env, generator, episodes = gym.make("Pixelcopter-v0"), np.random.default_rng(0), []
    for seed in range(1000):
        observation, rewards, ended = env.reset(seed=seed)[0], [], [False]
        while not any(ended):
            observation, reward, *ended, _ = env.step(0 if climbs(observation, generator.random()) else 1)
            rewards.append(reward)
        assert observation in env.observation_space
        episodes.append((sum(rewards), len(rewards)))
    returns, lengths = np.transpose(episodes)
    assert abs(returns.mean() - original) <= 3 * np.hypot(its_error, returns.std() / np.sqrt(1000))
    assert lengths.mean() == pytest.approx(length, rel=0.07)
    assert lengths.max() <= 500


def test_pixelcopter_draws_the_player_and_the_cave_where_it_observes_them():
    env = gym.make("Pixelcopter-v0", render_mode="rgb_array")
    y, _, roof, floor, *_ = env.reset(seed=0)[0].astype(int)
    column = env.render()[::8, 15 * 8]
    assert np.flatnonzero((column == 255).all(1)).tolist() == [y - 1, y]
    assert np.flatnonzero((column != column[0]).any(1)).tolist() == list(range(y - roof, y + floor))


def test_without_its_extra_atari_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(InvalidInput, match=r"pip install '\.\[atari\]'"):
        Task.named("ALE/Asterix-v5").make()


def test_bias_can_be_measured_on_clipped_rewards():
    episodes = [Episode(0, 10, rewards=[50, -3], estimates=[0.5, -1], terminated=True)]
    assert bias.measure(episodes, 0.5, clipped=True).mean == 0
    assert bias.measure(episodes, 0.5).mean == -23


def test_atari_scores_are_unclipped_and_its_bias_is_of_the_learned_rewards():
    pytest.importorskip("ale_py")
    env = Task.named("ALE/Asterix-v5").make()
    assert (env.observation_space.shape, env.limit) == ((4, 84, 84), 27_000)
    settings = ["--set", "learning_starts=250", "--set", "replay_size=1000", "--eval-episodes", 0]
    trained = run_json("harness", "train", "--env", "ALE/Asterix-v5", "--steps", 300, *settings)
    result = run_json("harness", "eval", "--env", "ALE/Asterix-v5", "--agent", trained["agent"], "--episodes", 1)
    assert trained["updates"] == 12
    # Each of Asterix's rewards is 50.
    assert 0 < result["bias"]["mean_discounted_return"] <= result["mean_return"] / 50
    assert "clipped" in result["bias"]["note"]
