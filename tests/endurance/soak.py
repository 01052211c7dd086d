"""64 mixed clients against one daemon on loopback, some of them killed at random.

python -m endurance.soak [MINUTES]     (from tests/; 20 by default)

Exits with a failure unless no surviving client saw an error, every learner counted exactly the steps that it
acknowledged, and memory stayed flat once the replays were full.
"""

import multiprocessing
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from gymnasium import spaces

import agentd_client
from support import Daemon

OBSERVATIONS = spaces.Box(-np.inf, np.inf, (11,), np.float32)
CONTROLS, CHOICES = spaces.Box(-1, 1, (3,)), spaces.Discrete(4)
REPLAY = {"replay_size": 10_000, "learning_starts": 500}
LEARNERS = {
    "lockstep": ("adaadqn", CHOICES, REPLAY | {"updates_per_step": 0.05}),
    "background": ("adaaddpg", CONTROLS, REPLAY | {"pacing": "background", "updates_per_step": 0.25}),
    "victims": ("adaadqn", CHOICES, REPLAY | {"updates_per_step": 0.05}),
}
# What each client does, to which agent. The victims have a process each, so that they can be killed.
STEADY = (
    [("learn", "lockstep")] * 12
    + [("learn", "background")] * 16
    + [("upload", "lockstep")] * 2
    + [("evaluate", name) for name in ("hopper", "lockstep", "background", "victims")] * 6
    + [("act", "hopper"), ("act", "background")] * 2
)
VICTIMS = 6
STEPS_A_SECOND = 10


def play(address, role, name, seed, running, sent, acknowledged, latencies):
    generator = np.random.default_rng(seed)

    def observe(*rows):
        time.sleep(generator.exponential((rows[0] if rows else 1) / STEPS_A_SECOND))
        return generator.normal(size=(*rows, 11))

    with agentd_client.connect(address) as host:
        agent = host.agent(name)
        while running():
            if role == "act":
                agent.act(observe(8))
            elif role == "upload":
                agent.upload([(observe(21), generator.integers(4, size=20), generator.random(20), True)])
                acknowledged.value += 20
            else:
                with agent.stream(learn=role == "learn") as stream:
                    stream.start(observe())
                    for left in reversed(range(generator.integers(1, 200))):
                        observation = observe()
                        sent.value += role == "learn"
                        started = time.perf_counter()
                        stream.step(observation, generator.random(), not left)
                        latencies.append(time.perf_counter() - started)
                        acknowledged.value += role == "learn"


def be_victim(address, seed, deadline, sent, acknowledged):
    play(address, "learn", "victims", seed, lambda: time.time() < deadline, sent, acknowledged, [])


def soak(folder, minutes):
    context, generator = multiprocessing.get_context("spawn"), random.Random(0)
    counters = {name: [] for name in (*LEARNERS, "hopper")}
    latencies = {client: [] for client in STEADY}
    errors, memory, kills = [], [], 0
    threading.excepthook = errors.append

    def new_counters(name):
        counters[name].append((context.RawValue("q"), context.RawValue("q")))
        return counters[name][-1]

    with Daemon(folder, "--save-every", 30) as daemon, daemon.connect() as host:
        for name, (algorithm, actions, settings) in LEARNERS.items():
            host.create(name, algorithm, OBSERVATIONS, actions, settings=settings)
        deadline, process = time.time() + 60 * minutes, psutil.Process(daemon.process.pid)

        def start_victim():
            arguments = daemon.address, 100 + len(counters["victims"]), deadline, *new_counters("victims")
            victim = context.Process(target=be_victim, args=arguments, daemon=True)
            victim.start()
            return victim

        clients = [
            threading.Thread(
                target=play,
                args=(daemon.address, *client, seed, lambda: time.time() < deadline, *new_counters(client[1])),
                kwargs={"latencies": latencies[client]},
            )
            for seed, client in enumerate(STEADY)
        ]
        for client in clients:
            client.start()
        victims = [start_victim() for _ in range(VICTIMS)]
        while time.time() < deadline:
            time.sleep(generator.uniform(2, 10))
            unlucky = generator.randrange(VICTIMS)
            victims[unlucky].kill()
            victims[unlucky].join()
            if victims[unlucky].exitcode not in (0, -9):
                errors.append("a victim failed before it was killed")
            victims[unlucky], kills = start_victim(), kills + 1
            if all(host.agent(name).stats().steps > REPLAY["replay_size"] for name in LEARNERS):
                memory.append(process.memory_info().rss / 1e6)
        for client in (*clients, *victims):
            client.join()
        errors += [victim for victim in victims if victim.exitcode] + daemon.events("internal error")

        print(f"{len(STEADY) + VICTIMS} clients for {minutes:g} minutes, {kills} killed, {len(errors)} errors")
        counts_agree = True
        for name in LEARNERS:
            stats = host.agent(name).stats()
            sent, acknowledged = (sum(counter.value for counter in side) for side in zip(*counters[name], strict=True))
            # A victim may die between sending a step and reading its acknowledgement.
            counts_agree &= acknowledged <= stats.steps <= (sent if name == "victims" else acknowledged)
            print(f"{name}: {stats.steps:,} steps counted, {acknowledged:,} acknowledged, {stats.updates:,} updates")
    for (role, name), seconds in latencies.items():
        if seconds:
            median, p99 = np.percentile(seconds, [50, 99]) * 1e3
            print(f"{role} on {name}: a step takes {median:.2f} ms, p99 {p99:.2f} ms")
    assert not errors, errors
    assert counts_agree
    assert len(memory) >= 4, "the replays did not fill in time to judge memory; run for longer"
    quarters = [round(float(np.median(quarter))) for quarter in np.array_split(memory, 4)]
    print(f"daemon memory by quarter, once the replays were full: {quarters} MB")
    assert quarters[-1] < 1.03 * quarters[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        soak(Path(scratch), float(sys.argv[1]) if sys.argv[1:] else 20)
