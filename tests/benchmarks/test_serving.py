"""Latency from Python, embedded and over loopback."""

import queue
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import grpc
import numpy as np
import pytest
from gymnasium import spaces

import agentd
from agentd_client import tensors
from agentd_client.v1 import agentd_pb2 as pb
from benchmarks.peers import servers
from clients.programs import require
from support import Daemon

OBSERVATION = np.linspace(-1, 1, 11)


@pytest.fixture
def host(transport, tmp_path):
    if transport == "embedded":
        with agentd.embedded(device="cpu") as opened:
            yield opened
    else:
        with Daemon(tmp_path, "--device", "cpu") as daemon, daemon.connect() as opened:
            yield opened


def measure(benchmark, report, call, rounds, pause=0.0):
    benchmark.pedantic(call, setup=lambda: time.sleep(pause) if pause else None, rounds=rounds, warmup_rounds=20)
    median, p99 = np.percentile(benchmark.stats.stats.data, [50, 99]) * 1e3
    report("latency", f"median {median:.3f} ms, p99 {p99:.3f} ms")


@pytest.mark.parametrize("rows", [1, 64, 4096])
def test_act(benchmark, report, host, rows):
    agent, batch = host.agent("hopper"), np.random.default_rng(0).normal(size=(rows, 11))
    measure(benchmark, report, lambda: agent.act(batch), rounds=100 if rows > 64 else 2000)


def test_a_streamed_step(benchmark, report, host):
    with host.agent("hopper").stream() as stream:
        stream.start(OBSERVATION)
        measure(benchmark, report, lambda: stream.step(OBSERVATION, 0.0), rounds=3000)


@pytest.mark.parametrize("place", ["served", "local"])
def test_a_streamed_step_beside_a_bare_echo_and_mosec(race, tmp_path, place):
    """Each from one Python client. An episode has 1,000 steps."""
    require("wrk")
    observation, requests = OBSERVATION.astype(np.float32), queue.SimpleQueue()
    step = pb.Step(sequence=999, lanes=[0], events=[pb.EVENT_STEP], rewards=[1.0])
    tensors.fill(step.observations.add(), observation[None])
    message = pb.InteractRequest(step=step).SerializeToString()

    def ours(steps):
        stream.start(observation)
        for _ in range(steps - 1):
            stream.step(observation, 1.0)

    def echo(steps):
        for _ in range(steps):
            requests.put(message)
            next(responses)

    def mosec(steps):
        for _ in range(steps):
            connection.request("POST", urlsplit(url).path, observation.tobytes())
            np.frombuffer(connection.getresponse().read(), np.float32).reshape(3)

    with (
        Daemon(tmp_path, "--device", "cpu") as daemon,
        daemon.connect() as host,
        servers.echo() as address,
        grpc.insecure_channel(address) as channel,
        servers.mosec(tmp_path, 1, observation.tobytes(), 1) as (url, _),
        closing(HTTPConnection(urlsplit(url).netloc)) as connection,
    ):
        agent = host.create("a", "adaaddpg", spaces.Box(-9, 9, (11,)), spaces.Box(-1, 1, (3,)), recipe="paper")
        responses = channel.stream_stream("/agentd.v1.AgentService/Interact")(iter(requests.get, None))
        with agent.stream(local=place == "local") as stream:
            race(ours, {"bare echo": echo, "Mosec": mosec}, steps=1000)
        requests.put(None)


def test_a_step_while_a_background_learner_trains(benchmark, report, host):
    """At a step every 2 ms, the learner never catches up, so it trains flat out."""
    settings = {"pacing": "background", "learning_starts": 10, "updates_per_step": 1}
    agent = host.create("a", "adaaddpg", spaces.Box(-9, 9, (11,)), spaces.Box(-1, 1, (3,)), settings=settings)
    random = np.random.default_rng(0)
    with agent.stream(learn=True) as stream:
        stream.start(OBSERVATION)
        measure(benchmark, report, lambda: stream.step(random.normal(size=11), 1.0), rounds=3000, pause=0.002)
        report("updates meanwhile", f"{agent.stats().updates:,}")
