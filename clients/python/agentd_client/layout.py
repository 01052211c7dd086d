"""Values of a space as checked arrays: one [rows, ...] array for each part of the space."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agentd_client import limits
from agentd_client.errors import InvalidInput, LimitExceeded

Observations = list[np.ndarray]
Path = tuple[str | int, ...]

FLOAT32_MAX = float(np.finfo(np.float32).max)
_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def fits_float32(array: np.ndarray) -> bool:
    """Whether floats are all finite in float32."""
    # On a small array, argmax takes a fifth of the time of max. It too stops at a NaN.
    sizes = np.abs(array)
    return not array.size or sizes.item(sizes.argmax()) <= FLOAT32_MAX


def to_numbers(values: Any, field: str) -> np.ndarray:
    """A new array, since environments reuse their buffers, of numbers that are finite in float32."""
    try:
        array = np.array(values, order="C")
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidInput(f"{field} is not an array of numbers: {error}") from None
    kind = array.dtype.kind
    if kind not in "biuf":
        raise InvalidInput(f"{field} must be numbers, not {values!r:.60}")
    if kind == "f" and not fits_float32(array):
        wild = array[~(np.abs(array.astype(np.float64)) <= FLOAT32_MAX)].flat[0]
        raise InvalidInput(f"{field} holds {wild}; values must be finite and within float32's range")
    return array


def to_flags(array: np.ndarray) -> np.ndarray:
    if array.dtype != bool and ((array != 0) & (array != 1)).any():
        raise InvalidInput("action mask must hold only 0 and 1")
    return array.astype(bool)


def to_rewards(values: Any) -> list[float]:
    if isinstance(values, float) and abs(values) <= FLOAT32_MAX:
        return [float(values)]
    return to_numbers(values, "reward").astype(np.float64, copy=False).ravel().tolist()


@dataclass(frozen=True)
class Part:
    """A Box, Discrete, MultiDiscrete or MultiBinary space, and where it sits in a Dict or Tuple."""

    space: Any
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, space: Space, path: Path = ()) -> "Part":
        return cls(space, path, tuple(map(int, space.shape or ())), np.dtype(space.dtype))

    @cached_property
    def name(self) -> str:
        return "/".join(map(str, self.path))

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def is_categorical(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @cached_property
    def is_box(self) -> bool:
        return isinstance(self.space, spaces.Box)

    @cached_property
    def is_binary(self) -> bool:
        return isinstance(self.space, spaces.MultiBinary) or self.dtype == bool

    @cached_property
    def counts(self) -> np.ndarray:
        """How many values each element can take, except in a Box."""
        if isinstance(self.space, spaces.MultiBinary):
            return np.full(self.shape, 2)
        return np.asarray(self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec, np.int64)

    @cached_property
    def combinations(self) -> int:
        return math.prod(self.counts.ravel().tolist())

    @cached_property
    def is_branched(self) -> bool:
        """Whether it has too many combinations to list, so that each dimension is chosen apart."""
        return self.size > 32 or self.combinations > limits.ACTION_CHOICES

    @cached_property
    def starts(self) -> np.ndarray:
        return np.asarray(self.space.start, np.int64) if self.is_categorical else np.zeros(self.shape, np.int64)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        if self.is_box:
            return self.space.low, self.space.high
        return self.starts, self.starts + (self.counts - 1)

    def within(self, field: str) -> str:
        return f"{field}[{self.name!r}]" if self.path else field

    def check(self, values: Any, field: str) -> np.ndarray:
        """`values` as [rows, *shape] in the space's dtype. A Box's bounds are not enforced."""
        field = self.within(field) if self.path else field
        array = to_numbers(values, field)
        if array.ndim == 0 or array.shape[1:] != self.shape:
            if array.shape == (0,) or (self.size == 1 and array.ndim and array.size == len(array)):
                array = array.reshape(len(array), *self.shape)
            else:
                hint = ". Put a single one in a list" if array.shape == self.shape else ""
                raise InvalidInput(f"{field} has shape {array.shape}; expected rows of shape {self.shape}{hint}")
        if not self.is_box:
            low, high = self.bounds
            outside = (array < low) | (array > high)
            if outside.any():
                raise InvalidInput(f"{field} holds {array[outside].flat[0]}, which is not in {self.space}")
        if array.dtype == self.dtype:
            return array
        if self.dtype.kind == "f" and self.dtype.itemsize >= 4:
            return array.astype(self.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            cast = array.astype(self.dtype)
        changed = ~np.isfinite(cast) if self.dtype.kind == "f" else cast != array
        if changed.any():
            raise InvalidInput(f"{field} holds {array[changed].flat[0]}, which the space's {self.dtype} cannot")
        return cast


class Layout:
    """The parts of a space, in the space's own order."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.parts: list[Part] = []
        for part in _walk(space, ()):
            self.parts.append(part)
            if len(self.parts) > limits.SPACE_PARTS:
                raise LimitExceeded(f"a space may have at most {limits.SPACE_PARTS} parts")
        if len({part.name for part in self.parts}) < len(self.parts):
            raise InvalidInput("two parts of the space have the same path; take '/' out of its keys")
        if sum(part.size for part in self.parts) > limits.OBSERVATION_ELEMENTS:
            raise LimitExceeded(f"a space may have at most {limits.OBSERVATION_ELEMENTS:,} elements")
        self.row_bytes = sum(part.size * part.dtype.itemsize for part in self.parts)

    @cached_property
    def discrete(self) -> Part | None:
        """The parts that are no Box, as one."""
        parts = [part for part in self.parts if not part.is_box]
        return _joined(parts) if parts else None

    def pack(self, batch: Any, field: str = "observation") -> Observations:
        """Takes a list of observations, an array of them, or a vector environment's dict or tuple of arrays."""
        if not self.parts[0].path:
            return [self.parts[0].check(batch, field)]
        if isinstance(batch, list):
            rows = [list(_pick(self.space, row, field)) for row in batch]
            return self.check([[row[i] for row in rows] for i in range(len(self.parts))], field)
        return self.check(list(_pick(self.space, batch, field)), field)

    def check(self, columns: Sequence[Any], field: str = "observation") -> Observations:
        arrays = [part.check(column, field) for part, column in zip(self.parts, columns, strict=True)]
        if len(arrays) > 1 and len({len(array) for array in arrays}) > 1:
            raise InvalidInput(f"the parts of {field} have different numbers of rows")
        return arrays


