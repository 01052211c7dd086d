"""Checks that an environment obeys its seed, by playing a run's first steps again once the run is over.

A check made beforehand would change the run, in any environment or wrapper that remembers earlier episodes.
"""

import copy
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from agentd.common.environments.vectors import REPEATABLE_STEPS
from agentd_client import AgentError, InvalidInput
from agentd_client.layout import Layout

_SECONDS = 2  # a slow simulator repeats fewer


class Opening:
    """An instance's first calls, each with a digest of what came back."""

    def __init__(self, observation_space: gym.Space) -> None:
        self.has_room = True
        self._layout = Layout(observation_space)
        self._calls: list[tuple[Callable[[gym.Env], tuple[Any, ...]], int | None]] = []

    def add_reset(self, seed: int | None, observation: Any) -> None:
        self._add(lambda env: env.reset(seed=seed)[:1], observation)

    def add_step(self, action: Any, *outcome: Any) -> None:
        kept = copy.deepcopy(action)
        self._add(lambda env: env.step(kept)[:4], *outcome)

    def repeats_in(self, env: gym.Env) -> bool:
        try:
            if not self._calls:
                self.add_reset(0, env.reset(seed=0)[0])
            deadline = time.monotonic() + _SECONDS
            for index, (call, digest) in enumerate(self._calls):
                if self._digest(*call(env)) != digest:
                    return False
                if index and time.monotonic() > deadline:
                    break
        except AgentError:
            # The run itself is over, and its results stand.
            return False
        return True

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
