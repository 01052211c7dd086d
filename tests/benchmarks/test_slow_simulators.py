"""Environments that move to workers, beside the same run in one process and Stable-Baselines3's SubprocVecEnv."""

import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.vec_env import SubprocVecEnv

import agentd
from environment_servers import EnvironmentServer
from harness.envs.task import Task
from harness.running import loop
from harness.running.moving import Mover, Work
from support import run

pytestmark = pytest.mark.filterwarnings("ignore")
WAITING, ENVS, WARM_UP = f"{Path(__file__).with_name('waiting.py')}:Waiting", 8, 320


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def trainer(stack, tmp_path):
    """The loop of `harness train`, on the default recipe."""
    host = stack.enter_context(agentd.embedded(tmp_path, device="cpu"))

    def make(task, count, workers=None, schedule_steps=100_000):
        envs = stack.enter_context(task.instances(count))
        settings = {"learning_starts": WARM_UP, "schedule_steps": schedule_steps}
        spaces = envs[0].observation_space, envs[0].action_space
        agent = host.create(f"a{len(host.agents())}", None, *spaces, settings=settings)
        work = Work(schedule_steps, agent.spec.settings["updates_per_step"])
        mover = stack.enter_context(Mover(task, envs, work, workers, print))
        rounds = loop.learn(stack.enter_context(agent.lane_stream(count, learn=True)), envs, range(count), 10**9)

        def train(steps):
            for _ in range(steps // count):
                next(rounds)
                mover.tick()

        train(2 * WARM_UP)
        return train, agent.spec.settings

    return make


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_eight_waiting_simulators(race, stack, trainer, name):
    task = Task(WAITING, {"name": name})
    ours, settings = trainer(task, ENVS)
    vector = stack.enter_context(closing(SubprocVecEnv([task.build] * ENVS)))
    kind = sb3.DQN if name == "CartPole-v1" else sb3.TD3
    options = {"batch_size": settings["batch_size"], "policy_kwargs": {"net_arch": settings["hidden"]}}
    options |= {"train_freq": 1, "gradient_steps": round(ENVS * settings["updates_per_step"])}
    model = kind("MlpPolicy", vector, learning_starts=WARM_UP, device="cpu", **options).learn(WARM_UP)
    peers = {"one process": trainer(task, ENVS, 0)[0], "SubprocVecEnv": partial(model.learn, reset_num_timesteps=False)}
    race(ours, peers, steps=400)


def test_eight_remote_waiting_simulators(race, stack, trainer, tmp_path):
    server = stack.enter_context(EnvironmentServer(tmp_path, "--env", WAITING))
    race(trainer(Task(server.url), ENVS)[0], {"local workers": trainer(Task(WAITING), ENVS)[0]}, steps=800)


@pytest.mark.parametrize("name", ["ant", "walker2d", "hopper"])
def test_simulating_beside_updating(race, trainer, name):
    task = Task.named(name)
    ours, in_turn = (trainer(task, task.short.envs, workers, task.short.steps)[0] for workers in (None, 0))
    race(ours, {"one process": in_turn}, steps=800)


def test_whole_commands(announce, tmp_path):
    shared = "--env", WAITING, "--envs", ENVS, "--agent", "a"
    for label, flags in {"workers": [], "one process": ["--workers", 0]}.items():
        for command in (["train", "--steps", 8000, "--eval-episodes", 0], ["eval", "--episodes", 16]):
            started = time.perf_counter()
            run("harness", *command, *shared, *flags, "--store", tmp_path / label)
            announce(f"{command[0]}, {label}", f"{time.perf_counter() - started:.1f} s")
