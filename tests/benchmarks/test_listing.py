"""A second `agentd list` or `show` on a store of 1,000 agents, directly and through a daemon."""

import shutil
import statistics
import time
from contextlib import nullcontext

import pytest
from gymnasium import spaces

import agentd
from support import Daemon, run, run_json


@pytest.fixture(scope="module")
def thousand(tmp_path_factory):
    """Each has three versions, the last with a replay."""
    store = tmp_path_factory.mktemp("thousand")
    with agentd.embedded(store, device="cpu") as host:
        agent = host.create("a0", None, spaces.Box(-9, 9, (4,)), spaces.Discrete(2))
        agent.save(), agent.save()
    for number in range(1, 1000):
        shutil.copytree(store / "agents/a0", store / f"agents/a{number}")
    yield store
    shutil.rmtree(store)


@pytest.mark.parametrize("through", ["store", "server"])
def test_a_thousand_agents(announce, thousand, tmp_path, through):
    def seconds(*arguments):
        started = time.perf_counter()
        run("agentd", *arguments)
        return time.perf_counter() - started

    with Daemon(tmp_path, store=thousand) if through == "server" else nullcontext() as daemon:
        place = f"--{through}", daemon.address if daemon else thousand
        for command in (["list"], ["show", "a500"]):
            first, *later = (seconds(*command, *place) for _ in range(6))
            announce(command[0], f"{first:.2f} s at first, then {statistics.median(later):.2f} s")
        assert sum(not agent["damage"] for agent in run_json("agentd", "list", *place)["agents"]) == 1006
    announce("--help", f"{seconds('--help'):.2f} s")
