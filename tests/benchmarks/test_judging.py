import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest

import agentd
from agentd.hosting.journal import Journal
from harness.analysis import difference
from harness.analysis.bias.measurement import Verdict, _verdict
from harness.analysis.bias.steps import discounted_returns
from harness.analysis.statistics import mean_interval, pooled_mean
from harness.envs.task import Task
from harness.running import evaluation, looks, workers
from known_values import covers_a_planted_five
from support import command

_EPISODE = 1000  # the shipped Hopper never falls


@pytest.fixture
def hopper():
    with agentd.embedded(device="cpu") as host:
        yield host.agent("hopper")


def test_a_long_hopper_evaluation(benchmark, report, hopper):
    """We take 527 more steps in each episode to measure its bias, and the peer as many in episodes of its own."""
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    task, length, episodes = Task("hopper"), _EPISODE + 527, 64
    model = sb3.TD3("MlpPolicy", gym.make("Hopper-v5"), policy_kwargs={"net_arch": [256, 256]}, device="cpu")
    # Its actor is untrained, so its environments take the shipped policy's actions, and simulate the same hops.
    peers = {count: make_vec_env(lambda: Replayed(hopper, length), count) for count in (1, 16)}
    rates = {count: [] for count in peers}

    def time_peers():
        """They have no start-up to spread, so fewer episodes give their rate."""
        for count, envs in peers.items():
            started = time.perf_counter()
            _, lengths = evaluate_policy(model, envs, max(count, 4), return_episode_rewards=True)
            rates[count].append(sum(lengths) / (time.perf_counter() - started))

    def ours():
        with (
            task.instances(16) as envs,
            workers.EpisodePool(task, 16, episodes, workers.spare_cores()) as pool,
        ):
            result = evaluation.evaluate(hopper, task, envs, episodes, 0, lambda: None, pool)
        assert set(result.lengths) == {_EPISODE}

    benchmark.pedantic(ours, setup=time_peers, rounds=3)
    own = episodes * length / np.array(benchmark.stats.stats.data)
    report("agentd", f"{np.median(own):,.0f} steps/s")
    for count, theirs in rates.items():
        ratios = ", ".join(f"{ratio:.2f}x" for ratio in own / theirs)
        report(f"evaluate_policy on {count}", f"{np.median(theirs):,.0f} steps/s; agentd is {ratios}")


class Replayed(gym.Wrapper):
    """Hopper, which repeats one episode of an agent whatever it is told."""

    actions: list = []  # noqa: RUF012 (played once, for all instances)

    def __init__(self, agent, length):
        super().__init__(gym.make("Hopper-v5", max_episode_steps=length))
        observation, _ = self.reset()
        while len(self.actions) < length:
            self.actions.append(agent.act([observation])[0])
            observation, *_ = self.env.step(self.actions[-1])

    def reset(self, **options):
        self._upcoming = iter(self.actions)
        return self.env.reset(seed=0)

    def step(self, action):
        return self.env.step(next(self._upcoming))


_PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); " + (
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


@pytest.mark.parametrize("env", ["hopper", "roulette"])
@pytest.mark.parametrize("served", [False, True])
def test_the_bias_of_a_million_steps(benchmark, report, request, served, env):
    """The peak of the harness's own process. Hopper's episodes have 1,000 steps, and roulette's 10,000."""
    where = ("--server", request.getfixturevalue("daemon").address) if served else ()
    line = ["bias", "--env", env, "--episodes", 1000 if env == "hopper" else 100, *where]
    if env != "hopper":
        subprocess.run(command("harness", "train", "--env", env, "--steps", 1000, *where), check=True)
        line += ["--agent", f"{env}-adaaq"]
    measure = [sys.executable, "-c", _PEAK, *command("harness", *line)]
    kibibytes = int(benchmark.pedantic(subprocess.check_output, (measure,), rounds=1))
    report("peak resident memory", f"{kibibytes * 1024 / 1e6:.0f} MB")


