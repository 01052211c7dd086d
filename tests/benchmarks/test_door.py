"""What it costs to check every call into an environment, as a share of a CartPole run."""

import time

import gymnasium as gym

import agentd
from harness.envs.task import Task
from harness.running import training

TASK, STEPS, ROUNDS = Task("CartPole-v1"), 20_000, 7


def seconds_to_step(reset, step):
    started = time.process_time()
    reset(0)
    for index in range(STEPS):
        if step(index % 2)[2]:
            reset(None)
    return time.process_time() - started


def bare():
    with gym.make(TASK.name, disable_env_checker=True) as env:
        return seconds_to_step(lambda seed: env.reset(seed=seed), env.step)


def checked():
    with TASK.instances(1) as (env,):
        seconds, started = seconds_to_step(env.reset, env.step), time.process_time()
        assert env.is_repeatable()
        return seconds + time.process_time() - started


def test_the_doors_share_of_a_run(announce, one_core, tmp_path):
    without, within = map(min, zip(*((bare(), checked()) for _ in range(ROUNDS)), strict=True))
    with agentd.embedded(tmp_path, device="cpu") as host:
        # The first run loads the compiled kernels.
        for name in ("warm-up", "timed"):
            started = time.process_time()
            training.train(host, training.Plan(TASK, name, steps=STEPS, evaluation_episodes=0), [], lambda: False)
    run, added = time.process_time() - started, within - without
    announce("door", f"{1e6 * added / STEPS:.2f} of {1e6 * run / STEPS:.0f} microseconds a step, {added / run:.1%}")
