"""The examples, the load generator and the protocol page's commands, against a real daemon."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from agentd_client.messages import SERVICE
from clients.builds import ROOT
from clients.programs import load, program, require


def run_example(language, daemon, name):
    environment = os.environ | {"AGENTD_SERVER": daemon.address}
    command = [*program(language, "example"), name]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, env=environment)


def test_an_example_solves_its_task(language, daemon, host, name):
    done = run_example(language, daemon, name)
    assert done.returncode == 0, done.stdout + done.stderr
    trained, untrained = host.agent(done.stdout.split()[-1]), host.agent(f"{name}@0")
    solves = docks if language == "cpp" else escapes
    assert solves(trained)
    assert not solves(untrained)
    again = run_example(language, daemon, name)
    assert again.returncode == 1
    assert name in again.stderr


def docks(agent):
    robots, docks = np.array([-0.6, 0.5, 0.1]), np.array([0.4, -0.3, 0.2])
    for _ in range(20):
        robots += 0.2 * agent.act(np.stack([robots, docks], axis=1))[:, 0]
    return np.abs(robots - docks).max() < 0.1


def escapes(agent):
    """Whether it turns the right way at the forks, where the walls leave it a choice."""
    down, right = 1, 3
    forks = {1 * 9 + 1: [0, 1, 0, 1], 3 * 9 + 3: [1, 1, 0, 1], 3 * 9 + 7: [1, 1, 0, 0], 1 * 9 + 6: [0, 0, 1, 1]}
    return agent.act(list(forks), masks=list(forks.values())).tolist() == [right, right, down, right]


def test_the_load_generator_plays_on_a_daemon(daemon, create):
    agent = create()
    figures = load(daemon.address, agent.name, 1, streams=2, rows=3, seconds=0.05)
    assert figures["steps_per_second"] == pytest.approx(3 * figures["round_trips_per_second"], abs=1)
    assert len(agent.recent_episodes()) >= 6
    with pytest.raises(AssertionError, match=r"refused: .*shape"):
        load(daemon.address, agent.name, 2, streams=1, rows=1, seconds=0.05)
    with pytest.raises(AssertionError, match="status 5"):
        load(daemon.address, "nobody", 1, streams=1, rows=1, seconds=0.05)


def test_the_load_generator_takes_an_echo_for_a_daemon():
    seen = []

    def echo(requests, context):
        for request in requests:
            seen.append(request)
            yield request

    methods = {"Interact": grpc.stream_stream_rpc_method_handler(echo)}
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(SERVICE.full_name, methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        figures = load(f"127.0.0.1:{port}", "any", 11, streams=2, rows=1, seconds=0.05)
    finally:
        server.stop(None).wait()
    assert 0 < figures["round_trips"] < len(seen)


def test_the_protocol_pages_commands_print_what_it_shows(daemon, name):
    require("grpcurl")
    page = (ROOT / "docs/protocol.md").read_text()
    examples = re.findall(r"```sh\n(grpcurl.*?)```\s+```json\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```sh\ngrpcurl") > 0
    for commands, shown in examples:
        script = commands.replace("127.0.0.1:50051", daemon.address).replace('"demo"', f'"{name}"')
        done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        replies = json.loads("[" + done.stdout.replace("}\n{", "},{") + "]")
        for reply, line in zip(replies, shown.splitlines(), strict=True):
            assert shows(json.loads(line.replace("...", "null").replace('"demo"', f'"{name}"')), reply), reply


def shows(shown, reply):
    """The page leaves fields out, and writes ... for any value."""
    if isinstance(shown, dict):
        return all(key in reply and shows(value, reply[key]) for key, value in shown.items())
    if isinstance(shown, list):
        return len(shown) == len(reply) and all(map(shows, shown, reply))
    return shown is None or shown == reply
