"""A server's worlds: one Gymnasium environment each, and who may use them."""

import secrets
import threading
from dataclasses import dataclass
from typing import Any

from agentd.common.environments.door import Door
from agentd_client import Busy, LimitExceeded, NotFound, WrongState
from harness.envs.task import Task

StepResult = tuple[Any, float, bool, bool, dict[str, Any]]
"""As from Gymnasium's `step`."""


@dataclass(eq=False)
class World:
    """Lives while the stream that created it, or the one that has joined it, is there."""

    name: str
    env: Door
    creator: object | None
    player: object | None = None
    seed: int | None = None
    """For the next episode."""
    is_running: bool = False

    def interrupt(self, seed: int | None) -> None:
        self.is_running = False
        if seed is not None:
            self.seed = seed

    def start(self) -> StepResult:
        seed, self.seed = self.seed, None
        observation, info = self.env.reset(seed=seed)
        self.is_running = True
        return observation, 0.0, False, False, info

    def step(self, action: Any) -> StepResult:
        # If the environment raises, its episode is over.
        self.is_running = False
        _, _, terminated, truncated, _ = outcome = self.env.step(action)
        self.is_running = not (terminated or truncated)
        return outcome


class Worlds:
    """No environment's code runs under the lock, so a slow one holds up only its own stream."""

    def __init__(self, task: Task, most: int) -> None:
        self._task, self._most = task, most
        self._by_name: dict[str, World] = {}
        # Includes those still being made or closed.
        self._count = 0
        self._changed = threading.Condition()

    def create(self, creator: object) -> World:
        with self._changed:
            if self._count >= self._most:
                raise LimitExceeded(f"all {self._most} worlds are in use; use fewer at once, or raise --max-worlds")
            self._count += 1
        try:
            # A name that cannot be guessed keeps clients out of each other's worlds.
            world = World(secrets.token_hex(16), self._task.build(), creator)
        except BaseException:
            self._free_place()
            raise
        with self._changed:
            self._by_name[world.name] = world
        return world

    def join(self, name: str, player: object, seed: int | None) -> World:
        with self._changed:
            world = self._find(name, player)
            world.player = player
            world.interrupt(seed)
            return world

    def reset(self, name: str, caller: object, seed: int | None) -> None:
        with self._changed:
            self._find(name, caller).interrupt(seed)

    def leave(self, world: World) -> None:
        with self._changed:
            world.player = None
        self._close_abandoned()

    def destroy(self, name: str, caller: object) -> None:
        with self._changed:
            world = self._find(name, caller)
            if world.player is caller:
                raise WrongState("leave the world before destroying it")
            del self._by_name[name]
        self._close(world)

    def forget(self, stream: object) -> None:
        """The stream has ended."""
        with self._changed:
            for world in self._by_name.values():
                if world.creator is stream:
                    world.creator = None
                if world.player is stream:
                    world.player = None
        self._close_abandoned()

    def wait_until_closed(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._count, seconds)

    def _find(self, name: str, caller: object) -> World:
        if (world := self._by_name.get(name)) is None:
            raise NotFound("there is no such world; one lasts only while its creator or its player is connected")
        if world.player not in (None, caller):
            raise Busy("another connection has joined this world")
        return world

    def _close_abandoned(self) -> None:
        with self._changed:
            abandoned = [world for world in self._by_name.values() if not (world.creator or world.player)]
            for world in abandoned:
                del self._by_name[world.name]
        for world in abandoned:
            self._close(world)

    def _close(self, world: World) -> None:
        try:
            world.env.close()
        finally:
            self._free_place()

    def _free_place(self) -> None:
        with self._changed:
            self._count -= 1
            self._changed.notify_all()
