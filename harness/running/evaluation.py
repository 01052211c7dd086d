"""Judging one frozen policy: its score and its bias."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from agentd_client import Agent, Host, InvalidInput, NotFound
from harness.analysis import bias
from harness.analysis.bias import exact
from harness.analysis.statistics import Interval, mean_interval
from harness.envs.environment import Environment
from harness.envs.models import known_model
from harness.envs.task import Task
from harness.running import loop, workers


@dataclass(frozen=True)
class Evaluation:
    env: str
    served: str | None
    agent: str
    version: int | None
    algorithm: str
    shipped: bool
    trained_steps: int
    seed: int | None
    """None where the environment did not obey it."""
    mask_source: str | None
    returns: list[float]
    lengths: list[int]
    mean_return: float
    ci: Interval | None
    step_cap: int | None
    capped_episodes: int
    bias: bias.Bias


def check_fit(agent: Agent, task: Task, env: Environment) -> None:
    try:
        agent.check_spaces(env.observation_space, env.action_space)
    except InvalidInput as error:
        made_for = " ".join(filter(None, map(agent.spec.labels.get, ("env", "wrapping"))))
        advice = f"it was made for --env {made_for}" if made_for else "choose another --agent or --env"
        raise InvalidInput(f"this agent does not fit {task.name}: {error}; {advice}") from None


def choose_agent(host: Host, task: Task, env: Environment, reference: str | None) -> tuple[Agent, list[str]]:
    """With the user's other agents for this task. With no reference, it is the shipped one or none: never a guess."""
    agents, labels = host.agents(), {task.label, env.served or task.label}
    own = [agent.name for agent in agents if Task.named(agent.env).label in labels and not agent.shipped]
    if reference is None:
        reference = next((agent.name for agent in agents if agent.shipped and agent.name in labels), None)
    if reference is None:
        train = f"train one with `harness train --env {task.name}`"
        advice = f"pass --agent (yours: {', '.join(own)})" if own else train
        raise NotFound(f"no policy ships for {task.name}; {advice}")
    chosen = host.agent(reference)
    return chosen, [name for name in own if name != chosen.name]


def evaluate(
    agent: Agent,
    task: Task,
    envs: list[Environment],
    episodes: int,
    seed: int,
    on_episode: Callable[[], None],
    pool: workers.EpisodePool | None = None,
) -> Evaluation:
    """A long evaluation is shared with the `pool`."""
    check_fit(agent, task, envs[0])
    gamma, clipped = agent.spec.settings["gamma"], agent.spec.settings.get("clip_rewards", False)
    of_states = bias.values_states(agent.spec.algorithm)
    # The exact errors are those of Q(s, a).
    model = known_model(envs[0].env, clipped) if gamma < 1 and not of_states else None
    pool = pool or workers.EpisodePool(task, len(envs), episodes, most=0)
    lanes = max(len(envs) * (1 + pool.size), exact.LANES if model else 1)
    seeds = [loop.episode_seed(loop.Purpose.REPORT, seed, index) for index in range(episodes)]
    played = []
    with agent.lane_stream(lanes, with_values=True, hold=True, with_estimators=True) as stream:
        for episode in workers.play(stream, envs, seeds, bias.run_on(gamma), pool):
            played.append(episode)
            on_episode()
        errors = exact.errors(model, *exact.read_agent(stream, model), gamma, envs[0].limit) if model else None
    played.sort(key=lambda episode: episode.index)
    returns, info, capped = [episode.score for episode in played], stream.info, envs[0].is_capped
    return Evaluation(
        env=task.name,
        served=envs[0].served,
        agent=agent.reference,
        version=info.version,
        algorithm=info.spec.algorithm,
        shipped=info.shipped,
        trained_steps=info.stats.steps,
        seed=seed if envs[0].is_repeatable() else None,
        mask_source=envs[0].mask_source,
        returns=returns,
        lengths=[episode.length for episode in played],
        mean_return=statistics.fmean(returns),
        ci=mean_interval(returns),
        step_cap=envs[0].limit if capped else None,
        capped_episodes=sum(episode.hit_limit for episode in played) if capped else 0,
        bias=bias.measure_agent(played, agent.spec, errors),
    )
