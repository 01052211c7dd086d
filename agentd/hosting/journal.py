"""The recent greedy episodes of all agents, in bounded memory and apart from every learner.

A step only appends its bytes. Q estimates are worked out when someone asks, by the weights that played.
"""

import threading
from array import array
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from agentd.hosting.agents import HostedAgent, Player
from agentd.learners.base import Policy
from agentd_client.records import START, TERMINATED, TRUNCATED, Ending, RecentEpisode, Step

# docs/bias.md lists these. All but the first are for each agent.
_BYTES, _EPISODES, _RUNNING, _STEPS = 128 * 2**20, 500, 32, 500_000
_EPISODE_STEPS = 10_000
_EPISODE_OVERHEAD, _STEP_OVERHEAD = 1024, 12  # its objects; a reward and a value
_ENDINGS: dict[int, Ending] = {TERMINATED: Ending.TERMINATED, TRUNCATED: Ending.TRUNCATED}


@dataclass(eq=False, slots=True)
class _Entry:
    chapter: "_Chapter"
    player: Player
    ending: Ending = Ending.RUNNING
    length: int = 0
    total_reward: float = 0.0
    rows: int = 0
    unvalued: bytearray = field(default_factory=bytearray)
    last_action: bytes = b""
    rewards: array = field(default_factory=lambda: array("d"))
    values: array = field(default_factory=lambda: array("f"))
    is_kept: bool = True

    def end(self, ending: Ending) -> None:
        """Takes no lock, since the garbage collector may end a forgotten stream's episodes at any moment."""
        self.ending = ending
        self.chapter.running.discard(self)


