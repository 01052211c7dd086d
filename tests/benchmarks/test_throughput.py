"""Many clients on an 11-256-256-3 policy, beside a bare echo and Mosec. Needs the `bench` extra, wrk and C++ tools."""

import statistics
import timeit
from collections import defaultdict

import numpy as np
import pytest
from gymnasium import spaces

import agentd
from agentd.networks.fast import Forward
from benchmarks.peers import servers
from clients.programs import load, require
from support import Daemon

SIZE, SECONDS, ROUNDS = 11, 1, 5


def bare_forward_pass(store, rows):
    """A function that gives the seconds for a row, when the daemon's kernels alone run on `rows` of them."""
    with agentd.embedded(store, device="cpu") as host:
        forward = Forward(host._transport.answerer("a").policy.networks["actor"], rows)
    forward.input[...] = np.random.default_rng(0).normal(size=(rows, SIZE))
    return lambda: timeit.timeit(forward, number=100) / 100 / rows


@pytest.mark.parametrize(("streams", "rows"), [(64, 1), (8, 64)])
def test_many_clients(benchmark, report, tmp_path, streams, rows):
    require("wrk")
    body = np.random.default_rng(0).normal(size=(rows, SIZE)).astype(np.float32).tobytes()
    rates = defaultdict(list)

    def rate(address):
        return load(address, "a", SIZE, streams=streams, rows=rows, seconds=SECONDS)["steps_per_second"]

    def measure_peers():
        local.append(local_rate())
        rates["Mosec"].append(mosec_rate() * rows)
        rates["bare echo"].append(echoed := rate(echo))
        rates["bare echo and forward pass"].append(1 / (1 / echoed + row_seconds()))

    with (
        Daemon(tmp_path, "--device", "cpu") as daemon,
        servers.echo() as echo,
        servers.mosec(tmp_path, streams, body, SECONDS) as (_, mosec_rate),
    ):
        with daemon.connect() as host:
            host.create("a", "adaaddpg", spaces.Box(-9, 9, (SIZE,)), spaces.Box(-1, 1, (3,)), recipe="paper")
        row_seconds, own, local = bare_forward_pass(daemon.store, streams * rows), [], []
        with servers.local_clients(daemon.address, "a", streams, rows, SECONDS) as local_rate:
            benchmark.pedantic(lambda: own.append(rate(daemon.address)), setup=measure_peers, rounds=ROUNDS)

    for way, ours, peers in [("served", own, rates), ("local", local, {"Mosec": rates["Mosec"]})]:
        report(way, f"{statistics.median(ours):,.0f} steps/s")
        for name, theirs in peers.items():
            ratios = sorted(us / peer for us, peer in zip(ours, theirs, strict=True))
            spread = f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            report(f"{way} beside {name}", f"{statistics.median(theirs):,.0f} steps/s; agentd is {spread}")
