"""From Gymnasium spaces to dm_env_rpc's specs, and from anyone's specs back to spaces."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1 import tensor_spec_utils, tensor_utils
from gymnasium import Space, spaces

from agentd_client import InvalidInput, LimitExceeded, limits
from agentd_client.layout import Layout, Part
from agentd_client.tensors import check_shape
from harness.envs.remote.codecs import Codec, JoinedCodec, MaskCodec
from harness.envs.remote.tensors import Slot, is_numeric, wire_dtype

_REWARD, _DISCOUNT = "reward", "discount"
_MASK, _SPLIT_MASK, _MASK_FORM = "action_mask", "action_mask_by_dimension", "action_mask_form"
# An integer observation with more values is a quantity, not a category.
_MOST_CATEGORIES = 4_096


@dataclass(frozen=True)
class Wiring:
    """Which tensors carry what."""

    observation: Codec
    action: Codec
    mask: MaskCodec | None
    reward: Slot | None
    discount: Slot | None

    @property
    def observation_uids(self) -> list[int]:
        slots = (*self.observation.slots, *(self.mask.slots if self.mask else ()), self.reward, self.discount)
        return [slot.uid for slot in slots if slot]


def specs_of(observation_space: Space, action_space: Space) -> pb.ActionObservationSpecs:
    observations = [_spec(part, "observation") for part in Layout(observation_space).parts]
    observations += [pb.TensorSpec(name=name, dtype=pb.DOUBLE) for name in (_REWARD, _DISCOUNT)]
    if discrete := Layout(action_space).discrete:
        observations += _mask_specs(discrete)
    actions = [_spec(part, "action") for part in Layout(action_space).parts]
    if len({spec.name for spec in observations + actions}) < len(observations + actions):
        raise InvalidInput("two parts of a space would have the same name; take '.' out of its keys")
    return pb.ActionObservationSpecs(actions=dict(enumerate(actions, 1)), observations=dict(enumerate(observations, 1)))


def wire_known(specs: pb.ActionObservationSpecs, observation_space: Space, action_space: Space) -> Wiring:
    """For specs that `specs_of` made from these spaces."""
    observations, actions = _slots(specs.observations), _slots(specs.actions)

    def codec(space: Space, slots: dict[str, Slot], root: str) -> Codec:
        parts = Layout(space).parts
        found = [slots.get(_name(part, root)) for part in parts]
        if [slot and slot.shape for slot in found] != [part.shape for part in parts]:
            raise InvalidInput(f"its {root} specs do not match its spaces")
        return Codec(space, list(filter(None, found)), root)

    action = codec(action_space, actions, "action")
    extras = _take_extras(observations, action_space)
    return Wiring(codec(observation_space, observations, "observation"), action, *extras)


def wire_unknown(specs: pb.ActionObservationSpecs) -> Wiring:
    """Finds spaces for anyone's specs. Text, messages and tensors of variable length are left out."""
    observations = _slots(specs.observations)
    action = _action_codec(_usable(_slots(specs.actions).values(), "action"))
    extras = _take_extras(observations, action.space)
    slots = _usable(observations.values(), "observation")
    return Wiring(Codec(_group(slots, [_observed(slot) for slot in slots]), slots, "observation"), action, *extras)


def _name(part: Part, root: str) -> str:
    return ".".join(map(str, (root, *part.path)))


def _spec(part: Part, root: str) -> pb.TensorSpec:
    dtype = wire_dtype(part.dtype)
    spec = pb.TensorSpec(name=_name(part, root), shape=part.shape, dtype=tensor_utils.np_type_to_data_type(dtype))
    if dtype.kind != "b":
        bounds = (np.asarray(bound, dtype) for bound in part.bounds)
        low, high = (bound.flat[0] if (bound == bound.flat[0]).all() else bound for bound in bounds)
        tensor_spec_utils.set_bounds(spec, *(None if np.isinf(bound).all() else bound for bound in (low, high)))
    return spec


def _mask_specs(action: Part) -> list[pb.TensorSpec]:
    shapes = {_MASK: [action.combinations], _SPLIT_MASK: [int(action.counts.sum())], _MASK_FORM: []}
    if not action.shape:
        del shapes[_SPLIT_MASK]
    elif action.combinations > limits.ACTION_CHOICES:
        del shapes[_MASK]
    return [pb.TensorSpec(name=name, dtype=pb.INT8, shape=shape) for name, shape in shapes.items()]


