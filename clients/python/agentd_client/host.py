"""The interface that users call. It is the same whether the agents are in this process or in a daemon."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv

from agentd_client import limits, uploads
from agentd_client.errors import InvalidInput, LimitExceeded
from agentd_client.layout import ActionLayout, Layout, Observations, Part
from agentd_client.local.channels import GreedyChannel, LearningChannel
from agentd_client.local.sender import close_senders
from agentd_client.masks import read_masks
from agentd_client.records import (
    AgentInfo,
    AgentSpec,
    AgentSummary,
    AlgorithmInfo,
    Episode,
    Mode,
    Open,
    RecentEpisode,
    Stats,
)
from agentd_client.streams import LaneStream, Stream, VectorStream, size_and_autoreset
from agentd_client.transport import Channel, Transport

# A piece of an upload waits for its updates, so it must stay well inside a call's deadline.
_UPLOAD_ROWS = 256


class Agent:
    """A handle on NAME, NAME@latest, NAME@best or NAME@3. Safe to share between threads; a stream is not."""

    def __init__(self, transport: Transport, reference: str, info: AgentInfo) -> None:
        self._transport = transport
        self.reference, self.name, self.spec = reference, info.name, info.spec
        self.observation_space, self.action_space = info.spec.observation_space, info.spec.action_space
        self._layout, self._actions = Layout(self.observation_space), ActionLayout(self.action_space)

    def info(self) -> AgentInfo:
        return self._transport.describe(self.reference)

    def stats(self) -> Stats:
        """The learner's progress now or, for NAME@3 and NAME@best, at that version."""
        return self._transport.stats(self.reference)

    def recent_episodes(self) -> list[RecentEpisode]:
        """The greedy episodes that this host's streams have played lately, oldest first, with their Q estimates."""
        return self._transport.recent_episodes(self.reference)

    def act(self, observations: Any, *, masks: Any = None) -> Any:
        """Greedy actions for a batch: an array, or a list of Dict or Tuple actions. Changes nothing."""
        packed = self._pack(observations)
        flags = read_masks(self._actions, masks, len(packed[0]))
        return self._actions.unpack(self._transport.act(self.reference, self._layout, packed, flags))

    def values(self, observations: Any, actions: Any) -> np.ndarray:
        """The agent's own Q estimates for a batch, in reward units."""
        packed = self._pack(observations)
        return self._transport.values(self.reference, self._layout, packed, self._actions.pack(actions, len(packed[0])))

    def stream(self, learn: bool = False, *, local: bool = False) -> Stream:
        """Episodes on one environment. Without `learn`, actions are greedy and nothing changes.

        A `local` stream acts in this process, also while the daemon is away. It sends its steps in the background.
        """
        return Stream(self._open(learn, 1, local))

    def vector_stream(
        self,
        envs: VectorEnv | int,
        learn: bool = False,
        *,
        autoreset: AutoresetMode | str | None = None,
        local: bool = False,
    ) -> VectorStream:
        """Episodes on a VectorEnv, or on that many environments. `autoreset` defaults to the env's own."""
        size, mode = size_and_autoreset(envs, autoreset)
        return VectorStream(self._open(learn, size, local), size, mode)

    def lane_stream(
        self,
        lanes: int,
        learn: bool = False,
        *,
        with_values: bool = False,
        hold: bool = False,
        with_estimators: bool = False,
    ) -> LaneStream:
        """Episodes on environments that need not step together.

        When evaluating, `with_values` returns each action's Q estimate with it, and `hold` plays every
        episode with the weights of this moment. With both, `with_estimators` adds each estimator's own
        Q, and the gap between the optimistic and the pessimistic value.
        """
        return LaneStream(self._open(learn, lanes, with_values=with_values, hold=hold, with_estimators=with_estimators))

    def upload(self, episodes: Iterable[Episode]) -> None:
        """Learns from episodes that were played elsewhere. All are checked before any is sent."""
        checked = [uploads.checked(Episode(*episode), self._layout, self._actions) for episode in episodes]
        with closing(self._transport.open(Open(self.reference, Mode.UPLOAD))) as channel:
            self._send(channel, filter(None, checked), _UPLOAD_ROWS)

    def pretrain(
        self,
        episodes: Iterable[Episode],
        updates: int | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> int:
        """Keeps a whole log, learns from it without leaving what it supports, saves, and returns the version.

        A log that has a bad episode, or that does not fit the replay, stores nothing. `updates` is chosen from
        the log's size if left out, and `progress(done, total)` is called as they go. Ctrl-C saves what has been
        learned and is then raised. With no episodes, a network learns on from those in its replay.
        """
        if updates is not None and not (isinstance(updates, Integral) and 0 < updates < 2**63):
            raise InvalidInput(f"updates must be a whole number of at least 1, not {updates!r}")
        log, steps = uploads.checked_log(episodes, self._layout, self._actions)
        # The stream stays open throughout, which keeps other processes from training the agent in between.
        with closing(self._transport.open(Open(self.reference, Mode.LOG, log_steps=steps))) as channel:
            try:
                self._send(channel, log, limits.STEP_ROWS)
                del log
                done, total = 0, int(updates or 0)
                while not done or done < total:
                    done, total = self._transport.pretrain(self.reference, done, total)
                    if progress:
                        progress(done, total)
            except KeyboardInterrupt:
                self.save()
                raise
            return self.save()

    def save(self, *, score: float | None = None, prunable: bool = False) -> int:
        """Stores the newest weights and the learner, and returns the version's number once it is durable.

        `score` competes for NAME@best. A `prunable` version is treated like an automatic save.
        """
        if score is not None and not (isinstance(score, Real) and np.isfinite(score)):
            raise InvalidInput(f"score must be a finite number, not {score!r}")
        return self._transport.save(self.reference, None if score is None else float(score), prunable)

    def check_spaces(self, observation_space: Space, action_space: Space) -> None:
        """Raises InvalidInput unless the agent can play an environment with these spaces."""
        ours, theirs = (
            {part.name: _meaning(part) for part in layout.parts} for layout in (self._layout, Layout(observation_space))
        )
        if ours != theirs:
            raise InvalidInput(f"{self.name} observes {self.observation_space}, not {observation_space}")
        own, given = (
            {part.path: part for part in actions.layout.parts}
            for actions in (self._actions, ActionLayout(action_space))
        )
        if own.keys() != given.keys() or not all(_acts_alike(part, given[path]) for path, part in own.items()):
            raise InvalidInput(f"{self.name} acts in {self.action_space}, not {action_space}")

    def _open(self, learn: bool, lanes: int, local: bool = False, **options: Any) -> Channel:
        if lanes < 1:
            raise InvalidInput(f"a stream needs at least one environment, not {lanes}")
        if local and learn:
            return LearningChannel(self._transport, self.reference, lanes)
        if local:
            return GreedyChannel(self._transport, self.reference, lanes)
        mode = Mode.LEARN if learn else Mode.EVALUATE
        return self._transport.open(Open(self.reference, mode, min(lanes, 2**31), **options))

    def _send(self, channel: Channel, episodes: Iterable[uploads.Rows], most_rows: int) -> None:
        size = min(most_rows, uploads.most_rows(self._layout, self._actions))
        for rows in episodes:
            for step in rows.steps(size):
                channel.exchange(step)

    def _pack(self, observations: Any) -> Observations:
        packed = self._layout.pack(observations)
        if len(packed[0]) * self._layout.row_bytes > limits.MESSAGE_BYTES:
            raise LimitExceeded(f"a batch may take at most {limits.MESSAGE_BYTES >> 20} MiB; send smaller ones")
        return packed


def _meaning(part: Part) -> Any:
    """What must match for observations to mean the same. A Box's bounds and precision need not."""
    return part.shape, (part.counts.tolist(), part.starts.tolist()) if part.is_categorical else None


def _acts_alike(ours: Part, theirs: Part) -> bool:
    same_kind = type(ours.space) is type(theirs.space) and ours.shape == theirs.shape
    return same_kind and np.allclose(ours.bounds, theirs.bounds)


class Host:
    """A set of named agents, from `agentd_client.connect` or `agentd.embedded`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def create(
        self,
        name: str,
        algorithm: str | None,
        observation_space: Space,
        action_space: Space,
        *,
        seed: int = 0,
        recipe: str = "tuned",
        settings: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Agent:
        """Makes and stores a learner. With no `algorithm`, it is the adaptive one that suits the spaces."""
        Layout(observation_space)
        ActionLayout(action_space)
        if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**64:
            raise InvalidInput(f"seed must be an integer from 0 to 2**64 - 1, not {seed!r}")
        try:
            plain = json.loads(json.dumps(dict(settings or {}), default=lambda value: value.tolist()))
        except (AttributeError, TypeError, ValueError):
            raise InvalidInput("settings must map names to numbers, strings, booleans or lists") from None
        notes = {str(key): str(value) for key, value in (labels or {}).items()}
        spec = AgentSpec(algorithm or "", observation_space, action_space, int(seed), recipe, plain, notes)
        return Agent(self._transport, name, self._transport.create(name, spec))

    def agent(self, reference: str) -> Agent:
        return Agent(self._transport, reference, self._transport.describe(reference))

    def agents(self) -> list[AgentSummary]:
        return self._transport.agents()

    def algorithms(self) -> list[AlgorithmInfo]:
        return self._transport.algorithms()

    def publish(self, reference: str) -> AgentInfo:
        """Makes the bare NAME mean this version. NAME@latest makes it follow the learner again."""
        return self._transport.publish(reference)

    def roll_back(self, name: str) -> AgentInfo:
        """Makes NAME mean the version published before or, failing that, the next older version."""
        return self._transport.roll_back(name)

    def delete(self, reference: str) -> None:
        """Deletes an agent (NAME) or one version (NAME@3)."""
        self._transport.delete(reference)

    def export(self, reference: str) -> bytes:
        """One version's weights and settings, without the replay, as the content of a file."""
        return self._transport.export(reference)

    def export_onnx(self, reference: str) -> bytes:
        """One version's greedy policy as an ONNX model, which takes and gives the environment's own units."""
        return self._transport.export_onnx(reference)

    def import_(self, name: str, file: bytes) -> Agent:
        """Makes an agent from the result of `export`, or of `agentd.sb3.convert`."""
        return Agent(self._transport, name, self._transport.import_(name, file))

    def close(self) -> None:
        """Ends this host's streams. An embedded host first saves what it has learned."""
        close_senders(self._transport)
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
