"""Values of Gymnasium spaces to and from a step's map of tensors."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agentd_client import InvalidInput
from agentd_client.layout import Layout, Part, nest
from agentd_client.masks import combined, read_mask, split_by_dimension
from harness.envs.remote.tensors import Slot


class Codec:
    """One tensor for each part of a space."""

    def __init__(self, space: Space, slots: Sequence[Slot], field: str) -> None:
        self.space, self.slots, self._field = space, slots, field
        self.parts = Layout(space).parts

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
        arrays = [self._within_bounds(index, slot.read(tensors)) for index, slot in enumerate(self.slots)]
        if len(tensors) > len(arrays):
            raise InvalidInput(f"no action has the uid {min(set(tensors) - {slot.uid for slot in self.slots})}")
        cast = (array.astype(part.dtype, copy=False) for array, part in zip(arrays, self.parts, strict=True))
        return _assemble(self.space, cast, lambda array: array[()])

    def _within_bounds(self, index: int, action: np.ndarray) -> np.ndarray:
        # An action has few numbers, and Python compares those sooner than NumPy gets going.
        (lows, highs), values = self._bounds[index], action.ravel().tolist()
        if not (all(map(operator.le, lows, values)) and all(map(operator.le, values, highs))):
            raise InvalidInput(f"the action {values!s:.200} is not in {self.parts[index].space}")
        return action

    @cached_property
    def _bounds(self) -> list[list[list[float]]]:
        return [[bound.ravel().tolist() for bound in part.bounds] for part in self.parts]


class JoinedCodec(Codec):
    """Several action tensors as one flat vector."""

    def _write_parts(self, tensors: Any, arrays: Sequence[np.ndarray]) -> None:
        pieces = np.split(arrays[0], np.cumsum([slot.size for slot in self.slots[:-1]]))
        super()._write_parts(tensors, [one.reshape(slot.shape) for one, slot in zip(pieces, self.slots, strict=True)])


class MaskCodec:
    """`info["action_mask"]`. Other servers send `whole` alone, and its flags are passed on as they are."""

    NONE, WHOLE, BY_DIMENSION = range(3)

    def __init__(self, space: Space, whole: Slot | None, by_dimension: Slot | None, form: Slot | None) -> None:
        self._layout, self._whole, self._by_dimension, self._form = Layout(space), whole, by_dimension, form
        self.slots = [slot for slot in (whole, by_dimension, form) if slot]

    def write(self, tensors: Any, mask: Any) -> None:
        """Every tensor keeps its shape, as dm_env requires, so flags that rule nothing out are sent as ones."""
        reading = None if mask is None else read_mask(self._layout, mask)
        if self._whole:
            self._whole.write(tensors, np.ones(self._whole.shape, bool) if reading is None else combined(reading))
        if self._by_dimension:
            flags = np.concatenate(reading) if isinstance(reading, tuple) else np.ones(self._by_dimension.shape, bool)
            self._by_dimension.write(tensors, flags)
        if self._form:
            form = self.NONE if reading is None else self.BY_DIMENSION if isinstance(reading, tuple) else self.WHOLE
            self._form.write(tensors, np.array(form))

    def read(self, tensors: Any) -> dict[str, Any]:
        form, part = self._form and self._form.read(tensors).item(), self._layout.discrete
        assert part
        if form in (None, self.WHOLE) and self._whole and (flags := self._whole.read(tensors)).size:
            # Flat, they could also be read as each dimension's flags in turn.
            needs_column = form is not None and part.size > 1 and part.counts.sum() == flags.size
            return {"action_mask": (flags[:, None] if needs_column else flags).astype(np.int8)}
        if (
            form in (None, self.BY_DIMENSION)
            and self._by_dimension
            and (flags := self._by_dimension.read(tensors)).size
        ):
            pieces = iter(split_by_dimension(part, flags))
            return {"action_mask": nest(self._layout.space, (_part_mask(one, pieces) for one in self._layout.parts))}
        return {}


def _part_mask(part: Part, pieces: Iterator[np.ndarray]) -> Any:
    """Takes the flags of the part's dimensions, and gives them in Gymnasium's form."""
    if part.is_box:
        return None
    own = tuple(islice(pieces, part.size))
    if isinstance(part.space, spaces.MultiBinary) and (pairs := np.reshape(own, (*part.shape, 2))).any(-1).all():
        return pairs[..., 1] * (1 + pairs[..., 0])
    return own if part.shape else own[0]


def _assemble(space: Space, arrays: Iterator[np.ndarray], to_scalar: Callable[[np.ndarray], Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(child, arrays, to_scalar) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(child, arrays, to_scalar) for child in space.spaces)
    return to_scalar(next(arrays)) if isinstance(space, spaces.Discrete) else next(arrays)
