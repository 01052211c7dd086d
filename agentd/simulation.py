"""Thousands of independent runs of a tabular algorithm on a task that is given as arrays, on all cores."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from agentd.algorithms import table
from agentd.algorithms.blueprints import resolve
from agentd.algorithms.families import TABULAR
from agentd.common.machine import cores
from agentd.learners.tabular.averages import Averages
from agentd.learners.tabular.compiling import compiled, unsigned
from agentd.learners.tabular.rules import argmax
from agentd.learners.tabular.steps import Method, Tables, choose, learn
from agentd_client.errors import InvalidInput
from agentd_client.records import AgentSpec

# Enough work for one thread's turn to hide its overhead, and little enough for Ctrl-C to be prompt.
_STEPS_A_TURN, _RUNS_A_TURN = 2_000_000, 100


class Curves(NamedTuple):
    """Each is [runs, marks]."""

    highest_value: np.ndarray  # of the tables' mean, in the first state
    first_actions: np.ndarray  # steps so far that took action 0
    reward: np.ndarray  # summed so far


class Simulation:
    """The `paper` recipe of one algorithm on one task. Making one checks it, and runs nothing.

    `model` is a named tuple of `_run`'s arguments from `next_state` to `is_noisy`. The arrays are [states, actions],
    with a pair of `rewards` for each, the second paid at `chance`. Noisy rewards are N(0, 1) instead.
    Episodes start in state 0.
    """

    def __init__(self, algorithm: str, settings: Mapping[str, Any], model: Any) -> None:
        self._model = model
        states, actions = model.next_state.shape
        if table.find(algorithm).family is not TABULAR:
            raise InvalidInput(f"{algorithm} is not tabular; `harness algos` lists those that are")
        spec = AgentSpec(algorithm, Discrete(states), Discrete(actions), recipe="paper", settings=dict(settings))
        self.spec, _, self._blueprint = resolve(spec)
        self._method = Method.of(self._blueprint.rule, self._blueprint.settings)

    def run(
        self,
        marks: Sequence[int],
        seeds: Sequence[tuple[int, int]],
        on_steps: Callable[[int], None] = lambda steps: None,
        threads: int | None = None,
    ) -> Curves:
        """One run for each (agent's seed, environment's seed), measured after each of the rising step counts."""
        stops, out = np.array(marks, np.int64), np.empty((len(seeds), len(marks), len(Curves._fields)))
        size = min(_RUNS_A_TURN, _STEPS_A_TURN // max(1, marks[-1]) + 1)

        def turn(first: int) -> int:
            runs = range(first, min(first + size, len(seeds)))
            for index in runs:
                self._run_once(*seeds[index], stops, out[index])
            return len(runs) * marks[-1]

        with ThreadPoolExecutor(threads or cores()) as pool:
            for steps in pool.map(turn, range(0, len(seeds), size)):
                on_steps(steps)
        return Curves(*np.moveaxis(out, 2, 0))

    def _run_once(self, agent_seed: int, environment_seed: int, marks: np.ndarray, out: np.ndarray) -> None:
        model, blueprint = self._model, self._blueprint
        states, actions = model.next_state.shape
        tables = Tables.fresh(states, blueprint.members, actions, blueprint.settings, agent_seed)
        averages = Averages.fresh(states, blueprint.members, actions, blueprint.settings)
        # The draws of a Gymnasium environment that was reset with this seed.
        generator = np.random.default_rng(environment_seed)
        luck = (generator.standard_normal if model.is_noisy else generator.random)(marks[-1])
        _run(tables, averages, self._method, *model, luck, marks, out)


@compiled
def _run(
    tables: Tables,
    averages: Averages | None,
    method: Method,
    next_state: np.ndarray,
    ends: np.ndarray,
    chance: np.ndarray,
    rewards: np.ndarray,
    is_noisy: bool,
    luck: np.ndarray,
    marks: np.ndarray,
    out: np.ndarray,
) -> None:
    state, taken, first_actions, collected = unsigned(0), 0, 0, 0.0
    preferences = tables.mean if averages is None else averages.horizons
    for place, mark in enumerate(marks):
        for step in range(taken, mark):
            action = choose(tables, method, state, tables.mean[state], preferences[state])
            won = unsigned(luck[step] < chance[state, action])
            reward = luck[step] if is_noisy else rewards[state, action, won]
            ahead, ended = unsigned(next_state[state, action]), ends[state, action]
            values, previous = tables.values[ahead], tables.previous[ahead]
            learn(tables, averages, method, state, action, reward, ahead, ended, values, previous)
            state = unsigned(0) if ended else ahead
            first_actions += action == 0
            collected += reward
        taken = mark
        out[place, 0], out[place, 1], out[place, 2] = tables.mean[0, argmax(tables.mean[0])], first_actions, collected
