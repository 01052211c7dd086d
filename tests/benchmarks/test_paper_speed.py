"""The compiled tabular loop, Pixelcopter, and the memory of Atari's replay."""

import gymnasium as gym
import numpy as np
import psutil
import pytest

from agentd.algorithms.families import TABULAR
from agentd.algorithms.table import ALGORITHMS
from agentd.replay.storage import Replay, ReplayShape
from agentd.replay.transitions import Trail, Transitions
from agentd.simulation import Simulation
from agentd_client.layout import Layout
from benchmarks.memory import bytes_in_use
from harness.experiments.reproduce.published import EXPERIMENTS
from harness.experiments.reproduce.runs import run_seeds


@pytest.fixture
def report_rate(benchmark, report, one_core):
    return lambda steps: report("steps a second", f"{steps / benchmark.stats['median']:,.0f}")


@pytest.mark.parametrize("task", ["bandit", "roulette", "gridworld-4"])
@pytest.mark.parametrize("algorithm", [name for name, row in ALGORITHMS.items() if row.family is TABULAR])
def test_two_million_tabular_steps_on_one_core(benchmark, report_rate, algorithm, task):
    experiment = EXPERIMENTS[task]
    model = experiment.make(**experiment.arguments).model
    simulation = Simulation(algorithm, {"rate_exponent": experiment.rate_exponent}, model)
    arguments = [experiment.steps], run_seeds(0, 2_000_000 // experiment.steps)
    curves = benchmark.pedantic(simulation.run, arguments, {"threads": 1}, rounds=5, warmup_rounds=1)
    report_rate(2_000_000)
    assert np.isfinite(curves).all()


def test_pixelcopter_steps_through_gymnasiums_wrappers(benchmark, report_rate):
    env = gym.make("Pixelcopter-v0")

    def play():
        observation, episodes = env.reset(seed=0)[0], 0
        for _ in range(50_000):
            _, speed, roof, floor, *_ = observation.tolist()
            observation, _, terminated, truncated, _ = env.step(0 if roof + 8 * speed > floor and speed > 0 else 1)
            if terminated or truncated:
                observation, episodes = env.reset()[0], episodes + 1
        return episodes

    assert benchmark.pedantic(play, rounds=5) > 100
    report_rate(50_000)


@pytest.mark.skipif(psutil.virtual_memory().available < 9e9, reason="needs 9 GB of free memory")
def test_a_full_atari_replay(benchmark, report):
    parts = Layout(gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)).parts
    frames = np.random.default_rng(0).integers(256, size=(204, 84, 84), dtype=np.uint8)
    stacks, zeros = frames[np.arange(201)[:, None] + np.arange(4)], np.zeros(200, np.int64)
    before = bytes_in_use()
    replay = Replay(ReplayShape(10**6, parts, 0, 9, stacked=True))

    def fill():
        while replay.added < 1_100_000:
            replay.add(Transitions([stacks[:-1]], zeros, zeros, [stacks[1:]], zeros > 0, None, [Trail()] * 200))

    benchmark.pedantic(fill, rounds=1)
    grown = bytes_in_use() - before
    report("resident memory", f"{grown / 1e9:.2f} GB")
    assert len(replay) == 10**6
    assert grown < 8e9
