"""`harness.evaluate`."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agentd.common import terminal
from agentd_client import Agent, Host, InvalidInput
from harness.api import arguments
from harness.envs.seeding import unseeded_note
from harness.envs.task import Task
from harness.report import content, judgements, notebook, progress
from harness.running import evaluation, looks, rivals
from harness.running.moving import MOST_WORKERS, Mover, Work
from harness.running.video import filmed
from harness.running.workers import EpisodePool, spare_cores

_EPISODES = 10
# Ten episodes would miss a crash that comes once in five about a tenth of the time, and call the policy better.
_EPISODES_AGAINST = 30
_TYPICAL_STEPS = 200
_ENVS = 16
_FEWEST_SHARED_ENVS = 4  # with fewer, a worker's messages would outweigh its steps


@dataclass(frozen=True, repr=False)
class Found(evaluation.Evaluation):
    """An evaluation that shows itself, as text or in a notebook."""

    other_agents: list[str]
    """The user's other agents for this task."""

    def describe(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {key: value for key, value in dataclasses.asdict(self).items() if key != "against" or value}

    def __repr__(self) -> str:
        return content.as_text(judgements.score_sections(self, self.other_agents))

    def _repr_html_(self) -> str:
        folded = [dataclasses.replace(each, page_only=True) for each in judgements.breakdown(self.bias)]
        return notebook.html([*judgements.score_sections(self, self.other_agents), *folded])


def evaluate(
    agent: Agent | str | None,
    env: Any,
    episodes: int | Literal["auto"] | None = None,
    *,
    against: str | Agent | rivals.Controller | None = None,
    seed: int = 0,
    envs: int | None = None,
    workers: int | None = None,
    video: arguments.Folder = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Sequence[str] = (),
    history: int | None = None,
    max_steps: int | None = None,
    server: str | None = None,
    store: arguments.Folder = None,
    device: str = "auto",
) -> Found:
    """Scores an agent on greedy episodes, and measures its bias. The result has the keys of `harness eval --json`.

    `agent` is an Agent, NAME[@VERSION], or None for the policy that ships. `env` is as for `train`. `against` is an
    Agent, anything that `--against` takes, or a function from an observation to an action. `episodes` is 10 by default,
    or 30 with `against`; "auto" plays until the bias can be told, as `harness bias` does. The rest are the flags of
    `harness eval`.
    """
    if not isinstance(agent, Agent | str | None):
        raise InvalidInput(
            f"agent must be an Agent or its name, not a {type(agent).__name__}; the environment is second"
        )
    if isinstance(agent, Agent) and (server or store):
        raise InvalidInput("an Agent already has its host; leave out server and store, or pass its name")
    planned, seed = _planned(episodes, is_compared=against is not None), arguments.seed(seed) or 0
    envs, workers = arguments.count("envs", envs), arguments.count("workers", workers, 0, MOST_WORKERS)
    task, film = arguments.task(env, env_args, max_steps, wrappers, history), arguments.folder(video)
    # Short names allow any number of instances, so workers play episodes of their own. Others' lanes may only move.
    movers = None if workers is None and not task.short else 0
    workers = task.most_workers(workers, spare_cores() if task.short else 0)
    fewest = planned or looks.SIZES[0]
    count = _lanes(task, fewest, envs, workers)
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(EpisodePool(task, count, planned or looks.SIZES[-1], workers))
        if task.short and task.short.is_slow:
            # They get ready while this process loads the agent.
            pool.start(fewest - count)
        instances = [stack.enter_context(filmed(task, film))] if film else []
        instances += stack.enter_context(task.instances(count - len(instances), len(instances)))
        if isinstance(agent, Agent):
            host, judged, others = Host(agent._transport), agent, list[str]()
        else:
            host = stack.enter_context(terminal.open_host(server, arguments.folder(store), device))
            judged, others = evaluation.choose_agent(host, task, instances[0], agent)
        rival = None if against is None else rivals.find(host, against)
        work = Work(fewest * min(instances[0].limit, _TYPICAL_STEPS))
        mover = stack.enter_context(Mover(task, instances, work, movers, lambda note: terminal.say(f"note: {note}")))
        with progress.counting("Playing", planned and planned * (2 if rival else 1)) as advance:
            result = evaluation.evaluate(judged, task, instances, planned, seed, advance, pool, rival, mover)
    if result.mask_source:
        terminal.say(progress.mask_note(result.mask_source))
    if result.seed is None:
        terminal.say(unseeded_note(task.name))
    if (
        isinstance(env, str)
        and not (task.wrapping or task.is_remote)
        and (wrapping := judged.spec.labels.get("wrapping"))
    ):
        terminal.say(f"note: {judged.name} was trained with {wrapping}, and has played without")
    if rival and callable(rival.player) and task.wrapping:
        terminal.say(f"note: {rival.name} got the observations that the agent got, after {task.wrapping}")
    return Found(**vars(result), other_agents=others)


def _planned(episodes: Any, is_compared: bool) -> int | None:
    """None plays until the bias can be told."""
    if episodes is None:
        return _EPISODES_AGAINST if is_compared else _EPISODES
    if episodes != "auto":
        return arguments.count("episodes", episodes, most=1_000_000)
    if is_compared:
        raise InvalidInput("a comparison's interval needs a number of episodes that is chosen beforehand, not 'auto'")
    return None


def _lanes(task: Task, episodes: int, envs: int | None, workers: int) -> int:
    """Environments in each process."""
    # A simulator that we do not know may not allow a second instance.
    if envs or not task.short:
        return min(episodes, envs or 1)
    shared = max(_FEWEST_SHARED_ENVS, math.ceil(episodes / (1 + workers)))
    return min(episodes, _ENVS, shared if task.short.is_slow else _ENVS)
