"""Trains one family on one task through the public interface, and judges what it has learned."""

import uuid
from typing import NamedTuple

import numpy as np

from agentd_client import Episode
from known_answers.models import ACTOR_CRITIC, DQN, TABLE, Estimate
from known_answers.tasks import ONLINE, TAKEN, TASKS, UPLOADED

QUICK_STEPS = {TABLE: 4_000, DQN: 10_000, ACTOR_CRITIC: 6_000}
FULL_STEPS = {TABLE: 50_000, DQN: 30_000, ACTOR_CRITIC: 10_000}
QUICK_SIZES = {"hidden": [64, 64], "batch_size": 64}


class Verdict(NamedTuple):
    estimates: list[Estimate]
    mistakes: list[str]
    """Where the greedy action is not an optimal one."""

    @property
    def worst(self):
        """The estimate that uses up most of its tolerance."""
        return max(self.estimates, key=lambda estimate: estimate.error / estimate.tolerance)

    @property
    def is_right(self):
        return not self.mistakes and all(estimate.error <= estimate.tolerance for estimate in self.estimates)

    def __str__(self):
        worst = self.worst
        return (
            f"{'right' if self.is_right else 'WRONG'}  error {worst.error:.3f}  tolerance {worst.tolerance:.3f}  "
            f"{worst.where} is {worst.value:.3f} for {worst.truth:.3f}"
            + (f"; acts wrongly at {', '.join(self.mistakes)}" if self.mistakes else "")
        )


def solve(host, name, family, seed=0, full=False):
    task = TASKS[name]
    steps = task.steps or (FULL_STEPS if full else QUICK_STEPS)[family]
    settings = {"schedule_steps": steps}
    if family != TABLE:
        settings |= {"replay_size": 2 * steps} | ({} if full else QUICK_SIZES)
    spaces = task.model.spaces(family)
    agent = host.create(f"{name}-{uuid.uuid4().hex[:8]}", family, *spaces, seed=seed, settings=settings)
    world = task.model.world(family, steps, np.random.default_rng([seed, 1]))
    if task.route == UPLOADED:
        agent.upload(list(_logged_episodes(world, task.forward, steps)))
    else:
        _play(agent, world, task, steps)
    verdict = Verdict(*world.judge(agent, online=task.route == ONLINE))
    host.delete(agent.name)
    return verdict


def _play(agent, world, task, steps):
    with agent.stream(learn=True) as stream:
        action = None
        for _ in range(steps):
            if action is None:
                observation, mask = world.reset()
                action = stream.start(observation, mask=mask)
            taken = world.control(task.forward) if task.route == TAKEN else None
            *result, mask = world.step(action if taken is None else taken)
            action = stream.step(*result, mask=mask, taken=taken)


def _logged_episodes(world, forward, steps):
    while steps:
        (observation, mask), terminated, truncated = world.reset(), False, False
        observations, masks, actions, rewards = [observation], [mask], [], []
        while steps and not (terminated or truncated):
            actions.append(world.control(forward))
            observation, reward, terminated, truncated, mask = world.step(actions[-1])
            observations.append(observation)
            masks.append(mask)
            rewards.append(reward)
            steps -= 1
        yield Episode(observations, actions, rewards, terminated, None if mask is None else masks)
