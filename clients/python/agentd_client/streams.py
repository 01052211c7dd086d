"""Episodes as a client plays them: on one environment, on a VectorEnv, or on freely scheduled lanes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from agentd_client import limits
from agentd_client.errors import InvalidInput, WrongState
from agentd_client.layout import ActionLayout, Layout, Observations, to_numbers, to_rewards
from agentd_client.local.channels import LearningChannel
from agentd_client.masks import mask_of_row, read_masks
from agentd_client.records import Event, Reply, Step
from agentd_client.transport import Channel


class _Stream:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.info = channel.info
        self._layout = Layout(self.info.spec.observation_space)
        self._actions = ActionLayout(self.info.spec.action_space)

    def _step(
        self,
        lanes: list[int],
        events: Sequence[int],
        observations: Observations,
        rewards: Any,
        masks: Any,
        taken: np.ndarray | None,
    ) -> Step:
        flags = read_masks(self._actions, masks, len(observations[0]))
        return Step(lanes, list(events), observations, to_rewards(rewards), flags, taken)

    @property
    def lost_steps(self) -> int:
        """The steps of a local learning stream that the agent is known to lack."""
        return self._channel.sender.lost_steps if isinstance(self._channel, LearningChannel) else 0

    def close(self) -> None:
        """Abandons any running episode. Its steps stay learned, and none becomes terminal."""
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class LaneStream(_Stream):
    """Many environments, each stepped whenever the caller likes."""

    def exchange(
        self,
        lanes: Sequence[int],
        events: Sequence[int],
        observations: Any,
        rewards: Any,
        *,
        masks: Any = None,
        taken: Any = None,
        meanwhile: Callable[[Reply], None] | None = None,
    ) -> Reply:
        """Sends one row for each event, and returns an action for each START or STEP row.

        An embedded agent gives the reply to `meanwhile` before it updates, so that simulators elsewhere can get going.
        """
        lanes = list(lanes)
        if lanes and not 0 <= min(lanes) <= max(lanes) < limits.LANES:
            raise InvalidInput("lanes are numbered from 0, up to the number that the stream was opened with")
        packed = self._layout.pack(observations)
        if taken is not None:
            taken = self._actions.pack(taken, len(packed[0]), "taken action")
        step = self._step(lanes, events, packed, rewards, masks, taken)
        if not self._actions.is_nested:
            return self._channel.exchange(step, meanwhile)
        early = meanwhile and (lambda reply: meanwhile(self._unpacked(reply)))
        return self._unpacked(self._channel.exchange(step, early))

    def _unpacked(self, reply: Reply) -> Reply:
        return replace(reply, actions=self._actions.unpack(reply.actions))


class Stream(_Stream):
    """One environment. `mask` flags the legal actions at `observation`."""

    def start(self, observation: Any, *, mask: Any = None) -> Any:
        """Begins an episode, abandoning any running one, and returns its first action."""
        return self._send(Event.START, observation, 0.0, mask, None)

    def step(
        self,
        observation: Any,
        reward: Any,
        terminated: bool = False,
        truncated: bool = False,
        *,
        mask: Any = None,
        taken: Any = None,
    ) -> Any:
        """Returns the next action, or None once the episode has ended.

        `taken` is the action that really led here, if it was not the one returned last.
        """
        return self._send(Event.after_step(terminated, truncated), observation, reward, mask, taken)

    def _send(self, event: Event, observation: Any, reward: Any, mask: Any, taken: Any) -> Any:
        masks = None if mask is None else [mask]
        taken = None if taken is None else self._actions.pack([taken], 1, "taken action")
        step = self._step([0], [event], self._layout.pack([observation]), reward, masks, taken)
        actions = self._channel.exchange(step).actions
        return self._actions.unpack(actions)[0] if len(actions) else None


def size_and_autoreset(envs: Any, autoreset: AutoresetMode | str | None) -> tuple[int, AutoresetMode]:
    if isinstance(envs, VectorEnv):
        autoreset = autoreset or _own_autoreset(envs)
    elif not isinstance(envs, Integral) and not (autoreset and hasattr(envs, "num_envs")):
        raise InvalidInput(
            f"a {type(envs).__name__} is not a Gymnasium VectorEnv, and may end its episodes in another way, as a "
            "Stable-Baselines3 VecEnv does; make the environments with gymnasium.make_vec or SyncVectorEnv"
        )
    try:
        mode = AutoresetMode(autoreset or AutoresetMode.NEXT_STEP)
    except ValueError:
        raise InvalidInput(f"autoreset must be one of {[mode.value for mode in AutoresetMode]}") from None
    return int(getattr(envs, "num_envs", envs)), mode


def _own_autoreset(envs: VectorEnv) -> Any:
    base = envs.unwrapped
    if envs.metadata is not base.metadata and "autoreset_mode" in envs.metadata:
        return envs.metadata["autoreset_mode"]
    # Before Gymnasium 1.4, vectors of one class of environment share their metadata, and the newest overwrites it.
    return getattr(base, "autoreset_mode", None) or base.metadata.get("autoreset_mode")


class VectorStream(_Stream):
    """A Gymnasium VectorEnv. Pass on what `reset` and `step` return; each call gives all the next actions.

    Masks are read from `infos["action_mask"]`. A finished environment's action is a placeholder.
    """

    def __init__(self, channel: Channel, size: int, autoreset: AutoresetMode) -> None:
        super().__init__(channel)
        self._size, self._autoreset = size, autoreset
        self._ended = np.zeros(size, bool)
        self._next_actions = self._actions.placeholders(size)

    def start(self, observations: Any, infos: Mapping[str, Any] | None = None, *, which: Any = None) -> Any:
        """After `reset`. With autoreset disabled, `which` is the `reset_mask` of a partial reset."""
        lanes = np.flatnonzero(np.ones(self._size) if which is None else self._each(which, "which"))
        packed = [array[lanes] for array in self._pack(observations)]
        masks = self._masks(infos, lanes)
        self._send(lanes, [Event.START] * len(lanes), packed, np.zeros(len(lanes)), masks, None)
        self._ended[lanes] = False
        return self._actions.unpack_for_vector(self._next_actions)

    def step(
        self,
        observations: Any,
        rewards: Any,
        terminations: Any,
        truncations: Any,
        infos: Mapping[str, Any] | None = None,
        *,
        taken: Any = None,
    ) -> Any:
        lanes, packed = np.arange(self._size), self._pack(observations)
        rewards = self._each(rewards, "reward")
        events = np.where(self._each(truncations, "truncations"), Event.TRUNCATED.value, Event.STEP.value)
        events[self._each(terminations, "terminations") != 0] = Event.TERMINATED
        masks = self._masks(infos, lanes)
        if infos and "final_obs" in infos and self._autoreset is not AutoresetMode.SAME_STEP:
            raise InvalidInput(
                "infos has 'final_obs', so these environments reset in the same step; "
                "open the stream with autoreset='SameStep'"
            )
        if taken is not None:
            taken = self._actions.pack(taken, self._size, "taken action")
        if self._ended.any():
            if self._autoreset is AutoresetMode.DISABLED:
                raise WrongState("an environment has ended: reset it, and call start(..., which=reset_mask)")
            # This step only reset them, so it is no transition.
            events[self._ended] = Event.START
        ended = events >= Event.TERMINATED

        if self._autoreset is AutoresetMode.SAME_STEP and ended.any():
            # These already show the next episode; the ending goes first, in rows of its own.
            if infos is None or "final_obs" not in infos:
                raise InvalidInput("same-step autoreset needs the step's infos, for their 'final_obs'")
            done = np.flatnonzero(ended)
            final = self._layout.pack([infos["final_obs"][lane] for lane in done], "final_obs")
            packed = [np.concatenate(pair) for pair in zip(final, packed, strict=True)]
            masks = self._masks(infos.get("final_info"), done) + masks
            events = np.concatenate([events[done], np.where(ended, Event.START, events)])
            lanes, ended = np.concatenate([done, lanes]), np.zeros_like(ended)
            rewards, taken = rewards[lanes], None if taken is None else taken[lanes]
        self._send(lanes, events.tolist(), packed, rewards, masks, taken)
        self._ended = ended
        return self._actions.unpack_for_vector(self._next_actions)

    def _send(
        self,
        lanes: np.ndarray,
        events: Sequence[int],
        observations: Observations,
        rewards: np.ndarray,
        masks: list[Any],
        taken: np.ndarray | None,
    ) -> None:
        if len(lanes):
            given = masks if any(mask is not None for mask in masks) else None
            step = self._step(lanes.tolist(), events, observations, rewards, given, taken)
            self._next_actions[lanes[np.less_equal(events, Event.STEP)]] = self._channel.exchange(step).actions

    def _pack(self, observations: Any) -> Observations:
        packed = self._layout.pack(observations)
        if len(packed[0]) != self._size:
            raise InvalidInput(f"there are {len(packed[0])} observations for {self._size} environments")
        return packed

    def _each(self, values: Any, field: str) -> np.ndarray:
        array = to_numbers(values, field).ravel()
        if len(array) != self._size:
            raise InvalidInput(f"{field} has {len(array)} values for {self._size} environments")
        return array

    def _masks(self, infos: Mapping[str, Any] | None, lanes: np.ndarray) -> list[Any]:
        if not isinstance(infos, Mapping | None):
            raise InvalidInput(
                f"infos must be a Gymnasium VectorEnv's dict of arrays, not a {type(infos).__name__} "
                "as from a Stable-Baselines3 VecEnv or DictInfoToList"
            )
        if not infos or "action_mask" not in infos or not self._actions.choices:
            return [None] * len(lanes)
        present = infos.get("_action_mask", np.ones(self._size, bool))
        found = infos["action_mask"]
        if isinstance(found, Mapping):
            return [mask_of_row(found, lane, self._size) if present[lane] else None for lane in lanes]
        return [found[lane] if present[lane] else None for lane in lanes]
