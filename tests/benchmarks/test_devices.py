"""Updates, training and actions on a GPU, beside the CPU and peers. `scripts/check-gpu` runs these."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest
import torch
from gymnasium import spaces

import agentd
from agentd_client import Event
from benchmarks.peers import graphed_autograd, sb3_like
from harness.envs.task import Task
from harness.experiments.compare import local, planning, records
from harness.experiments.compare.design import Design
from harness.experiments.compare.job import Job
from harness.running import loop
from support import run

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore")]

DEVICES = {"GPU": "cuda", "CPU": "cpu"}
OBSERVATIONS, ACTIONS = spaces.Box(-10, 10, (11,)), spaces.Box(-1, 1, (3,))
ATARI = "ALE/Asterix-v5"
WARM_UP = 320


@pytest.fixture(autouse=True)
def _up_to_four_threads(rehearsing):
    """The tests hold torch to one thread, which would slow the CPU's convolutions as no user does."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if rehearsing else min(4, len(os.sched_getaffinity(0))))
    yield
    torch.set_num_threads(before)


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def hosts(stack, tmp_path):
    return {name: stack.enter_context(agentd.embedded(tmp_path / name, device=DEVICES[name])) for name in DEVICES}


@pytest.fixture
def create(hosts):
    """Makes an AdaADDPG of Hopper's shape, with 256-256 networks and batches of 256 unless told otherwise."""
    names = (f"agent-{number}" for number in count())

    def make(on="GPU", recipe="paper", **given):
        settings = {"learning_starts": 0, "updates_per_step": 1, "batch_size": 256, "precision": "mixed"} | given
        return hosts[on].create(next(names), "adaaddpg", OBSERVATIONS, ACTIONS, recipe=recipe, settings=settings)

    return make


@pytest.fixture
def learning(stack):
    """Steps with no simulator. The stream stays open, since closing it would start a save."""

    def begin(agent, envs=16, exchanges=2):
        observations = np.random.default_rng(0).standard_normal((envs, 11), np.float32)
        lanes, rewards = np.arange(envs), np.ones(envs)
        stream = stack.enter_context(agent.lane_stream(envs, learn=True))
        stream.exchange(lanes, [Event.START] * envs, observations, rewards)

        def learn():
            before = agent.stats().updates
            for _ in range(exchanges):
                stream.exchange(lanes, [Event.STEP] * envs, observations, rewards)
            return agent.stats().updates - before

        return learn

    return begin


@pytest.mark.parametrize(
    "given", [{}, {"precision": "float32"}, {"recipe": "tuned"}], ids=["paper mixed", "paper float32", "tuned"]
)
def test_updates(race_for_time, create, learning, given):
    agents = {"GPU": create(**given), "eager": create(cuda_graphs=False, **given), "CPU": create("CPU", **given)}
    race_for_time({name: learning(agent) for name, agent in agents.items()}, "updates")


@pytest.mark.parametrize(
    ("layer_norm", "precision"),
    [(False, "mixed"), (True, "mixed"), (False, "float32")],
    ids=["paper TF32", "LayerNorm TF32", "paper float32"],
)
def test_kernels(race_for_time, create, learning, layer_norm, precision):
    peer = graphed_autograd.Graphed(layer_norm, tf32=precision == "mixed")
    # Many updates a step, since the peer neither acts nor stores steps.
    agent = create(layer_norm=layer_norm, precision=precision, updates_per_step=16)
    race_for_time({"Triton": learning(agent, exchanges=1), "graphed autograd": peer}, "updates")


def training(stack, host, task, recipe):
    """The agent, environments and loop of `harness train`, past the random steps and the exploring start."""
    count = task.short.envs if task.short and recipe == "tuned" else 1
    envs = stack.enter_context(task.instances(count))
    settings = task.settings | {"schedule_steps": task.short.steps if task.short else 100_000}
    settings["learning_starts"] = WARM_UP
    if isinstance(envs[0].action_space, spaces.Discrete):
        settings["exploration_steps"] = 1
    if task.is_atari:
        settings["replay_size"] = 50_000  # the peer stores each frame eight times
    agent = host.create("a", None, envs[0].observation_space, envs[0].action_space, recipe=recipe, settings=settings)
    steps = loop.learn(stack.enter_context(agent.lane_stream(count, learn=True)), envs, list(range(count)), 10**9)
    taken = 0

    def train(least=64):
        nonlocal taken
        before = taken
        while taken < before + least:
            taken = next(steps)
        return taken - before

    train(WARM_UP)
    return agent, envs, train


