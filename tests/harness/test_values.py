"""Counts and names as people type them, and the listings that tell them what to type."""

import json
import re

import pytest
import typer
from typer.testing import CliRunner

import agentd.cli
import harness.cli
from agentd.algorithms.table import ALGORITHMS
from agentd.common.options import pairs
from agentd.common.suggestions import nearest
from agentd.common.values import count, means
from agentd_client import InvalidInput
from support import LINE, PUSH, TWO, invoke


@pytest.mark.parametrize("text", ["300000", "300,000", "300_000", "3e5", "300k", " 0.3M "])
def test_counts(text):
    assert count(text) == 300_000


@pytest.mark.parametrize("text", ["0", "-5", "1.5", "1,5M", "30,00", "300.000", "many", "nan", "", "1e999999999"])
def test_counts_that_are_not(text):
    with pytest.raises(ValueError, match="positive whole number"):
        count(text, least=1)


def test_a_host_reads_counts_and_widths(create):
    typed = {"replay_size": "100k", "learning_starts": "12,500", "max_lag": "1e3", "batch_size": "1k"}
    for hidden, widths in (("128,256", [128, 256]), ("1,024", [1024]), ("[1k, 8]", [1000, 8])):
        given = typed | {"hidden": hidden}
        saved = create("dqn", LINE, TWO, **given).spec.settings
        assert [saved[key] for key in given] == [100_000, 12_500, 1000, 1000, widths]
        assert all(means(given[key], saved[key]) for key in given)
        assert not any(means("2k", saved[key]) for key in given)


def test_thousands_are_never_read_as_a_list():
    assert pairs(["a=100,000", "b=640,480"], "--env-arg") == {"a": 100_000, "b": (640, 480)}
    with pytest.raises(InvalidInput, match="without commas"):
        pairs(["learning_starts=50,1,000"], "--sweep")


def test_the_same_settings_resume_a_run(daemon, name):
    def train(steps, *settings):
        flags = "--env", "bandit", "--agent", name, "--eval-episodes", 0, "--server", daemon.address, "--json"
        return json.loads(invoke("train", *flags, "--steps", steps, *(f"--set={each}" for each in settings)))

    same = "exploration_steps=12,500", "schedule_steps=100k", "max_lag=1,000", "averaging=off"
    train("0.1k", *same)
    assert train("2e2", *same)["new_steps"] == 100
    with pytest.raises(InvalidInput, match="has schedule_steps 100000, not 10k"):
        train(300, "schedule_steps=10k")
    with pytest.raises(InvalidInput, match="nearest is 'learning_rate'"):
        train(300, "lr=0.1")


@pytest.mark.parametrize(
    ("algorithm", "typed", "meant"),
    [
        ("dqn", "lr", "learning_rate"),
        ("dqn", "batch", "batch_size"),
        ("dqn", "buffer_size", "replay_size"),
        ("dqn", "eps", "final_epsilon"),
        ("dqn", "max_grad_norm", "max_gradient_norm"),
        ("td3", "LR", "learning_rate"),
        ("td3", "actor_lr", "actor_learning_rate"),
        ("td3", "wd", "weight_decay"),
        ("td3", "optimizer", "optimiser"),
    ],
)
def test_suggestions(algorithm, typed, meant):
    assert nearest(typed, ALGORITHMS[algorithm].setting_names) == meant


@pytest.mark.parametrize(
    ("algorithm", "observations", "actions"), [("q", TWO, TWO), ("ddqn", LINE, TWO), ("ddpg", LINE, PUSH)]
)
def test_the_listed_defaults_are_those_that_an_agent_gets(host, name, algorithm, observations, actions):
    saved = host.create(name, algorithm, observations, actions).spec.settings
    (listed,) = [row.settings for row in host.algorithms() if row.name == algorithm]
    fixed = {row.name: row.default for row in listed if not row.default_varies}
    assert "gamma" in fixed and "schedule_steps" not in fixed
    assert {key: text for key, text in fixed.items() if not means(text, saved[key])} == {}


def test_algos_shows_defaults_and_whole_names(daemon):
    shown = invoke("algos", "adaadqn", "--server", daemon.address)
    assert re.search(r"gamma +0\.99 ", shown) and re.search(r"hidden +\d+,\d+\* ", shown)
    assert set(ALGORITHMS["adaadqn"].setting_names) <= set(shown.split())


@pytest.mark.parametrize("app", [agentd.cli.app, harness.cli.app])
def test_help_fits_80_columns_and_shows_no_python_types(app):
    for command in [[], *([name] for name in typer.main.get_command(app).commands)]:
        shown = CliRunner().invoke(app, [*command, "--help"], env={"COLUMNS": "80"}).output
        assert "Usage:" in shown and not re.search(r"<[a-z ]+>", shown)
        assert all(len(line) <= 80 and (line.startswith("Usage") or "..." not in line) for line in shown.splitlines())
