"""Plays a long evaluation on several cores.

Workers step only environments, and ask this process for their actions. So they start without torch, and every
episode is played by the one stream's weights, whether the agent is embedded or remote.
"""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

from agentd.common.environments.failures import NotMade
from agentd.common.machine import cores
from agentd_client import AgentError, limits
from agentd_client.records import Reply
from harness.analysis.episodes import Episode
from harness.envs.environment import Environment
from harness.envs.task import Task
from harness.running import loop
from harness.running.processes import CLOSE_SECONDS, Pool

# A worker takes about this long to start, so a shorter evaluation starts none.
_PATIENCE_SECONDS = 0.5
# With more, this process could not answer them all.
_MOST_USEFUL = 7


def spare_cores() -> int:
    return min(cores() - 1, _MOST_USEFUL)


class EpisodePool(Pool):
    """The workers of one evaluation. Each has `lanes` environments, as this process does."""

    def __init__(self, task: Task, lanes: int, episodes: int, most: int) -> None:
        super().__init__(_work, task, lanes, grace=CLOSE_SECONDS)
        self.size = min(most, (episodes - 1) // lanes, limits.LANES // lanes - 1)
        self.first_lanes: dict[Any, int] = {}
        """By each started worker's pipe."""
        self._lanes = lanes

    def start(self, episodes: int) -> None:
        """Starts as many as that many episodes can keep busy."""
        for place in range(len(self.workers), min(self.size, math.ceil(episodes / self._lanes))):
            self.first_lanes[self.hire()] = (place + 1) * self._lanes


def play(
    stream: loop.Exchanger, envs: Sequence[Environment], seeds: Sequence[int], run_on: int, pool: EpisodePool
) -> Iterator[Episode]:
    """Like `loop.play`. The stream needs `len(envs)` more lanes for each worker."""
    crew = _Crew(stream, seeds, run_on, pool)
    for episode in loop.play_numbered(crew, envs, iter(crew.claim, None), run_on):
        yield episode
        yield from crew.collect()
    while crew.owed:
        crew.serve(timeout=None)
        yield from crew.collect()


class _Crew:
    """Stands in for the stream, and answers the workers before each of this process's own steps."""

    def __init__(self, stream: loop.Exchanger, seeds: Sequence[int], run_on: int, pool: EpisodePool) -> None:
        self._stream, self._run_on, self._pool = stream, run_on, pool
        self._waiting = deque(enumerate(seeds))
        self._finished: deque[Episode] = deque()
        self._hire_at = time.monotonic() + _PATIENCE_SECONDS
        self.owed = 0

    def claim(self) -> tuple[int, int] | None:
        return self._waiting.popleft() if self._waiting else None

    def collect(self) -> Iterator[Episode]:
        while self._finished:
            yield self._finished.popleft()

    def exchange(self, *rows: Any, **options: Any) -> Reply:
        if time.monotonic() > self._hire_at:
            self._hire_at = math.inf
            self._pool.start(len(self._waiting))
        if self._pool.first_lanes:
            self.serve(timeout=0)
        return self._stream.exchange(*rows, **options)

    def serve(self, timeout: float | None) -> None:
        pipe: Any
        for pipe in wait(list(self._pool.first_lanes), timeout):
            try:
                self._answer(pipe)
            except (EOFError, ConnectionError):
                raise AgentError("a worker process died; --workers 0 plays every episode in this one") from None

    def _answer(self, pipe: Connection) -> None:
        """Up to the worker's next step, so that it does not wait a round for each message before that."""
        while True:
            kind, content = pipe.recv()
            if kind == "step":
                lanes, *rows, masks = content
                first = self._pool.first_lanes[pipe]
                return pipe.send(self._stream.exchange([first + lane for lane in lanes], *rows, masks=masks))
            if kind == "run_on":
                pipe.send(self._run_on)
            elif kind == "claim":
                claimed = self.claim()
                self.owed += claimed is not None
                pipe.send(claimed)
            elif kind == "episode":
                self.owed -= 1
                self._finished.append(content)
            else:
                raise AgentError(content)
            if not pipe.poll(0.002):
                return None


class _Relay:
    """A worker's stream."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def exchange(self, *rows: Any, masks: Any = None) -> Reply:
        return self.ask("step", (*rows, masks))

    def ask(self, kind: str, content: Any = None) -> Any:
        self._pipe.send((kind, content))
        return self._pipe.recv()


def _work(pipe: Connection, task: Task, lanes: int) -> None:
    relay = _Relay(pipe)
    try:
        with task.instances(lanes) as envs:
            claims = iter(lambda: relay.ask("claim"), None)
            for episode in loop.play_numbered(relay, envs, claims, relay.ask("run_on")):
                pipe.send(("episode", episode))
    except NotMade as error:
        pipe.send(("failure", f"in a worker, {error}; --workers 0 plays every episode in one process"))
    except AgentError as error:
        pipe.send(("failure", str(error)))
    # Staying until dismissed lets the parent take any earlier exit for a crash.
    pipe.recv()
