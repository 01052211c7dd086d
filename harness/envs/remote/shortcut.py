"""The usual step between two Boxes, without protobuf: its messages differ only in the bytes of their numbers.

Building and parsing them is slow in a thread that has just slept on the network, and has lost its caches.
The bytes are those of ordinary messages, and whatever does not match them takes the ordinary way.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb

from harness.envs.remote.specs import Wiring
from harness.envs.remote.tensors import Slot

_DOUBLE = struct.Struct("<d")


class Shortcut:
    """Each method gives None for a step that is not the usual one."""

    def __init__(self, wiring: Wiring, reward: Slot, discount: Slot) -> None:
        self._actions = wiring.action
        (self._action,), (self._observation,) = wiring.action.slots, wiring.observation.slots
        request = pb.EnvironmentRequest(step={"requested_observations": wiring.observation_uids})
        self._request = _Stencil(request, request.step.actions, [self._action])
        response = pb.EnvironmentResponse(step={"state": pb.RUNNING})
        discount.write(response.step.observations, np.ones(()))
        self._response = _Stencil(response, response.step.observations, [self._observation, reward])

    @classmethod
    def of(cls, wiring: Wiring) -> "Shortcut | None":
        """Takes the wiring of `harness serve-env`."""
        suits = wiring.action.is_plain and wiring.observation.is_plain
        return cls(wiring, wiring.reward, wiring.discount) if suits and wiring.reward and wiring.discount else None

    def request(self, action: Any) -> bytes | None:
        return self._request.fill(action.tobytes()) if self._action.fits(action) else None

    def action_in(self, request: bytes) -> np.ndarray | None:
        if (found := self._request.match(request)) is None:
            return None
        return self._actions.within_bounds(0, self._action.from_bytes(found[0]))

    def response(self, observation: Any, reward: float) -> bytes | None:
        """For an episode that goes on."""
        if not self._observation.fits(observation):
            return None
        return self._response.fill(observation.tobytes(), _DOUBLE.pack(reward))

    def outcome_in(self, response: bytes) -> tuple[np.ndarray, float] | None:
        if (found := self._response.match(response)) is None:
            return None
        return self._observation.from_bytes(found[0]), _DOUBLE.unpack(found[1])[0]


class _Stencil:
    """A serialised message, with a gap for the numbers of each slot in its map `tensors`."""

    def __init__(self, message: Any, tensors: Any, slots: Sequence[Slot]) -> None:
        def serialised(marked: Slot | None) -> bytes:
            for slot in slots:
                slot.write(tensors, slot.from_bytes(bytes([slot is marked]) * slot.nbytes))
            return message.SerializeToString(deterministic=True)

        self._blank = serialised(None)
        blank = np.frombuffer(self._blank, np.uint8)
        starts = [int((np.frombuffer(serialised(slot), np.uint8) != blank).argmax()) for slot in slots]
        self._gaps = [slice(start, start + slot.nbytes) for start, slot in zip(starts, slots, strict=True)]

    def fill(self, *contents: bytes) -> bytes:
        data = bytearray(self._blank)
        for gap, content in zip(self._gaps, contents, strict=True):
            data[gap] = content
        return bytes(data)

    def match(self, data: bytes) -> list[bytes] | None:
        contents = [data[gap] for gap in self._gaps]
        return contents if len(data) == len(self._blank) and self.fill(*contents) == data else None