def simulating(env):
    """Random steps, with no agent: the most that a loop on one core could reach."""
    env.reset(0)
    actions = [env.action_space.sample() for _ in range(64)]

    def simulate():
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset(None)
        return len(actions)

    return simulate


def acting(agent, observations):
    return lambda: len(agent.act(observations))


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        *((name, "tuned") for name in ("hopper", ATARI, "CartPole-v1", "Pendulum-v1", "pixelcopter", "breakout")),
        *((name, "paper") for name in ("hopper", "pixelcopter")),
    ],
)
def test_training(race_for_time, announce, rehearsing, stack, hosts, name, recipe):
    task, agents, contestants = Task.named(name), {}, {}
    for device, host in hosts.items():
        agents[device], envs, contestants[device] = training(stack, host, task, recipe)
    settings = agents["GPU"].spec.settings
    if not rehearsing:
        shown = ", ".join(f"{key} {settings[key]}" for key in ("hidden", "batch_size", "updates_per_step", "precision"))
        announce("work", f"{len(envs)} envs, {shown}")
        if name in ("hopper", ATARI):
            contestants["Stable-Baselines3"] = sb3_like.training(task, len(envs), settings, DEVICES["GPU"])
            contestants["simulator alone"] = simulating(*stack.enter_context(task.instances(1)))
    race_for_time(contestants, "steps", seconds=0.5)
    observations = np.array([envs[0].observation_space.sample()])
    race_for_time({device: acting(agent, observations) for device, agent in agents.items()}, "lone actions", 0.1)


def test_eight_learners(race_for_time, stack, create, learning):
    learners = [learning(create(), exchanges=16) for _ in range(8)]
    pool = stack.enter_context(ThreadPoolExecutor(8))

    def together():
        return sum(pool.map(lambda learn: learn(), learners))

    race_for_time({"eight": together, "one": learners[0]}, "updates", seconds=0.5)


@pytest.mark.parametrize("rows", [64, 256, 4096, 65_536])
def test_batched_actions(race_for_time, create, rows):
    observations = np.random.default_rng(0).standard_normal((rows, 11), np.float32)
    agents = {device: create(device, replay_size=1000) for device in DEVICES}
    race_for_time({device: acting(agent, observations) for device, agent in agents.items()}, "actions", 0.15)


def test_updates_with_one_environment(race_for_time, create, learning):
    race_for_time({device: learning(create(device), envs=1, exchanges=32) for device in DEVICES}, "updates")


@pytest.mark.parametrize(
    ("given", "other"),
    [
        ({"hidden": [64, 64]}, {"on": "CPU"}),
        ({"hidden": [1024, 1024]}, {"cuda_graphs": False}),
        ({"batch_size": 4096}, {"cuda_graphs": False}),
    ],
    ids=["64 units", "1024 units", "batch 4096"],
)
def test_updates_of_other_sizes(race_for_time, create, learning, given, other):
    contestants = {"GPU": learning(create(**given)), other.get("on", "eager"): learning(create(**given, **other))}
    race_for_time(contestants, "updates")


@pytest.mark.parametrize("shared_device", ["cuda", None], ids=["one daemon", "separate processes"])
def test_a_comparison(announce, rehearsing, tmp_path, shared_device):
    if rehearsing:
        pytest.skip("training Hopper compiles the same kernels")
    flags = {"env": ["hopper"], "algo": ["adaaddpg"], "seeds": 4, "steps": 15_000, "episodes": 1, "eval_episodes": 0}
    jobs = [Job(cell, seed, {}) for cell, seed in planning.plan(Design.model_validate(flags), "cuda", True).runs]
    started = time.perf_counter()
    for _, made in local.run(jobs, len(jobs), tmp_path, shared_device):
        assert not records.Result.model_validate_json(made[records.RESULT]).error
    announce("4 runs of 15,000 steps", f"{time.perf_counter() - started:.1f} s")


def test_a_short_command(announce, rehearsing, tmp_path):
    """What a GPU costs before any work: its context, and loading and capturing the kernels."""
    if rehearsing:
        pytest.skip("training CartPole compiles the same kernels")
    for name, device in DEVICES.items():
        flags = "--steps", 1100, "--eval-episodes", 0, "--device", device, "--store", tmp_path / name
        started = time.perf_counter()
        run("harness", "train", "--env", "CartPole-v1", *flags)
        announce(name, f"{time.perf_counter() - started:.1f} s for 1,100 steps of CartPole")
