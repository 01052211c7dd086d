"""What a local stream learns through a daemon, beside a served stream, when both play flat out."""

import time
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest

SEEDS, EPISODES = (1, 2, 3), 20
WAYS = {
    "served, background": (False, "background"),
    "local, background": (True, "background"),
    "local, lockstep": (True, "lockstep"),
}


def returns(stream, env, seed):
    """After each step, the return of the episode that it ended, or None."""
    while True:
        action, total = stream.start(env.reset(seed=(seed := seed + 1))[0]), 0.0
        while action is not None:
            observation, reward, *flags, _ = env.step(action)
            action, total = stream.step(observation, reward, *flags), total + reward
            yield total if action is None else None


@pytest.mark.parametrize(("task", "steps"), [("CartPole-v1", 15_000), ("Pendulum-v1", 8_000)])
def test_scores(announce, daemon, name, task, steps):
    env = gym.make(task)
    with daemon.connect() as host:
        for seed in SEEDS:
            for way, (local, pacing) in WAYS.items():
                settings = {"pacing": pacing, "schedule_steps": steps}
                agent = host.create(name, None, env.observation_space, env.action_space, seed=seed, settings=settings)
                started = time.perf_counter()
                with agent.stream(learn=True, local=local) as stream:
                    list(islice(returns(stream, env, 1000 * seed), steps))
                seconds, stats = time.perf_counter() - started, agent.stats()
                assert stats.steps == steps
                with host.agent(f"{name}@{agent.save()}").stream(local=True) as stream:
                    ended = (total for total in returns(stream, env, 10**6) if total is not None)
                    score = np.mean(list(islice(ended, EPISODES)))
                announce(f"seed {seed}, {way}", f"{score:.0f}, after {stats.updates:,} updates in {seconds:.0f} s")
                host.delete(name)