def _walk(space: Space, path: Path) -> Iterator[Part]:
    if len(path) > limits.SPACE_DEPTH:
        raise LimitExceeded(f"spaces may nest at most {limits.SPACE_DEPTH} deep")
    if isinstance(space, _LEAVES):
        part = Part.of(space, path)
        if not part.size or len(part.shape) >= limits.TENSOR_DIMENSIONS or part.dtype.itemsize > 8:
            raise _unsupported(f"a space of shape {part.shape} and dtype {part.dtype}", path)
        yield part
    elif isinstance(space, spaces.Dict) and len(space.spaces):
        for key, child in space.spaces.items():
            if not isinstance(key, str) or not 0 < len(key) <= limits.KEY_LENGTH:
                raise InvalidInput(f"Dict keys must be 1 to {limits.KEY_LENGTH} characters, not {key!r:.60}")
            yield from _walk(child, (*path, key))
    elif isinstance(space, spaces.Tuple) and len(space.spaces):
        for index, child in enumerate(space.spaces):
            yield from _walk(child, (*path, index))
    else:
        raise _unsupported(f"a {type(space).__name__} space", path)


def _unsupported(what: str, path: Path) -> InvalidInput:
    supported = "Box, Discrete, MultiDiscrete, MultiBinary, or a non-empty Dict or Tuple of them"
    if not path:
        return InvalidInput(f"{what} is not supported; use {supported}")
    return InvalidInput(
        f"the part {'/'.join(map(str, path))!r} is {what}, which is not supported; leave it out with a wrapper "
        f"such as gymnasium.wrappers.FilterObservation, or make it a {supported}"
    )


