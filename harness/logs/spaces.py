"""The spaces that a log's numbers suggest, and whether they fit given ones."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agentd_client import InvalidInput
from agentd_client.layout import Layout, Part, nest

ASSUMED_SPACES = {"spaces": "assumed from a log"}
"""The label of an agent that has such spaces."""

# More whole numbers than this are more likely a level, such as a valve's percentage, than choices.
_MOST_CHOICES = 32
_MOST_STATES = 10_000


def assume_actions(actions: np.ndarray, may_be_discrete: bool) -> Space:
    low, high = actions.min(axis=0), actions.max(axis=0)
    if np.any(low == high):
        raise InvalidInput("an action never changes, so the log does not show what else it could be; pass --env")
    if may_be_discrete and all(map(_are_choices, actions.reshape(len(actions), -1).T)):
        starts, counts = low.astype(np.int64), (high - low).astype(np.int64) + 1
        if counts.size == 1:
            return spaces.Discrete(counts.item(), start=starts.item())
        return spaces.MultiDiscrete(counts, start=starts)
    return spaces.Box(np.atleast_1d(low).astype(np.float32), np.atleast_1d(high).astype(np.float32))


def assume_observations(observations: np.ndarray, may_be_discrete: bool) -> Space:
    shape = observations.shape[1:] or (1,)
    if may_be_discrete and shape == (1,) and _are_whole(observations):
        low, high = int(observations.min()), int(observations.max())
        if low >= 0 and high < _MOST_STATES:
            return spaces.Discrete(high + 1)
    if observations.dtype == np.uint8:
        return spaces.Box(0, 255, shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def is_within(assumed: Space, real: Space) -> bool:
    """Whether both are continuous, and the real space holds all of the assumed one, to float32's precision."""
    if not (isinstance(assumed, spaces.Box) and isinstance(real, spaces.Box)):
        return False
    if assumed.shape != real.shape or real.low.dtype.kind != "f":
        return False
    low, high = real.low.astype(np.float32), real.high.astype(np.float32)
    return bool((assumed.low >= low).all() and (assumed.high <= high).all())


def describe(space: Space) -> str:
    """For an assumed space."""
    lows, highs = (np.ravel(bound) for bound in Layout(space).parts[0].bounds)
    if not isinstance(space, spaces.Box):
        return "discrete, " + _ranges(lows, highs)
    return "continuous, " + (_ranges(lows, highs) if space.is_bounded() else "with no bounds")


def _ranges(lows: np.ndarray, highs: np.ndarray) -> str:
    ranges = [f"{low:.6g} to {high:.6g}" for low, high in zip(lows, highs, strict=True)]
    return f"from {ranges[0]}" if len(set(ranges)) == 1 else f"from {', '.join(ranges)}"


def check(values: np.ndarray, space: Space, role: str, row_numbers: np.ndarray) -> str | None:
    """Raises unless the rows belong to the space. A Box observation may leave its bounds, which gives a warning."""
    shaper = Shaper(space)
    width = sum(part.size for part in shaper.parts)
    if values[0].size != width or (values.ndim > 2 and values.shape[1:] != space.shape):
        found = f"shape {values.shape[1:]}" if values.ndim > 2 else f"size {values[0].size}"
        raise InvalidInput(
            f"its {role}s have {found}, and {space} has size {width}; check --env and --column {role}=..."
        )
    warning = None
    for part, block in shaper.split(values):
        low, high = (np.ravel(bound).astype(np.float64) for bound in part.bounds)
        slack = 1e-5 * (high - low) if part.is_box and role == "action" else 0
        is_outside = (block < low - slack) | (block > high + slack)
        is_whole = part.dtype.kind != "f"
        if (wrong := is_outside | (is_whole and block != block.round())).any():
            row, place = divmod(int(wrong.argmax()), part.size)
            needs = f"{'a whole number ' * is_whole}from {low[place]:.6g} to {high[place]:.6g}"
            problem = f"row {row_numbers[row]} has {block[row, place]:.6g} in its {role}, where the space has {needs}"
            if is_whole or role == "action":
                raise InvalidInput(problem)
            warning = warning or f"{problem}; check the columns' order and units"
    return warning


class Shaper:
    """Turns checked rows into a batch of the space: an array, or a dict or tuple of arrays."""

    def __init__(self, space: Space) -> None:
        self._space, self.parts = space, Layout(space).parts
        self._spans = list(pairwise(accumulate((part.size for part in self.parts), initial=0)))

    def __call__(self, values: np.ndarray) -> Any:
        blocks = (block.reshape(-1, *part.shape).astype(part.dtype, copy=False) for part, block in self.split(values))
        return nest(self._space, blocks)

    def split(self, values: np.ndarray) -> Iterator[tuple[Part, np.ndarray]]:
        flat = values.reshape(len(values), -1)
        return ((part, flat[:, start:stop]) for part, (start, stop) in zip(self.parts, self._spans, strict=True))


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((values == values.round()).all())


def _are_choices(values: np.ndarray) -> bool:
    """Levels such as 0, 10 and 20, or -1 and 1, leave too many of the numbers between them unused."""
    span = float(values.max()) - float(values.min()) + 1
    return span <= _MOST_CHOICES and _are_whole(values) and len(np.unique(values)) > 0.7 * span
