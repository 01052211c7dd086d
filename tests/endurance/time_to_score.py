"""Time until a greedy Hopper scores 3,000, on one core: the default recipe, and SBX's TD3 on the RL Zoo's settings.

They take turns, since a machine's speed drifts. Run `python -m endurance.time_to_score SEED`, with the `bench` extra.
"""

import os
import sys
import tempfile
import time

import gymnasium as gym
import numpy as np

import agentd
from harness.envs.task import Task
from harness.running import loop

GOAL, EPISODES, PERIOD, MOST_STEPS = 3000, 5, 10_000, 300_000
PATIENCE = 2.2  # the peer is stopped once it has had this many times our time
TASK = Task.named("hopper")


class Runner:
    """Counts only training, not evaluations."""

    def __init__(self, name, train, act):
        self.name, self._train, self._act = name, train, act
        self.steps, self.seconds, self.score = 0, 0.0, 0.0

    @property
    def is_running(self):
        return self.score < GOAL and self.steps < MOST_STEPS

    def advance(self):
        started = time.process_time()
        self._train(PERIOD)
        self.seconds += time.process_time() - started
        self.steps += PERIOD
        self.score = np.mean([self._play(seed) for seed in range(EPISODES)])
        print(f"{self.name}: {self.steps:,} steps, {self.seconds:.0f} s, score {self.score:,.0f}", flush=True)

    def _play(self, seed):
        with gym.make(TASK.short.id) as env:
            (observation, _), total, ended = env.reset(seed=seed), 0.0, [False]
            while not any(ended):
                observation, reward, *ended, _ = env.step(self._act(observation))
                total += reward
        return total


def ours(host, seed):
    envs = [TASK.make() for _ in range(TASK.short.envs)]
    spaces, settings = (envs[0].observation_space, envs[0].action_space), {"schedule_steps": TASK.short.steps}
    agent = host.create("a", None, *spaces, seed=seed, settings=settings)
    seeds = [loop.episode_seed(loop.Purpose.TRAINING, seed, 0, lane) for lane in range(len(envs))]
    exchanges = loop.learn(agent.lane_stream(len(envs), learn=True), envs, seeds, 10**9)

    def train(steps):
        for _ in range(steps // len(envs)):
            next(exchanges)

    return Runner("agentd", train, lambda observation: agent.act([observation])[0])


def peer(seed):
    # Late, so that JAX sizes its thread pool for one core.
    from sbx import TD3
    from stable_baselines3.common.noise import NormalActionNoise

    zoo = {"learning_starts": 10_000, "learning_rate": 1e-3, "batch_size": 256}
    zoo |= {"policy_kwargs": {"net_arch": [400, 300]}, "action_noise": NormalActionNoise(np.zeros(3), np.full(3, 0.1))}
    model = TD3("MlpPolicy", TASK.short.id, seed=seed, **zoo)
    return Runner(
        "SBX",
        lambda steps: model.learn(steps, reset_num_timesteps=False),
        lambda observation: model.predict(observation, deterministic=True)[0],
    )


def main(seed):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as store, agentd.embedded(store, device="cpu") as host:
        us, them = ours(host, seed), peer(seed)
        while us.is_running:
            us.advance()
            while them.is_running and them.seconds < PATIENCE * us.seconds:
                them.advance()
    for runner in (us, them):
        outcome = "reached" if runner.score >= GOAL else "had not reached"
        print(f"{runner.name} {outcome} {GOAL:,} after {runner.seconds:.0f} s and {runner.steps:,} steps")


if __name__ == "__main__":
    main(int(sys.argv[1]))
