"""What the bias report advises and remarks, and how long it plays. tests/endurance/advice.py has the slow faults."""

import dataclasses
import itertools

import numpy as np
import pytest

import harness
from agentd_client.records import AgentSpec
from harness.analysis import bias
from harness.analysis.bias.advice import advised
from harness.analysis.episodes import Episode
from harness.running import looks
from planted_faults import QUICK, Shift, follow

SPEC = AgentSpec("dqn", None, None, settings={"gamma": 0.9})


@pytest.mark.parametrize("fault", QUICK)
def test_following_the_advice_lowers_the_bias(fault, tmp_path):
    before, after = follow(QUICK[fault], 4, tmp_path)
    assert abs(after) < 0.75 * abs(before)


@pytest.mark.parametrize("transport", ["embedded"])
def test_a_deadline_is_blamed_only_if_the_estimates_ignore_it(create):
    agent = create(observations=Shift.observation_space, gamma=0.9)

    def causes(estimates):
        episodes = [Episode(at, 99, [1.0] * 30, estimates, True) for at in range(5)]
        return [each.cause for each in advised(bias.measure(episodes, 0.9), episodes, agent.info()).advice]

    right = 10 * (1 - 0.9 ** np.arange(30, 0, -1))
    assert "hidden clock" in causes([9.0] * 30)
    assert "hidden clock" not in causes(1.5 * right) and "high target" in causes(1.5 * right)
    assert causes(right) == []


def test_a_coin_flip_is_called_one():
    def remarks(algo, **settings):
        agent = harness.train("bandit", 1500, algo, algo=algo, settings=settings, eval_episodes=0)
        return " ".join(repr(harness.evaluate(agent, "bandit", 2, max_steps=20)).split())

    assert "coin flip" in remarks("adaaq", tau=0)
    # The same share and the same length of runs, by a fixed rule.
    assert "coin flip" not in remarks("aq", m=2, n=2, clock="updates")


@pytest.mark.parametrize("transport", ["embedded"])
@pytest.mark.parametrize(("gap", "share", "remarks"), [(0.001, 0.8, ["barely differ"]), (0.1, 0.5, ["coin flip"])])
def test_remarks_on_the_two_targets(create, gap, share, remarks):
    info = create().info()
    stats = dataclasses.replace(info.stats, updates=9, optimistic_share=share, choice_run_length=2.0)
    episodes = [Episode(at, 9, [0, 10.0], [9.9, 10], True, gaps=[gap, gap]) for at in range(5)]
    made = advised(bias.measure(episodes, 0.99), episodes, dataclasses.replace(info, stats=stats)).remarks
    assert [words for words in ("barely differ", "coin flip") if words in " ".join(made)] == remarks


def episodes(error, noise):
    random = np.random.default_rng(0)
    return (Episode(index, 9, [random.normal(10, noise)], [10 + error], True) for index in itertools.count())


def test_it_plays_on_until_it_can_tell_or_time_is_up(monkeypatch):
    played, found = looks.until_told(episodes(5, 0.1), SPEC)
    assert (len(played), found.verdict) == (10, "overestimates")
    played, found = looks.until_told(episodes(0, 3), SPEC)
    assert len(played) > 100 and found.verdict == "calibrated"
    # The repeated looks are paid for with a wider interval.
    assert np.ptp(found.ci) > 1.3 * np.ptp(bias.measure(played, 0.9).ci)
    monkeypatch.setattr(looks, "SECONDS", -1)
    played, found = looks.until_told(episodes(0, 3), SPEC)
    assert (len(played), found.verdict) == (10, "too few episodes to tell") and 50 < found.episodes_needed < 2000


def test_episodes_that_finish_early_do_not_jump_the_queue():
    first = list(itertools.islice(episodes(5, 0.1), 30))
    assert looks.until_told(reversed(first), SPEC)[0] == first[:10]
