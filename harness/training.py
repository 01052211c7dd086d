"""Training one agent: creating or resuming it, evaluating as it goes, and saving however the run ends."""

import contextlib
import difflib
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from agentd_client import Agent, AgentError, Host, InvalidInput, NotFound, Stats
from agentd_client.defaults import default_algorithm
from harness import loop
from harness.envs.task import Environment, Task, slug
from harness.evaluation import check_fit, environments

DEFAULT_STEPS = 100_000
_REPORT_SECONDS = 0.5


@dataclass(frozen=True)
class Plan:
    """What the user asked for. None takes the resumed agent's own value, or else the default."""

    task: Task
    agent: str | None = None
    algorithm: str | None = None
    recipe: str | None = None
    seed: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    steps: int | None = None
    envs: int | None = None
    evaluate_every: int | None = None
    evaluation_episodes: int = 5


@dataclass(frozen=True)
class Checkup:
    """An evaluation during training, on episodes that `harness eval` never plays."""

    steps: int
    mean_return: float
    version: int


@dataclass(frozen=True)
class Outcome:
    agent: str
    version: int | None
    algorithm: str
    steps: int
    new_steps: int
    updates: int
    seconds: float
    recent_return: float | None
    evaluations: list[Checkup]
    interrupted: bool


class Watcher(Protocol):
    def begin(self, agent: Agent, steps: int, goal: int) -> None: ...
    def progress(self, stats: Stats, steps_per_second: float) -> None: ...
    def evaluated(self, checkup: Checkup) -> None: ...


def train(host: Host, plan: Plan, watcher: Watcher, should_stop: Callable[[], bool]) -> Outcome:
    with environments(plan.task, 1) as (first,):
        agent, goal = _open_agent(host, plan, first)
        short, tuned = plan.task.short, agent.spec.recipe == "tuned"
        count = plan.envs or (short.envs if short and tuned else 1)
        with environments(plan.task, count - 1) as others:
            return _Run(agent, plan, goal, watcher, should_stop).run([first, *others])


def _open_agent(host: Host, plan: Plan, env: Environment) -> tuple[Agent, int]:
    """The agent's newest weights, and the steps that it should have in all."""
    task, spaces = plan.task, (env.observation_space, env.action_space)
    algorithm = (plan.algorithm or default_algorithm(*spaces)).lower()
    name = slug(f"{task.slug}-{algorithm}") if plan.agent is None else plan.agent
    if "@" in name:
        raise InvalidInput(f"training goes on from an agent's newest version; use --agent {name.partition('@')[0]}")
    labels = {"env": task.label} | ({"env_args": json.dumps(task.arguments, sort_keys=True)} if task.arguments else {})
    try:
        agent = host.agent(f"{name}@latest")
    except NotFound:
        goal = plan.steps or (task.short.steps if task.short else DEFAULT_STEPS)
        settings = {"schedule_steps": goal, **task.settings, **plan.settings}
        recipe = plan.recipe or "tuned"
        host.create(name, algorithm, *spaces, seed=plan.seed or 0, recipe=recipe, settings=settings, labels=labels)
        return host.agent(f"{name}@latest"), goal
    if agent.info().shipped:
        raise InvalidInput(f"the name {name!r} is reserved for a shipped policy; choose another --agent")
    if plan.agent is None and agent.spec.labels != labels:
        raise InvalidInput(f"{name} was trained with {agent.spec.labels}; name the agent to train with --agent")
    check_fit(agent, task, env)
    _check_agreement(agent, plan)
    return agent, plan.steps or agent.spec.settings["schedule_steps"]