def _pick(space: Space, value: Any, field: str) -> Iterator[Any]:
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping) or value.keys() != space.spaces.keys():
            given = list(value) if isinstance(value, Mapping) else type(value).__name__
            raise InvalidInput(f"{field} must have the keys {list(space.spaces)}, not {given}")
        for key, child in space.spaces.items():
            yield from _pick(child, value[key], f"{field}[{key!r}]")
    elif isinstance(space, spaces.Tuple):
        if not (isinstance(value, tuple | list) or np.ndim(value)) or len(value) != len(space.spaces):
            raise InvalidInput(f"{field} must be a tuple of {len(space.spaces)}")
        for index, child in enumerate(space.spaces):
            yield from _pick(child, value[index], f"{field}[{index}]")
    else:
        yield value


def nest(space: Space, values: Iterator[Any]) -> Any:
    """A value for each part, in the dicts and tuples of the space."""
    if isinstance(space, spaces.Dict):
        return {key: nest(child, values) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(child, values) for child in space.spaces)
    return next(values)


def _joined(parts: list[Part]) -> Part:
    """A space for the parts' numbers in one row, unless they are a whole space already."""
    if not parts[0].path:
        return parts[0]
    if any(part.is_box for part in parts):
        low, high = (np.concatenate([np.ravel(part.bounds[end]) for part in parts], dtype=float) for end in (0, 1))
        return Part.of(spaces.Box(low, high, dtype=np.float64))
    counts, starts = zip(*((part.counts.ravel(), part.starts.ravel()) for part in parts), strict=True)
    return Part.of(spaces.MultiDiscrete(np.concatenate(counts), start=np.concatenate(starts)))


