"""A world on any dm_env_rpc server, as a Gymnasium environment."""

import contextlib
import weakref
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1 import tensor_utils
from dm_env_rpc.v1.extensions import properties_pb2
from google.protobuf.message import DecodeError

from agentd_client import AgentError, InvalidInput, TimedOut, Unreachable, limits
from agentd_client.addresses import Address
from agentd_client.connection import File
from agentd_client.tensors import check_shape
from harness.envs.remote import specs
from harness.envs.remote.description import FRAME_PROPERTY, LIFT_SETTING
from harness.envs.remote.link import EnvironmentLink
from harness.envs.remote.stream import Stream, Unimplemented

# How long `close` waits for the world to go. A server that already owes an answer may be hanging.
_CLOSE_SECONDS, _HURRIED_CLOSE_SECONDS = 5.0, 0.2
_JOIN = "join."


class RemoteEnv(gym.Env):
    """Creates a world at grpc://HOST:PORT, tls://HOST:PORT or unix:PATH, and destroys it on `close`.

    `settings` go with the request that creates it, but those named `join.NAME` go, as NAME, with the one that joins it.
    The security arguments are those of `agentd_client.connect`, but their variables start with AGENTD_ENV_. Each
    answer must come within `timeout` seconds. `render_mode` and `lift_time_limit` work with `harness serve-env`,
    whose account of itself is in `description`.
    """

    def __init__(
        self,
        address: str,
        *,
        settings: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
        lift_time_limit: bool = False,
        token: str | None = None,
        ca: File | None = None,
        certificate: File | None = None,
        key: File | None = None,
        insecure: bool = False,
        timeout: float | None = None,
    ) -> None:
        packed = _packed(settings or {}).items()
        self._settings = {name: value for name, value in packed if not name.startswith(_JOIN)}
        self._join_settings = {name.removeprefix(_JOIN): value for name, value in packed if name.startswith(_JOIN)}
        self._link = link = EnvironmentLink(
            Address.parse(address), token, timeout, ca=ca, certificate=certificate, key=key, insecure=insecure
        )
        # Also for one that is dropped unclosed, whose threads and world would otherwise stay.
        self._disconnect = weakref.finalize(self, link.close)
        self._stream: Stream | None = None
        try:
            link.wait()
            self.description = link.describe()
            self._choose_rendering(render_mode)
            if lift_time_limit and self.description:
                self._settings |= _packed({LIFT_SETTING: True})
            self._enter()
            self._wiring = self._wire()
        except BaseException:
            self.close()
            raise
        self.observation_space, self.action_space = self._wiring.observation.space, self._wiring.action.space
        self._request = pb.EnvironmentRequest(step={"requested_observations": self._wiring.observation_uids})
        self._offers_seeds = True

    @property
    def has_rewards(self) -> bool:
        """Without a `reward` observation, every reward is 0."""
        return self._wiring.reward is not None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """A server that refuses the seed is reset without it."""
        if options:
            raise InvalidInput("a remote environment takes no reset options")
        super().reset(seed=seed)
        self._live.drain(self._link.timeout)
        self._is_running = False
        if seed is not None and self._offers_seeds:
            self._offer(seed)
        if not self._is_between_episodes:
            self._reset_agent({})
        self._request.step.actions.clear()
        self._live.send(self._request)
        observation, _, _, _, info = self._outcome(is_first=True)
        if not self._is_running:
            raise self._link.unusable("its episode ended before the first action")
        return observation, info

    def send_ahead(self, action: Any) -> None:
        """Starts a step, so that several worlds can work at once. Call `step` with the same action next."""
        if not self._is_running:
            raise gym.error.ResetNeeded("no episode is running; call reset")
        self._wiring.action.write(self._request.step.actions, action)
        self._live.send(self._request)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._live.unanswered:
            self.send_ahead(action)
        return self._outcome()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        request, response = pb.EnvironmentRequest(), properties_pb2.PropertyResponse()
        request.extension.Pack(properties_pb2.PropertyRequest(read_property={"key": FRAME_PROPERTY}))
        self._live.send(request)
        self._live.receive("extension").Unpack(response)
        check_shape(response.read_property.value.shape, limits.TENSOR_ELEMENTS)
        return np.array(tensor_utils.unpack_tensor(response.read_property.value))

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            seconds = _HURRIED_CLOSE_SECONDS if stream.unanswered else _CLOSE_SECONDS
            stream.send(pb.EnvironmentRequest(leave_world={}))
            if self._world is not None:
                stream.send(pb.EnvironmentRequest(destroy_world={"world_name": self._world}))
            with contextlib.closing(stream), contextlib.suppress(AgentError):
                stream.drain(min(seconds, self._link.timeout))
        self._disconnect()

    @property
    def _live(self) -> Stream:
        if self._stream is None:
            raise gym.error.ClosedEnvironmentError("the environment is closed")
        return self._stream

    def _choose_rendering(self, mode: str | None) -> None:
        if self.description and self.description.renders:
            self.metadata = {"render_modes": ["rgb_array"], "render_fps": self.description.render_fps}
        if mode is not None and mode not in self.metadata["render_modes"]:
            raise self._link.unusable("frames come only as rgb_array, from `serve-env --env-arg render_mode=rgb_array`")
        self.render_mode = mode

    def _enter(self) -> None:
        self._world: str | None = None
        self._stream = Stream(self._link)
        # The simplest servers have one world, with no name, that is always there.
        with contextlib.suppress(Unimplemented):
            self._world = self._stream.ask("create_world", settings=self._settings).world_name
        if self._world is None and self._settings:
            raise self._link.unusable(f"it creates no worlds, so it takes only settings named {_JOIN}NAME")
        try:
            self._specs = self._stream.ask(
                "join_world", world_name=self._world or "", settings=self._join_settings
            ).specs
        except (TimedOut, Unreachable):
            raise
        except AgentError as error:
            raise type(error)(f"{error} (settings for joining go in --env-arg {_JOIN}NAME=VALUE)") from None
        self._is_running, self._is_between_episodes = False, True

    def _wire(self) -> specs.Wiring:
        try:
            if self.description:
                return specs.wire_known(self._specs, *self.description.spaces())
            return specs.wire_unknown(self._specs)
        except (AgentError, DecodeError, OverflowError, TypeError, ValueError) as error:
            raise self._link.unusable(error) from None

    def _offer(self, seed: int) -> None:
        """The protocol has no way to ask which settings a server takes, except to try."""
        settings = _packed({"seed": seed})
        try:
            self._reset_agent(settings)
        except AgentError as error:
            if self.description or isinstance(error, TimedOut):
                raise
            self._offers_seeds = False
            try:
                self._reset_agent({})
            except Unreachable:
                # Some servers end the stream over a setting that they do not know.
                self._enter()
            except Unimplemented:
                if not self._is_between_episodes:
                    raise

    def _reset_agent(self, settings: dict[str, pb.Tensor]) -> None:
        if self._live.ask("reset", settings=settings).specs != self._specs:
            raise self._link.unusable("its specs changed in a reset")
        self._is_between_episodes = True

    def _outcome(self, is_first: bool = False) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._is_between_episodes, wiring = False, self._wiring
        try:
            response = self._live.receive("step")
        except AgentError as error:
            # Only a refused action leaves the episode as it was.
            self._is_running &= isinstance(error, InvalidInput)
            raise
        tensors, state = response.observations, response.state
        self._is_running, self._is_between_episodes = state == pb.RUNNING, state in (pb.TERMINATED, pb.INTERRUPTED)
        try:
            observation = wiring.observation.read_observation(tensors)
            reward = float(wiring.reward.read(tensors).item()) if wiring.reward and not is_first else 0.0
            info = wiring.mask.read(tensors) if wiring.mask else {}
            if self._is_running:
                return observation, reward, False, False, info
            if not self._is_between_episodes:
                raise InvalidInput("it gave a step no state")
            # As in dm_env, a last discount of 0 means that nothing follows, and any other that the episode was cut.
            terminated = wiring.discount.read(tensors).item() == 0 if wiring.discount else state == pb.TERMINATED
        except InvalidInput as error:
            raise self._link.unusable(error) from None
        return observation, reward, terminated, state == pb.INTERRUPTED or not terminated, info


def _packed(settings: Mapping[str, Any]) -> dict[str, pb.Tensor]:
    packed = {}
    for name, value in settings.items():
        try:
            packed[name] = tensor_utils.pack_tensor(value)
        except (TypeError, ValueError):
            raise InvalidInput(f"{name} must be text, or numbers of up to 64 bits, not {value!r:.60}") from None
    return packed
