"""Environments that live in worker processes, and the objects that stand in for them here."""

import contextlib
import pickle
from collections import deque
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym

from agentd.common.environments import masks
from agentd.common.environments.failures import describe
from agentd_client import AgentError
from harness.envs.environment import Environment
from harness.envs.task import Task

# Were the pipe to fill in both directions, each process would wait for the other. A message also costs it about 1 kB.
_PIPE_BYTES, _MESSAGE_BYTES = 100_000, 1000


class Worker:
    """Our end of a worker's pipe. The worker answers in the order that it was asked."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe = pipe
        self._asking: deque[StandIn] = deque()

    def ask(self, asker: "StandIn", call: str, argument: Any) -> None:
        message = pickle.dumps((id(asker), call, argument), pickle.HIGHEST_PROTOCOL)
        while len(self._asking) * (len(message) + _MESSAGE_BYTES) > _PIPE_BYTES:
            self.receive()
        self._asking.append(asker)
        # A worker that has died shows when its answer is read.
        with contextlib.suppress(ConnectionError):
            self.pipe.send_bytes(message)

    def receive(self) -> None:
        try:
            answer = pickle.loads(self.pipe.recv_bytes())
        except (EOFError, ConnectionError):
            raise AgentError("an environment's worker process died; --workers 0 keeps them all in this one") from None
        self._asking.popleft().answers.append(answer)


class StandIn(gym.Env):
    """Begins to make its environment at once. `wait` says when that is done."""

    def __init__(self, worker: Worker, like: Environment) -> None:
        self.observation_space, self.action_space = like.observation_space, like.action_space
        self.answers: deque[Any] = deque()
        self._worker, self._is_waiting = worker, False
        self._ask("make")

    def wait(self) -> Any:
        while not self.answers:
            self._worker.receive()
        answer, self._is_waiting = self.answers.popleft(), False
        if isinstance(answer, AgentError):
            raise answer
        return answer

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if self._is_waiting:
            # The step of an abandoned episode.
            with contextlib.suppress(AgentError):
                self.wait()
        self._ask("reset", seed)
        return self.wait()

    def send_ahead(self, action: Any) -> None:
        self._ask("step", action)

    def step(self, action: Any) -> Any:
        if not self._is_waiting:
            self._ask("step", action)
        return self.wait()

    def close(self) -> None:
        """One that may be stuck in a step is left for the worker's end."""
        if not (self._is_waiting or self._worker.pipe.closed):
            self._ask("close")
            with contextlib.suppress(AgentError):
                self.wait()

    def _ask(self, call: str, argument: Any = None) -> None:
        self._is_waiting = True
        self._worker.ask(self, call, argument)


def serve(pipe: Connection, task: Task) -> None:
    """A worker's whole life."""
    envs: dict[int, Environment] = {}
    try:
        while True:
            key, call, argument = pickle.loads(pipe.recv_bytes())
            try:
                answer = pickle.dumps(_answer(envs, task, key, call, argument), pickle.HIGHEST_PROTOCOL)
            except AgentError as error:
                answer = pickle.dumps(error)
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                answer = pickle.dumps(AgentError(f"its observation cannot leave a worker: {describe(error)}"))
            pipe.send_bytes(answer)
    finally:
        for env in envs.values():
            env.close()


def _answer(envs: dict[int, Environment], task: Task, key: int, call: str, argument: Any) -> Any:
    if call == "make":
        envs[key] = task.make()
        return None
    if call == "close":
        return envs.pop(key).close() if key in envs else None
    env = envs[key].env
    *outcome, info = env.step(argument) if call == "step" else env.reset(seed=argument)
    # The rest of `info` may be large, or impossible to pickle.
    return *outcome, {masks.KEY: info.get(masks.KEY)}
