"""Values of Gymnasium spaces to and from a step's map of tensors."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agentd_client import InvalidInput
from agentd_client.layout import Layout, Part
from harness.envs.remote.tensors import Slot


class Codec:
    """One tensor for each part of a space."""

    def __init__(self, space: Space, slots: Sequence[Slot], field: str) -> None:
        self.space, self.slots, self._field = space, slots, field
        self.parts = Layout(space).parts

    @property
    def is_plain(self) -> bool:
        """Whether a value is one array, whose bytes travel as they are."""
        slot = self.slots[0]
        return isinstance(self.space, spaces.Box) and slot.is_copied and slot.dtype == self.space.dtype

    def write(self, tensors: Any, value: Any) -> None:
        arrays = []
        for part in self.parts:
            try:
                given = reduce(operator.getitem, part.path, value)
            except (LookupError, TypeError):
                raise InvalidInput(f"{self._field} has no part {part.name!r}") from None
            is_exact = type(given) is np.ndarray and given.dtype == part.dtype and given.shape == part.shape
            is_ready = is_exact and type(part.space) is spaces.Box
            arrays.append(given if is_ready else part.check([given], self._field)[0, ...])
        self._write_parts(tensors, arrays)

    def _write_parts(self, tensors: Any, arrays: Sequence[np.ndarray]) -> None:
        for slot, array in zip(self.slots, arrays, strict=True):
            slot.write(tensors, array)

    def read_observation(self, tensors: Any) -> Any:
        """A Discrete one is a Python int, as Gymnasium's own environments give."""
        pairs = zip(self.slots, self.parts, strict=True)
        arrays = (slot.read(tensors).astype(part.dtype, copy=False) for slot, part in pairs)
        return _assemble(self.space, arrays, int)

    def read_action(self, tensors: Any) -> Any:
        """Refuses one outside the space, as the protocol asks. A Discrete one is a NumPy integer, as agents give."""
        arrays = [self.within_bounds(index, slot.read(tensors)) for index, slot in enumerate(self.slots)]
        if len(tensors) > len(arrays):
            raise InvalidInput(f"no action has the uid {min(set(tensors) - {slot.uid for slot in self.slots})}")
        cast = (array.astype(part.dtype, copy=False) for array, part in zip(arrays, self.parts, strict=True))
        return _assemble(self.space, cast, lambda array: array[()])

    def within_bounds(self, index: int, action: np.ndarray) -> np.ndarray:
        # An action has few numbers, and Python compares those sooner than NumPy gets going.
        (lows, highs), values = self._bounds[index], action.ravel().tolist()
        if not (all(map(operator.le, lows, values)) and all(map(operator.le, values, highs))):
            raise InvalidInput(f"the action {values!s:.200} is not in {self.parts[index].space}")
        return action

    @cached_property
    def _bounds(self) -> list[list[list[float]]]:
        return [[bound.ravel().tolist() for bound in part.bounds] for part in self.parts]


class JoinedCodec(Codec):
    """Several action tensors as one flat vector, since an agent's action has a single part."""

    def _write_parts(self, tensors: Any, arrays: Sequence[np.ndarray]) -> None:
        pieces = np.split(arrays[0], np.cumsum([slot.size for slot in self.slots[:-1]]))
        super()._write_parts(tensors, [one.reshape(slot.shape) for one, slot in zip(pieces, self.slots, strict=True)])


class MaskCodec:
    """`info["action_mask"]`: one flag for each action, or Gymnasium's tuple of flags for each dimension."""

    def __init__(self, space: Space, whole: Slot, by_dimension: Slot | None) -> None:
        self._counts, self._whole, self._by_dimension = Part.of(space).counts.ravel(), whole, by_dimension
        self.slots = [slot for slot in (whole, by_dimension) if slot]

    def write(self, tensors: Any, mask: Any) -> None:
        """The form that is not in use stays empty."""
        is_split = self._by_dimension and isinstance(mask, tuple) and any(map(np.ndim, mask))
        flags = np.ravel(() if mask is None else np.concatenate(mask) if is_split else mask)
        if ((flags != 0) & (flags != 1)).any():
            raise InvalidInput("action mask must hold only 0 and 1")
        for slot in self.slots:
            slot.write(tensors, flags if slot is (self._by_dimension if is_split else self._whole) else flags[:0])

    def read(self, tensors: Any) -> dict[str, Any]:
        if (flags := self._whole.read(tensors)).size:
            return {"action_mask": flags.astype(np.int8)}
        if self._by_dimension and (flags := self._by_dimension.read(tensors)).size:
            return {"action_mask": tuple(np.split(flags, self._counts.cumsum()[:-1]))}
        return {}


def _assemble(space: Space, arrays: Iterator[np.ndarray], to_scalar: Callable[[np.ndarray], Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(child, arrays, to_scalar) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(child, arrays, to_scalar) for child in space.spaces)
    return to_scalar(next(arrays)) if isinstance(space, spaces.Discrete) else next(arrays)
