"""The server's side of one dm_env_rpc stream."""

import logging
from collections.abc import Iterator
from typing import Any

import grpc
import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1 import tensor_utils
from dm_env_rpc.v1.extensions import properties_pb2
from google.protobuf.message import DecodeError

from agentd.common.environments.failures import EnvironmentFailed
from agentd.common.environments.layers import lift_time_limit
from agentd_client import AgentError, InvalidInput, NotFound, WrongState
from harness.envs.remote.description import FRAME_PROPERTY, LIFT_SETTING
from harness.envs.remote.specs import Wiring
from harness.envs.remote.stream import Unimplemented
from harness.envs.serving.worlds import StepResult, World, Worlds

log = logging.getLogger(__name__)

_INTEGERS = ("int8s", "int32s", "int64s", "uint8s", "uint32s", "uint64s")


class Session:
    """Each kind of request has a method of its name, which fills in the answer."""

    def __init__(self, worlds: Worlds, specs: pb.ActionObservationSpecs, wiring: Wiring) -> None:
        self._worlds, self._specs, self._wiring = worlds, specs, wiring
        self._uids = frozenset(wiring.observation_uids)
        self._world: World | None = None

    def run(self, requests: Iterator[bytes]) -> Iterator[bytes]:
        try:
            for request in requests:
                yield self._answer_or_refuse(request)
        finally:
            self._worlds.forget(self)

    def _answer_or_refuse(self, request: bytes) -> bytes:
        try:
            return self._answer(request)
        except AgentError as error:
            if isinstance(error, EnvironmentFailed):
                log.error("the environment failed", extra={"cause": str(error)})
            status, message = error.status, str(error)
        except (Exception, SystemExit) as error:
            log.exception("the environment failed")
            status, message = AgentError.status, f"{type(error).__name__}: {error}"
        refusal = {"code": grpc.StatusCode[status].value[0], "message": message}
        return pb.EnvironmentResponse(error=refusal).SerializeToString()

    def _answer(self, data: bytes) -> bytes:
        try:
            request, response = pb.EnvironmentRequest.FromString(data), pb.EnvironmentResponse()
        except DecodeError:
            raise InvalidInput("the request is no EnvironmentRequest") from None
        if (kind := request.WhichOneof("payload")) is None:
            raise InvalidInput("the request is empty")
        answer = getattr(response, kind)
        answer.SetInParent()
        getattr(self, f"_{kind}")(getattr(request, kind), answer)
        return response.SerializeToString()

    def _create_world(self, request: pb.CreateWorldRequest, answer: pb.CreateWorldResponse) -> None:
        settings = dict(request.settings)
        lift = settings.pop(LIFT_SETTING, None)
        if lift is not None and len(lift.bools.array) != 1:
            raise InvalidInput(f"{LIFT_SETTING} must be one bool")
        seed = _seed_in(settings)
        world = self._worlds.create(self)
        world.seed = seed
        if lift is not None and lift.bools.array[0]:
            lift_time_limit(world.env)
        answer.world_name = world.name

    def _join_world(self, request: pb.JoinWorldRequest, answer: pb.JoinWorldResponse) -> None:
        if self._world:
            raise WrongState("this connection has already joined a world; leave it first")
        self._world = self._worlds.join(request.world_name, self, _seed_in(request.settings))
        answer.specs.CopyFrom(self._specs)

    def _reset(self, request: pb.ResetRequest, answer: pb.ResetResponse) -> None:
        self._joined().interrupt(_seed_in(request.settings))
        answer.specs.CopyFrom(self._specs)

    def _reset_world(self, request: pb.ResetWorldRequest, answer: pb.ResetWorldResponse) -> None:
        self._worlds.reset(request.world_name, self, _seed_in(request.settings))

    def _leave_world(self, request: pb.LeaveWorldRequest, answer: pb.LeaveWorldResponse) -> None:
        world, self._world = self._world, None
        if world:
            self._worlds.leave(world)

    def _destroy_world(self, request: pb.DestroyWorldRequest, answer: pb.DestroyWorldResponse) -> None:
        self._worlds.destroy(request.world_name, self)

    def _step(self, request: pb.StepRequest, answer: pb.StepResponse) -> None:
        world, wanted = self._joined(), frozenset(request.requested_observations)
        if not wanted <= self._uids:
            raise InvalidInput(f"no observation has the uid {min(wanted - self._uids)}")
        outcome = world.step(self._wiring.action.read_action(request.actions)) if world.is_running else world.start()
        self._report(outcome, answer)
        for uid in self._uids - wanted:
            del answer.observations[uid]

    def _report(self, outcome: StepResult, answer: pb.StepResponse) -> None:
        (observation, reward, terminated, truncated, info), wiring = outcome, self._wiring
        tensors = answer.observations
        try:
            wiring.observation.write(tensors, observation)
            if wiring.mask:
                wiring.mask.write(tensors, info.get("action_mask"))
        except InvalidInput as error:
            self._joined().interrupt(None)
            # The client did nothing wrong, and must not take this for a step that changed nothing.
            raise AgentError(str(error)) from None
        for slot, value in ((wiring.reward, reward), (wiring.discount, 0.0 if terminated else 1.0)):
            if slot:
                tensors[slot.uid].doubles.array.append(value)
        # With the discount, this tells all three endings apart: terminated, truncated, and both at once.
        answer.state = pb.INTERRUPTED if truncated else pb.TERMINATED if terminated else pb.RUNNING

    def _extension(self, request: Any, answer: Any) -> None:
        asked = properties_pb2.PropertyRequest()
        if not (request.Unpack(asked) and asked.HasField("read_property")):
            raise Unimplemented(f"the only extension is to read the property {FRAME_PROPERTY}")
        env = self._joined().env
        if asked.read_property.key != FRAME_PROPERTY or env.render_mode != "rgb_array":
            raise NotFound(f"the only property is {FRAME_PROPERTY}, which needs --env-arg render_mode=rgb_array")
        frame = tensor_utils.pack_tensor(np.asarray(env.render()))
        answer.Pack(properties_pb2.PropertyResponse(read_property={"value": frame}))

    def _joined(self) -> World:
        if self._world is None:
            raise WrongState("join a world first")
        return self._world


def _seed_in(settings: Any) -> int | None:
    if unknown := set(settings) - {"seed"}:
        raise InvalidInput(f"there is no setting {min(unknown)!r:.60}; arguments go to `harness serve-env --env-arg`")
    if "seed" not in settings:
        return None
    tensor = settings["seed"]
    values = tensor_utils.unpack_proto(tensor) if tensor.WhichOneof("payload") in _INTEGERS else []
    if len(values) != 1 or values[0] < 0:
        raise InvalidInput("seed must be one integer, 0 or more")
    return int(values[0])
