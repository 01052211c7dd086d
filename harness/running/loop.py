"""The two environment loops: greedy episodes for judging, and steps for learning."""

import copy
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, Protocol

import numpy as np

from agentd.common.environments.failures import EnvironmentFailed
from agentd_client import Event, InvalidInput, LaneStream
from agentd_client.records import START, STEP, TRUNCATED, Reply
from harness.analysis.episodes import Episode
from harness.envs.environment import Environment


class Purpose(IntEnum):
    """Keeps apart the episodes that train an agent, those that choose its best version, and those reported."""

    TRAINING = 0
    SELECTION = 1
    REPORT = 2


def episode_seed(purpose: Purpose, seed: int, *place: int) -> int:
    """Hashed, since with seed + i, neighbouring seeds would share episodes."""
    return int(np.random.SeedSequence(seed, spawn_key=(purpose, *place)).generate_state(1)[0] >> 1)


class Exchanger(Protocol):
    """A `LaneStream`, or something that passes steps on to one."""

    def exchange(self, lanes: Any, events: Any, observations: Any, rewards: Any, /, *, masks: Any = None) -> Reply: ...


class _Rows:
    """The next message of a stream."""

    def __init__(self, stream: Exchanger) -> None:
        self._stream = stream
        self._rows: list[tuple[int, Event, Any, float, Any]] = []
        self.asking: list[int] = []
        self._has_masks = False

    def __bool__(self) -> bool:
        return bool(self._rows)

    def start(self, lane: int, env: Environment, seed: int | None) -> None:
        observation, mask = env.reset(seed)
        self.step(lane, START, observation, 0.0, mask)

    def step(self, lane: int, event: Event, observation: Any, reward: float, mask: Any) -> None:
        if event <= STEP:
            self.asking.append(lane)
        else:
            # The reset that follows may write into the same buffers.
            observation, mask = copy.deepcopy((observation, mask))
        if mask is not None:
            self._has_masks = True
        self._rows.append((lane, event, observation, reward, mask))

    def send(self, **options: Any) -> tuple[list[int], Reply]:
        """The lanes that were given actions, and the reply."""
        lanes, events, observations, rewards, masks = zip(*self._rows, strict=True)
        asking, given = self.asking, list(masks) if self._has_masks else None
        self._rows, self.asking, self._has_masks = [], [], False
        try:
            return asking, self._stream.exchange(lanes, events, list(observations), rewards, masks=given, **options)
        except InvalidInput as error:
            # The agent checks every value against the spaces, so the environment's door need not do it twice.
            raise InvalidInput(f"the environment gave a value that the agent cannot take: {error}") from None


def _overlap(envs: Sequence[Environment], lanes: list[int], actions: np.ndarray) -> None:
    """Sends its action to every environment that lives elsewhere, or in a vector, before any is waited for."""
    for row, lane in enumerate(lanes):
        if send := envs[lane].send_ahead:
            send(actions[row])


def play(stream: Exchanger, envs: Sequence[Environment], seeds: Sequence[int], run_on: int = 0) -> Iterator[Episode]:
    """One episode for each seed, yielded as they finish. Those that reach the limit go `run_on` steps further."""
    return play_numbered(stream, envs, enumerate(seeds), run_on)


def play_numbered(
    stream: Exchanger, envs: Sequence[Environment], waiting: Iterator[tuple[int, int]], run_on: int
) -> Iterator[Episode]:
    """Takes each episode's index and seed from `waiting` when an environment is free for it."""
    rows = _Rows(stream)
    running: dict[int, Episode] = {}

    def begin(lane: int) -> None:
        if upcoming := next(waiting, None):
            running[lane] = Episode(upcoming[0], envs[lane].limit)
            rows.start(lane, envs[lane], upcoming[1])

    for lane in range(len(envs)):
        begin(lane)
    while rows:
        lanes, reply = rows.send()
        _overlap(envs, lanes, reply.actions)
        for row, lane in enumerate(lanes):
            episode = running[lane]
            try:
                observation, reward, episode.terminated, truncated, mask = envs[lane].step(reply.actions[row])
            except EnvironmentFailed:
                if len(episode.rewards) < episode.limit:
                    raise
                # It was never built to run past its limit, so the episode is cut here.
                event = TRUNCATED
            else:
                episode.add(reward, reply, row)
                cut = truncated or len(episode.rewards) >= episode.limit + run_on
                event = Event.after_step(episode.terminated, cut)
                rows.step(lane, event, observation, reward, mask)
            if event is not STEP:
                yield episode
                begin(lane)


def learn(stream: LaneStream, envs: Sequence[Environment], seeds: Sequence[int], steps: int) -> Iterator[int]:
    """Takes exactly `steps` steps. Yields how many so far, whenever the agent has learned them all."""
    rows, lengths, taken = _Rows(stream), [0] * len(envs), 0
    # A lane of a vector environment may spend the others' next step on its reset.
    restarting: list[int] = []
    is_sent = False

    def send_ahead(reply: Reply) -> None:
        nonlocal is_sent
        is_sent = True
        _overlap(envs, lanes, reply.actions)

    for lane, env in enumerate(envs):
        rows.start(lane, env, seeds[lane])
    while rows:
        lanes, is_sent = rows.asking[: steps - taken], False
        actions = rows.send(meanwhile=send_ahead)[1].actions
        if not is_sent:
            _overlap(envs, lanes, actions)
        yield taken
        due, restarting = (restarting, []) if lanes else ([], restarting)
        for row, lane in enumerate(lanes):
            env = envs[lane]
            observation, reward, terminated, truncated, mask = env.step(actions[row])
            lengths[lane] += 1
            taken += 1
            event = Event.after_step(terminated, truncated or lengths[lane] >= env.limit)
            rows.step(lane, event, observation, reward, mask)
            if event is not STEP:
                lengths[lane] = 0
                if env.lane and env.lane.is_restarting:
                    restarting.append(lane)
                else:
                    rows.start(lane, env, None)
        if len(restarting) == len(envs):
            due, restarting = restarting, []
        for lane in due:
            rows.start(lane, envs[lane], None)
