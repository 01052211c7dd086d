"""Action masks in the forms that simulators give them, as the one flag for each action that agents take."""

from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from agentd_client.errors import InvalidInput
from agentd_client.layout import ActionLayout, Part, to_flags, to_numbers

Reading = np.ndarray | tuple[np.ndarray, ...]
"""A flag for each action, or a tuple with each dimension's flags."""


def read_masks(actions: ActionLayout, masks: Any, rows: int) -> np.ndarray | None:
    """[rows, choices] flags. Each row may have any form that `read_mask` takes, or be None to allow everything."""
    if actions.choices and _needs_reading(actions.part, masks):
        everything, part = np.ones(actions.choices, bool), actions.part
        if part.shape:
            masks = [None if mask is None else combined(read_mask(part, mask)) for mask in masks]
        masks = [everything if mask is None else mask for mask in masks]
    return actions.masks(masks, rows)


def combined(reading: Reading) -> np.ndarray:
    """A flag for each action, with combinations in row-major order."""
    return reduce(np.logical_and.outer, reading).ravel() if isinstance(reading, tuple) else reading


def read_mask(part: Part, mask: Any) -> Reading:
    """One observation's mask, for a discrete action space."""
    counts = part.counts.ravel().tolist()
    if part.shape and (pieces := _pieces(mask, part.counts) or _pieces(mask, part.counts.ravel())):
        return tuple(map(to_flags, pieces))
    array = to_numbers(mask, "action mask")
    if isinstance(part.space, spaces.MultiBinary) and array.size == part.size:
        return _read_buttons(array.ravel())
    is_whole = array.size == part.combinations
    if not part.shape or not _is_by_dimension(array.shape, counts):
        if is_whole:
            return to_flags(array).ravel()
        others = f", or for each dimension's values ({' + '.join(map(str, counts))})" if part.shape else ""
        raise InvalidInput(
            f"action mask has shape {array.shape}; {part.space} takes a flag for each of its "
            f"{part.combinations} actions{others}"
        )
    flags = to_flags(array).ravel()
    split = split_by_dimension(part, flags)
    if not is_whole:
        return split
    # A reading that leaves no action does not fit.
    if not (allowed := combined(split)).any() or np.array_equal(allowed, flags):
        return flags
    raise InvalidInput(
        f"the action mask {array.astype(int).tolist()} has two readings in {part.space}: each dimension's flags in "
        "turn, or a flag for each combination. For the first, give a tuple of one mask for each dimension; "
        "for the second, a column, as in mask.reshape(-1, 1)"
    )


def split_by_dimension(part: Part, flags: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.split(flags, part.counts.cumsum()[:-1]))


def _needs_reading(part: Part, masks: Any) -> bool:
    """Whether a batch is rows, in any form but an array that can only be a flag for each action."""
    if _is_sequence(masks):
        return True
    shape = np.shape(masks)
    is_plain = shape[1:] == (part.combinations,) and part.combinations != part.counts.sum()
    return bool(shape and part.shape) and not is_plain


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or (
        isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype == object
    )


def _is_by_dimension(shape: tuple[int, ...], counts: list[int]) -> bool:
    """Whether an array of this shape can be the dimensions' flags, joined end to end or stacked."""
    if shape in ((sum(counts),), (1, sum(counts))):
        return True
    return len(set(counts)) == 1 and shape[-1:] == (counts[0],) and np.prod(shape) == sum(counts)


def _pieces(mask: Any, counts: np.ndarray) -> list[np.ndarray] | None:
    """Each dimension's flags, if `mask` holds them in tuples or lists that nest as `counts` does."""
    if not counts.ndim:
        if _is_sequence(mask) and any(isinstance(flag, tuple | list | np.ndarray) for flag in mask):
            return None
        return [to_numbers(mask, "action mask")] if np.shape(mask) == (counts,) else None
    if not _is_sequence(mask) or len(mask) != len(counts):
        return None
    found = [_pieces(child, count) for child, count in zip(mask, counts, strict=True)]
    return [piece for pieces in found for piece in pieces or ()] if all(found) else None


def _read_buttons(values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Gymnasium's MultiBinary mask: 0 and 1 fix an element at that value, and 2 leaves it free."""
    if values.dtype == bool:
        raise InvalidInput(
            "a MultiBinary mask of booleans has two readings: True could mean 'must be 1' or 'may be 1'. "
            "Give integers: 0 and 1 fix an element, and 2 leaves it free"
        )
    if not np.isin(values, (0, 1, 2)).all():
        raise InvalidInput("a MultiBinary action mask must hold only 0, 1 and 2")
    return tuple(np.stack([values != 1, values != 0], axis=1))