def _slots(specs: Any) -> dict[str, Slot]:
    """By name, and in that order. Sizes are checked first, since a few bytes can describe a vast tensor."""
    numeric = sorted((spec.name, uid) for uid, spec in specs.items() if is_numeric(spec))
    shapes = [check_shape([abs(side) for side in specs[uid].shape], limits.TENSOR_ELEMENTS) for _, uid in numeric]
    # Room for the reward, the discount and the masks, beside the largest observation.
    if sum(map(math.prod, shapes)) > limits.OBSERVATION_ELEMENTS + 2 * limits.ACTION_CHOICES + 3:
        raise LimitExceeded(f"a space may have at most {limits.OBSERVATION_ELEMENTS:,} elements")
    return {name: Slot(uid, specs[uid]) for name, uid in numeric}


def _take_extras(observations: dict[str, Slot], actions: Space) -> tuple[MaskCodec | None, Slot | None, Slot | None]:
    """Removes the tensors that are no part of what an agent observes."""
    reward, discount = observations.pop(_REWARD, None), observations.pop(_DISCOUNT, None)
    for slot in filter(None, (reward, discount)):
        if not slot.is_fixed or slot.size != 1:
            raise InvalidInput(f"its {slot.spec.name} has the shape {slot.shape}, and must be one number")
    if not observations.keys() & {_MASK, _MASK_FORM} or not Layout(actions).discrete:
        return None, reward, discount
    masks = (observations.pop(name, None) for name in (_MASK, _SPLIT_MASK, _MASK_FORM))
    return MaskCodec(actions, *masks), reward, discount


def _usable(slots: Iterable[Slot], kind: str) -> list[Slot]:
    if fixed := [slot for slot in slots if slot.is_fixed]:
        return fixed
    raise InvalidInput(f"it has no numeric {kind} of a fixed shape")


def _group(slots: list[Slot], each: list[Space]) -> Space:
    named = [(slot.spec.name, space) for slot, space in zip(slots, each, strict=True)]
    return spaces.Dict(named) if len(named) > 1 else each[0]


def _bounds(slot: Slot) -> tuple[np.ndarray, np.ndarray]:
    if slot.dtype.kind == "b":
        return np.zeros(slot.shape, bool), np.ones(slot.shape, bool)
    # Where a spec has no bound, this gives the dtype's extreme.
    stated, is_integer = tensor_spec_utils.bounds(slot.spec), slot.dtype.kind != "f"
    low = stated.min if is_integer or slot.spec.min.WhichOneof("payload") else -np.inf
    high = stated.max if is_integer or slot.spec.max.WhichOneof("payload") else np.inf
    return np.full(slot.shape, low, slot.dtype), np.full(slot.shape, high, slot.dtype)


def _observed(slot: Slot) -> Space:
    low, high = _bounds(slot)
    if slot.dtype.kind != "f" and not slot.shape and int(high) - int(low) < _MOST_CATEGORIES:
        return _controls(low, high)
    return spaces.Box(low, high, dtype=slot.dtype.type)


def _controls(low: np.ndarray, high: np.ndarray) -> Space:
    if low.dtype.kind == "f":
        return spaces.Box(low, high, dtype=low.dtype.type)
    if (high.astype(float) - low >= limits.ACTION_CHOICES).any():
        raise LimitExceeded(f"an integer action needs bounds that leave at most {limits.ACTION_CHOICES:,} values")
    start, counts = low.astype(np.int64), high.astype(np.int64) - low.astype(np.int64) + 1
    return spaces.MultiDiscrete(counts, start=start) if low.shape else spaces.Discrete(int(counts), start=int(start))


def _action_codec(slots: list[Slot]) -> Codec:
    bounds = [_bounds(slot) for slot in slots]
    if len(slots) > 1 and len({slot.dtype.kind == "f" for slot in slots}) == 1:
        low, high = (np.concatenate(side, axis=None) for side in zip(*bounds, strict=True))
        if slots[0].dtype.kind != "f":
            # NumPy joins signed and unsigned 64-bit integers as floats.
            low, high = low.astype(np.int64), high.astype(np.int64)
        return JoinedCodec(_controls(low, high), slots, "action")
    return Codec(_group(slots, [_controls(*pair) for pair in bounds]), slots, "action")
