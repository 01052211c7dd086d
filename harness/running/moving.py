"""Moves slow environments to worker processes, where they step beside each other and beside the agent's updates.

A run starts in this process, and its first steps show what a step costs. If a move pays, a worker makes each
environment anew and plays those steps again. So the run goes on exactly as it would have here.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from agentd.common.machine import cores
from agentd_client import AgentError
from agentd_client.records import Reply
from harness.envs.environment import Environment
from harness.envs.seeding import Cost
from harness.envs.task import Task
from harness.running import loop
from harness.running.processes import CLOSE_SECONDS, Pool
from harness.running.stand_ins import StandIn, Worker, serve

MOST_WORKERS = 64
_TIMED_ROUNDS = 4
# Roughly, in seconds: a message to a worker and back, an update, and the start of a worker on a core.
_MESSAGE, _UPDATE, _START = 50e-6, 1e-3, 0.5
_LEAST_GAIN = 0.12


class Work(NamedTuple):
    """What a move would have to pay for itself in."""

    steps: int
    updates_per_step: float = 0
    """Of networks, in this process."""


def workers_for(cost: Cost, lanes: int, work: Work, cores: int, most: int) -> int:
    """The fewest that give the shortest round. Zero if the environments are better off where they are."""
    updates = lanes * work.updates_per_step * _UPDATE
    before, own = lanes * cost.seconds + updates, lanes * _MESSAGE + updates
    # Steps that wait need no core meanwhile, so they can use more workers than there are cores.
    least = max(own, (own + lanes * (cost.busy_seconds + _MESSAGE)) / cores)
    after, workers = min(
        (max(least, math.ceil(lanes / workers) * cost.seconds + _MESSAGE), workers) for workers in range(1, most + 1)
    )
    saved, price = before - after, _START * math.ceil(workers / cores) + _TIMED_ROUNDS * before
    return workers if saved > _LEAST_GAIN * before and saved * work.steps / lanes > 2 * price else 0


class Mover(Pool):
    """Call `tick` once a round. `most` workers of None leaves it to the mover."""

    def __init__(
        self, task: Task, envs: Sequence[Environment], work: Work, most: int | None, note: Callable[[str], None]
    ) -> None:
        super().__init__(serve, task, grace=CLOSE_SECONDS)
        self._task, self._ahead, self._note = task, work, note
        self._envs = [env for env in envs if env.can_move]
        self._most = task.most_workers(most, MOST_WORKERS) if self._envs else 0
        self._rounds = 0
        self._crew: list[Worker] = []

    def tick(self) -> None:
        self._rounds += 1
        if self._rounds != _TIMED_ROUNDS + 1 or not self._most:
            return
        costs = [env.opening.cost for env in self._envs if env.opening.cost]
        count = workers_for(min(costs), len(self._envs), self._ahead, cores(), self._most) if costs else 0
        try:
            if count:
                self._move(count)
        except AgentError as error:
            self.dismiss()
            self._note(f"the environment stays in this process, which is slower, since in a worker {error}")

    def ticking(self, stream: loop.Exchanger) -> loop.Exchanger:
        return _Ticking(stream, self.tick) if self._most else stream

    @contextlib.contextmanager
    def instances(self, count: int) -> Iterator[list[Environment]]:
        """More of the task's, which live where the others do."""
        if not self._crew:
            with self._task.instances(count) as envs:
                yield envs
            return
        like = self._envs[0]
        with contextlib.ExitStack() as stack:
            stand_ins = [StandIn(worker, like) for worker in itertools.islice(itertools.cycle(self._crew), count)]
            for stand_in in stand_ins:
                stack.callback(stand_in.close)
            _wait_for_all(stand_ins)
            envs = [Environment(stand_in, like.limit) for stand_in in stand_ins]
            for env, stand_in in zip(envs, stand_ins, strict=True):
                env.send_ahead = stand_in.send_ahead
            yield envs

    def _move(self, count: int) -> None:
        crew = [Worker(self.hire()) for _ in range(count)]
        stand_ins = [StandIn(worker, env) for worker, env in zip(itertools.cycle(crew), self._envs)]
        _wait_for_all(stand_ins)
        pairs = list(zip(self._envs, stand_ins, strict=True))
        caught_up = [_catches_up(env, stand_in) for env, stand_in in pairs]
        for (env, stand_in), at_once in zip(pairs, caught_up, strict=True):
            env.move_to(stand_in, at_once)
        self._crew = crew
        self._note(f"the environment's steps are slow enough to go to {count} worker process{'es' * (count > 1)}")


def _wait_for_all(stand_ins: list[StandIn]) -> None:
    """If one cannot be made, the others can still be closed."""
    with contextlib.ExitStack() as stack:
        for stand_in in stand_ins:
            stack.callback(stand_in.wait)


def _catches_up(env: Environment, stand_in: StandIn) -> bool:
    """False for an environment that ignores its seed: no run of it repeats, and it can move when an episode ends."""
    if not (difference := env.opening.first_difference(stand_in)):
        return True
    if difference == env.opening.first_difference(stand_in):
        raise AgentError("it plays differently, so its instances may share something")
    return False


class _Ticking(NamedTuple):
    stream: loop.Exchanger
    tick: Callable[[], None]

    def exchange(self, *rows: Any, **options: Any) -> Reply:
        self.tick()
        return self.stream.exchange(*rows, **options)
