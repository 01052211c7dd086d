"""A remote Hopper step, against the local step and a round trip that only carries as many bytes."""

import multiprocessing
import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
import gymnasium as gym
import numpy as np
import pytest

from environment_servers import EnvironmentServer
from harness.envs.remote import RemoteEnv

STEPS = 2000
# The sizes of Hopper's messages.
REQUEST, RESPONSE = bytes(32), bytes(142)


def echo(ports):
    handler = grpc.stream_stream_rpc_method_handler(lambda requests, context: (RESPONSE for _ in requests))
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Bare", {"Echo": handler})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    ports.put(port)
    server.wait_for_termination()


@pytest.fixture
def round_trips():
    context, requests = multiprocessing.get_context("spawn"), queue.SimpleQueue()
    ports = context.Queue()
    process = context.Process(target=echo, args=(ports,), daemon=True)
    process.start()
    with grpc.insecure_channel(f"127.0.0.1:{ports.get(timeout=60)}") as channel:
        responses = channel.stream_stream("/Bare/Echo")(iter(requests.get, None))

        def run(steps):
            for _ in range(steps):
                requests.put(REQUEST)
                next(responses)

        yield run
        requests.put(None)
    process.kill()
    process.join()


def stepper(env):
    actions = np.random.default_rng(0).uniform(-1, 1, (STEPS, 3)).astype(np.float32)

    def run(steps):
        env.reset(seed=0)
        for action in actions[:steps]:
            if any(env.step(action)[2:4]):
                env.reset()

    return run


def test_a_remote_hopper_step(race, round_trips, tmp_path):
    """The target is a time of at most 1.5 times the sum, so a speed of at least 0.67x."""
    local = stepper(gym.make("Hopper-v5", disable_env_checker=True))

    def both(steps):
        local(steps)
        round_trips(steps)

    with EnvironmentServer(tmp_path, "--env", "hopper") as server, RemoteEnv(server.url) as remote:
        peers = {"local step": local, "bare round trip": round_trips, "their sum": both}
        race(stepper(remote), peers, STEPS)
