"""The harness's commands on remote environments: ours, a stranger's, and ones that fail."""

import json
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest
import trustme
from dm_env_rpc.v1.connection import Connection
from dm_env_rpc.v1.dm_env_rpc_pb2 import CreateWorldRequest
from gymnasium import spaces

import agentd
import environment_servers
from agentd_client import AgentError, InvalidInput, LimitExceeded, TimedOut, Unauthenticated, Unreachable
from environment_servers import EnvironmentServer
from harness.envs.remote import RemoteEnv
from harness.experiments.compare import design, job, planning, records
from support import invoke, refusal, wait_until

WALK = f"{environment_servers.__file__}:walk"
TOKEN = "world-0123456789abcdef=="
SETTINGS = {"hidden": [8], "batch_size": 8, "learning_starts": 8, "replay_size": 500, "gamma": 0.8}
LEARNER = ["--algo", "dqn", *(f"--set={key}={value}" for key, value in SETTINGS.items())]


def serve_walk(folder, *flags, **options):
    return EnvironmentServer(folder, "--env", WALK, "--env-arg", f"orders={folder}", *flags, **options)


@pytest.fixture(scope="module")
def shared_walk(tmp_path_factory):
    with serve_walk(tmp_path_factory.mktemp("walk")) as server:
        yield server


@pytest.fixture
def walk(shared_walk):
    yield shared_walk
    for order in ("hang", "raise", "meet"):
        (shared_walk.log.parent / order).unlink(missing_ok=True)


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """Its address, and the file of what it prints."""
    log, script = tmp_path_factory.mktemp("stranger") / "log", Path(__file__).with_name("stranger.py")
    with log.open("w") as output, subprocess.Popen([sys.executable, script], stdout=output) as process:
        try:
            yield f"grpc://127.0.0.1:{int(wait_until(lambda: log.read_text().strip()))}", log
        finally:
            process.kill()


def order(server, name):
    (server.log.parent / name).touch()


def result(*arguments):
    return json.loads(invoke(*arguments, "--json"))


def saved_steps(name):
    with agentd.embedded(device="cpu") as host:
        return host.agent(name).stats().steps


def test_training_and_bias_equal_the_local_ones(walk, tmp_path):
    runs = []
    for name, env in [("here", [WALK, "--env-arg", f"orders={tmp_path}"]), ("there", [walk.url])]:
        common = "--env", *env, "--agent", name, "--envs", 3
        trained = result("train", *common, *LEARNER, "--steps", 100, "--eval-episodes", 1)
        bias = result("bias", *common, "--episodes", 5)
        runs.append([trained["evaluations"], trained["recent_return"], bias | {"env": None, "agent": None}])
        assert trained["repeatable"] and bias["steps"] > 50 and not bias["note"]
    assert runs[0] == runs[1]


def test_the_steps_of_several_worlds_overlap(walk, monkeypatch):
    """Each world's tenth step waits for the other's, so stepping them in turn would never end."""
    monkeypatch.setenv("AGENTD_ENV_TIMEOUT", "20")
    order(walk, "meet")
    common = "--env", walk.url, "--agent", "pair", "--envs", 2
    invoke("train", *common, *LEARNER, "--steps", 20, "--eval-episodes", 0)
    invoke("eval", *common, "--episodes", 2)
    assert (walk.log.parent / "meet").read_text() == "xxxx"


def test_a_comparison_runs_remotely_and_tells_servers_apart(walk, tmp_path, monkeypatch):
    # A job sets these for its whole process.
    for variable in job.ONE_THREAD:
        monkeypatch.setenv(variable, "1")
    flags = {"algo": "dqn", "steps": 30, "episodes": 2, "eval_episodes": 0, "envs": 2, "settings": SETTINGS}
    cells = [
        planning.plan(design.read(None, flags | env), "cpu", True).cells[0]
        for env in ({"env": walk.url}, {"env": WALK, "env_args": {"orders": str(tmp_path)}})
    ]
    remote, local = (json.loads(job.run(job.Job(cell, 0, {}))[records.RESULT]) for cell in cells)
    assert remote["returns"] == local["returns"] and len(remote["returns"]) == 2
    with serve_walk(tmp_path) as other:
        setup = planning.plan(design.read(None, flags | {"env": other.url}), "cpu", True).cells[0].setup
    assert setup.env_digest != cells[0].setup.env_digest


def test_a_world_that_hangs_times_out_saves_the_learner_and_stalls_no_other(walk, monkeypatch):
    with RemoteEnv(walk.url) as other:
        monkeypatch.setenv("AGENTD_ENV_TIMEOUT", "3")
        order(walk, "hang")
        with pytest.raises(TimedOut, match="no answer within 3 s"):
            invoke("train", "--env", walk.url, "--agent", "stuck", *LEARNER)
        assert saved_steps("stuck") == 9
        other.reset()
        assert other.step(1)[1] == 1


def test_an_exception_is_told_without_its_control_characters_and_the_world_goes_on(walk):
    order(walk, "raise")
    with RemoteEnv(walk.url) as env:
        env.reset()
        with pytest.raises(AgentError, match=r"RuntimeError: the \\x1b\[31msimulator broke"):
            for _ in range(10):
                env.step(0)
        env.reset()
        assert env.step(1)[1] == 1


def test_a_failure_past_the_limit_cuts_the_episode_but_a_dead_server_stops_the_run(tmp_path):
    with serve_walk(tmp_path, listen=f"unix:{tmp_path}/socket") as server:
        common = "--env", server.url, "--agent", "orphan"
        order(server, "die")
        with pytest.raises(Unreachable, match="lost the environment"):
            invoke("train", *common, *LEARNER)
        assert saved_steps("orphan") == 9
        server.start()
        order(server, "raise")
        assert result("eval", *common, "--episodes", 1, "--max-steps", 5)["lengths"] == [5]
        (tmp_path / "raise").unlink()
        with pytest.raises(Unreachable, match="lost the environment"):
            invoke("eval", *common, "--episodes", 1, "--max-steps", 5)


