"""Pixelcopter, by the rules of the PyGame Learning Environment's game at 48x48. y grows downward."""

import math
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

_SIZE, _PLAYER_X, _SCROLL = 48, 16, 0.64
_CLIMB, _FALL, _DRAG = -0.56, 0.0576, 0.99
_CEILING, _FLOOR = 6, 42
_HALF_GAP, _HEADROOM = 12, 2.4
_WIDTH, _BLOCK_HEIGHT = 4, 9  # blocks are as wide as the terrain's columns
_COLUMNS_A_BATCH, _FEWEST_COLUMNS = 48, 13
# Centres are truncated, so the player's box, 15 to 17, overlaps whatever is centred in this range.
_NEAR, _FAR = 14, 19
_DEATH = -5.0

_ZOOM = 8
_SKY, _ROCK, _BLOCK, _PLAYER = (16, 20, 32), (96, 200, 96), (240, 176, 64), (255, 255, 255)


class Pixelcopter(gym.Env):
    """Action 0 climbs and 1 falls. Each column or block that is passed pays 1, and a crash -5.

    The observation is y, its speed, the distances to the cave's roof and floor, the distance to the
    next block, that block's y, and its y + 9.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012 (Gymnasium's own attribute)

    def __init__(self, render_mode: str | None = None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode must be rgb_array, not {render_mode!r}; see Gymnasium's HumanRendering")
        self.render_mode = render_mode
        low, high = np.array([[-8, -8, -48, -48, 0, 12, 21], [56, 8, 48, 48, 56, 36, 45]], np.float32)
        self.observation_space = gym.spaces.Box(low, high)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._y, self._speed, self._steps, self._scrolled = _SIZE / 2, 0.0, 0, 0.0
        # Both hold (x, y) from left to right, with x counted from where the screen began.
        self._columns: deque[tuple[float, int]] = deque()
        self._blocks: deque[tuple[float, int]] = deque()
        self._add_columns(_WIDTH // 2)
        self._add_block()
        return self._observe(self._overlapped()[0]), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        if action not in (0, 1):
            raise ValueError(f"action {action} is not in {self.action_space}")
        self._speed = _DRAG * (self._speed + (_FALL if action else _CLIMB))
        self._y += self._speed
        self._steps += 1
        self._scrolled = scrolled = self._steps * _SCROLL
        centres, blocks, columns = self._overlapped(), self._blocks, self._columns
        crashed = self._has_crashed(centres)

        reward = _DEATH if crashed else 0.0
        if len(blocks) == 1 and blocks[0][0] - scrolled <= _PLAYER_X:
            reward += 1
            self._add_block()
        if blocks[0][0] - scrolled <= -_WIDTH:
            blocks.popleft()
        while columns[0][0] - scrolled <= -_WIDTH:
            reward += 1
            columns.popleft()
        if len(columns) <= _FEWEST_COLUMNS:
            self._add_columns(_SIZE + _WIDTH // 2)
        return self._observe(centres[0]), reward, crashed, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        screen = np.full((_SIZE, _SIZE, 3), _SKY, np.uint8)

        def paint(x: float, width: int, top: int, bottom: int, colour: tuple[int, int, int]) -> None:
            left = int(x) - width // 2
            screen[max(0, top) : max(0, bottom), max(0, left) : max(0, left + width)] = colour

        for x, centre in self._columns:
            paint(x - self._scrolled, _WIDTH, 0, centre - _HALF_GAP, _ROCK)
            paint(x - self._scrolled, _WIDTH, centre + _HALF_GAP, _SIZE, _ROCK)
        for x, y in self._blocks:
            top = y - _BLOCK_HEIGHT // 2
            paint(x - self._scrolled, _WIDTH, top, top + _BLOCK_HEIGHT, _BLOCK)
        paint(_PLAYER_X, 2, int(self._y) - 1, int(self._y) + 1, _PLAYER)
        return screen.repeat(_ZOOM, 0).repeat(_ZOOM, 1)

    def _add_columns(self, first: int) -> None:
        frequency = 0.09375 + self.np_random.uniform(-0.01, 0.01)
        shifts = self.np_random.uniform(0, 0.5, _COLUMNS_A_BATCH).tolist()
        for index, shift in enumerate(shifts):
            x = first + _WIDTH * index
            self._columns.append((x + self._scrolled, int(24 + 6 * math.sin(frequency * x + shift))))

    def _add_block(self) -> None:
        x, y = self.np_random.integers(48, 72), self.np_random.integers(12, 36)
        self._blocks.append((int(x) + self._scrolled, int(y)))

    def _overlapped(self) -> list[int]:
        """The centres of the columns that the player is in, from left to right."""
        near, far, centres = _NEAR + self._scrolled, _FAR + self._scrolled, []
        for x, centre in self._columns:
            if x >= far:
                break
            if x >= near:
                centres.append(centre)
        return centres

    def _has_crashed(self, centres: list[int]) -> bool:
        y = self._y
        for x, block_y in self._blocks:
            top = block_y - _BLOCK_HEIGHT // 2
            if _NEAR <= x - self._scrolled < _FAR and top - 1 < int(y) < top + _BLOCK_HEIGHT + 1:
                return True
        in_cave = max(centres) - _HALF_GAP < y - _HEADROOM and y < min(centres) + _HALF_GAP
        return not (in_cave and _CEILING <= y <= _FLOOR)

    def _observe(self, centre: int) -> np.ndarray:
        # The newest block is always the next one ahead.
        y, (block_x, block_y) = self._y, self._blocks[-1]
        roof, floor, ahead = y - centre + _HALF_GAP, centre + _HALF_GAP - y, block_x - self._scrolled - _PLAYER_X
        return np.array((y, self._speed, roof, floor, ahead, block_y, block_y + _BLOCK_HEIGHT), np.float32)
