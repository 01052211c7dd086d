"""Time until the greedy policy reaches a score, on one core: the default recipe, and SBX on the RL Zoo's settings.

They take turns, since a machine's speed drifts. With the `bench` extra, run
`python -m endurance.time_to_score hopper|walker2d SEED`.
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

GOALS, EPISODES, PERIOD = {"hopper": 3000, "walker2d": 4000}, 5, 10_000
PATIENCE = 3  # a peer is stopped once it has had this many times our time


class Runner:
    """Counts only training, not evaluations."""

    def __init__(self, name, task, train, act):
        self.name, self._train, self._act = name, train, act
        self.goal, self._short = GOALS[task.name], task.short
        self.steps, self.seconds, self.score = 0, 0.0, 0.0

    @property
    def is_running(self):
        return self.score < self.goal and self.steps < self._short.steps

    def advance(self):
        started = time.process_time()
        self._train(PERIOD)
        self.seconds += time.process_time() - started
        self.steps += PERIOD
        self.score = np.mean([self._play(seed) for seed in range(EPISODES)])
        print(f"{self.name}: {self.steps:,} steps, {self.seconds:.0f} s, score {self.score:,.0f}", flush=True)

    def _play(self, seed):
        with gym.make(self._short.id) as env:
            (observation, _), total, ended = env.reset(seed=seed), 0.0, [False]
            while not any(ended):
                observation, reward, *ended, _ = env.step(self._act(observation))
                total += reward
        return total


def ours(host, task, seed):
    envs = [task.make() for _ in range(task.short.envs)]
    spaces, settings = (envs[0].observation_space, envs[0].action_space), {"schedule_steps": task.short.steps}
    agent = host.create("a", None, *spaces, seed=seed, settings=settings)
    seeds = [loop.episode_seed(loop.Purpose.TRAINING, seed, 0, lane) for lane in range(len(envs))]
    exchanges = loop.learn(agent.lane_stream(len(envs), learn=True), envs, seeds, 10**9)

    def train(steps):
        for _ in range(steps // len(envs)):
            next(exchanges)

    return Runner("agentd", task, train, lambda observation: agent.act([observation])[0])


def peer(algorithm, task, seed):
    # Late, so that JAX sizes its thread pool for one core.
    import sbx
    from stable_baselines3.common.noise import NormalActionNoise

    env, zoo = gym.make(task.short.id), {"learning_starts": 10_000}
    if algorithm == "TD3":
        zeros = np.zeros(env.action_space.shape)
        zoo |= {"learning_rate": 1e-3, "batch_size": 256, "policy_kwargs": {"net_arch": [400, 300]}}
        zoo["action_noise"] = NormalActionNoise(zeros, zeros + 0.1)
    model = getattr(sbx, algorithm)("MlpPolicy", env, seed=seed, **zoo)
    return Runner(
        f"SBX {algorithm}",
        task,
        lambda steps: model.learn(steps, reset_num_timesteps=False),
        lambda observation: model.predict(observation, deterministic=True)[0],
    )


def main(task, seed):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as store, agentd.embedded(store, device="cpu") as host:
        us, peers = ours(host, task, seed), [peer(algorithm, task, seed) for algorithm in ("SAC", "TD3")]
        while us.is_running:
            us.advance()
            for them in peers:
                while them.is_running and them.seconds < PATIENCE * us.seconds:
                    them.advance()
    for runner in (us, *peers):
        outcome = "reached" if runner.score >= runner.goal else "had not reached"
        print(f"{runner.name} {outcome} {runner.goal:,} after {runner.seconds:.0f} s and {runner.steps:,} steps")


if __name__ == "__main__":
    main(Task.named(sys.argv[1]), int(sys.argv[2]))
