"""Observations that are sliding stacks of frames, with each frame stored once."""

import numpy as np

from agentd.replay.transitions import Trail, Transitions
from agentd_client.layout import Part


class Frames:
    """A ring of frames and, for each row of a replay, the numbers of the frames in its two observations.

    A frame is shared only after its pixels have been compared, so any observations come back exactly.
    Those that share little fill the ring sooner, and the oldest rows then go early.
    """

    def __init__(self, capacity: int, part: Part) -> None:
        self.written = 0
        self.oldest_row = 0
        """The number of the first row whose frames are all still here."""
        self._depth = part.shape[0]
        self._reach, size = self._sizes(capacity, self._depth)
        self.ring = np.zeros((size, *part.shape[1:]), part.dtype)
        self.numbers = np.zeros((capacity, 2, self._depth), np.int64)

    @staticmethod
    def _sizes(capacity: int, depth: int) -> tuple[int, int]:
        """How far back a frame may be shared, and the frames in the ring.

        Without the bound, a stream that had paused could tie a new row to frames about to be overwritten.
        Besides that stretch, the ring has room for the extra frame that starts each episode.
        """
        reach = max(capacity // 32, 256 * depth)
        return reach, capacity + 2 * reach

    @classmethod
    def bytes_for(cls, capacity: int, part: Part) -> int:
        depth = part.shape[0]
        return cls._sizes(capacity, depth)[1] * part.size // depth * part.dtype.itemsize + 16 * depth * capacity

    def add(self, first: int, transitions: Transitions) -> None:
        """`first` is the number of the first new row. Call this before the trails move on."""
        capacity, latest = len(self.numbers), dict[Trail, int]()
        stacks = zip(transitions.trails, transitions.observations[0], transitions.next_observations[0], strict=True)
        for row, (trail, before, after) in enumerate(stacks, first):
            last = latest.get(trail, trail.last)
            numbers = self._place(before, self.numbers[last % capacity, 1].tolist() if last >= 0 else [])
            self.numbers[row % capacity] = numbers, self._place(after, numbers[1:])
            latest[trail] = row
            self.oldest_row = max(self.oldest_row, row + 1 - capacity)
            # No row after a whole one may be broken, and a later row's frames are at most `reach` older.
            while self.numbers[self.oldest_row % capacity].max() - self._reach < self.written - len(self.ring):
                self.oldest_row += 1

    def _place(self, stack: np.ndarray, guesses: list[int]) -> list[int]:
        """Each frame is looked for at its guess, then in the frame before it, as an episode's padding repeats."""
        ring, numbers = self.ring, list[int]()
        for index, frame in enumerate(stack):
            for number in guesses[index : index + 1] + numbers[-1:]:
                is_near = self.written - self._reach + 2 * self._depth <= number < self.written
                if is_near and np.array_equal(ring[number % len(ring)], frame):
                    break
            else:
                number, self.written = self.written, self.written + 1
                ring[number % len(ring)] = frame
            numbers.append(number)
        return numbers
