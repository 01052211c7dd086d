"""`eval`, `bias` and `watch` on a daemon. Only `watch`, which needs a signal, runs as a process."""

import json
import os
import signal
import subprocess

import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from typer.testing import CliRunner

from agentd_client import AgentError
from harness import cli
from harness.envs.task import Task
from support import command


@pytest.fixture
def transport():
    return "remote"


@pytest.fixture
def harness(daemon):
    def run(*arguments, status=0):
        line = [*map(str, arguments), "--server", daemon.address]
        done = CliRunner().invoke(cli.app, line, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run


def stream_episodes(agent, count):
    with agent.stream() as stream:
        for _ in range(count):
            stream.start([0])
            stream.step([1], 10, True)


def test_the_tables_fit_80_columns_and_start_with_a_verdict(harness, host, name):
    host.create(name, "adaaq", Discrete(9), Discrete(4))
    table = harness("bias", "--env", "gridworld-3", "--agent", name, "--max-steps", 50).stdout
    for words in ("Calibration", "By position", "is born", "Bias of table 2", "pessimistic", "Optimal value"):
        assert words in table
    assert max(map(len, table.splitlines())) <= 80 and "\x1b" not in table
    assert table.splitlines()[0].startswith("Verdict: overestimates.")


def test_min_return_and_video(harness, create, tmp_path):
    agent, file = create(observations=Task("pixelcopter").make().observation_space), tmp_path / "first.mp4"
    evaluate = "eval", "--env", "pixelcopter", "--agent", agent.name, "--episodes", 3, "--json"
    plain, forks = json.loads(harness(*evaluate).stdout), []
    os.register_at_fork(before=lambda: forks.append("a fork beside gRPC"))
    assert json.loads(harness(*evaluate, "--video", file, "--min-return", plain["mean_return"]).stdout) == plain
    _, *frames = imageio_ffmpeg.read_frames(str(file))
    assert not forks
    assert len(frames) == plain["lengths"][0] + 1 and np.frombuffer(frames[0], np.uint8).std() > 10
    failed = harness(*evaluate, "--min-return", plain["mean_return"] + 0.01, status=1)
    assert json.loads(failed.stdout) == plain and "below --min-return" in failed.stderr
    harness(*evaluate, "--min-return", "nan", status=2)


def test_mistakes(harness, create, tmp_path):
    name = create().name
    for arguments, words in [
        (("eval", "--env", "hopper", "--video", tmp_path / "a.txt"), "ends in .mp4"),
        (("eval", "--env", "hopper", "--video", tmp_path / "missing" / "a.mp4"), "cannot write"),
        (("eval", "--env", "bandit", "--video", tmp_path / "a.mp4"), "render_mode"),
        (("bias",), "pass --env"),
        (("bias", "--agent", name, "--episodes", 3), "need --env"),
        (("bias", "--agent", name), "no client has lately streamed"),
        (("watch", "nobody"), "no agent"),
    ]:
        with pytest.raises(AgentError, match=words):
            harness(*arguments)
    assert not list(tmp_path.iterdir())


def test_bias_and_watch_from_streamed_episodes(harness, daemon, create):
    agent = create()
    line = command("harness", "watch", agent.name, "--every", 0.1, "--server", daemon.address)
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "greedy: none" in process.stdout.readline()
            stream_episodes(agent, 6)
            assert "underestimates" in next(line for line in process.stdout if "6 episodes  return 10.00" in line)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    measured = json.loads(harness("bias", "--agent", agent.name, "--json").stdout)
    assert measured["mean"] == pytest.approx(agent.values([[0]], agent.act([[0]]))[0] - 10)
    assert json.loads(harness("watch", agent.name, "--json").stdout)["greedy"]["bias"]["mean"] == measured["mean"]
    for arguments in (("bias", "--agent", agent.name), ("watch", agent.name, "--once")):
        assert "Verdict: underestimates" in harness(*arguments).stdout