class _Chapter:
    """One agent's episodes, in the order in which they began."""

    def __init__(self, agent: HostedAgent) -> None:
        parts = [*agent.layout.parts, agent.actions.part]
        self.row = np.dtype([("", part.dtype, part.shape) for part in parts])
        self.step_bytes = self.row.itemsize + _STEP_OVERHEAD
        self.episode_steps = min(_EPISODE_STEPS, _BYTES // 4 // self.step_bytes)
        self.policy_bytes = agent.policy_bytes
        self.entries: deque[_Entry] = deque()
        self.running: set[_Entry] = set()
        self.policies: Counter[Policy] = Counter()
        self.steps = self.size = 0
        self.reading = threading.Lock()


class Journal:
    """Which episodes it takes and drops depends on when they began, never on how they went: that would bias them."""

    def __init__(self) -> None:
        self.size = 0
        self._chapters: dict[str, _Chapter] = {}
        self._lock = threading.Lock()

    def begin(self, agent: HostedAgent, player: Player) -> _Entry | None:
        if agent.policy_bytes > _BYTES // 2:
            return None
        with self._lock:
            chapter = self._chapters.get(agent.id) or self._chapters.setdefault(agent.id, _Chapter(agent))
            if len(chapter.running) >= _RUNNING:
                return None
            entry = _Entry(chapter, player)
            chapter.entries.append(entry)
            chapter.running.add(entry)
            self._charge(chapter, _EPISODE_OVERHEAD + chapter.policy_bytes * (player.policy not in chapter.policies))
            chapter.policies[player.policy] += 1
            self._trim(chapter)
            return entry

    def append(self, rows: list[tuple[_Entry, bytes]]) -> None:
        """A step of each of some episodes of one agent."""
        with self._lock:
            chapter, kept = None, 0
            for entry, row in rows:
                if entry.is_kept:
                    entry.unvalued += row
                    entry.rows += 1
                    chapter, kept = entry.chapter, kept + 1
            if chapter:
                chapter.steps += kept
                self._charge(chapter, kept * chapter.step_bytes)
                self._trim(chapter)

    def read(self, agent: HostedAgent) -> list[RecentEpisode]:
        """Leaves out those of weights that are gone, whose numbers may be another's by now."""
        if not (chapter := self._chapters.get(agent.id)):
            return []
        present = agent.identities()
        with chapter.reading:
            with self._lock:
                entries = [entry for entry in chapter.entries if entry.player.identity in present]
            return [episode for entry in entries if (episode := self._valued(entry))]

    def forget(self, agent: HostedAgent) -> None:
        with self._lock:
            chapter = self._chapters.pop(agent.id, None)
            while chapter and chapter.entries:
                self._drop_oldest(chapter)

    def _valued(self, entry: _Entry) -> RecentEpisode | None:
        with self._lock:
            if not entry.is_kept:
                return None
            # In this order, an episode that is seen to have ended has all its rewards.
            ending, length, total_reward, rewards = entry.ending, entry.length, entry.total_reward, entry.rewards[:]
            unvalued, values = bytes(entry.unvalued), entry.values
        if unvalued:
            rows = np.frombuffer(unvalued, entry.chapter.row)
            *observations, actions = (rows[name].copy() for name in rows.dtype.names or ())
            values.extend(entry.player.policy.values(observations, actions).tolist())
            with self._lock:
                del entry.unvalued[: len(unvalued)]
        version, trained_steps = entry.player.version, entry.player.stats.steps
        columns = np.array(rewards), np.array(values[: len(rewards)])
        return RecentEpisode(version, trained_steps, ending, length, total_reward, *columns)

    def _charge(self, chapter: _Chapter, size: int) -> None:
        chapter.size += size
        self.size += size

    def _trim(self, grown: _Chapter) -> None:
        while len(grown.entries) > _EPISODES or grown.steps > _STEPS:
            self._drop_oldest(grown)
        # The largest pays, so that a busy agent cannot crowd out a quiet one.
        while self.size > _BYTES:
            self._drop_oldest(max(self._chapters.values(), key=lambda chapter: chapter.size))

    def _drop_oldest(self, chapter: _Chapter) -> None:
        entry = chapter.entries.popleft()
        entry.is_kept, entry.unvalued, entry.rewards, entry.values = False, bytearray(), array("d"), array("f")
        chapter.running.discard(entry)
        chapter.steps -= entry.rows
        self._charge(chapter, -_EPISODE_OVERHEAD - entry.rows * chapter.step_bytes)
        policy = entry.player.policy
        chapter.policies[policy] -= 1
        if not chapter.policies[policy]:
            del chapter.policies[policy]
            self._charge(chapter, -chapter.policy_bytes)


class JournalWriter:
    """Writes one stream's episodes into the journal."""

    def __init__(self, journal: Journal, agent: HostedAgent) -> None:
        self._journal, self._agent = journal, agent
        self._entries: dict[int, _Entry] = {}

    def saw(self, step: Step, player: Player | None) -> None:
        """`player` is for the episodes that start here."""
        entries, taken = self._entries, step.taken_actions
        for row, lane in enumerate(step.lanes if entries or player else ()):
            event = step.events[row]
            if entry := entries.get(lane):
                if event == START or (taken is not None and taken[row].tobytes() != entry.last_action):
                    entries.pop(lane).end(Ending.ABANDONED)
                else:
                    if entry.is_kept and entry.length < entry.rows:
                        entry.rewards.append(step.rewards[row])
                    entry.length += 1
                    entry.total_reward += step.rewards[row]
                    if event in _ENDINGS:
                        entries.pop(lane).end(_ENDINGS[event])
            if player and event == START and (entry := self._journal.begin(self._agent, player)):
                entries[lane] = entry

    def chose(self, step: Step, rows: Sequence[int], actions: np.ndarray) -> None:
        entries, lanes, written = self._entries, step.lanes, []
        for place, row in enumerate(rows if entries else ()):
            if entry := entries.get(lanes[row]):
                entry.last_action = actions[place].tobytes()
                if entry.rows < entry.chapter.episode_steps:
                    observation = b""
                    for part in step.observations:
                        observation += part[row].tobytes()
                    written.append((entry, observation + entry.last_action))
        if written:
            self._journal.append(written)

    def close(self) -> None:
        while self._entries:
            self._entries.popitem()[1].end(Ending.ABANDONED)