class ActionLayout:
    """An action space, with the checks for actions and masks.

    Between a client and its host, a Dict or Tuple action is one row of numbers: its parts, flattened, in order.
    """

    def __init__(self, space: Space) -> None:
        self.layout = Layout(space)
        parts = self.layout.parts
        if sum(part.size for part in parts) > limits.ACTION_CONTROLS:
            raise LimitExceeded(f"an action may have at most {limits.ACTION_CONTROLS:,} elements")
        boxes = [part for part in parts if part.is_box]
        if not all((np.abs(bound.astype(np.float64)) < FLOAT32_MAX).all() for box in boxes for bound in box.bounds):
            raise InvalidInput(f"the action space {space} is unbounded; give it finite bounds")
        self.is_nested = bool(parts[0].path)
        integers = [bound for part in parts if part.dtype.kind in "iu" for bound in part.bounds]
        if self.is_nested and boxes and any(np.abs(bound.astype(np.float64)).max() >= 2**53 for bound in integers):
            raise LimitExceeded("the integers of a Dict or Tuple action with a Box must be smaller than 2**53")
        self.part = _joined(parts)
        """The whole action."""
        self.controls, self.discrete = _joined(boxes) if boxes else None, self.layout.discrete
        self.is_control = np.concatenate([np.full(part.size, part.is_box) for part in parts])
        self._spans = [slice(*ends) for ends in pairwise(accumulate((part.size for part in parts), initial=0))]
        self.is_branched, self.choices = False, 0
        """`choices` is the length of a mask: a flag for each combination or, if branched, each dimension's flags."""
        if part := self.discrete:
            self.is_branched = part.is_branched
            self.choices = sum(part.counts.ravel().tolist()) if self.is_branched else part.combinations
            if self.is_branched and part.size * int(part.counts.max()) > limits.ACTION_CHOICES:
                most = f"{limits.ACTION_CHOICES:,}"
                raise LimitExceeded(f"an action's dimensions times the most choices in one may be at most {most}")

    def pack(self, actions: Any, rows: int, field: str = "action") -> np.ndarray:
        """Checked rows, from a list of actions, an array of them, or a vector environment's dict or tuple of arrays."""
        if isinstance(actions, np.ndarray) and actions.ndim and self.is_nested:
            actions = list(actions)
        return self._rows(self.layout.pack(actions, field), rows, field)

    def check(self, actions: Any, rows: int, field: str = "action") -> np.ndarray:
        """Checks rows that are packed already, as the wire has them."""
        array = self.part.check(actions, field)
        return self._rows(self.layout.check(self._columns(array), field) if self.is_nested else [array], rows, field)

    def placeholders(self, rows: int) -> np.ndarray:
        """Valid actions, for rows whose actions do not matter."""
        return np.broadcast_to(self.part.bounds[0], (rows, *self.part.shape)).astype(self.part.dtype)

    def unpack(self, packed: np.ndarray) -> Any:
        """An action for each row: the array itself, or a list of dicts or tuples."""
        if not self.is_nested:
            return packed
        parts, columns = self.layout.parts, self._typed_columns(packed)
        # Gymnasium wants an array even for a Box of one number.
        each = [
            [column[row, ...] if part.is_box else column[row] for part, column in zip(parts, columns, strict=True)]
            for row in range(len(packed))
        ]
        return [nest(self.layout.space, iter(values)) for values in each]

    def unpack_for_vector(self, packed: np.ndarray) -> Any:
        """A copy in the form that a vector environment takes: an array, or a dict or tuple of arrays."""
        return nest(self.layout.space, iter(self._typed_columns(packed))) if self.is_nested else packed.copy()

    def rounded(self, actions: np.ndarray) -> np.ndarray:
        """Rows of floats as the nearest that the parts' dtypes hold, so that they come back from a client the same."""
        if not self.is_nested:
            return (actions if self.part.dtype.kind == "f" else actions.round()).astype(self.part.dtype)
        return self.join(self._typed_columns(actions))

    def _columns(self, packed: np.ndarray) -> list[np.ndarray]:
        spans = zip(self.layout.parts, self._spans, strict=True)
        return [packed[:, span].reshape(len(packed), *part.shape) for part, span in spans]

    def _typed_columns(self, packed: np.ndarray) -> list[np.ndarray]:
        columns = zip(self.layout.parts, self._columns(packed), strict=True)
        return [(column if part.dtype.kind == "f" else column.round()).astype(part.dtype) for part, column in columns]

    def join(self, columns: list[np.ndarray]) -> np.ndarray:
        packed = np.empty((len(columns[0]), self.part.size), self.part.dtype)
        for part, span, column in zip(self.layout.parts, self._spans, columns, strict=True):
            packed[:, span] = column.reshape(-1, part.size)
        return packed

    def _rows(self, columns: list[np.ndarray], rows: int, field: str) -> np.ndarray:
        if len(columns[0]) != rows:
            raise InvalidInput(f"there are {len(columns[0])} of {field} for {rows} observations")
        for part, column in zip(self.layout.parts, columns, strict=True):
            if part.is_box:
                low, high = (bound.astype(np.float64) for bound in part.bounds)
                slack = 1e-5 * (high - low)
                if ((column < low - slack) | (column > high + slack)).any():
                    raise InvalidInput(f"{part.within(field)} is outside the action space {part.space}")
        return self.join(columns) if self.is_nested else columns[0]

    def require_an_action(self, masks: np.ndarray | None, exempt: Sequence[bool] | np.ndarray | bool = False) -> None:
        """Raises unless each row's flags leave something to do. Terminal observations are `exempt`."""
        if masks is None:
            return
        if not (self.discrete and self.is_branched):
            if not (masks.any(axis=1) | np.asarray(exempt, bool)).all():
                raise InvalidInput("an action mask allows no action")
            return
        counts = self.discrete.counts.ravel()
        has_value = np.logical_or.reduceat(masks, counts.cumsum() - counts, axis=1)
        if len(empty := np.nonzero(~(has_value | np.reshape(np.asarray(exempt, bool), (-1, 1))))[1]):
            raise InvalidInput(f"an action mask allows no action: it leaves discrete dimension {empty[0]} no value")

    def masks(self, masks: Any, rows: int) -> np.ndarray | None:
        """Checks [rows, choices] flags, as the wire has them. `masks.read_masks` takes the other forms."""
        if masks is None:
            return None
        if not self.choices:
            raise InvalidInput("an action mask needs discrete actions")
        array = to_numbers(masks, "action mask")
        if array.shape[:1] != (rows,) or array.size != rows * self.choices:
            raise InvalidInput(f"action mask has shape {array.shape}; expected {(rows, self.choices)}")
        return to_flags(array).reshape(rows, self.choices)
