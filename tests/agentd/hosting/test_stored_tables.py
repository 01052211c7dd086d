"""A `tuned` table of format 1. Never regenerate it: it stands for what users have on their disks.

It was taught `episodes(50)` for version 1, and 2,000 more rounds for version 2. Those paid 20 jackpots of 200, all in
their first half, which its step size then forgot.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import agentd
from agentd.store.migrations import tabular
from agentd_client import Episode

RELEASED = Path(__file__).parents[2] / "fixtures" / "format-1-tables"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())["adaaq"]
OLD = json.loads((RELEASED / "store/agents/adaaq/agent.json").read_text())["spec"]["settings"]


def episodes(rounds, jackpots=()):
    going, quitting = Episode([0, 1, 2], [1, 1], [0, 1], True), Episode([0, 2], [0], [0.3], True)
    bets = (Episode([1, 2], [0], [200 * (number in jackpots)], True) for number in range(rounds))
    return [episode for bet in bets for episode in (going, quitting, bet)]


def table(agent):
    states, actions = np.indices((3, 2))
    return agent.values(states.ravel(), actions.ravel()).tolist()


@pytest.fixture
def host(tmp_path):
    shutil.copytree(RELEASED / "store", tmp_path / "store")
    with agentd.embedded(tmp_path / "store", device="cpu") as opened:
        yield opened


@pytest.fixture
def imported(host):
    return host.import_("copy", (RELEASED / "adaaq.safetensors").read_bytes())


def test_it_opens_whole_and_acts_as_before(host, imported):
    agent = host.agent("adaaq")
    assert (agent.info().published, agent.info().best, agent.stats().steps) == (1, 2, EXPECTED["steps"])
    assert table(agent) == table(imported) == EXPECTED["published"]
    assert table(host.agent("adaaq@latest")) == EXPECTED["latest"]
    assert agent.act([0, 1]).tolist() == [1, 1]


def test_learning_on_no_longer_forgets_a_mean(host):
    assert EXPECTED["latest"][2] < 0.1
    host.agent("adaaq").upload(episodes(2000, jackpots=range(0, 1000, 50)))
    assert host.agent("adaaq@latest").values([1], [0]) == pytest.approx([2], abs=0.2)


def test_its_export_is_not_overwritten_by_the_next_steps(host, imported):
    imported.upload([Episode([1, 2], [1], [0], True)] * 2)
    assert host.agent("copy@latest").values([1], [1]) > 0.8


def test_only_what_the_recipe_chose_is_replaced():
    assert tabular.settings(OLD, "tuned").items() >= {"averaging": True, "normalise_rewards": True}.items()
    chosen = OLD | {"rate_exponent": 0, "tau": 5, "initial_deviation": 1}
    unchanged = {"averaging": False, "normalise_rewards": False}
    assert tabular.settings(chosen, "tuned") == chosen | unchanged
    assert tabular.settings(OLD, "paper") == OLD | unchanged
