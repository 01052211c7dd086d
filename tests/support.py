"""Real daemons, real commands and tiny environments, for the tests and the benchmarks."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from safetensors.numpy import load_file

import agentd_client

LINE = spaces.Box(-np.inf, np.inf, (1,), np.float32)
TWO = spaces.Discrete(2)
PUSH = spaces.Box(-1, 1, (1,), np.float32)
SMALL = {"hidden": [16], "batch_size": 16, "learning_starts": 16, "replay_size": 2000, "updates_per_step": 1}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
FAMILIES = [("adaadqn", TWO), ("adaaddpg", PUSH)]


def command(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def run(program, *arguments, status=0, env=None, cwd=None):
    environment = os.environ | (env or {})
    done = subprocess.run(
        command(program, *arguments), capture_output=True, text=True, timeout=240, env=environment, cwd=cwd
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_json(program, *arguments, **options):
    return json.loads(run(program, *arguments, "--json", **options).stdout)


def refusal(program, *arguments, **options):
    """The one line with which a command fails."""
    done = run(program, *arguments, status=1, **options)
    assert not done.stdout
    (line,) = done.stderr.splitlines()
    return line


def invoke(*arguments, status=0):
    """What a `harness` command prints when run in this process, which saves seconds of imports."""
    from typer.testing import CliRunner

    from harness.cli import app

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    assert done.exit_code == status, done.output
    return done.stdout


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Daemon:
    """An `agentd serve` process on a free port, with its store and log in `folder`."""

    def __init__(self, folder, *flags, store=None, listen="127.0.0.1:0"):
        folder.mkdir(parents=True, exist_ok=True)
        self.store, self.log, self.address, self._flags = store or folder / "store", folder / "log", listen, flags
        self.start()

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command(), stderr=log)
        wait_until(lambda: self.events("listening") or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.address = self.events("listening")[0]["address"]

    def command(self):
        return command("agentd", "serve", "--listen", self.address, "--store", self.store, *self._flags)

    def events(self, name):
        lines = self.log.read_text().split("\n")[:-1]
        return [entry for line in lines if line.startswith("{") and (entry := json.loads(line))["event"] == name]

    def connect(self, **options):
        return agentd_client.connect(self.address, **options)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()


def feed(agent, episodes, first=0, length=10, offset=0.0):
    """Teaches fixed transitions, whatever the agent does. Returns the actions that it chose."""
    chosen = []
    with agent.stream(learn=True) as stream:
        for episode in range(first, first + episodes):
            random = np.random.default_rng(episode)
            observations = random.normal(offset, 1, (length + 1, *agent.observation_space.shape))
            chosen.append(stream.start(observations[0]))
            for step in range(1, length + 1):
                chosen.append(stream.step(observations[step], random.normal(), step == length))
            chosen.pop()
    return np.array(chosen)


def learn_two_step_task(host, algorithm, actions, recipe="tuned", **given):
    """The first action should match the observation's sign, and is paid for only a step later."""
    settings = SMALL | {"hidden": [32, 32], "batch_size": 32, "n_step": 1, "gamma": 0.9, "schedule_steps": 1200}
    settings |= {"learning_rate": 3e-3, "learning_starts": 200}
    settings |= {"target_period": 20} if actions is TWO else {"polyak": 0.05, "noise": 0.5, "learning_starts": 500}
    agent = host.create(algorithm, algorithm, LINE, actions, recipe=recipe, settings=settings | given)
    with agent.stream(learn=True) as stream:
        for episode in range(700):
            sign = 1 if episode % 2 else -1
            action = stream.start([sign])
            right = bool(action == (sign > 0)) if actions is TWO else action[0] * sign > 0
            stream.step([3 if right else -3], 0)
            stream.step([0], 10.0 * right, True)
    chosen = agent.act([[-1], [1]])
    assert (chosen.ravel() > 0).tolist() == [False, True]
    assert agent.values([[-1], [1]], chosen) == pytest.approx([9, 9], abs=1.5)
    return agent


def fingerprint(agent):
    """Values that change whenever the weights do."""
    observations = np.linspace(-2, 2, 9 * agent.observation_space.shape[0]).reshape(9, -1)
    return agent.values(observations, agent.act(observations)).tolist()


def saved_arrays(store, agent, file="learner"):
    return load_file(store / "agents" / agent.name / f"{agent.save():06d}" / f"{file}.safetensors")


def saved_transitions(store, agent):
    """(observation, reward, next observation, terminated) for each row of a scalar task's replay."""
    arrays = saved_arrays(store, agent)
    names = "observations.0", "rewards", "next_observations.0", "terminated"
    return list(zip(*(arrays[f"replay.{name}"].ravel().tolist() for name in names), strict=True))


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Counter(gym.Env):
    """Counts 0, 1, 2, ... in one reused buffer, and pays the count."""

    observation_space, action_space = LINE, TWO

    def __init__(self, length=3, terminates=True, fails_at=None):
        self._length, self._terminates, self._fails_at = length, terminates, fails_at
        self._count = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._count[:] = 0
        return self._count, {}

    def step(self, action):
        self._count += 1
        count = float(self._count[0])
        if count == self._fails_at:
            raise RuntimeError("the simulator broke")
        ended = count == self._length
        return self._count, count, ended and self._terminates, ended and not self._terminates, {}


class Lottery(gym.Env):
    """Pays 1 a step, for 1 or for 100 steps."""

    observation_space, action_space = LINE, TWO

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = self.np_random.choice([1, 100])
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._left -= 1
        return np.zeros(1, np.float32), 1.0, self._left == 0, False, {}


class Masked(gym.Env):
    """Allows one action a step, and raises on any other."""

    observation_space, action_space = spaces.Dict({"turn": spaces.Discrete(9), "noise": LINE}), spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._turn = 0
        return self._observe()

    def step(self, action):
        assert action == self._legal
        self._turn += 1
        observation, info = self._observe()
        return observation, 1.0, self._turn == 4, False, info

    def _observe(self):
        self._legal = self.np_random.integers(5)
        observation = {"turn": self._turn, "noise": self.np_random.normal(size=1).astype(np.float32)}
        return observation, {"action_mask": (np.arange(5) == self._legal).astype(np.int8)}
