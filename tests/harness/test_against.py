"""`eval --against`: the paired difference, its verdict and its gate."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

import harness
from agentd_client import AgentError, Episode
from harness.analysis import difference
from support import LINE, PUSH, invoke

ENV = f"{__file__}:Luck"


class Luck(gym.Env):
    """One step, which pays the seed's luck, and 1 more for the action that is shown."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(2))
        return self.shown, {}

    def step(self, action):
        return 0, self.np_random.normal(0, 100) + (action == self.shown), True, False, {}


class Masked(Luck):
    def action_masks(self):
        return np.arange(2) == self.shown


class Dial(gym.Env):
    observation_space, action_space = LINE, PUSH

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action[0]), True, False, {}


def right(observation):
    return observation


def wrong(observation):
    return 1 - observation


@pytest.fixture
def agent(host, name):
    """Version 0 is untrained, and version 1 always takes the action that is shown."""
    made = host.create(name, "q", Luck.observation_space, Luck.action_space)
    made.upload([Episode([shown, 0], [shown], [1.0], terminated=True) for shown in (0, 1)])
    made.save()
    return made


def test_pairing_finds_a_gain_of_one_under_luck_of_a_hundred(agent):
    found = harness.evaluate(agent, Luck, against=wrong)
    assert len(found.returns) == 30 and np.std(found.returns) > 50
    assert found.against.verdict == "better" and found.against.difference.ci == pytest.approx((1, 1))
    assert harness.evaluate(agent, Luck, 5, against=right).against.verdict == "the same"


def test_a_version_plays_the_episodes_of_its_own_evaluation(host, agent):
    untrained = host.agent(f"{agent.name}@0")
    found = harness.evaluate(untrained, ENV, 20, against=f"{agent.name}@1", seed=3, envs=4)
    assert found.against.returns == harness.evaluate(agent, ENV, 20, seed=3).returns
    assert (found.against.verdict, found.against.version) == ("worse", 1)
    worst, env = found.against.worst[0], Luck()
    assert env.step(right(env.reset(seed=worst.seed)[0]))[1] == worst.theirs == pytest.approx(worst.ours + 1)


@pytest.mark.parametrize("transport", ["remote"])
def test_random_play_repeats_and_obeys_masks(agent):
    first, again = (harness.evaluate(agent, Luck, 100, against="random").against for _ in range(2))
    assert first == again and first.difference.mean == pytest.approx(0.5, abs=0.15)
    assert harness.evaluate(agent, Masked, against="random").against.verdict == "the same"


@pytest.mark.parametrize("transport", ["remote"])
def test_the_gate(agent, daemon, capsys):
    def gate(against, *flags, status):
        line = "eval", "--env", ENV, "--agent", agent.name, "--server", daemon.address
        return invoke(*line, "--against", against, *flags, status=status)

    report = gate("random", "--min-gain", 0, status=0)
    assert report.startswith(f"Verdict: {agent.name}@1 is better than random.") and "reset seed" in report
    assert max(map(len, report.splitlines())) <= 80
    assert "episodes would tell" in " ".join(gate("random", "--episodes", 5, "--min-gain", 0, status=1).split())
    # A mean above the bar is not enough.
    close = json.loads(gate("random", "--min-gain", 0.35, "--json", status=1))["against"]
    assert close["difference"]["ci"][0] < 0.35 < close["difference"]["mean"]
    gate(f"{__file__}:right", "--min-gain", 0, status=1)
    gate(f"{__file__}:right", "--min-gain", -0.1, status=0)
    gate(f"{__file__}:wrong", "--episodes", 1, "--min-gain", 0, status=1)
    gate(f"{agent.name}@0", status=0)
    with pytest.raises(AgentError, match="needs --against"):
        invoke("eval", "--env", ENV, "--min-gain", 0)


@pytest.mark.parametrize("transport", ["remote"])
def test_a_controller_may_give_a_plain_number_and_is_reset_for_each_episode(create):
    class Controller:
        resets = 0

        def reset(self):
            self.resets += 1

        def __call__(self, observation):
            return self.resets / 4

    assert harness.evaluate(create("td3", actions=PUSH), Dial, 3, against=Controller()).against.returns == [
        0.25,
        0.5,
        0.75,
    ]


@pytest.mark.parametrize("transport", ["remote"])
def test_mistakes_are_named(agent, create):
    for against, words in [
        (lambda observation: 2, "returned 2, which is not an action"),
        (lambda observation: None, "returned None"),
        (lambda observation: 1 / 0, "ZeroDivisionError"),
        (lambda observation: exit(0), "sys.exit"),
        (f"{__file__}:missing", "cannot load"),
        (__file__, "file.py:function"),
        ("nobody@1", "no agent"),
        (create(), "does not fit"),
    ]:
        with pytest.raises(AgentError, match=words):
            harness.evaluate(agent, Luck, 2, against=against)


def compare(gains):
    return difference.compare("other", None, gains, np.zeros(len(gains)), range(len(gains)))


def test_rounding_is_no_difference():
    assert difference.compare("other", None, [0.1 + 0.2] * 5, [0.3] * 5, range(5)).verdict == "the same"
    assert compare([1e-20] * 5).verdict == "better"


def test_an_equal_policy_passes_the_gate_no_more_often_than_an_exact_test():
    samples = np.random.default_rng(0).normal(size=(600, 30))
    exact = stats.ttest_1samp(samples, 0, axis=1, alternative="greater").pvalue < 0.025
    passes = np.array([compare(gains).clears(0) for gains in samples])
    assert exact[passes].all() and passes.sum() > 0.7 * exact.sum()


def test_the_episodes_that_it_asks_for_tell_four_times_in_five():
    random = np.random.default_rng(0)
    needed = compare(np.tile([-0.7, 1.3], 15)).episodes_needed
    assert np.mean([compare(random.normal(0.3, 1, needed)).clears(0) for _ in range(300)]) == pytest.approx(
        0.8, abs=0.07
    )
