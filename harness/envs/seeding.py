"""A run's first steps, kept to be played again: in a worker that takes over, and at the end to check the seeding.

A check made beforehand would change the run, in any environment or wrapper that remembers earlier episodes.
"""

import copy
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from agentd.common.environments.vectors import REPEATABLE_STEPS
from agentd_client import AgentError, InvalidInput
from agentd_client.layout import Layout

_SECONDS = 2  # a slow simulator repeats fewer


class Cost(NamedTuple):
    seconds: float
    busy_seconds: float
    """Those that it did not spend waiting."""


class Opening:
    """An instance's first calls, each with a digest of what came back."""

    def __init__(self, observation_space: gym.Space) -> None:
        self.has_room = True
        self.cost: Cost | None = None
        """Of the quickest step, since any other may have been compiled or interrupted."""
        self._layout = Layout(observation_space)
        self._calls: list[tuple[Callable[[gym.Env], tuple[Any, ...]], int | None]] = []

    def add_reset(self, seed: int | None, observation: Any) -> None:
        self._add(lambda env: env.reset(seed=seed)[:1], observation)

    def step(self, env: gym.Env, action: Any) -> Any:
        kept, busy, started = copy.deepcopy(action), time.thread_time(), time.perf_counter()
        outcome = env.step(action)
        cost = Cost(time.perf_counter() - started, time.thread_time() - busy)
        self.cost = min(self.cost or cost, cost)
        self._add(lambda env: env.step(kept)[:4], *outcome[:4])
        return outcome

    def first_difference(self, env: gym.Env, seconds: float = math.inf) -> tuple[int, int | None] | None:
        """Makes the calls in `env`, up to the first that gives something else. Its place, and its digest."""
        deadline = time.monotonic() + seconds
        for index, (call, digest) in enumerate(self._calls):
            if (found := self._digest(*call(env))) != digest:
                return index, found
            if index and time.monotonic() > deadline:
                break
        return None

    def repeats_in(self, env: gym.Env) -> bool:
        try:
            if not self._calls:
                self.add_reset(0, env.reset(seed=0)[0])
            return not self.first_difference(env, _SECONDS)
        except AgentError:
            # The run itself is over, and its results stand.
            return False

    def _add(self, call: Callable[[gym.Env], tuple[Any, ...]], *outcome: Any) -> None:
        self._calls.append((call, self._digest(*outcome)))
        self.has_room = len(self._calls) < REPEATABLE_STEPS

    def _digest(self, observation: Any, *rest: Any) -> int | None:
        try:
            return hash((*(part.tobytes() for part in self._layout.pack([observation])), *rest))
        except InvalidInput:
            # The agent is about to refuse this observation, and say why.
            return None


def unseeded_note(env: str) -> str:
    return (
        f"note: {env} did not repeat itself with the same seed and actions, so the same command may give other "
        "results; its reset should seed all its randomness"
    )
