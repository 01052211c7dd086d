"""The daemon among many, slow and careless clients."""

import shutil
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from gymnasium import spaces
from prometheus_client.parser import text_string_to_metric_families

import agentd
from agentd_client import LimitExceeded, NotAllowed
from agentd_client.v1 import agentd_pb2 as pb
from support import LINE, PUSH, SMALL, TWO, Daemon, feed, fingerprint, refusal, saved_transitions, wait_until


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("watched"), "--metrics", "127.0.0.1:0") as running:
        yield running


def metric(daemon, name, **labels):
    with urllib.request.urlopen(f"http://{daemon.events('listening')[0]['metrics']}/metrics") as response:
        families = list(text_string_to_metric_families(response.read().decode()))
    (value,) = [s.value for family in families for s in family.samples if (s.name, s.labels) == (name, labels)]
    return value


def interact(channel, requests):
    method = "/agentd.v1.AgentService/Interact"
    return channel.stream_stream(method, pb.InteractRequest.SerializeToString, pb.InteractResponse.FromString)(requests)


def opening(name):
    return pb.InteractRequest(open=pb.Open(agent=name, mode=pb.MODE_LEARN))


def step(sequence, event, padding=0):
    observation = pb.Tensor(values=[sequence] * (1 + padding))
    return pb.InteractRequest(step=pb.Step(sequence=sequence, events=[event], observations=[observation], rewards=[1]))


def test_health_and_reflection(daemon):
    with grpc.insecure_channel(daemon.address) as channel:
        request = health_pb2.HealthCheckRequest(service="agentd.v1.AgentService")
        assert health_pb2_grpc.HealthStub(channel).Check(request).status == health_pb2.HealthCheckResponse.SERVING
        reflection = ProtoReflectionDescriptorDatabase(channel)
        assert "agentd.v1.AgentService" in reflection.get_services()
        assert reflection.FindFileContainingSymbol("agentd.v1.AgentService").package == "agentd.v1"


def test_a_repeated_step_is_answered_again_but_learned_once(daemon, name):
    with daemon.connect() as host, grpc.insecure_channel(daemon.address) as channel:
        agent = host.create(name, "td3", LINE, PUSH, settings=SMALL)
        steps = [step(1, pb.EVENT_START), *(step(sequence, pb.EVENT_STEP) for sequence in (2, 2, 4, 1, 3))]
        _, _, first, again, skipped, stale, last = interact(channel, iter([opening(name), *steps]))
        assert first == again and len(first.actions.actions.values) == 1
        assert skipped.refusal.code == stale.refusal.code == grpc.StatusCode.FAILED_PRECONDITION.value[0]
        assert (last.actions.sequence, agent.stats().steps) == (3, 2)


def test_many_simulators_feed_one_learner_while_others_evaluate(watched, name):
    def evaluate():
        with agent.stream() as stream:
            action = stream.start([1])
            return all(stream.step([1], 0) == action for _ in range(100))

    with watched.connect() as host, ThreadPoolExecutor(12) as pool:
        agent = host.create(name, "td3", LINE, PUSH, settings=SMALL)
        feeding = [pool.submit(feed, agent, 10, first=10 * client) for client in range(8)]
        assert all(pool.map(lambda _: evaluate(), range(4)))
        assert all(len(future.result()) == 100 for future in feeding)
        stats = agent.stats()
    assert (stats.steps, stats.updates, stats.episodes) == (800, 800 - 16, 80)
    assert metric(watched, "agentd_steps_total", agent=name) == 800
    assert metric(watched, "agentd_mean_q", agent=name) == stats.mean_q
    assert metric(watched, "agentd_latency_seconds_count", method="Step") > 800


def test_waiting_streams_share_a_forward_pass_and_each_gets_its_own_action(watched, name):
    def play(client):
        with agent.stream() as stream:
            return [stream.start([client])[0]] + [stream.step([client], 0)[0] for _ in range(49)]

    with watched.connect() as host, ThreadPoolExecutor(16) as pool:
        agent = host.create(name, "td3", LINE, PUSH, settings=SMALL)
        passes = metric(watched, "agentd_batch_rows_count")
        played = list(pool.map(play, range(16)))
        assert np.array_equal(played, agent.act(np.arange(16)).repeat(50, axis=1))
    assert metric(watched, "agentd_batch_rows_count") - passes < 16 * 50


def test_a_killed_client_leaves_no_terminal_step(watched, name):
    script = f"""
import os, sys, agentd_client
stream = agentd_client.connect("{watched.address}").agent("{name}").stream(learn=True)
stream.start([0]); stream.step([1], 1)
assert "torch" not in sys.modules
os.kill(os.getpid(), 9)
"""
    with watched.connect() as host:
        agent = host.create(name, "dqn", LINE, TWO, settings=SMALL)
        with agent.stream(learn=True) as survivor:
            survivor.start([5])
            assert subprocess.run([sys.executable, "-c", script]).returncode == -9
            wait_until(lambda: metric(watched, "agentd_streams") == 1)
            survivor.step([6], 2, True)
        assert saved_transitions(watched.store, agent) == [(0, 1, 1, False), (5, 2, 6, True)]