def _check_agreement(agent: Agent, plan: Plan) -> None:
    spec = agent.spec
    for key in plan.settings.keys() - spec.settings.keys():
        nearest = difflib.get_close_matches(key, spec.settings, n=1, cutoff=0)[0]
        raise InvalidInput(f"{spec.algorithm} has no setting {key!r}; the nearest is {nearest!r}")
    asked = {
        "algorithm": plan.algorithm and plan.algorithm.lower(),
        "recipe": plan.recipe and plan.recipe.lower(),
        "seed": plan.seed,
        **plan.settings,
    }
    saved = {"algorithm": spec.algorithm, "recipe": spec.recipe, "seed": spec.seed, **spec.settings}
    for key, value in asked.items():
        if value is not None and np.array(value, object).ravel().tolist() != np.ravel(saved[key]).tolist():
            raise InvalidInput(
                f"{agent.name} has {key} {saved[key]}, not {value}; leave that out to resume it, "
                "or start another with --agent NAME"
            )


class _Run:
    def __init__(self, agent: Agent, plan: Plan, goal: int, watcher: Watcher, should_stop: Callable[[], bool]) -> None:
        self._agent, self._plan, self._goal = agent, plan, goal
        self._watcher, self._should_stop = watcher, should_stop
        self._first = agent.stats().steps
        self._taken, self._seconds = 0, 0.0
        self._checkups: list[Checkup] = []

    def run(self, envs: list[Environment]) -> Outcome:
        agent, remaining = self._agent, self._goal - self._first
        self._watcher.begin(agent, self._first, self._goal)
        if remaining > 0:
            try:
                self._learn(envs, remaining)
            except BaseException:
                # The failure that stopped the run matters more than one in this save.
                with contextlib.suppress(AgentError):
                    if self._taken and agent.info().version is None:
                        agent.save(prunable=True)
                raise
        info = agent.info()
        return Outcome(
            agent=agent.name,
            version=info.version,
            algorithm=agent.spec.algorithm,
            steps=info.stats.steps,
            new_steps=self._taken,
            updates=info.stats.updates,
            seconds=self._seconds,
            recent_return=info.stats.recent_return,
            evaluations=self._checkups,
            interrupted=self._taken < remaining,
        )

    def _learn(self, envs: list[Environment], remaining: int) -> None:
        agent, plan = self._agent, self._plan
        period = plan.evaluate_every or max(1000, self._goal // 10)
        due = (self._first // period + 1) * period
        seeds = [loop.episode_seed(loop.Purpose.TRAINING, agent.spec.seed, self._first, i) for i in range(len(envs))]
        with agent.lane_stream(len(envs), learn=True) as stream:
            since = reported = time.perf_counter()
            for self._taken in loop.learn(stream, envs, seeds, remaining):
                now, steps = time.perf_counter(), self._first + self._taken
                self._seconds += now - since
                if self._taken == remaining or self._should_stop():
                    break
                if now - reported > _REPORT_SECONDS:
                    self._watcher.progress(agent.stats(), self._taken / self._seconds)
                    reported = now
                if steps >= due and plan.evaluation_episodes:
                    self._save(prunable=True)
                    due = (steps // period + 1) * period
                since = time.perf_counter()
            self._watcher.progress(agent.stats(), self._taken / self._seconds)
            self._save(prunable=False)

    def _save(self, prunable: bool) -> None:
        score = self._score()
        version = self._agent.save(score=score, prunable=prunable)
        if score is not None:
            self._checkups.append(Checkup(self._first + self._taken, score, version))
            self._watcher.evaluated(self._checkups[-1])

    def _score(self) -> float | None:
        """On environments of its own, so that training goes on exactly as it would without this."""
        agent, task, count = self._agent, self._plan.task, self._plan.evaluation_episodes
        if not count or self._should_stop():
            return None
        seeds = [loop.episode_seed(loop.Purpose.SELECTION, agent.spec.seed, index) for index in range(count)]
        scores = {}
        with (
            environments(task, min(count, 8) if task.short else 1) as envs,
            agent.lane_stream(len(envs), hold=True) as stream,
        ):
            for episode in loop.play(stream, envs, seeds):
                scores[episode.index] = episode.score
                if self._should_stop():
                    return None
        return statistics.fmean(scores.values())
