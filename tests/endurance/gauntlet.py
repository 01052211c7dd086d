"""Do the defaults travel? Trains on public tasks with no learning flag but --steps, beside per-task-tuned scores.

From tests/, with the `gauntlet` extra: `python -m endurance.gauntlet --out DIR`. Finished runs in DIR are not redone.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from harness.analysis.statistics import mean_interval
from harness.envs.task import Task, slug

EPISODES, RANDOM_EPISODES = 20, 50
MARGIN = 0.05  # of the span from a random policy's score to the Zoo's
# The other parts of its observation are a direction, and a sentence that never changes.
MINIGRID_IMAGE = "minigrid.wrappers:ImgObsWrapper"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class Zoo(NamedTuple):
    """A row of benchmark.md in DLR-RM/rl-baselines3-zoo, at commit 0088472. Each is a single run."""

    algorithm: str
    score: float
    steps: int
    version: str | None = None
    """The Zoo's version of the environment, where it is not ours."""


class Trial(NamedTuple):
    name: str
    held_out: bool
    steps: int
    """The Zoo's budget if that takes about 6 minutes of one core or less, and else as many as do."""
    steps_per_second: int
    """A rough guess, which only puts the runs in order."""
    zoo: Zoo | None = None
    source: str | None = None
    wrappers: tuple[str, ...] = ()

    @property
    def env(self):
        return self.source or self.name


# The split, the budgets and the verdict were fixed before any result. Never tune a recipe on a held-out task.
TRIALS = [
    Trial("CartPole-v1", False, 50_000, 4000, Zoo("DQN", 500.0, 50_000)),
    Trial("LunarLander-v3", False, 100_000, 3000, Zoo("DQN", 154.382, 100_000, "v2")),
    Trial("MountainCar-v0", False, 120_000, 4000, Zoo("DQN", -100.849, 120_000)),
    Trial("Pendulum-v1", False, 20_000, 900, Zoo("TD3", -151.855, 20_000)),
    Trial("LunarLanderContinuous-v3", False, 300_000, 850, Zoo("TD3", 207.451, 300_000, "v2")),
    Trial("HalfCheetah-v5", False, 300_000, 850, Zoo("TD3", 9655.666, 1_000_000, "v3")),
    Trial("MiniGrid-Empty-Random-6x6-v0", False, 100_000, 2000, wrappers=(MINIGRID_IMAGE,)),
    Trial("Acrobot-v1", True, 100_000, 3000, Zoo("DQN", -76.639, 100_000)),
    Trial("MountainCarContinuous-v0", True, 300_000, 900, Zoo("TD3", 93.483, 300_000)),
    Trial("BipedalWalker-v3", True, 250_000, 750, Zoo("TD3", 305.990, 1_000_000)),
    Trial("Swimmer-v5", True, 300_000, 850, Zoo("TD3", 359.127, 1_000_000, "v3")),
    Trial("InvertedDoublePendulum-v5", True, 100_000, 850),
    Trial("highway-fast-v0", True, 20_000, 60, source="highway_env:highway-fast-v0"),
    Trial("freeway", True, 1_000_000, 5000),
]


def harness(*arguments):
    command = [str(Path(sys.executable).with_name("harness")), *map(str, arguments), "--device", "cpu", "--json"]
    variables = {name: value for name, value in os.environ.items() if name != "AGENTD_SERVER"}
    variables |= ONE_THREAD
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    if done.returncode:
        raise RuntimeError(f"{arguments[0]} exited with {done.returncode}: {done.stderr.strip()[-400:]}")
    return json.loads(done.stdout)


