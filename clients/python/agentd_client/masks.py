"""Action masks in the forms that simulators give them, as the flat flags that agents take."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agentd_client.errors import InvalidInput
from agentd_client.layout import ActionLayout, Layout, Part, to_flags, to_numbers

Reading = np.ndarray | tuple[np.ndarray, ...]
"""A flag for each action, or a tuple with each dimension's flags."""


def read_masks(actions: ActionLayout, masks: Any, rows: int) -> np.ndarray | None:
    """[rows, choices] flags. Each row may have any form that docs/python.md lists, or be None to allow everything."""
    if masks is None:
        return None
    part = actions.discrete
    if isinstance(masks, Mapping) or (isinstance(masks, tuple) and isinstance(actions.layout.space, spaces.Tuple)):
        masks = [mask_of_row(masks, row, rows) for row in range(rows)]
    if part and _needs_reading(actions, part, masks):
        everything = np.ones(actions.choices, bool)
        if part.shape:
            flatten: Any = np.concatenate if actions.is_branched else combined
            masks = [None if mask is None else flatten(read_mask(actions.layout, mask)) for mask in masks]
        masks = [everything if mask is None else mask for mask in masks]
    return actions.masks(masks, rows)


def mask_of_row(batch: Any, row: int, rows: int) -> Any:
    """From masks with a leading axis, which may be nested. In a vector's infos, `_key` says which rows gave `key`."""
    if isinstance(batch, Mapping):
        given = {key: batch.get(f"_{key}") for key in batch if not (str(key)[:1] == "_" and key[1:] in batch)}
        return {key: mask_of_row(batch[key], row, rows) for key, has in given.items() if has is None or has[row]}
    if isinstance(batch, tuple):
        return tuple(mask_of_row(child, row, rows) for child in batch)
    if batch is not None and not ((isinstance(batch, list) or np.ndim(batch)) and len(batch) == rows):
        raise InvalidInput(f"each part of a batch of action masks needs {rows} rows. Put a single mask in a list")
    return None if batch is None else batch[row]


def read_mask(layout: Layout, mask: Any) -> Reading:
    """One observation's mask, for an action space with discrete parts."""
    space, discrete = layout.space, layout.discrete
    assert discrete
    if not _is_nested(space, mask):
        return _read_part(discrete, mask, discrete.is_branched)
    pieces: list[np.ndarray] = []
    for part, own in zip(layout.parts, _leaves(space, mask), strict=True):
        if not part.is_box:
            reading = _anything(part) if own is None else _read_part(part, own, discrete.is_branched)
            pieces += reading if isinstance(reading, tuple) else [reading]
        elif own is not None:
            raise InvalidInput(f"{part.within('action mask')} must be None, since that part is a Box")
    return tuple(pieces) if len(pieces) == discrete.size else combined(tuple(pieces))


def _anything(part: Part) -> Reading:
    return tuple(np.ones(count, bool) for count in part.counts.flat)


def _is_nested(space: Space, mask: Any) -> bool:
    """Whether the mask follows a Dict's or a Tuple's parts, and not only its discrete dimensions."""
    if isinstance(space, spaces.Tuple) and _is_sequence(mask) and len(mask) == len(space.spaces):
        return not all(map(np.isscalar, mask))
    return isinstance(mask, Mapping) and isinstance(space, spaces.Dict | spaces.Tuple)


def _leaves(space: Space, mask: Any) -> Iterator[Any]:
    """Each part's mask. A part that is left out has None."""
    if isinstance(space, spaces.Dict):
        if mask is not None and not (isinstance(mask, Mapping) and mask.keys() <= space.spaces.keys()):
            given = list(mask) if isinstance(mask, Mapping) else type(mask).__name__
            raise InvalidInput(f"action mask must be a dict with keys among {list(space.spaces)}, not {given}")
        for key, child in space.spaces.items():
            yield from _leaves(child, None if mask is None else mask.get(key))
    elif isinstance(space, spaces.Tuple):
        if mask is not None and not ((_is_sequence(mask) or np.ndim(mask)) and len(mask) == len(space.spaces)):
            raise InvalidInput(f"action mask must be a tuple of {len(space.spaces)}, with None for a Box")
        for index, child in enumerate(space.spaces):
            yield from _leaves(child, None if mask is None else mask[index])
    else:
        yield mask


def combined(reading: Reading) -> np.ndarray:
    """A flag for each action, with combinations in row-major order."""
    return reduce(np.logical_and.outer, reading).ravel() if isinstance(reading, tuple) else reading


def _read_part(part: Part, mask: Any, branched: bool) -> Reading:
    """In a `branched` action, combinations have no flags."""
    counts = part.counts.ravel().tolist()
    if part.shape and (pieces := _pieces(mask, part.counts) or _pieces(mask, part.counts.ravel())):
        return tuple(map(to_flags, pieces))
    field = part.within("action mask")
    array = to_numbers(mask, field)
    if isinstance(part.space, spaces.MultiBinary) and array.size == part.size:
        return _read_buttons(array.ravel())
    is_whole = not (branched and part.size > 1) and array.size == part.combinations
    if not part.shape or not _is_by_dimension(array.shape, counts):
        if is_whole:
            return to_flags(array).ravel()
        if branched and part.size > 1:
            raise InvalidInput(
                f"{field} has shape {array.shape}; an action with this many combinations takes a flag for each "
                f"dimension's values, {sum(counts)} in all"
            )
        others = f", or for each dimension's values ({' + '.join(map(str, counts))})" if part.shape else ""
        raise InvalidInput(
            f"{field} has shape {array.shape}; {part.space} takes a flag for each of its "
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


def _needs_reading(actions: ActionLayout, part: Part, masks: Any) -> bool:
    """Whether a batch is rows, in any form but an array that can only be the flags that agents take."""
    if _is_sequence(masks):
        return True
    shape = np.shape(masks)
    is_plain = shape[1:] == (actions.choices,) and (actions.is_branched or part.combinations != part.counts.sum())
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
