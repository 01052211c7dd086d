"""`harness pretrain`, and the commands that it leads to."""

import json
import runpy
import shlex
from pathlib import Path

import pytest

import agentd
from agentd_client import AgentError, InvalidInput
from harness.envs.task import Task
from harness.running import pretraining, training
from support import invoke

EXAMPLE = Path(__file__).parents[2] / "examples" / "thermostat.py"
PLANT = f"{EXAMPLE}:Thermostat"
SMALL = "--set", "hidden=[8]", "--set", "batch_size=8", "--updates", 3
CHOICES = "obs_a,obs_b,action,reward\n" + "".join(f"{row}.5,0.5,{row % 2},1\n" for row in range(30))


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "month.csv"
    runpy.run_path(str(EXAMPLE))["write_log"](path)
    return path


@pytest.fixture
def where(transport, store, request):
    return ("--server", request.getfixturevalue("daemon").address) if transport == "remote" else ("--store", store)


@pytest.fixture
def choices(tmp_path):
    (path := tmp_path / "choices.csv").write_text(CHOICES)
    return path


def pretrain(*arguments):
    return json.loads(invoke("pretrain", *SMALL, *arguments, "--json"))


def test_a_log_needs_no_flags_and_the_printed_commands_work(month, where, name):
    found = pretrain("--data", month, "--agent", name, *where)
    assert (found["log_steps"], found["log_episodes"], found["updates"]) == (2850, 30, 3)
    assert found["columns"]["observation"] == ["obs_indoor", "obs_outdoor"]
    judge, go_online = (shlex.split(found[key].replace("ENV", PLANT))[1:] for key in ("eval_command", "train_command"))
    assert len(json.loads(invoke(*judge, "--episodes", 2, "--json"))["against"]["returns"]) == 2
    assert go_online[-2:] == ["--steps", "102850"]
    assert json.loads(invoke(*go_online[:-1], 2860, "--eval-episodes", 0, "--json"))["new_steps"] == 10
    with pytest.raises(InvalidInput, match="assumed from a log, so pretrain a new agent on that log with --env Cart"):
        invoke("train", "--agent", name, "--env", "CartPole-v1", *where)


def test_an_environment_gives_the_spaces(month, tmp_path):
    text = invoke("pretrain", *SMALL, "--data", month, "--agent", "room", "--env", PLANT, "--store", tmp_path)
    assert "harness train --agent room --env" in text and "ENV" not in text
    with agentd.embedded(tmp_path) as host:
        assert host.agent("room").action_space == runpy.run_path(str(EXAMPLE))["Thermostat"].action_space


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (CHOICES.replace("29.5", "?"), (), "row 31"),
        (CHOICES, ("--env", "CartPole-v1"), "size 2"),
        (CHOICES, ("--set", "replay_size=20"), "replay"),
    ],
    ids=["a bad cell", "another plant", "a small replay"],
)
def test_a_refusal_stores_nothing(choices, where, name, request, text, flags, message):
    choices.write_text(text)
    with pytest.raises(AgentError, match=message):
        pretrain("--data", choices, "--agent", name, *where, *flags)
    assert name not in [agent.name for agent in request.getfixturevalue("host").agents()]


def test_an_agent_takes_a_second_log_in_the_order_of_its_first(choices, tmp_path):
    flags = "--data", choices, "--agent", "twice", "--store", tmp_path
    pretrain(*flags)
    choices.write_text(CHOICES.replace("obs_a,obs_b", "obs_b,obs_a"))
    again = pretrain(*flags)
    assert (again["steps"], again["columns"]["observation"]) == (58, ["obs_a", "obs_b"])
    with pytest.raises(InvalidInput, match="has algorithm adaadqn, not dqn"):
        pretrain(*flags, "--algo", "dqn")


def test_the_replay_grows_to_hold_the_log(choices, tmp_path):
    choices.write_text(CHOICES + CHOICES.partition("\n")[2] * 400)
    pretrain("--data", choices, "--agent", "long", "--recipe", "paper", "--store", tmp_path)
    with agentd.embedded(tmp_path) as host:
        assert host.agent("long").spec.settings["replay_size"] == 12_029 + 5_000


def test_ctrl_c_keeps_what_was_learned(host, name, choices):
    def interrupt(done, total):
        raise KeyboardInterrupt

    plan, log = training.Plan(Task("ENV"), name, settings={"hidden": [8]}), pretraining.read(choices, {}, None, None)
    outcome = pretraining.pretrain(host, plan, log, None, None, 10**9, interrupt)
    assert outcome.interrupted and host.agent(f"{name}@{outcome.version}").stats().updates == outcome.updates > 0
