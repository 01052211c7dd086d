"""`harness.train`."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from agentd.common import terminal
from agentd.common.folders import default_root
from agentd_client import Agent, Host, InvalidInput
from harness.api import arguments
from harness.envs.seeding import unseeded_note
from harness.report import board, notebook, progress, single_run
from harness.running import recording, training
from harness.running.moving import MOST_WORKERS


class Trained(NamedTuple):
    outcome: training.Outcome
    folder: Path | None
    is_published: bool


def train(
    env: Any,
    steps: int | None = None,
    agent: str | None = None,
    *,
    algo: str | None = None,
    recipe: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    envs: int | None = None,
    workers: int | None = None,
    eval_every: int | None = None,
    eval_episodes: int = 5,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Sequence[str] = (),
    history: int | None = None,
    max_steps: int | None = None,
    out: arguments.Folder = None,
    tensorboard: bool = False,
    server: str | None = None,
    store: arguments.Folder = None,
    device: str = "auto",
) -> Agent:
    """Trains the agent of this name up to `steps` in all, resuming it if it exists, and returns NAME@latest.

    `env` is anything that `--env` takes, a function that makes an environment, or an instance, which stays open.
    The other arguments are the flags of `harness train`. Ctrl-C saves, and then raises KeyboardInterrupt.
    """
    if not isinstance(agent, str | None):
        raise InvalidInput(f"agent must be a name, not a {type(agent).__name__}")
    counts = {
        "steps": arguments.count("steps", steps),
        "envs": arguments.count("envs", envs),
        "workers": arguments.count("workers", workers, 0, MOST_WORKERS),
        "evaluate_every": arguments.count("eval_every", eval_every),
        "evaluation_episodes": arguments.count("eval_episodes", eval_episodes, least=0),
    }
    seed, root = arguments.seed(seed), arguments.folder(store)
    task = arguments.task(env, env_args, max_steps, wrappers, history)
    plan = training.Plan(task, agent, algo, recipe, seed, dict(settings or {}), **counts)
    outcome, folder, _ = run(plan, arguments.folder(out), tensorboard, server, root, device)
    if better := outcome.better_version:
        terminal.say(f"note: {single_run.better_version_note(better)} It is {outcome.agent}@{better.version}.")
    if folder and notebook.is_open():
        notebook.show(single_run.sections(recording.read(folder)))
    if outcome.interrupted:
        raise KeyboardInterrupt(f"{outcome.agent} is saved at step {outcome.steps:,}; the same call resumes it")
    address = terminal.chosen_server(server, root)
    place = (address, None, "auto") if address else (None, (root or default_root()).absolute(), device)
    return _lasting_host(*place).agent(f"{outcome.agent}@latest")


def run(
    plan: training.Plan, out: Path | None, tensorboard: bool, server: str | None, store: Path | None, device: str
) -> Trained:
    """On a host of its own, so that no lock and no replay outlasts the run."""
    address = terminal.chosen_server(server, store)
    plan = replace(plan, is_served=bool(address))
    folder = (out or (store or default_root()) / "runs").expanduser()
    with ExitStack() as stack:
        where = f"the daemon at {address}" if address else f"embedded, device {device}"
        recorder = stack.enter_context(recording.Recorder(folder, plan, where, is_shared=out is None))
        boards = [stack.enter_context(board.Board(recorder))] if tensorboard else []
        host = stack.enter_context(terminal.open_host(server, store, device))
        shown = progress.NotebookProgress(recorder) if notebook.is_open() else progress.TrainingProgress()
        watchers = [recorder, *boards, stack.enter_context(shown)]
        outcome = training.train(host, plan, watchers, stack.enter_context(_stopping_on_signals()))
        is_published = host.agent(outcome.agent).info().published is not None
    if not outcome.repeatable:
        terminal.say(unseeded_note(plan.task.name))
    return Trained(outcome, recorder.folder if (recorder.folder / recording.RUN).exists() else None, is_published)


@cache
def _lasting_host(server: str | None, store: Path | None, device: str) -> Host:
    """Serves the agents that `train` has returned, until the process ends."""
    return terminal.open_host(server, store, device)


@contextmanager
def _stopping_on_signals() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C or SIGTERM lets the step finish; a second breaks out of an environment that hangs."""
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with ExitStack() as stack:
        # No other thread gets signals.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield stop.is_set