def train_and_score(trial, seed):
    """In a fresh store, so that an interrupted run starts over and no result depends on an interruption."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as store:
        shared = "--env", trial.env, *(f"--wrapper={wrapper}" for wrapper in trial.wrappers), "--store", store
        trained = harness("train", *shared, "--steps", trial.steps, "--seed", seed, "--workers", 0)
        last = f"{trained['agent']}@{trained['version']}"
        scored = harness("eval", *shared, "--agent", last, "--episodes", EPISODES, "--workers", 0)
    return {
        "returns": scored["returns"],
        "bias": scored["bias"]["mean"],
        "discounted_return": scored["bias"]["mean_discounted_return"],
        "curve": [round(checkup["mean_return"], 2) for checkup in trained["evaluations"]],
        "warning": trained["warning"],
        "seconds": round(time.monotonic() - started),
    }


def play_randomly(trial):
    returns = []
    with closing(Task.named(trial.env, wrappers=trial.wrappers).make()) as env:
        env.action_space.seed(0)
        for seed in range(RANDOM_EPISODES):
            env.reset(seed)
            returns.append(0.0)
            for _ in range(env.limit):
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                returns[-1] += reward
                if terminated or truncated:
                    break
    return {"returns": returns}


def result_path(folder, trial, seed):
    return folder / f"{slug(trial.name)}-{trial.steps}-seed-{seed}.json"


def kept(path, measure, *arguments):
    """The result in `path`, which is measured first if it is not there."""
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_text(json.dumps(measure(*arguments)))
        partial.replace(path)
    return json.loads(path.read_text())


def verdict(seeds, random, zoo):
    """From each seed's returns and a random policy's. A seed is clearly above when their intervals do not meet."""
    mean = statistics.fmean(map(statistics.fmean, seeds))
    if zoo and mean >= zoo.score - MARGIN * (zoo.score - statistics.fmean(random)):
        return "matches"
    return "learns" if all(mean_interval(returns)[0] > mean_interval(random)[1] for returns in seeds) else "fails"


def figure(value, sign=""):
    return f"{value:{sign}z,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def row(folder, trial, seeds):
    paths = [result_path(folder, trial, seed) for seed in seeds]
    runs = [json.loads(path.read_text()) if path.exists() else None for path in paths]
    scores = ", ".join(figure(statistics.fmean(run["returns"])) if run else "-" for run in runs)
    zoo, published = trial.zoo, "-"
    if zoo:
        published = f"{figure(zoo.score)} ({', '.join(filter(None, [zoo.algorithm, f'{zoo.steps:,}', zoo.version]))})"
    about = [trial.name, "held out" if trial.held_out else "tuned on", f"{trial.steps:,}", scores]
    if not all(runs):
        return [*about, "-", "-", "-", published, "unfinished"]
    random = kept(folder / f"{slug(trial.name)}-random.json", play_randomly, trial)["returns"]
    returns, biases = [run["returns"] for run in runs], [run["bias"] for run in runs]
    mean = figure(statistics.fmean(map(statistics.fmean, returns)))
    bias = "-" if None in biases else figure(statistics.fmean(biases), "+")
    return [*about, mean, bias, figure(statistics.fmean(random)), published, verdict(returns, random, zoo)]


def table(folder, trials, seeds):
    each = f"Seeds {', '.join(map(str, seeds))}"
    head = ["Task", "Split", "Steps", each, "Mean", "Bias", "Random", "RL Zoo (algorithm, steps, version)", "Verdict"]
    rows = [row(folder, trial, seeds) for trial in trials]
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    matched = sum(cells[-1] == "matches" for cells in rows)
    total = f"Matches {matched} of the {sum(trial.zoo is not None for trial in trials)} tuned scores."
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:], "", total])


def run_missing(folder, trials, seeds, jobs):
    """Whether all of them finished. The longest go first, so that no core is left waiting for one at the end."""
    runs = [(trial, seed) for trial in trials for seed in seeds if not result_path(folder, trial, seed).exists()]
    runs.sort(key=lambda run: -run[0].steps / run[0].steps_per_second)
    pool = ThreadPoolExecutor(jobs)
    try:
        names = {
            pool.submit(
                kept, result_path(folder, trial, seed), train_and_score, trial, seed
            ): f"{trial.name}, seed {seed}"
            for trial, seed in runs
        }
        for done in as_completed(names):
            outcome = done.exception() or figure(statistics.fmean(done.result()["returns"]))
            print(f"{names[done]}: {outcome}", file=sys.stderr, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return not any(done.exception() for done in names)


def seed_list(text):
    return list(dict.fromkeys(map(int, text.split(","))))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for each run's result")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at once; default: one for each core")
    parser.add_argument("--task", action="append", choices=[trial.name for trial in TRIALS], help="default: all")
    parser.add_argument("--seeds", type=seed_list, default=[1, 2, 3], help="default: 1,2,3")
    given = parser.parse_args(arguments)
    if given.jobs < 1:
        parser.error("--jobs must be at least 1")
    trials = [trial for trial in TRIALS if not given.task or trial.name in given.task]
    given.out.mkdir(parents=True, exist_ok=True)
    finished = run_missing(given.out, trials, given.seeds, given.jobs)
    print(table(given.out, trials, given.seeds))
    return 0 if finished else 1


if __name__ == "__main__":
    sys.exit(main())
