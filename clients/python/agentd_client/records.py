"""Plain records that cross both transports. proto/agentd/v1/agentd.proto explains their fields."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from agentd_client.layout import Observations


@dataclass(frozen=True)
class AgentSpec:
    algorithm: str
    observation_space: Space
    action_space: Space
    seed: int = 0
    recipe: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stats:
    steps: int = 0
    updates: int = 0
    episodes: int = 0
    recent_return: float | None = None
    mean_q: float | None = None
    optimistic_share: float | None = None
    lag: int = 0
    skipped_updates: int = 0
    choice_run_length: float | None = None
    value_bound: float | None = None


@dataclass(frozen=True)
class VersionInfo:
    number: int
    saved_at: float
    kept: bool
    score: float | None
    stats: Stats
    damage: str = ""


@dataclass(frozen=True)
class AgentInfo:
    name: str
    spec: AgentSpec
    version: int | None
    stats: Stats
    versions: list[VersionInfo]
    published: int | None
    best: int | None
    shipped: bool
    description: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class AgentSummary:
    """One line of a listing. An agent that cannot be opened at all has no `algorithm`, and `damage` says why."""

    name: str
    algorithm: str = ""
    env: str = ""
    steps: int = 0
    newest: int | None = None
    published: int | None = None
    shipped: bool = False
    damage: str = ""
    unsupported: bool = False


@dataclass(frozen=True)
class SettingInfo:
    name: str
    type: str
    description: str
    default: str
    """In the tuned recipe, for a small task, as text that the setting accepts."""
    default_varies: bool
    """Other spaces, or another `schedule_steps`, may give another default."""


@dataclass(frozen=True)
class AlgorithmInfo:
    name: str
    family: str
    summary: str
    citation: str
    settings: list[SettingInfo]


class Episode(NamedTuple):
    """A whole episode for `upload` or `pretrain`: T actions and rewards, and T + 1 observations and masks."""

    observations: Any
    actions: Any
    rewards: Any
    terminated: bool
    masks: Any = None


class Ending(IntEnum):
    RUNNING = 0
    TERMINATED = 1
    TRUNCATED = 2
    ABANDONED = 3


@dataclass(frozen=True)
class RecentEpisode:
    version: int | None
    trained_steps: int
    ending: int
    length: int
    total_reward: float
    rewards: np.ndarray
    values: np.ndarray


class Mode(IntEnum):
    EVALUATE = 1
    LEARN = 2
    UPLOAD = 3
    LOG = 4
    LOCAL = 5


class Event(IntEnum):
    START = 1
    STEP = 2
    TERMINATED = 3
    TRUNCATED = 4

    @staticmethod
    def after_step(terminated: Any, truncated: Any) -> "Event":
        return TERMINATED if terminated else TRUNCATED if truncated else STEP


# Looking a member up on its enum is slow, for code that runs on every row.
START, STEP, TERMINATED, TRUNCATED = Event


class LocalPolicy(NamedTuple):
    tag: str
    model: bytes


class Open(NamedTuple):
    agent: str
    mode: Mode
    lanes: int = 1
    with_values: bool = False
    hold: bool = False
    with_estimators: bool = False
    log_steps: int = 0
    local_id: int = 0


class Step(NamedTuple):
    """Rows for a stream. The arrays have been checked against the spaces."""

    lanes: list[int]
    events: list[int]
    observations: Observations
    rewards: list[float]
    masks: np.ndarray | None = None
    taken_actions: np.ndarray | None = None
    foreign_rows: Sequence[int] = ()


@dataclass(slots=True)
class Reply:
    """An action, and whichever of its values were asked for, for each START or STEP row.

    It unpacks as `actions, values`.
    """

    actions: Any
    """An array, or from `LaneStream` a list of Dict or Tuple actions."""
    values: np.ndarray | None = None
    estimators: dict[str, np.ndarray] | None = None
    gaps: np.ndarray | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.actions, self.values))