@pytest.mark.slow
def test_a_thousand_dropped_connections_leave_nothing_behind(watched, name):
    def drop(times):
        for cycle in range(times):
            with grpc.insecure_channel(watched.address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
                gone = threading.Event()

                def requests(gone=gone):
                    yield from (opening(name), step(1, pb.EVENT_START), step(2, pb.EVENT_STEP))
                    gone.wait()

                call = interact(channel, requests())
                for _ in range(cycle % 4):
                    next(call)
            gone.set()
        wait_until(lambda: metric(watched, "agentd_streams") == 0)

    with watched.connect() as host:
        host.create(name, "dqn", LINE, TWO, settings=SMALL)
    process = psutil.Process(watched.process.pid)
    drop(100)
    threads, files, memory = process.num_threads(), process.num_fds(), process.memory_info().rss
    drop(1000)
    wait_until(lambda: process.num_fds() <= files + 2)
    assert process.num_threads() <= threads + 8
    assert process.memory_info().rss < memory + 20e6


@pytest.mark.slow
def test_a_slow_agent_holds_back_its_client_and_nobody_else(tmp_path):
    sent = 0

    def flood():
        nonlocal sent
        yield opening("slow")
        for sent in range(1, 5000):
            yield step(sent, pb.EVENT_START if sent == 1 else pb.EVENT_STEP, padding=9999)

    slow = {"learning_starts": 0, "updates_per_step": 100, "batch_size": 4096, "hidden": [512], "replay_size": 9}
    with Daemon(tmp_path) as daemon, daemon.connect() as host, grpc.insecure_channel(daemon.address) as channel:
        busy = host.create("slow", "dqn", spaces.Box(0, 9, (10_000,)), TWO, settings=slow)
        quick = host.create("quick", "dqn", LINE, TWO, settings=SMALL)
        call = interact(channel, flood())
        wait_until(lambda: busy.stats().steps == 1)
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
        feed(quick, 3)
        quick.save()
        time.sleep(1)
        # All that happened within the slow agent's first step, while flow control stopped the flood.
        assert busy.stats().updates < 100
        assert sent < 1000
        call.cancel()


def test_an_oversized_message_is_refused(daemon):
    with grpc.insecure_channel(daemon.address) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary("/agentd.v1.AgentService/Act")(bytes(66 * 2**20))
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.slow
def test_a_second_daemon_on_an_address_fails(daemon, tmp_path):
    assert "is a daemon there already" in refusal("agentd", "serve", "--listen", daemon.address)
    with Daemon(tmp_path, listen=f"unix:{tmp_path}/s") as first:
        assert "is a daemon there already" in refusal("agentd", "serve", "--listen", first.address)
        with first.connect() as host:
            assert host.agent("hopper").name == "hopper"
        assert not (tmp_path / "s").stat().st_mode & 0o077


def test_limits_on_agents_streams_and_memory(tmp_path):
    flags = "--max-agents", 3, "--max-streams", 2, "--max-agent-memory", "50MB", "--max-memory", "70MB"
    with Daemon(tmp_path, *flags) as daemon, daemon.connect() as host:

        def create(name, replay_size):
            return host.create(name, "dqn", LINE, TWO, settings=SMALL | {"replay_size": replay_size})

        with pytest.raises(LimitExceeded, match=r"one may have 0\.05 GB"):
            create("huge", 2_000_000)
        first, second, _ = create("first", 1_400_000), create("second", 1_400_000), create("third", 10)
        with pytest.raises(LimitExceeded, match="3 agents"):
            create("fourth", 10)
        with first.stream(learn=True):
            with pytest.raises(LimitExceeded, match="GB for all"):
                second.stream(learn=True)
            with second.stream(), pytest.raises(LimitExceeded, match="2 open streams"):
                second.stream()
        first.save()
        assert len(feed(second, 1)) == 10


@pytest.mark.slow
def test_read_only_replicas_follow_a_writer(daemon, tmp_path, name):
    with (
        Daemon(tmp_path / "a", "--read-only", store=daemon.store) as a,
        Daemon(tmp_path / "b", "--read-only", store=daemon.store) as b,
        daemon.connect() as writer,
        a.connect() as first,
        b.connect() as second,
    ):
        agent = writer.create(name, "td3", LINE, PUSH, settings=SMALL)
        replicas = [first.agent(name), second.agent(name)]
        untrained = fingerprint(agent)
        assert [fingerprint(replica) for replica in replicas] == [untrained] * 2
        feed(agent, 3)
        agent.save()
        assert [fingerprint(replica) for replica in replicas] == [fingerprint(agent)] * 2
        writer.publish(f"{name}@0")
        assert [fingerprint(replica) for replica in replicas] == [untrained] * 2
        for change in (replicas[0].save, lambda: replicas[0].stream(learn=True), lambda: first.delete(name)):
            with pytest.raises(NotAllowed, match="read-only"):
                change()


def test_counters_count_only_this_process_and_never_fall(watched, name):
    with agentd.embedded(watched.store) as elsewhere:
        feed(elsewhere.create(name, "dqn", LINE, TWO, settings=SMALL), 3)
    with watched.connect() as host:
        agent = host.agent(name)
        for steps in (20, 40):
            feed(agent, 2)
            assert (agent.stats().steps, metric(watched, "agentd_steps_total", agent=name)) == (50, steps)
            shutil.rmtree(watched.store / "agents" / name / f"{agent.save():06d}")
