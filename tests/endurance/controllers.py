"""Replacing a working controller: pretraining on its log, then twice as many steps online, with no settings.

Run `python -m endurance.controllers [PLANT]... [--seeds N...]`; `hopper` is a plant too, and takes minutes. Costs are
printed as multiples of the old controller's, without its noise. Where returns are positive, a cost is their inverse.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch

import agentd
from agentd_client import Episode, NotFound
from endurance.plants import PLANTS, Plant

TRIALS, FIRST_TRIAL = 20, 10**6
CLEARLY_BETTER = 0.9
HALF_TRAINED, HOPPER_LOG_STEPS = 1_500, 10_000


class Online(NamedTuple):
    worst: float
    """The highest cost that five episodes in a row all reached."""
    final: float


class Result(NamedTuple):
    logged: float
    pretrained: float
    online: list[Online]

    def misses(self, is_varied):
        wanted = {"pretrained": self.pretrained < self.logged if is_varied else self.pretrained <= 1.1}
        for kind, online in zip(("online", "imported"), self.online, strict=False):
            wanted |= {f"{kind} collapse": online.worst <= 2, f"{kind} gain": online.final < CLEARLY_BETTER}
        return [target for target, is_met in wanted.items() if not is_met]


def cost(returns, old_return):
    return returns / old_return if old_return < 0 else old_return / returns


def varied(plant, seed):
    """The controller with noise of a tenth of each control's range, or with one choice in five at random."""
    generator, space = np.random.default_rng(seed), plant.make().action_space
    if isinstance(space, gym.spaces.Discrete):
        return lambda seen: generator.integers(space.n) if generator.random() < 0.2 else plant.controller(seen)
    noise = partial(generator.normal, 0, (space.high - space.low) / 10)
    return lambda seen: np.clip(plant.controller(seen) + noise(), space.low, space.high).astype(np.float32)


def record(plant, controller, first_seed):
    env, episodes = plant.make(), []
    while sum(len(episode.rewards) for episode in episodes) < plant.log_steps:
        observations, actions, rewards = [env.reset(seed=first_seed + len(episodes))[0]], [], []
        terminated = truncated = False
        while not (terminated or truncated):
            actions.append(controller(observations[-1]))
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(reward)
        episodes.append(Episode(np.array(observations), np.array(actions), rewards, terminated))
    return episodes


def mean_return(make, act, first_seed=FIRST_TRIAL, trials=TRIALS):
    """`act` takes a batch."""
    envs, total = [make() for _ in range(trials)], 0.0
    playing = {env: env.reset(seed=first_seed + trial)[0] for trial, env in enumerate(envs)}
    while playing:
        steps = {env: env.step(action) for env, action in zip(playing, act(list(playing.values())), strict=True)}
        total += sum(step[1] for step in steps.values())
        playing = {env: step[0] for env, step in steps.items() if not any(step[2:4])}
    return total / trials


def learn_online(agent, make, first_seed, steps):
    """Returns the episodes' returns."""
    env, returns = make(), []
    with agent.stream(learn=True) as stream:
        while steps > 0:
            action, total = stream.start(env.reset(seed=first_seed + len(returns))[0]), 0.0
            while action is not None:
                observation, reward, terminated, truncated, _ = env.step(action)
                action = stream.step(observation, reward, terminated, truncated)
                total, steps = total + reward, steps - 1
            returns.append(total)
    return np.array(returns)


def half_trained_hopper(host):
    """Its controller is the default learner, stopped when it first scores about half of what it would in the end."""
    make = partial(gym.make, "Hopper-v5")
    try:
        agent = host.agent("half-trained")
    except NotFound:
        agent = host.create("half-trained", None, (env := make()).observation_space, env.action_space)
    while mean_return(make, agent.act, 2 * FIRST_TRIAL, 5) < HALF_TRAINED:
        learn_online(agent, make, agent.stats().steps, 3_000)
    return Plant(make, lambda seen: agent.act([seen])[0], HOPPER_LOG_STEPS)


def replace_controller(host, plant, is_varied, seed, online=2):
    """`online` is 1 to go online, and 2 to do so from an export too."""
    logger = varied(plant, seed) if is_varied else plant.controller
    log = record(plant, logger, 1000 * seed)
    old_return = mean_return(plant.make, partial(map, plant.controller))
    logged = mean_return(plant.make, partial(map, logger)) if is_varied else old_return
    name, env = f"agent-{len(host.agents())}", plant.make()
    agent = host.create(name, None, env.observation_space, env.action_space, seed=seed)
    agent.pretrain(log)
    result = Result(cost(logged, old_return), cost(mean_return(plant.make, agent.act), old_return), [])
    for each in [agent, host.import_(f"{name}-imported", host.export(name))][:online]:
        costs = cost(learn_online(each, plant.make, 1000 * seed + len(log), 2 * plant.log_steps), old_return)
        worst = np.lib.stride_tricks.sliding_window_view(costs, 5).min(1).max()
        result.online.append(Online(worst, cost(mean_return(plant.make, each.act), old_return)))
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=list(PLANTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--logs", nargs="+", choices=["exact", "varied"], default=["exact", "varied"])
    parser.add_argument("--online", type=int, default=2, help="0: stop after pretraining; 1: skip the imported agent")
    parser.add_argument("--store", help="keeps the agents, so that the half-trained Hopper is trained only once")
    arguments, has_missed = parser.parse_args(), False
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, agentd.embedded(arguments.store or scratch, device="cpu") as host:
        for name in arguments.plants:
            plant = half_trained_hopper(host) if name == "hopper" else PLANTS[name]
            for log in arguments.logs:
                for seed in arguments.seeds:
                    started = time.process_time()
                    result = replace_controller(host, plant, log == "varied", seed, arguments.online)
                    runs = "".join(f"  worst {run.worst:.2f} final {run.final:.2f}" for run in result.online)
                    misses = result.misses(log == "varied")
                    has_missed = has_missed or bool(misses)
                    print(
                        f"{name:10} {log:6} seed {seed}  logged {result.logged:.2f}  pretrained {result.pretrained:.2f}"
                        f"{runs}  {time.process_time() - started:.0f} s",
                        *(f" MISSED: {miss}" for miss in misses),
                        flush=True,
                    )
    return has_missed


if __name__ == "__main__":
    sys.exit(main())
