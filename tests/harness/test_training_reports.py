"""What training and scoring say: in any units, with sparse rewards, and when the last version is not the best."""

import json
import re
import shlex

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import support
from harness.analysis import bias
from harness.analysis.episodes import Episode
from harness.analysis.statistics import stratified_mean
from harness.envs.task import Task
from harness.report import comparison, content, judgements, progress, single_run
from harness.report.amounts import amount, with_interval
from harness.report.curves import chart
from harness.running import recording, training
from support import invoke

UNITS = [1e-6, 1e-2, 1, 1e6]
NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?"


class Scripted(gym.Env):
    """One step, which pays `early` for an instance's first 100 episodes and then `late`."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, early, late):
        self._rewards = iter([early] * 100)
        self._late = late

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, next(self._rewards, self._late), True, False, {}


class Misleading(gym.Env):
    """Action 1 pays more, until an instance has played 100 episodes. Only training gets that far."""

    observation_space, action_space = Discrete(1), Discrete(2)
    _played = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self._played += 1
        worth = 1 if self._played <= 100 else -10
        return 0, worth * action + self.np_random.normal(0, 0.3), True, False, {}


def numbers(text):
    return [float(found.replace(",", "")) for found in re.findall(NUMBER, text)]


@pytest.mark.parametrize(("early", "is_suspected"), [(0, False), (1e-3, True)])
def test_rewards_that_come_late_leave_no_warning(host, name, tmp_path, early, is_suspected):
    task = Task.named(f"{__file__}:Scripted", {"early": early, "late": 100})
    wild = {"initial_deviation": 1000, "learning_rate": 0.01}
    plan = training.Plan(task, name, "q", settings=wild, steps=200, evaluation_episodes=0)
    listener, heard = training.Watcher(), []
    listener.warned = heard.append
    with recording.Recorder(tmp_path / "run", plan, "") as recorder:
        outcome = training.train(host, plan, [recorder, listener], lambda: False)
    run = recording.read(tmp_path / "run")
    assert abs(run.progress[0]["mean_q"]) > 1
    assert (len(heard), outcome.warning, single_run.first_warning(run)) == (is_suspected, None, None)


def test_the_eval_command_names_a_clearly_better_version_also_after_a_resume(transport, request, name):
    where = ("--server", request.getfixturevalue("daemon").address) if transport == "remote" else ()
    train = "train", "--env", f"{__file__}:Misleading", "--agent", name, "--algo", "q", *where
    first = json.loads(invoke(*train, "--steps", 1000, "--eval-every", 50, "--json"))
    version = first["better_version"]["version"]
    assert version < first["version"] - 5, "it must be old enough for pruning to reach"
    command = shlex.split(first["eval_command"])[1:]
    assert f"{name}@{version}" in command and json.loads(invoke(*command, "--json"))["mean_return"] > 0.5
    for steps in (1000, 1050):
        said = invoke(*train, "--steps", steps, "--eval-every", 50)
        assert f"Version {version} scored clearly better" in said and first["eval_command"] in said


def test_the_eval_command_names_no_version_when_all_are_equal(name):
    flags = "--env-arg", "early=1", "--env-arg", "late=1", "--steps", 200, "--eval-every", 50, "--json"
    done = json.loads(invoke("train", "--env", f"{__file__}:Scripted", "--agent", name, *flags))
    assert done["better_version"] is None and "@" not in done["eval_command"]


@pytest.mark.parametrize("unit", UNITS)
def test_figures_keep_their_digits_in_any_units(unit):
    for value in (1.234, -12.34, 3286.5):
        text = amount(value * unit)
        assert numbers(text) == pytest.approx([value * unit], rel=5e-3, abs=0) and len(text) <= 10
    mean, interval = with_interval(3286.02 * unit, (3286.01 * unit, 3286.03 * unit))
    low, high = numbers(interval)
    assert low < numbers(mean)[0] < high

    drawn = chart("", {"return": [(0, 3285 * unit), (9, 3287 * unit)]}).plain
    ticks = [numbers(line)[0] / unit for line in drawn.splitlines() if "┤" in line]
    assert ticks == pytest.approx([3287, 3286, 3285], abs=0.01)

    ((title, (cell,)),) = comparison._column("mean", [stratified_mean([[11 * unit, 12 * unit, 13 * unit]])]).items()
    factor = (numbers(title) or [1])[0]
    assert [each * factor / unit for each in numbers(cell)] == pytest.approx([12, 9.5, 14.5], abs=0.05)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("error", "verdict"), [(0, "calibrated"), (2, "overestimates"), (-2, "underestimates")])
def test_the_bias_verdict_and_its_tables_hold_in_any_units(unit, error, verdict, capsys):
    rewards = np.random.default_rng(0).normal(10, 0.3, 20)
    episodes = [Episode(at, 9, [paid * unit], [(10 + error) * unit], True) for at, paid in enumerate(rewards)]
    measured = bias.measure(episodes, 0.9)
    assert measured.verdict == verdict
    content.print_sections(judgements._in_full(measured))
    lines = capsys.readouterr().out.splitlines()
    shown = numbers(next(line for line in lines if "Bias (estimate" in line))
    assert shown == pytest.approx([measured.mean, *measured.ci], rel=5e-3, abs=0)


def test_a_run_starts_by_saying_what_was_decided(host, name, capsys):
    plan = training.Plan(Task(f"{support.__file__}:Masked"), name, "dqn", steps=5, evaluation_episodes=0)
    with progress.TrainingProgress() as watcher:
        training.train(host, plan, [watcher], lambda: False)
    first, *decided = capsys.readouterr().err.splitlines()[:4]
    about = host.agent(name).info().description
    assert "(dqn, tuned recipe)" in first
    assert set(decided) == {
        f"Network: {about['network']}",
        f"Observation: {about['observation']}",
        'Action masks: from info["action_mask"].',
    }
