"""The commands, as processes."""

import json
import re
import shlex
import signal
import socket
import subprocess
import sys

import pytest
import torch

import support
from support import command, invoke, refusal, run, run_json, tree

QUICK = "--set", "learning_starts=50", "--set", "hidden=16", "--set", "batch_size=8"


@pytest.fixture
def remote(daemon):
    return "--server", daemon.address


def test_the_main_job_gives_the_same_episodes_embedded_and_remote(remote):
    evaluate = "harness", "eval", "--env", "Hopper", "--episodes", 2
    embedded = run_json(*evaluate)
    assert run_json(*evaluate, *remote, "--envs", 1) == embedded
    assert (embedded["env"], embedded["agent"], len(embedded["returns"])) == ("hopper", "hopper", 2)
    bias = embedded["bias"]
    assert bias["mean"] == pytest.approx(bias["mean_estimate"] - bias["mean_discounted_return"])
    assert json.loads(invoke("bias", *evaluate[2:], "--json")).items() >= bias.items()
    table = invoke(*evaluate[1:])
    assert "shipped policy hopper" in table and f"{embedded['mean_return']:,.2f}" in table


@pytest.mark.slow
def test_training_is_the_same_embedded_or_remote_and_with_or_without_evaluations(remote, name):
    train = "harness", "train", "--env", "breakout", "--agent", name, "--steps", 1001, "--seed", 3, *QUICK
    runs = [run_json(*train, "--eval-episodes", 0), run_json(*train, *remote, "--eval-every", 300)]
    assert [(run["steps"], run["algorithm"], len(run["evaluations"])) for run in runs] == [
        (1001, "adaadqn", 0),
        (1001, "adaadqn", 4),
    ]
    embedded, served = (run_json(*shlex.split(run["eval_command"])) for run in runs)
    assert (embedded["returns"], embedded["bias"]) == (served["returns"], served["bias"])
    assert runs[0]["recent_return"] == runs[1]["recent_return"]
    unnamed = run_json("harness", "eval", "--env", "breakout", "--episodes", 1, *remote)
    assert unnamed["shipped"] and name in unnamed["other_agents"]


@pytest.mark.parametrize("served", [False, True])
def test_ctrl_c_saves_and_train_resumes(served, remote, name):
    train = "train", "--env", "CartPole-v1", "--agent", name, *QUICK, *(remote if served else ())
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    quarter = "--set", "updates_per_step=0.25"
    with subprocess.Popen(command("harness", *train, "--steps", "10M", *quarter, "--json"), **pipes) as process:
        progress = next(line for line in process.stderr if re.search("Q -?[0-9]", line))
        process.send_signal(signal.SIGINT)
        stopped = json.loads(process.stdout.read())
    assert re.search("left  return .*  Q ", progress)
    assert (process.returncode, stopped["interrupted"]) == (130, True)
    resumed = run_json("harness", *train, "--steps", stopped["steps"] + 100)
    assert (resumed["new_steps"], resumed["updates"]) == (100, stopped["updates"] + 25)


def test_masks_and_dicts_reach_the_agent_and_the_default_name_resumes(remote):
    train = "harness", "train", "--env", f"{support.__file__}:Masked", *QUICK, *remote
    assert run_json(*train, "--steps", 100)["agent"] == "support-Masked-adaadqn"
    assert "harness eval --env" in run(*train, "--steps", 100).stdout.splitlines()[-1]


def test_a_failing_environment_is_named_and_the_learner_saved(remote, name):
    env = "--env", f"{support.__file__}:Counter", "--env-arg", "length=99", "--env-arg", "fails_at=70"
    failed = run("harness", "train", *env, "--agent", name, *QUICK, *remote, status=1)
    assert re.search(r"the simulator broke \(.*support.py:\d+\)", failed.stderr.splitlines()[-1])
    assert run_json("agentd", "show", name, *remote)["versions"][-1]["stats"]["steps"] == 69


def test_mistakes_get_one_line_and_change_nothing(daemon, remote, name):
    pole = "train", "--env", "CartPole-v1"
    run("harness", *pole, "--agent", name, "--steps", 60, *QUICK, *remote)
    names, before = sorted((daemon.store / "agents").iterdir()), tree(daemon.store / "agents" / name)
    for arguments, words in [
        (("eval", "--env", "hoper"), "did you mean hopper"),
        (("eval", "--env", "no such!"), "unknown environment"),
        (("eval", "--env", "missing.py:make"), "no file"),
        (("eval", "--env", "CartPole-v1", "--agent", "nobody"), "no agent 'nobody'"),
        (("eval", "--env", "Acrobot-v1", "--agent", name), "made for --env CartPole-v1"),
        ((*pole, "--env-arg", "colour=red"), "colour"),
        ((*pole, "--set", "gama=0.9"), "nearest is 'gamma'"),
        ((*pole, "--algo", "td3"), "use adaadqn"),
        ((*pole, "--agent", "hopper"), "reserved"),
        ((*pole, "--agent", name, "--algo", "dqn"), "has algorithm adaadqn"),
        ((*pole, "--agent", name, "--set", "gamma=0.5"), "has gamma 0.99"),
    ]:
        assert words in refusal("harness", *arguments, *remote)
    assert (sorted((daemon.store / "agents").iterdir()), tree(daemon.store / "agents" / name)) == (names, before)


@pytest.mark.slow
def test_an_unreachable_daemon():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "agentd serve" in refusal("harness", "algos", "--server", address)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_a_missing_gpu(tmp_path):
    assert "--device cpu" in refusal("harness", "train", "--env", "CartPole-v1", "--device", "cuda")
    assert not list(tmp_path.iterdir())


def test_listings(remote):
    assert "Hopper-v5" in run("harness", "envs").stdout
    assert "adaaddpg" in [row["name"] for row in run_json("harness", "algos", *remote)["algorithms"]]
    assert "target_period" in run("harness", "algos", "dqn", *remote).stdout


def test_neither_help_nor_a_remote_harness_imports_torch(remote):
    for program, *arguments in [
        ("agentd", "--help"),
        ("harness", "--help"),
        ("harness", "eval", "--env", "hopper", "--episodes", "1", *remote),
    ]:
        line = [sys.executable, "-X", "importtime", *command(program, *arguments)]
        imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
        assert "typer" in imports and not re.search(r"\| +torch$", imports, re.MULTILINE)


@pytest.mark.parametrize("missing", ["Box2D", "pygame"])
def test_a_box2d_task_without_its_extra_says_what_to_install(missing, tmp_path):
    (tmp_path / f"{missing}.py").write_text("raise ImportError")
    line = refusal("harness", "train", "--env", "LunarLander-v3", env={"PYTHONPATH": str(tmp_path)})
    assert "pip install '.[box2d]'" in line
