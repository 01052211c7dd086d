"""A log as episodes, and how rows with an observation, an action and a reward each become those."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete

from agentd_client import Episode, InvalidInput
from harness.logs import spaces
from harness.logs.columns import Columns


@dataclass(frozen=True)
class Target:
    """What the log must fit: an environment, or an agent that exists."""

    observation_space: Space
    action_space: Space
    time_limit: int | None = None
    columns: Columns = field(default_factory=dict)
    """Those of the log that the agent was made from."""


@dataclass(frozen=True)
class Log:
    episodes: list[Episode]
    observation_space: Space
    action_space: Space
    notes: list[str] = field(default_factory=list)
    """How it was read, and what was assumed."""
    columns: Columns = field(default_factory=dict)
    has_assumed_spaces: bool = False

    @property
    def steps(self) -> int:
        return sum(len(episode.rewards) for episode in self.episodes)


@dataclass(frozen=True)
class Rows:
    """Finite arrays with a row for each step, in the order in which the steps happened."""

    numbers: np.ndarray
    """What messages call each row."""
    observations: np.ndarray
    next_observations: np.ndarray | None
    actions: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray
    terminated: np.ndarray
    closes: np.ndarray
    """The rows that hold only an episode's final observation. Their actions and rewards are not read."""
    may_be_states: bool
    """Whether whole observations could be a table's states."""
    may_be_choices: bool


def from_rows(rows: Rows, target: Target | None, columns: Columns, notes: list[str]) -> Log:
    acted = ~rows.closes
    if not acted.any():
        raise InvalidInput("no row has an action")
    if target is None:
        action_space = spaces.assume_actions(rows.actions[acted], rows.may_be_choices)
        is_table = rows.may_be_states and isinstance(action_space, Discrete)
        seen = [rows.observations] if rows.next_observations is None else [rows.observations, rows.next_observations]
        observation_space = spaces.assume_observations(np.concatenate(seen) if is_table else seen[0], is_table)
        notes = [
            *notes,
            f"Assumed: observations are {spaces.describe(observation_space)}.",
            f"Assumed: actions are {spaces.describe(action_space)}. The agent will never leave that range. "
            "If the plant allows other actions, pretrain a new agent with --env.",
        ]
    else:
        observation_space, action_space = target.observation_space, target.action_space
        notes = [*notes, *_check(rows, target)]
    episodes, remarks = _episodes(rows, observation_space, action_space)
    return Log(episodes, observation_space, action_space, notes + remarks, columns, has_assumed_spaces=target is None)


def _check(rows: Rows, target: Target) -> list[str]:
    acted = ~rows.closes
    checks = [("observation", target.observation_space, rows.observations, rows.numbers)]
    checks += [("action", target.action_space, rows.actions[acted], rows.numbers[acted])]
    if rows.next_observations is not None:
        checks += [("next_observation", target.observation_space, rows.next_observations[acted], rows.numbers[acted])]
    warnings = [spaces.check(values, space, role, numbers) for role, space, values, numbers in checks]
    return [f"Warning: {warning}." for warning in warnings if warning][:1]


def _episodes(rows: Rows, observation_space: Space, action_space: Space) -> tuple[list[Episode], list[str]]:
    ends, following, notes = rows.ends.copy(), rows.next_observations, []
    if following is not None:
        differs = ~np.isclose(following[:-1], rows.observations[1:], atol=0).reshape(len(ends) - 1, following[0].size)
        if (breaks := differs.any(axis=1) & ~ends[:-1]).any():
            ends[:-1] |= breaks
            notes.append(
                f"Episodes are also cut at {breaks.sum():,} rows whose next observation is not the following row's. "
                f"The first is row {rows.numbers[breaks.argmax()]}."
            )
    stops = np.flatnonzero(ends) + 1
    observe, act = spaces.Shaper(observation_space), spaces.Shaper(action_space)
    episodes, dropped = [], 0
    for start, stop in zip([0, *stops[:-1].tolist()], stops.tolist(), strict=True):
        observations: Any = rows.observations[start:stop]
        terminated = bool(rows.terminated[stop - 1])
        if rows.closes[stop - 1] or (following is None and not terminated):
            dropped += not rows.closes[stop - 1]
            stop -= 1
        else:
            # Nothing is bootstrapped from a terminal observation, so any may stand in for it.
            final = (rows.observations if following is None else following)[stop - 1 : stop]
            observations = np.concatenate([observations, final])
        if stop > start:
            steps = slice(start, stop)
            episodes.append(Episode(observe(observations), act(rows.actions[steps]), rows.rewards[steps], terminated))
    if not episodes:
        raise InvalidInput("no episode has a second row, so the log never shows what an action led to")
    if dropped:
        notes.append(
            f"The last row of {dropped:,} episode{'s' * (dropped > 1)} gives only the final observation, "
            "since the log does not show what its action led to."
        )
    return episodes, notes