def test_worlds_are_limited_and_those_of_a_killed_client_are_closed(tmp_path):
    """The client also shows that none of this needs torch."""
    with serve_walk(tmp_path, "--max-worlds", 2) as server:
        script = (
            "import sys; from harness.envs.remote import RemoteEnv; import harness.envs.serving.server\n"
            f"envs = [RemoteEnv({server.url!r}) for _ in range(2)]; print('torch' in sys.modules, flush=True); input()"
        )
        with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            assert client.stdout.readline() == b"False\n"
            with pytest.raises(LimitExceeded, match="--max-worlds"):
                RemoteEnv(server.url)
            client.kill()
        # The first instance is the one that the server tried at its start.
        wait_until(lambda: (tmp_path / "closed").read_text() == "xxx")
        RemoteEnv(server.url)
        wait_until(lambda: (tmp_path / "closed").read_text() == "xxxx")
        with RemoteEnv(server.url):
            assert server.stop() == 0
        assert (tmp_path / "closed").read_text() == "xxxxx"


def test_tls_and_a_token_that_goes_only_to_its_own_server(tmp_path, stranger, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "pem")
    (tmp_path / "tokens").write_text(TOKEN)
    with serve_walk(tmp_path, "--tls-cert", pem, "--tls-key", pem, "--token-file", tmp_path / "tokens") as server:
        monkeypatch.setenv("AGENTD_TOKEN", TOKEN)
        with pytest.raises(Unauthenticated, match="AGENTD_ENV_TOKEN"):
            RemoteEnv(server.url, ca=tmp_path / "ca")
        monkeypatch.setenv("AGENTD_ENV_TOKEN", f"{server.url}={TOKEN}")
        with RemoteEnv(server.url, ca=tmp_path / "ca") as env:
            env.reset()
        with pytest.raises(Unreachable, match="no environment answers"):
            RemoteEnv(server.url, timeout=0.2)
        credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes())
        with grpc.secure_channel(server.address, credentials) as channel, pytest.raises(grpc.RpcError, match="UNAUTH"):
            Connection(channel).send(CreateWorldRequest())

    url, log = stranger
    RemoteEnv(url).close()
    assert "authorization: None" in log.read_text() and "0123456789" not in log.read_text()
    monkeypatch.setenv("AGENTD_ENV_TOKEN", TOKEN)
    with pytest.raises(InvalidInput, match="ADDRESS=TOKEN") as refused:
        RemoteEnv(url)
    assert "0123456789" not in str(refused.value)


def test_an_open_address_is_refused_before_anything_listens():
    assert "--insecure" in refusal("harness", "serve-env", "--env", "bandit", "--listen", "0.0.0.0:0")


@pytest.mark.parametrize(
    ("controls", "space", "action", "reward"),
    [
        ("paddle", spaces.Discrete(3, start=-1), -1, -3),
        ("levers", spaces.Box(np.array([0.0, -1, -1]), np.array([2.0, 1, 1]), dtype=float), [2, 0.5, -1], 14),
        ("switches", spaces.MultiDiscrete([3, 2], start=[1, 0]), [3, 1], 28),
    ],
)
def test_a_strangers_specs_become_spaces(stranger, controls, space, action, reward):
    with RemoteEnv(stranger[0], settings={"controls": controls}) as env:
        angle = spaces.Box(np.float32([-50, -60]), np.float32([50, 60]))
        assert env.observation_space == spaces.Dict({"[red]ticks": spaces.Discrete(5), "dial.angle": angle})
        assert env.action_space == space
        assert env.reset()[0] in env.observation_space
        assert env.step(action)[1:4] == (reward, False, False)


@pytest.mark.parametrize(("settings", "ending"), [({}, (True, False)), ({"discount": 1, "touchy": 1}, (False, True))])
def test_a_stranger_that_refuses_seeds_is_played_without(stranger, settings, ending):
    with RemoteEnv(stranger[0], settings=settings) as env:
        for length in (2, 4, 4):
            assert env.reset(seed=0)[0]["[red]ticks"] == 0
            steps = [env.step(1) for _ in range(length)]
        assert steps[-1][2:4] == ending


def test_settings_for_joining_reach_a_server_that_needs_them(stranger):
    with pytest.raises(InvalidInput, match=r"pick a team.*join\.NAME"):
        RemoteEnv(stranger[0], settings={"teams": True})
    settings = "--env-arg", "teams=true", "--env-arg", "join.team=red"
    assert result("train", "--env", stranger[0], *settings, *LEARNER, "--steps", 8, "--eval-episodes", 0)["steps"] == 8


def test_an_action_with_no_bounds_is_refused(stranger):
    with pytest.raises(InvalidInput, match="needs bounds"):
        RemoteEnv(stranger[0], settings={"controls": "endless"})


def test_a_stranger_trains_an_agent_and_nothing_claims_to_repeat(stranger):
    url, log = stranger
    before = len(log.read_text())
    trained = result("train", "--env", url, *LEARNER, "--steps", 60, "--envs", 2, "--eval-episodes", 1)
    judge = "eval", "--env", url, "--agent", trained["agent"], "--episodes", 2
    assert trained["steps"] == 60 and not trained["repeatable"]
    assert result(*judge)["seed"] is None
    assert "2 episodes, which may not repeat" in invoke(*judge)
    planning.plan(design.read(None, {"env": url, "algo": "dqn"}), "cpu", True)
    events = log.read_text()[before:]
    assert events.count("created") == events.count("destroy_world") == 6
