"""Slow environments move to workers, and the run is the same."""

import os

import numpy as np
import psutil
import pytest

import agentd
import harness
from agentd_client import AgentError
from harness.envs.seeding import Cost
from harness.envs.task import Task
from harness.running import loop, moving
from harness.running.moving import Mover, Work

SIMULATOR = """
import os, time
import gymnasium as gym, numpy as np

class Slow(gym.Env):
    '''It remembers its earlier episodes, and has masks.'''
    observation_space, action_space = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Discrete(3)

    def __init__(self, wait=0.005, fault=None, log=None):
        self.wait, self.fault, self.log, self.episodes, self.steps = wait, fault, log, 0, 0
        self.is_away = os.getpid() != int(os.environ.setdefault("FIRST_PID", str(os.getpid())))
        if fault == "licence" and self.is_away:
            raise OSError("the licence is taken")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.fault == "unseeded" else seed)
        self.episodes += 1
        return self.observe()

    def observe(self):
        second = self.is_away if self.fault == "shared" else 1 / self.episodes if not self.fault else 0
        self.legal = np.arange(3) != self.np_random.integers(3)
        return np.float32([self.np_random.random(), second]), {"action_mask": self.legal, "clock": lambda: 0}

    def step(self, action):
        time.sleep(self.wait)
        assert self.legal[action]
        self.steps += 1
        if self.steps == 20 and self.fault == "crash":
            os._exit(3)
        if self.steps == 20 and self.fault == "raise":
            raise ValueError("the solver gave up")
        observation, info = self.observe()
        bonus = 10 * (self.is_away and self.fault == "unseeded")
        return observation, float(action + bonus), self.np_random.random() < 0.1, False, info

    def close(self):
        if self.log:
            with open(self.log, "a") as log:
                print(os.getpid(), file=log)
"""


@pytest.fixture
def simulator(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRST_PID", str(os.getpid()))
    (tmp_path / "slow.py").write_text(SIMULATOR)
    return f"{tmp_path / 'slow.py'}:Slow"


def learn(tmp_path, task, workers, steps=150):
    """The weights, the stats and the notes of three environments, on a plan long enough to pay for workers."""
    notes = []
    with agentd.embedded(tmp_path / f"store-{workers}", device="cpu") as host, task.instances(3) as envs:
        settings = {"learning_starts": 30, "hidden": [8], "batch_size": 8}
        agent = host.create("a", None, envs[0].observation_space, envs[0].action_space, settings=settings)
        with Mover(task, envs, Work(10**6), workers, notes.append) as mover, agent.lane_stream(3, learn=True) as stream:
            for _ in loop.learn(stream, envs, [1, 2, 3], steps):
                mover.tick()
            values = agent.values(np.ones((3, 2), np.float32), [0, 1, 2])
            return values.tolist(), agent.stats(), " ".join(notes)


def test_a_run_is_the_same_in_workers_and_every_instance_is_closed(tmp_path, simulator):
    log = tmp_path / "closed"
    here = learn(tmp_path, Task(simulator), workers=0)
    away = learn(tmp_path, Task(simulator, {"log": str(log)}), workers=2)
    assert "2 worker processes" in away[2] and not here[2]
    assert away[0] == here[0] and away[1].recent_return == here[1].recent_return and away[1].updates > 0
    closers = [int(pid) for pid in log.read_text().split()]
    assert (len(closers), len(set(closers))) == (6, 3)
    assert [pid for pid in set(closers) if psutil.pid_exists(pid)] == [os.getpid()]


@pytest.mark.parametrize(("fault", "reason"), [("licence", "the licence is taken"), ("shared", "plays differently")])
def test_one_that_cannot_move_stays(tmp_path, simulator, fault, reason):
    task = Task(simulator, {"fault": fault})
    tried = learn(tmp_path, task, workers=2, steps=60)
    assert "stays in this process" in tried[2] and reason in tried[2]
    assert tried[0] == learn(tmp_path, task, workers=0, steps=60)[0]


def test_one_that_ignores_its_seed_moves_between_episodes(tmp_path, simulator):
    _, stats, _ = learn(tmp_path, Task(simulator, {"fault": "unseeded"}), workers=2, steps=450)
    # A step pays at most 2 here, and 10 more in a worker.
    assert stats.recent_return * stats.episodes > 4 * stats.steps


@pytest.mark.parametrize(("fault", "message"), [("raise", "the solver gave up"), ("crash", "worker process died")])
def test_a_failure_in_a_worker_is_named(tmp_path, simulator, fault, message):
    with pytest.raises(AgentError, match=message):
        learn(tmp_path, Task(simulator, {"fault": fault}), workers=2)


def test_training_and_evaluation_move_unasked(tmp_path, simulator, capsys):
    given = {"env_args": {"wait": 0.015}, "envs": 4}
    agent = harness.train(simulator, 600, eval_every=300, eval_episodes=4, store=tmp_path, **given)
    assert "4 worker processes" in capsys.readouterr().err and agent.info().version == 2
    away = harness.evaluate(agent, simulator, 8, **given)
    assert "4 worker processes" in capsys.readouterr().err
    assert harness.evaluate(agent, simulator, 8, workers=0, **given).returns == away.returns
    assert "worker" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cost", "lanes", "work", "cores", "workers"),
    [
        (Cost(5e-3, 2e-5), 8, Work(10**5), 1, 8),
        (Cost(5e-3, 2e-5), 8, Work(100), 2, 0),
        (Cost(5e-3, 5e-3), 8, Work(10**5), 4, 4),
        (Cost(5e-3, 5e-3), 8, Work(10**5, 1), 1, 0),
        (Cost(1e-5, 1e-5), 16, Work(10**7, 1), 8, 0),
        (Cost(3e-4, 3e-4), 1, Work(10**6, 1), 2, 1),
        (Cost(3e-4, 3e-4), 1, Work(10**6, 1), 1, 0),
        (Cost(3e-4, 3e-4), 16, Work(10**6, 0.5), 2, 1),
        (Cost(3e-4, 3e-4), 1, Work(10**6), 2, 0),
        (Cost(0.1, 1e-5), 1, Work(10**6, 1), 2, 0),
    ],
)
def test_only_a_move_that_pays_is_made(cost, lanes, work, cores, workers):
    assert moving.workers_for(cost, lanes, work, cores, most=64) == workers
