"""What an agent is played against: another version, random actions, or the user's own function."""

import contextlib
import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from agentd.common.environments.failures import EnvironmentFailed, describe
from agentd.common.importing import import_callable
from agentd_client import Agent, AgentError, Host, InvalidInput, NotFound
from agentd_client.layout import ActionLayout, to_rewards
from agentd_client.masks import read_masks, split_by_dimension
from agentd_client.records import START, STEP, Reply
from harness.analysis import difference
from harness.envs.environment import Environment
from harness.running import loop

RANDOM = "random"
_FORMS = "--against takes NAME@VERSION, random or file.py:function"

Controller = Callable[[Any], Any]
"""From an observation to an action."""


class RivalFailed(AgentError):
    """The user's function raised an exception, exited, or gave no action of the space."""


@dataclass(frozen=True)
class Rival:
    name: str
    player: Agent | Controller | None
    """None plays at random."""

    def compare(
        self, ours: Sequence[float], envs: Sequence[Environment], seeds: Sequence[int], on_episode: Callable[[], None]
    ) -> difference.Against:
        """Plays the `seeds` on which our side had these returns."""
        theirs, version = [0.0] * len(seeds), None
        with contextlib.ExitStack() as stack:
            if isinstance(self.player, Agent):
                stream = stack.enter_context(self.player.lane_stream(len(envs), hold=True))
                version, episodes = stream.info.version, loop.play(stream, envs, seeds)
            else:
                # One episode at a time, since a function may remember its earlier steps.
                space = envs[0].action_space
                local = _Random(space, seeds) if self.player is None else _Function(space, self.name, self.player)
                episodes = loop.play(local, envs[:1], seeds)
            try:
                for episode in episodes:
                    theirs[episode.index] = episode.score
                    on_episode()
            except EnvironmentFailed as error:
                raise EnvironmentFailed(f"while {self.name} played, {error}") from None
        return difference.compare(self.name, version, ours, theirs, seeds)


def find(host: Host, against: str | Agent | Controller) -> Rival:
    if isinstance(against, Agent):
        return Rival(against.reference, against)
    if callable(against):
        return Rival(getattr(against, "__name__", type(against).__name__), against)
    if not isinstance(against, str) or not (text := against.strip()) or text.endswith(".py") or text[0] in ":@":
        raise InvalidInput(f"{_FORMS}, not {against!r:.60}")
    if text.lower() == RANDOM:
        return Rival(RANDOM, None)
    if ":" in text:
        with _blamed(f"cannot load {text}"):
            return Rival(text, import_callable(text))
    try:
        return Rival(text, host.agent(text))
    except NotFound as error:
        raise NotFound(f"{error}; {_FORMS}") from None


@contextlib.contextmanager
def _blamed(doing: str) -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        raise RivalFailed(f"{doing}: it called sys.exit({error.code!r})") from None
    except Exception as error:
        raise RivalFailed(f"{doing}: {describe(error)}") from error


class _LocalPolicy(ABC):
    """Stands in for an agent's stream of one lane."""

    def __init__(self, space: gym.Space) -> None:
        self._layout = ActionLayout(space)

    def exchange(self, lanes: Any, events: Any, observations: Any, rewards: Any, /, *, masks: Any = None) -> Reply:
        to_rewards(rewards)
        if events[-1] > STEP:
            return Reply([])
        if events[-1] == START:
            self._begin()
        return Reply(self._layout.unpack(self._act(observations[-1], masks and masks[-1])))

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _act(self, observation: Any, mask: Any) -> np.ndarray:
        """One packed row."""


class _Random(_LocalPolicy):
    """Uniform over the legal actions."""

    def __init__(self, space: gym.Space, seeds: Sequence[int]) -> None:
        super().__init__(space)
        self._seeds = iter(seeds)
        self._is_whole = np.concatenate(
            [np.full(part.size, part.dtype.kind != "f") for part in self._layout.layout.parts]
        )

    def _begin(self) -> None:
        # The bare seed would give the very numbers that the environment draws.
        self._generator = np.random.default_rng([next(self._seeds), 1])

    def _act(self, observation: Any, mask: Any) -> np.ndarray:
        layout, choose = self._layout, self._generator.choice
        low, high = (np.ravel(bound).astype(float) for bound in layout.part.bounds)
        row = self._generator.uniform(low, high + self._is_whole)
        row = np.where(self._is_whole, np.floor(row), row).clip(low, high)
        if mask is not None and (part := layout.discrete):
            legal: Any = read_masks(layout, [mask], 1)
            layout.require_an_action(legal)
            if layout.is_branched:
                digits: Any = [choose(np.flatnonzero(flags)) for flags in split_by_dimension(part, legal[0])]
            else:
                digits = np.unravel_index(choose(np.flatnonzero(legal)), part.counts.ravel())
            row[~layout.is_control] = part.starts.ravel() + digits
        return layout.rounded(row.reshape(1, *layout.part.shape))


class _Function(_LocalPolicy):
    def __init__(self, space: gym.Space, name: str, function: Controller) -> None:
        super().__init__(space)
        self._name, self._function = name, function

    def _begin(self) -> None:
        if reset := getattr(self._function, "reset", None):
            with _blamed(f"the reset of {self._name} failed"):
                reset()

    def _act(self, observation: Any, mask: Any) -> np.ndarray:
        # The observation may be the environment's own state, and the function may write into it.
        observation = copy.deepcopy(observation)
        with _blamed(f"{self._name} failed"):
            action = self._function(observation)
        try:
            return self._layout.pack([action], 1).copy()
        except InvalidInput:
            space = self._layout.layout.space
            raise RivalFailed(f"{self._name} returned {action!r:.60}, which is not an action in {space}") from None
