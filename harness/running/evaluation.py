"""Judging one frozen policy: its score and its bias."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from agentd_client import Agent, Host, InvalidInput, NotFound
from harness.analysis import bias
from harness.analysis.bias import advice, exact
from harness.analysis.difference import Against
from harness.analysis.episodes import Episode
from harness.analysis.statistics import Interval, mean_interval
from harness.envs.environment import Environment
from harness.envs.models import known_model
from harness.envs.task import Task
from harness.logs.spaces import ASSUMED_SPACES, is_within
from harness.running import looks, loop, workers
from harness.running.moving import Mover
from harness.running.rivals import Rival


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
    against: Against | None


def check_fit(agent: Agent, task: Task, env: Environment) -> None:
    is_assumed = ASSUMED_SPACES.items() <= agent.spec.labels.items()
    # A log seldom reaches the plant's bounds, and an agent that keeps within them can play it.
    actions = agent.action_space if is_assumed and is_within(agent.action_space, env.action_space) else env.action_space
    try:
        agent.check_spaces(env.observation_space, actions)
    except InvalidInput as error:
        made_for = " ".join(filter(None, map(agent.spec.labels.get, ("env", "wrapping"))))
        advice = f"it was made for --env {made_for}" if made_for else "choose another --agent or --env"
        if is_assumed:
            advice = f"its spaces were assumed from a log, so pretrain a new agent on that log with --env {task.name}"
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
    episodes: int | None,
    seed: int,
    on_episode: Callable[[], None],
    pool: workers.EpisodePool | None = None,
    rival: Rival | None = None,
    mover: Mover | None = None,
) -> Evaluation:
    """With no count of `episodes`, it plays until the bias can be told. A long evaluation is shared with the `pool`."""
    check_fit(agent, task, envs[0])
    if rival and isinstance(rival.player, Agent):
        check_fit(rival.player, task, envs[0])
    gamma, clipped = agent.spec.settings["gamma"], agent.spec.settings.get("clip_rewards", False)
    of_states = bias.values_states(agent.spec.algorithm)
    # The exact errors are those of Q(s, a).
    model = known_model(envs[0].env, clipped) if gamma < 1 and not of_states else None
    # A model gives the verdict, however few the episodes.
    episodes = episodes or (looks.SIZES[0] if model else None)
    most = episodes or looks.SIZES[-1]
    pool = pool or workers.EpisodePool(task, len(envs), most, most=0)
    lanes = max(len(envs) * (1 + pool.size), exact.LANES if model else 1)
    seeds = [loop.episode_seed(loop.Purpose.REPORT, seed, index) for index in range(most)]
    with agent.lane_stream(lanes, with_values=True, hold=True, with_estimators=True) as stream:
        timed = mover.ticking(stream) if mover else stream
        finishing = _counted(workers.play(timed, envs, seeds, bias.run_on(gamma), pool), on_episode)
        if episodes:
            played = sorted(finishing, key=lambda episode: episode.index)
            errors = exact.errors(model, *exact.read_agent(stream, model), gamma, envs[0].limit) if model else None
            found = bias.measure_agent(played, agent.spec, errors)
        else:
            played, found = looks.until_told(finishing, agent.spec)
    returns, info, capped = [episode.score for episode in played], stream.info, envs[0].is_capped
    against = rival.compare(returns, envs, seeds[: len(played)], on_episode) if rival else None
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
        bias=advice.advised(found, played, info, task.labels(envs[0])),
        against=against,
    )


def _counted(episodes: Iterator[Episode], on_episode: Callable[[], None]) -> Iterator[Episode]:
    for episode in episodes:
        on_episode()
        yield episode
