"""Replacing a working controller: pretraining on a month of its log, then two months online, with no settings.

Run `python -m endurance.controllers [PLANT]... [--seeds N...]`. Costs are printed as multiples of the old controller's.
"""

import argparse
import sys
import tempfile
import time
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch

import agentd
from agentd_client import Episode
from endurance.plants import LENGTH, PLANTS

DAYS, TRIALS, FIRST_TRIAL = 30, 20, 10**6
CLEARLY_BETTER = 0.9


class Online(NamedTuple):
    worst: float
    """The highest cost that five episodes in a row all reached, beside the old controller's mean."""
    final: float


class Result(NamedTuple):
    pretrained: float
    values: float
    """The mean estimate of the logged steps, as a multiple of what the pretrained policy's cost implies."""
    online: list[Online]

    def misses(self, is_varied):
        wanted = {"pretrained": self.pretrained < 1 if is_varied else self.pretrained <= 1.1}
        for kind, online in zip(("online", "imported"), self.online, strict=False):
            wanted |= {f"{kind} collapse": online.worst <= 2, f"{kind} gain": online.final < CLEARLY_BETTER}
        return [target for target, is_met in wanted.items() if not is_met]


def varied(plant, seed):
    """The controller with noise on its controls, or with one choice in five at random."""
    generator, space = np.random.default_rng(seed), plant.make.action_space
    if isinstance(space, gym.spaces.Discrete):
        return lambda seen: generator.integers(space.n) if generator.random() < 0.2 else plant.controller(seen)
    return lambda seen: np.clip(plant.controller(seen) + generator.normal(0, 0.1, 1), 0, 1).astype(np.float32)


def record(plant, controller, first_seed, days=DAYS):
    env, episodes = plant.make(), []
    for day in range(days):
        observations, actions, rewards = [env.reset(seed=first_seed + day)[0]], [], []
        for _ in range(LENGTH):
            actions.append(controller(observations[-1]))
            observation, reward, *_ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(reward)
        episodes.append(Episode(np.array(observations), np.array(actions), rewards, False))
    return episodes


def mean_cost(episodes):
    return -np.mean([sum(episode.rewards) for episode in episodes])


def greedy_cost(agent, plant):
    envs = [plant.make() for _ in range(TRIALS)]
    observations, total = [env.reset(seed=FIRST_TRIAL + trial)[0] for trial, env in enumerate(envs)], 0.0
    for _ in range(LENGTH):
        steps = [env.step(action) for env, action in zip(envs, agent.act(np.array(observations)), strict=True)]
        observations, total = [step[0] for step in steps], total - sum(step[1] for step in steps)
    return total / TRIALS


def go_online(agent, plant, first_seed, old_cost, days=2 * DAYS):
    env, costs = plant.make(), np.zeros(days)
    with agent.stream(learn=True) as stream:
        for day in range(days):
            action = stream.start(env.reset(seed=first_seed + day)[0])
            while action is not None:
                observation, reward, terminated, truncated, _ = env.step(action)
                action = stream.step(observation, reward, terminated, truncated)
                costs[day] -= reward
    worst = np.lib.stride_tricks.sliding_window_view(costs, 5).min(1).max()
    return Online(worst / old_cost, greedy_cost(agent, plant) / old_cost)


def replace_controller(host, plant, is_varied, seed, online=2, settings=None):
    """`online` is 1 to go online, and 2 to do so from an export too. The old cost is the controller's without noise."""
    log = record(plant, varied(plant, seed) if is_varied else plant.controller, 1000 * seed)
    old_cost = mean_cost(record(plant, plant.controller, FIRST_TRIAL, TRIALS))
    name, spaces = f"agent-{len(host.agents())}", (plant.make.observation_space, plant.make.action_space)
    agent = host.create(name, None, *spaces, seed=seed, settings=settings)
    agent.pretrain(log)
    cost, observations = greedy_cost(agent, plant), np.concatenate([episode.observations for episode in log])
    values = agent.values(observations, agent.act(observations)).mean() * (1 - agent.spec.settings["gamma"])
    agents = [agent, host.import_(f"{name}-imported", host.export(name))][:online]
    runs = [go_online(each, plant, 1000 * seed + DAYS, old_cost) for each in agents]
    return Result(cost / old_cost, -values * LENGTH / cost, runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=list(PLANTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--online", type=int, default=2, help="0: stop after pretraining; 1: skip the imported agent")
    arguments, has_missed = parser.parse_args(), False
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as store, agentd.embedded(store, device="cpu") as host:
        for seed in arguments.seeds:
            for name in arguments.plants:
                for is_varied in (False, True):
                    started = time.process_time()
                    result = replace_controller(host, PLANTS[name], is_varied, seed, arguments.online)
                    runs = "".join(f"  worst {run.worst:.2f} final {run.final:.2f}" for run in result.online)
                    misses = result.misses(is_varied)
                    has_missed = has_missed or bool(misses)
                    print(
                        f"{name:10} {'varied' if is_varied else 'exact':6} seed {seed}  pretrained {result.pretrained:.2f}"
                        f" values {result.values:.2f}{runs}  {time.process_time() - started:.0f} s",
                        *(f" MISSED: {miss}" for miss in misses),
                        flush=True,
                    )
    return has_missed


if __name__ == "__main__":
    sys.exit(main())
