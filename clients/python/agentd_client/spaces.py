"""Gymnasium spaces to and from the wire's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agentd_client import limits, tensors
from agentd_client.errors import AgentError, InvalidInput, LimitExceeded
from agentd_client.layout import Part
from agentd_client.v1 import agentd_pb2 as pb


def encode(space: Space) -> pb.Space:
    """Takes a space that `Layout` accepts."""
    if isinstance(space, spaces.Dict):
        return pb.Space(dict=pb.Space.Dict(keys=list(space.spaces), spaces=map(encode, space.spaces.values())))
    if isinstance(space, spaces.Tuple):
        return pb.Space(tuple=pb.Space.Tuple(spaces=map(encode, space.spaces)))
    part = Part.of(space)
    dtype = part.dtype.name
    if isinstance(space, spaces.Box):
        low, high = (
            tensors.encode(bound.ravel()[:1] if (bound == bound.flat[0]).all() else bound.ravel())
            for bound in part.bounds
        )
        return pb.Space(box=pb.Space.Box(shape=part.shape, dtype=dtype, low=low, high=high))
    if isinstance(space, spaces.MultiBinary):
        return pb.Space(multi_binary=pb.Space.MultiBinary(shape=part.shape))
    counts, starts = part.counts.ravel().tolist(), part.starts.ravel().tolist()
    if isinstance(space, spaces.Discrete):
        return pb.Space(discrete=pb.Space.Discrete(n=counts[0], start=starts[0], dtype=dtype))
    multi_discrete = pb.Space.MultiDiscrete(counts=counts, starts=starts, shape=part.shape, dtype=dtype)
    return pb.Space(multi_discrete=multi_discrete)


def decode(message: pb.Space) -> Space:
    try:
        return _Decoder().space(message, 0)
    except AgentError:
        raise
    except (AssertionError, OverflowError, TypeError, ValueError) as error:
        raise InvalidInput(f"the space is not valid: {error}") from None


class _Decoder:
    """Counts parts and elements as it goes, since a few bytes can describe a vast space."""

    def __init__(self) -> None:
        self._parts = self._elements = 0

    def space(self, message: pb.Space, depth: int) -> Space:
        if depth > limits.SPACE_DEPTH:
            raise LimitExceeded(f"spaces may nest at most {limits.SPACE_DEPTH} deep")
        kind = message.WhichOneof("kind")
        if kind == "dict" and message.dict.spaces:
            children = [self.space(child, depth + 1) for child in message.dict.spaces]
            if not len(children) == len(message.dict.keys) == len(set(message.dict.keys)):
                raise InvalidInput("a Dict space needs one distinct key for each of its spaces")
            return spaces.Dict(list(zip(message.dict.keys, children, strict=True)))
        if kind == "tuple" and message.tuple.spaces:
            return spaces.Tuple([self.space(child, depth + 1) for child in message.tuple.spaces])
        if kind == "box":
            return self._box(message.box)
        if kind == "multi_binary":
            shape = self._claim(message.multi_binary.shape)
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        if kind == "discrete":
            self._claim(())
            discrete = message.discrete
            options = _integers(discrete.dtype, [discrete.n], [discrete.start])
            return spaces.Discrete(discrete.n, start=discrete.start, **options)
        if kind == "multi_discrete":
            multi = message.multi_discrete
            shape = self._claim(multi.shape or [len(multi.counts)])
            counts = np.reshape(multi.counts, shape)
            starts = np.reshape(multi.starts, shape) if multi.starts else np.zeros_like(counts)
            options = _integers(multi.dtype, counts.ravel().tolist(), starts.ravel().tolist())
            return spaces.MultiDiscrete(counts, start=starts, **options)
        raise InvalidInput("a space is missing or empty")

    def _claim(self, sides: Sequence[int]) -> tuple[int, ...]:
        shape = tensors.check_shape(sides, limits.OBSERVATION_ELEMENTS)
        self._parts += 1
        self._elements += math.prod(shape)
        if self._parts > limits.SPACE_PARTS:
            raise LimitExceeded(f"a space may have at most {limits.SPACE_PARTS} parts")
        if self._elements > limits.OBSERVATION_ELEMENTS:
            raise LimitExceeded(f"a space may have at most {limits.OBSERVATION_ELEMENTS:,} elements")
        return shape

    def _box(self, box: pb.Space.Box) -> Space:
        shape, dtype = self._claim(box.shape), tensors.dtype_named(box.dtype or "float32")
        widest = (-np.inf, np.inf) if dtype.kind == "f" else (0, 1)
        if dtype.kind in "iu":
            widest = (np.iinfo(dtype).min, np.iinfo(dtype).max)
        bounds = []
        for name, default in zip(("low", "high"), widest, strict=True):
            given = box.HasField(name)
            bound = tensors.decode(getattr(box, name)).ravel() if given else np.array([default], dtype)
            with np.errstate(invalid="ignore", over="ignore"):
                cast = bound.astype(dtype)
            if dtype.kind != "f" and (cast != bound).any():
                raise InvalidInput(f"a Box's {name} does not fit its dtype, {dtype}")
            bounds.append(np.full(shape, cast[0]) if cast.size == 1 else cast.reshape(shape))
        return spaces.Box(bounds[0], bounds[1], shape, dtype.type)


def _integers(name: str, counts: list[int], starts: list[int]) -> dict[str, Any]:
    """Checks the ranges, and gives the dtype only if unusual: older Gymnasium's Discrete takes none."""
    dtype = tensors.dtype_named(name or "int64")
    span = np.iinfo(dtype)
    largest = min(span.max, 2**63 - 1)
    for count, start in zip(counts, starts, strict=True):
        if not (0 < count <= largest and span.min <= start <= largest - count + 1):
            raise InvalidInput(f"a discrete space cannot have {count} {dtype} values from {start}")
    return {} if dtype == np.int64 else {"dtype": dtype.type}