@pytest.mark.parametrize("episodes", [10, 20, 50])
@pytest.mark.parametrize(("gamma", "noise"), [(0.9, 2), (0.99, 0)])
def test_coverage(benchmark, report, gamma, noise, episodes):
    random = np.random.default_rng(1)
    covered = benchmark.pedantic(lambda: [covers_a_planted_five(random, episodes, gamma, noise) for _ in range(500)])
    report("of 500 intervals", f"{np.mean(covered):.1%}")


RETURNS = {
    "normal": (lambda random, shape: random.normal(size=shape), 0),
    "exponential": (lambda random, shape: random.exponential(size=shape), 1),
    "crashing": (lambda random, shape: random.normal(random.random(shape) > 0.2, 0.05), 0.8),
}


@pytest.mark.parametrize("episodes", [2, 3, 4, 5, 10, 20, 50])
@pytest.mark.parametrize("kind", RETURNS)
def test_return_coverage(benchmark, report, kind, episodes):
    draw, truth = RETURNS[kind]
    samples = draw(np.random.default_rng(1), (4000, episodes))
    covered = benchmark.pedantic(lambda: [low < truth < high for low, high in map(mean_interval, samples)])
    report("of 4,000 intervals", f"{np.mean(covered):.1%}")


# Differences between two policies' returns, whose true mean is 0.
GAINS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "wins": lambda random, shape: random.binomial(1, 0.8, shape) - random.binomial(1, 0.8, shape),
    "crashes_1_in_5": lambda random, shape: random.normal(0.2 - (random.random(shape) < 0.2), 0.02),
    "crashes_1_in_20": lambda random, shape: random.normal(0.05 - (random.random(shape) < 0.05), 0.02),
}


@pytest.mark.parametrize("episodes", [10, 30, 100])
@pytest.mark.parametrize("kind", GAINS)
def test_false_passes(benchmark, report, kind, episodes):
    def passes(gains):
        return difference.compare("", None, gains, np.zeros(episodes), range(episodes)).clears(0)

    samples = GAINS[kind](np.random.default_rng(1), (4000, episodes)).astype(float)
    passed = benchmark.pedantic(lambda: list(map(passes, samples)))
    report("of 4,000 gates", f"{np.mean(passed):.1%}")


@pytest.mark.parametrize("planted", [0, 0.06])
@pytest.mark.parametrize(("gamma", "noise"), [(0.9, 2), (0.99, 0)])
def test_false_verdicts(benchmark, report, gamma, noise, planted):
    """The task of `test_coverage`. A bias of 6% of the returns' mean size is just too large to be called calibrated.

    Each run draws its episodes from one large set, and looks at them as `looks.until_told` does.
    """
    random = np.random.default_rng(1)
    returns = [discounted_returns(random.normal(1, noise, n).tolist(), gamma) for n in random.geometric(0.05, 50_000)]
    lengths, totals, sizes = np.array([(len(each), each.sum(), np.abs(each).sum()) for each in returns]).T
    errors = (totals.sum() + planted * sizes.sum()) / lengths.sum() * lengths - totals

    def is_false(counts, tail):
        drawn = random.integers(len(lengths), size=counts[-1])
        for seen in (drawn[:count] for count in counts):
            interval = pooled_mean(errors[seen], lengths[seen], tail).ci
            if (told := _verdict(interval, sizes[seen].sum() / lengths[seen].sum())) is not Verdict.TOO_FEW:
                return told is not (Verdict.OVER if planted else Verdict.CALIBRATED)
        return False

    def share(counts, tail):
        return f"{np.mean([is_false(counts, tail) for _ in range(1000)]):.1%}"

    report("of 1,000 runs", benchmark.pedantic(share, (looks.SIZES, looks.TAIL)))
    report("with plain 95% intervals", share(looks.SIZES, 0.025))
    report("with one look at 10 episodes", share([10], 0.025))


def test_the_cost_of_recording_greedy_steps(race, hopper, monkeypatch):
    observation = np.zeros(11)

    def recorded(steps):
        with hopper.stream() as stream:
            stream.start(observation)
            for _ in range(steps):
                stream.step(observation, 1.0)

    def unrecorded(steps):
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "begin", lambda *arguments: None)
            recorded(steps)

    race(recorded, {"with nothing recorded": unrecorded}, 2000)
