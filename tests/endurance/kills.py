"""Kills a daemon that is learning and saving, at random moments, and checks the store after each.

python -m endurance.kills [KILLS]     (from tests/)
"""

import contextlib
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
from gymnasium import spaces
from safetensors.numpy import load_file

from agentd_client import Unreachable
from support import FAMILIES, SMALL, Daemon, wait_until

# Wide observations make a save last long enough to be hit.
WIDE = spaces.Box(-np.inf, np.inf, (256,))


def _learn_and_save(agent, acknowledged):
    """Step n has reward n, so a replay shows any step that was lost or learned twice."""
    with contextlib.suppress(Unreachable), agent.stream(learn=True) as stream:
        step = agent.stats().steps
        stream.start(np.zeros(256))
        while True:
            step += 1
            stream.step(np.full(256, step % 7), step)
            if step % 10 == 0:
                acknowledged.append((agent.save(prunable=step % 200 > 0), step))


def _check(host, store, name, acknowledged):
    info = host.agent(name).info()
    newest, steps = info.versions[-1].number, info.stats.steps
    assert (newest, steps) >= max(acknowledged, default=(0, 0)), "an acknowledged save was lost"
    assert all(step % 200 or number in [v.number for v in info.versions] for number, step in acknowledged)
    for version in info.versions[-6:]:
        assert host.agent(f"{name}@{version.number}").act(np.zeros((1, 256))).shape[0] == 1
    if steps:
        rewards = load_file(store / "agents" / name / f"{newest:06d}" / "learner.safetensors")["replay.rewards"]
        assert sorted(rewards) == list(range(1, steps + 1))[-SMALL["replay_size"] :]


def kill_repeatedly(folder, kills):
    generator, tally = random.Random(0), Counter()
    acknowledged = {algorithm: [] for algorithm, _ in FAMILIES}
    with Daemon(folder, "--save-every", 0.2) as daemon:
        with daemon.connect() as host:
            for algorithm, actions in FAMILIES:
                host.create(algorithm, algorithm, WIDE, actions, settings=SMALL)
        for _ in range(kills):
            with daemon.connect(patience=0) as host:
                clients = [
                    threading.Thread(target=_learn_and_save, args=(host.agent(name), saves))
                    for name, saves in acknowledged.items()
                ]
                before = sum(map(len, acknowledged.values()))
                for client in clients:
                    client.start()
                wait_until(lambda before=before: sum(map(len, acknowledged.values())) > before)
                time.sleep(generator.uniform(0, 0.4))
                daemon.kill()
                for client in clients:
                    client.join()
            tally["kills"] += 1
            tally["kills in the middle of a save"] += any((daemon.store / "scratch").glob("*/*"))
            daemon.start()
            with daemon.connect() as host:
                assert not any(agent.damage for agent in host.agents())
                for name, saves in acknowledged.items():
                    _check(host, daemon.store, name, saves)
    return {**tally, "saves acknowledged": sum(map(len, acknowledged.values()))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(kill_repeatedly(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100))
