"""Training one agent: creating or resuming it, evaluating as it goes, and saving however the run ends."""

import contextlib
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from agentd.common.environments.failures import EnvironmentFailed
from agentd.common.suggestions import nearest
from agentd.common.values import means
from agentd_client import Agent, AgentError, AgentInfo, Damaged, Host, InvalidInput, LimitExceeded, NotFound, Stats
from agentd_client.defaults import default_algorithm
from harness.analysis import bias
from harness.analysis.episodes import Episode
from harness.analysis.statistics import is_clearly_better
from harness.envs.environment import Environment
from harness.envs.task import Task, slug
from harness.running import loop
from harness.running.evaluation import check_fit
from harness.running.moving import Mover, Work

DEFAULT_STEPS = 100_000
_REPORT_SECONDS = 0.5
_SAMPLES = 200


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
    workers: int | None = 0
    """The most processes that slow environments may move to."""
    is_served: bool = False

    @property
    def first_goal(self) -> int:
        """The steps for a new agent."""
        return self.steps or (self.task.short.steps if self.task.short else DEFAULT_STEPS)


@dataclass(frozen=True)
class Checkup:
    """An evaluation during training, on episodes that `harness eval` never plays."""

    steps: int
    mean_return: float
    version: int
    mean_estimate: float | None
    mean_discounted_return: float | None
    bias: float | None


@dataclass(frozen=True)
class BetterVersion:
    """An earlier version that clearly beat the last one, on the evaluations' episodes."""

    version: int
    mean_return: float
    last_mean_return: float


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
    optimistic_share: float | None
    choice_run_length: float | None
    warning: str | None
    evaluations: list[Checkup]
    better_version: BetterVersion | None
    interrupted: bool
    repeatable: bool
    mask_source: str | None


class Watcher:
    """Hears of a run as it goes. Each kind overrides what it needs."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None: ...

    def check(self, existing: Agent | None) -> None:
        """May refuse the run, while nothing has changed yet."""

    def begin(self, agent: Agent, steps: int, goal: int, envs: int) -> None:
        """The run is under way, from `steps`, unless they already reach `goal`."""

    def progress(self, stats: Stats, steps_per_second: float) -> None:
        """Called by the clock."""

    def sampled(self, stats: Stats) -> None:
        """Called by the step count, so at the same points whenever the run is repeated."""

    def evaluated(self, checkup: Checkup) -> None: ...

    def masked(self, source: str) -> None:
        """The environment has given its first action mask."""

    def noted(self, note: str) -> None: ...

    def warned(self, warning: str) -> None: ...


def train(host: Host, plan: Plan, watchers: Sequence[Watcher], should_stop: Callable[[], bool]) -> Outcome:
    with plan.task.instances(plan.envs or 1) as envs:
        agent, goal = _open_agent(host, plan, envs[0], watchers)
        short, tuned = plan.task.short, agent.spec.recipe == "tuned"
        if not plan.envs:
            envs += plan.task.other_lanes(envs[0])
        count = plan.envs or (short.envs if short and tuned else len(envs))
        with plan.task.instances(count - len(envs), beside=len(envs)) as others:
            return _Training(host, agent, plan, goal, watchers, should_stop, envs + others).run()


def create(host: Host, plan: Plan, name: str, env: Environment) -> Agent:
    spaces = env.observation_space, env.action_space
    defaults = (Task(env.served) if env.served else plan.task).settings
    settings = {"schedule_steps": plan.first_goal, **defaults, **plan.settings}
    recipe, labels = plan.recipe or "tuned", plan.task.labels(env)
    labels |= {"mask": env.mask_source} if env.mask_source else {}
    host.create(name, plan.algorithm, *spaces, seed=plan.seed or 0, recipe=recipe, settings=settings, labels=labels)
    return host.agent(f"{name}@latest")


def impossible_values(steps: float, mean_q: float | None, value_bound: float | None) -> str | None:
    """A warning, if the estimates are past what the rewards seen could ever add up to."""
    # Until a reward has been seen, nothing says what size a value should have.
    if mean_q is None or not value_bound:
        return None
    # Right values may sit at the bound and jitter around it.
    if abs(mean_q) <= 1.05 * value_bound:
        return None
    return (
        f"at step {steps:,.0f} the mean Q was {mean_q:,.4g}, but the rewards seen could never add up to more than "
        f"{value_bound:,.4g} in size"
    )


def _open_agent(host: Host, plan: Plan, env: Environment, watchers: Sequence[Watcher]) -> tuple[Agent, int]:
    """The agent's newest weights, and the steps that it should have in all."""
    task = plan.task
    algorithm = (plan.algorithm or default_algorithm(env.observation_space, env.action_space)).lower()
    name = slug(f"{task.slug}-{algorithm}") if plan.agent is None else plan.agent
    if "@" in name:
        raise InvalidInput(f"training goes on from an agent's newest version; use --agent {name.partition('@')[0]}")
    try:
        agent = host.agent(f"{name}@latest")
    except NotFound:
        agent = None
    for watcher in watchers:
        watcher.check(agent)
    if agent is None:
        env.start_early(loop.episode_seed(loop.Purpose.TRAINING, plan.seed or 0, 0, 0))
        return create(host, plan, name, env), plan.first_goal
    if agent.info().shipped:
        raise InvalidInput(f"the name {name!r} is reserved for a shipped policy; choose another --agent")
    if "schedule_steps" not in agent.spec.settings:
        raise InvalidInput(f"{name} is an imported model, which is frozen; choose another --agent")
    labels = {key: text for key, text in agent.spec.labels.items() if key not in ("mask", "columns")}
    if plan.agent is None and labels != task.labels(env):
        raise InvalidInput(f"{name} was trained with {labels}; name the agent to train with --agent")
    check_fit(agent, task, env)
    check_agreement(agent, plan)
    return agent, plan.steps or agent.spec.settings["schedule_steps"]


