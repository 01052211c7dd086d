"""Teaching an agent from a log: creating or opening it, and storing nothing unless the log is good."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agentd_client import Agent, AgentError, Host, InvalidInput, NotFound, limits
from harness.envs.environment import Environment
from harness.logs import reading
from harness.logs.columns import Columns
from harness.logs.log import Log, Target
from harness.logs.spaces import ASSUMED_SPACES
from harness.running import training
from harness.running.evaluation import check_fit


@dataclass(frozen=True)
class Pretrained:
    agent: str
    version: int | None
    algorithm: str
    log_steps: int
    log_episodes: int
    steps: int
    updates: int
    online_goal: int
    """A `--steps` that leaves room to learn online, since the log's steps count too."""
    interrupted: bool


def find(host: Host, plan: training.Plan, env: Environment | None) -> Agent | None:
    """The plan's agent, if it exists already. Raises unless it suits the plan."""
    name, versioned, _ = str(plan.agent).partition("@")
    if versioned:
        raise InvalidInput(f"pretraining goes on from an agent's newest version; use --agent {name}")
    try:
        agent = host.agent(f"{name}@latest")
    except NotFound:
        return None
    if env:
        check_fit(agent, plan.task, env)
    training.check_agreement(agent, plan)
    return agent


def read(path: Path, columns: Columns, agent: Agent | None, env: Environment | None) -> Log:
    """The log must fit the agent or, for a new one, the environment."""
    owner, target = agent or env, None
    if owner:
        known = json.loads(agent.spec.labels.get("columns", "{}")) if agent else {}
        target = Target(owner.observation_space, owner.action_space, env.limit if env else None, known)
    return reading.read(path, columns, target)


def pretrain(
    host: Host,
    plan: training.Plan,
    log: Log,
    existing: Agent | None,
    env: Environment | None,
    updates: int | None,
    progress: Callable[[int, int], object],
) -> Pretrained:
    """Ctrl-C keeps what has been learned. A new agent that has learned nothing is not kept."""
    agent = existing or _create(host, plan, log, env)
    updates_before, interrupted = agent.stats().updates, False
    try:
        agent.pretrain(log.episodes, updates, progress)
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt) and agent.stats().updates > updates_before
        if not interrupted:
            # The failure itself matters more than one in this deletion.
            with contextlib.suppress(AgentError):
                if not existing:
                    host.delete(agent.name)
            raise
    info = agent.info()
    steps, planned = info.stats.steps, agent.spec.settings["schedule_steps"]
    return Pretrained(
        agent=agent.name,
        version=info.version,
        algorithm=agent.spec.algorithm,
        log_steps=log.steps,
        log_episodes=len(log.episodes),
        steps=steps,
        updates=info.stats.updates - updates_before,
        online_goal=planned if planned > steps else steps + plan.first_goal,
        interrupted=interrupted,
    )


def _create(host: Host, plan: training.Plan, log: Log, env: Environment | None) -> Agent:
    labels = plan.task.labels(env) if env else {}
    labels |= ASSUMED_SPACES if log.has_assumed_spaces else {}
    order = json.dumps({role: log.columns[role] for role in ("observation", "action") if role in log.columns})
    labels |= {"columns": order} if log.columns and len(order) <= limits.LABEL_LENGTH else {}
    name, spaces = str(plan.agent), (log.observation_space, log.action_space)

    def create(**sized: int) -> Agent:
        settings = {"schedule_steps": log.steps + plan.first_goal, **plan.task.settings, **sized, **plan.settings}
        recipe = plan.recipe or "tuned"
        host.create(name, plan.algorithm, *spaces, seed=plan.seed or 0, recipe=recipe, settings=settings, labels=labels)
        return host.agent(f"{name}@latest")

    # Only the host knows the usual size for these spaces, and whether the algorithm has a replay at all.
    agent = create()
    usual = agent.spec.settings.get("replay_size")
    if usual and "replay_size" not in plan.settings and (size := log.steps + max(log.steps // 4, usual // 2)) > usual:
        host.delete(name)
        return create(replay_size=size)
    return agent