def check_agreement(agent: Agent, plan: Plan) -> None:
    spec = agent.spec
    for key in plan.settings.keys() - spec.settings.keys():
        raise InvalidInput(f"{spec.algorithm} has no setting {key!r}; the nearest is {nearest(key, spec.settings)!r}")
    asked = {
        "algorithm": plan.algorithm and plan.algorithm.lower(),
        "recipe": plan.recipe and plan.recipe.lower(),
        "seed": plan.seed,
        **plan.settings,
    }
    saved = {"algorithm": spec.algorithm, "recipe": spec.recipe, "seed": spec.seed, **spec.settings}
    for key, value in asked.items():
        if value is not None and not means(value, saved[key]):
            raise InvalidInput(
                f"{agent.name} has {key} {saved[key]}, not {value}; leave that out to resume it, "
                "or start another with --agent NAME"
            )


class _Training:
    def __init__(
        self,
        host: Host,
        agent: Agent,
        plan: Plan,
        goal: int,
        watchers: Sequence[Watcher],
        should_stop: Callable[[], bool],
        envs: list[Environment],
    ) -> None:
        self._host, self._agent, self._plan, self._goal, self._envs = host, agent, plan, goal, envs
        self._watchers, self._should_stop = watchers, should_stop
        self._first = agent.stats().steps
        self._taken, self._seconds = 0, 0.0
        self._checkups: list[Checkup] = []
        self._returns: dict[int, list[float]] = {}
        self._suspects: list[Stats] = []
        self._evaluation_lanes = min(plan.evaluation_episodes, 8 if plan.task.short else plan.envs or 1)
        self._idle: list[Environment] = []
        """The training environment, once training is over."""
        # A simulator that nothing else makes twice may be the only one there is.
        most = plan.workers if len(envs) > 1 or plan.task.short or plan.evaluation_episodes else 0
        settings = agent.spec.settings
        updates = settings["updates_per_step"] if "batch_size" in settings and not plan.is_served else 0
        self._mover = Mover(plan.task, envs, Work(goal - self._first, updates), most, self._note)

    def run(self) -> Outcome:
        with self._mover:
            return self._run(self._envs)

    def _run(self, envs: list[Environment]) -> Outcome:
        agent, remaining = self._agent, self._goal - self._first
        if remaining <= 0:
            self._begin(envs)
        else:
            try:
                self._learn(envs, remaining)
            except BaseException:
                # The failure that stopped the run matters more than one in this save.
                with contextlib.suppress(AgentError):
                    if self._taken and agent.info().version is None:
                        agent.save(prunable=True)
                raise
        info, self._idle = agent.info(), envs[:1]
        return Outcome(
            agent=agent.name,
            version=info.version,
            algorithm=agent.spec.algorithm,
            steps=info.stats.steps,
            new_steps=self._taken,
            updates=info.stats.updates,
            seconds=self._seconds,
            recent_return=info.stats.recent_return,
            optimistic_share=info.stats.optimistic_share,
            choice_run_length=info.stats.choice_run_length,
            warning=self._warning(info.stats.value_bound),
            evaluations=self._checkups,
            better_version=self._better_version(info),
            interrupted=self._taken < remaining,
            repeatable=envs[0].is_repeatable(),
            mask_source=envs[0].mask_source,
        )

    def _begin(self, envs: list[Environment]) -> None:
        for watcher in self._watchers:
            watcher.begin(self._agent, self._first, self._goal, len(envs))

    def _learn(self, envs: list[Environment], remaining: int) -> None:
        agent, plan = self._agent, self._plan
        evaluation_due = _every(plan.evaluate_every or max(1000, self._goal // 10), self._first)
        sample_due = _every(max(10, self._goal // _SAMPLES), self._first)
        seeds = [loop.episode_seed(loop.Purpose.TRAINING, agent.spec.seed, self._first, i) for i in range(len(envs))]
        with agent.lane_stream(len(envs), learn=True) as stream:
            # Only now is it certain that no other process has the learner.
            self._begin(envs)
            since = reported = time.perf_counter()
            mask_source = None
            for self._taken in loop.learn(stream, envs, seeds, remaining):
                now, steps = time.perf_counter(), self._first + self._taken
                self._seconds += now - since
                if not mask_source and (mask_source := envs[0].mask_source):
                    for watcher in self._watchers:
                        watcher.masked(mask_source)
                if self._taken == remaining or self._should_stop():
                    break
                self._mover.tick()
                if now - reported > _REPORT_SECONDS:
                    self._report()
                    reported = now
                if sample_due(steps):
                    self._sample()
                if plan.evaluation_episodes and evaluation_due(steps):
                    self._save(prunable=True)
                since = time.perf_counter()
            self._report()
            self._sample()
            self._idle = envs[:1]
            self._save(prunable=False)

    def _report(self) -> None:
        stats = self._agent.stats()
        for watcher in self._watchers:
            watcher.progress(stats, self._taken / self._seconds)

    def _sample(self) -> None:
        stats = self._agent.stats()
        for watcher in self._watchers:
            watcher.sampled(stats)
        if warning := impossible_values(stats.steps, stats.mean_q, stats.value_bound):
            if not self._suspects:
                for watcher in self._watchers:
                    watcher.warned(warning)
            self._suspects.append(stats)

    def _warning(self, value_bound: float | None) -> str | None:
        """The first that still holds, since a larger reward may have come later."""
        warnings = (impossible_values(stats.steps, stats.mean_q, value_bound) for stats in self._suspects)
        return next(filter(None, warnings), None)

    def _better_version(self, info: AgentInfo) -> BetterVersion | None:
        """Only the best version can be it, since the store prunes the other evaluated ones."""
        if info.version is None or info.best is None or info.best == info.version:
            return None
        try:
            best, last = self._returns_of(info.best), self._returns_of(info.version)
        except (Damaged, NotFound):
            return None
        # Version 0 is untrained. Any other, also from before a resume, may have had its chance to be lucky.
        if not (best and last and is_clearly_better(best, last, tries=max(1, info.version - 1))):
            return None
        return BetterVersion(info.best, statistics.fmean(best), statistics.fmean(last))

    def _returns_of(self, version: int) -> list[float]:
        """A version that an earlier command saved plays the evaluations' episodes again."""
        if version in self._returns:
            return self._returns[version]
        return [episode.score for episode in self._play(self._host.agent(f"{self._agent.name}@{version}"))]

    def _save(self, prunable: bool) -> None:
        episodes = self._play(self._agent)
        if not episodes:
            self._agent.save(prunable=prunable)
            return
        score = statistics.fmean(episode.score for episode in episodes)
        version = self._agent.save(score=score, prunable=prunable)
        self._returns[version] = [episode.score for episode in episodes]
        found = bias.measure_agent(episodes, self._agent.spec)
        steps = self._first + self._taken
        checkup = Checkup(steps, score, version, found.mean_estimate, found.mean_discounted_return, found.mean)
        self._checkups.append(checkup)
        for watcher in self._watchers:
            watcher.evaluated(checkup)

    def _play(self, agent: Agent) -> list[Episode]:
        count = self._plan.evaluation_episodes
        if not count or self._should_stop():
            return []
        seeds = [loop.episode_seed(loop.Purpose.SELECTION, agent.spec.seed, index) for index in range(count)]
        episodes = []
        with contextlib.ExitStack() as stack:
            if not (envs := self._other_instances(stack, seeds[0]) or self._idle):
                return []
            stream = stack.enter_context(agent.lane_stream(len(envs), with_values=True, hold=True))
            for episode in loop.play(stream, envs, seeds, bias.run_on(agent.spec.settings["gamma"])):
                episodes.append(episode)
                if self._should_stop():
                    return []
        return sorted(episodes, key=lambda episode: episode.index)

    def _other_instances(self, stack: contextlib.ExitStack, seed: int) -> list[Environment]:
        """On these, an evaluation leaves training exactly as it would be without one."""
        while self._evaluation_lanes:
            try:
                with contextlib.ExitStack() as opening:
                    envs = opening.enter_context(self._mover.instances(self._evaluation_lanes))
                    # Some simulators take their port or licence only now.
                    envs[0].reset(seed)
                    stack.push(opening.pop_all())
                return envs
            except (EnvironmentFailed, LimitExceeded) as error:
                self._evaluation_lanes = int(self._evaluation_lanes > 1)
                if not self._evaluation_lanes:
                    self._note(f"only the last version is evaluated, since a second instance cannot run ({error})")
        return []

    def _note(self, note: str) -> None:
        for watcher in self._watchers:
            watcher.noted(note)


def _every(period: int, start: int) -> Callable[[int], bool]:
    """Says whether a step count has reached a new multiple of `period`."""
    reached = start // period

    def is_due(steps: int) -> bool:
        nonlocal reached
        before, reached = reached, steps // period
        return reached > before

    return is_due
