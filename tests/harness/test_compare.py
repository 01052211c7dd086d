"""`harness compare` and its report, with real worker processes and a real Ray."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from html.parser import HTMLParser
from pathlib import Path

import psutil
import pytest

import agentd
from agentd_client import AgentError, Busy
from harness import files
from harness.envs.task import Task
from harness.experiments.compare import completion, design, local, planning, records, summary
from harness.experiments.compare.job import Job
from harness.report.progress import counting
from harness.running import evaluation, recording
from support import command, invoke, run_json, tree, wait_until

SIMULATOR = """
import os, pathlib, signal, time
from harness.envs.tabular import Gridworld

class Walk(Gridworld):
    def __init__(self, fault=None):
        super().__init__(2)
        self.fault, self.steps = fault, 0
        print("a chatty simulator")

    def step(self, action):
        self.steps += 1
        if self.steps == 150:
            if self.fault == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault:
                raise RuntimeError(self.fault)
            # Gives the test its moment, in the middle of one run.
            pause = pathlib.Path(os.getenv("PAUSE", "no such file"))
            if pause.exists() and pause.read_text() == "next":
                pause.write_text(str(os.getpid()))
                time.sleep(600)
            if pause.exists() and pause.read_text() == "second":
                pause.write_text("next")
        return super().step(action)
"""
STUDY = """
env = ["walk.py:Walk"]
algo = ["q", { name = "adaaq", sweep = { tau = [1, 10] } }]
seeds = 2
steps = 200
max_steps = 10
episodes = 3
eval_every = 100
eval_episodes = 2
[settings]
gamma = 0.5
"""
# Even with no dashboard and no usage statistics, Ray's API server asks cloud metadata addresses where it is.
RAY_HEAD = """
import sys, unittest.mock, ray
with unittest.mock.patch("ray._private.node.Node.start_api_server"):
    head = ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=80 << 20, _temp_dir=sys.argv[1])
print(head.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""
# With this, Ray takes the loopback address instead of probing for a public one.
RAY_ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}


@contextmanager
def start(folder, *flags, env):
    line = command("harness", "compare", "study.toml", "--json", *flags)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=folder, env=os.environ | env, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def paused_worker(pause, process):
    wait_until(lambda: pause.read_text().isdigit() or process.poll() is not None, 180)
    assert process.poll() is None, process.stderr.read()
    return int(pause.read_text())


def outcomes(runs):
    """All that must not depend on where or when a run was made."""
    return [
        (run["algo"], run["seed"], run["returns"], run["bias"], kept.progress, kept.evaluations)
        for run in runs
        for kept in [recording.read(Path(run["folder"]))]
    ]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Interrupted in its second run, and then resumed."""
    folder = tmp_path_factory.mktemp("study")
    out, pause = folder / "out", folder / "pause"
    for name, text in {"walk.py": SIMULATOR, "study.toml": STUDY, "pause": "second"}.items():
        (folder / name).write_text(text)
    with start(folder, "--out", out, "--jobs", 1, env={"PAUSE": str(pause)}) as process:
        worker = paused_worker(pause, process)
        with pytest.raises(Busy), records.claim(out, summary.summarise(out).comparison):
            pass
        os.killpg(process.pid, signal.SIGINT)
        printed, messages = process.communicate(timeout=60)
    assert (process.returncode, printed, psutil.pid_exists(worker)) == (130, "", False)
    assert "Traceback" not in messages
    halfway, kept = summary.summarise(out), tree(out / "runs")
    assert [attempt.status for attempt in halfway.attempts] == ["done"] + ["pending"] * 5
    with chdir(folder):
        found = json.loads(invoke("compare", "study.toml", "--out", out, "--jobs", 1, "--json"))
    assert tree(out / "runs").items() > kept.items()
    return folder, found


def test_a_score_is_that_of_the_last_policy_on_fresh_episodes(study, tmp_path):
    folder, found = study
    (ranking,) = found["envs"]
    assert [each["algo"] for each in ranking["algos"]] == ["q", "adaaq tau=1", "adaaq tau=10"]
    assert ranking["winner"] is None
    last = found["runs"][-1]
    assert ranking["algos"][-1]["mean"]["value"] == pytest.approx((found["runs"][-2]["score"] + last["score"]) / 2)
    task = Task.named(f"{folder}/walk.py:Walk", max_steps=10)
    with agentd.embedded(tmp_path, device="cpu") as host, task.instances(1) as envs:
        agent = host.import_("last", Path(last["folder"], "policy.safetensors").read_bytes())
        assert (agent.stats().steps, agent.spec.settings["tau"], agent.spec.settings["gamma"]) == (200, 10, 0.5)
        assert evaluation.evaluate(agent, task, envs, 3, last["seed"], lambda: None).returns == last["returns"]


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_runs_that_share_a_daemon_equal_those_that_do_not(tmp_path, monkeypatch, device):
    monkeypatch.setenv("AGENTD_CA", "for-another-daemon.pem")
    flags = {"env": ["CartPole-v1"], "algo": ["adaadqn"], "seeds": 2, "steps": 1200, "episodes": 3, "eval_episodes": 0}
    comparison = planning.plan(design.Design.model_validate(flags), device, runs_here=True)
    jobs, children = [Job(cell, seed, {}) for cell, seed in comparison.runs], len(psutil.Process().children())

    def results(shared_device):
        made = {job.seed: made[records.RESULT] for job, made in local.run(jobs, 2, tmp_path, shared_device)}
        return [json.loads(made[seed]) | {"wall_seconds": 0} for seed in sorted(made)]

    shared = results(device)
    assert shared == results(None) and shared[0] != shared[1] and not shared[0].get("error")
    assert (tmp_path / "store" / "agents").exists() and not any((tmp_path / "store" / "agents").iterdir())
    assert len(psutil.Process().children()) <= children + 1  # the resource tracker


@pytest.mark.slow
def test_ray_gives_the_same_runs_though_a_worker_is_killed(study, tmp_path):
    folder, local = study
    pause = tmp_path / "pause"
    pause.write_text("second")
    # At their usual low priority, workers would starve beside the other tests.
    env = RAY_ON_LOOPBACK | {"PAUSE": str(pause), "HOME": str(tmp_path), "RAY_worker_niceness": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Ray's sockets need a short path. Its workers start in another folder, where there is no walk.py.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short,
        subprocess.Popen([sys.executable, "-c", RAY_HEAD, short], cwd=short, env=os.environ | env, **pipes) as head,
    ):
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        with start(folder, "--out", tmp_path / "out", "--ray", address, env=env) as process:
            os.kill(paused_worker(pause, process), signal.SIGKILL)
            printed, messages = process.communicate(timeout=180)
        plugin = tmp_path / "ideas.py"
        plugin.write_text("import agentd; agentd.register_rule('low', lambda values: values.target[0].amin(1))")
        flags = "--env", "CartPole-v1", "--algo", "low-dqn", "--seeds", 1, "--steps", 1100, "--plugin", plugin
        plugged = run_json("harness", "compare", *flags, "--out", tmp_path / "plugged", "--ray", address, env=env)
    assert [each["status"] for each in plugged["runs"]] == ["done"]
    assert process.returncode == 0, messages
    runs = json.loads(printed)["runs"]
    assert outcomes(runs) == outcomes(local["runs"])
    assert recording.read(Path(runs[0]["folder"])).about.stretches[0].env != "walk.py:Walk"


def test_runs_are_reused_only_with_the_very_same_setup(study, tmp_path, monkeypatch):
    shutil.copytree(study[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def reused(**flags):
        planned = planning.plan(design.read(Path("study.toml"), flags), "cpu", runs_here=True)
        return sum(records.result_in("out" / cell.place(seed)) is not None for cell, seed in planned.runs)

    assert (reused(seeds=3, settings={"gamma": "0.5"}), reused(algo="adaaq"), reused(first_seed=1)) == (6, 2, 3)
    assert [reused(**flag) for flag in ({"steps": 201}, {"settings": {"gamma": 0.6}}, {"episodes": 4})] == [0, 0, 0]
    assert "Left out: 4 runs" in invoke("compare", "study.toml", "--out", "out", "--algo", "q")
    Path("walk.py").write_text(SIMULATOR + "# changed")
    assert reused() == 0


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_failed_runs_are_shown_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, fault = "=$^$<script>.py:Walk", "[red]\x1b[2J<script>"
    Path(name.partition(":")[0]).write_text(SIMULATOR)
    faulty = ", ".join(f'{{name = "{name}", env_args.fault = {json.dumps(kind)}}}' for kind in (fault, "dies"))
    Path("study.toml").write_text(STUDY.replace('"walk.py:Walk"', f'"{name}", {faulty}'))
    printed = invoke("compare", "study.toml", "--out", "out", "--algo", "q", "--seeds", 1, "--jobs", 1, status=1)
    found = summary.summarise(Path("out"))
    assert [attempt.status for attempt in found.attempts] == ["done", "failed", "failed"]
    assert recording.read(found.attempts[1].folder).progress[-1]["steps"] == 140
    assert "0, 1 failed" in printed and "signal 9" in printed and r"[red]\x1b[2J" in printed and "\x1b" not in printed
    assert max(map(len, printed.splitlines())) <= 80

    shown = Page(Path(json.loads(invoke("report", "out", "--json"))["page"]))
    assert name in shown.text and "script" not in shown.tags
    assert shown.links and all(link.startswith("data:image/png") for link in shown.links)
    rows = list(csv.DictReader(Path("out/report/runs.csv").read_text().splitlines()))
    assert (rows[0]["env"], float(rows[0]["score"])) == (f"'{name}", found.attempts[0].result.score)
    assert [row["status"] for row in rows] == ["done", "failed", "failed"]


def test_the_verdict_over_several_environments_and_the_papers_score(tmp_path):
    flags = {"env": "pixelcopter,CartPole-v1", "algo": "dqn,adaadqn", "seeds": 3}
    planned = planning.plan(design.read(None, flags), "cpu", runs_here=True)
    files.replace(tmp_path / records.COMPARISON, files.encode(planned))
    for cell, seed in planned.runs:
        score = (seed + 98 * (cell.algo == "adaadqn")) * (1000 if cell.env == "pixelcopter" else 1)
        records.keep(tmp_path / cell.place(seed), {records.RESULT: files.encode(records.Result(score=score))})
    found = summary.summarise(tmp_path)
    assert [ranking.published and ranking.published.score for ranking in found.envs] == [37.89, None]
    assert [each.mean.value for each in found.overall.algos] == pytest.approx([0.01, 0.99])
    assert (found.overall.winner, found.overall.algos[1].improvement.value) == ("adaadqn", 1)


def test_a_file_and_flags_mean_the_same_and_a_sweep_reaches_only_its_algorithms(tmp_path):
    text = 'env = "Bandit"\r\nalgo = "q, aq"\r\nsteps = "2k"\r\nseeds = 9\r\n[sweep]\r\nm = [1, 2]\r\nn = [3, 4]\r\n'
    (tmp_path / "study.toml").write_bytes(text.encode("utf-8-sig"))
    flags = {"env": "Bandit", "algo": "q,aq", "steps": 2000, "seeds": 2, "sweep": {"m": (1, 2), "n": (3, 4)}}
    wanted = design.read(tmp_path / "study.toml", {"seeds": 2})
    assert wanted == design.read(None, flags)
    labels = [cell.algo for cell in planning.plan(wanted, "cpu", runs_here=True).cells]
    assert labels == ["q", "aq m=1 n=3", "aq m=1 n=4", "aq m=2 n=3", "aq m=2 n=4"]


@pytest.mark.parametrize(
    ("text", "ray", "words"),
    [
        ('algo = "q"\nseed = 3', None, "did you mean seeds"),
        ('algo = "q"\nseeds = true', None, "seeds=True is not valid"),
        ('algo = "q"\nseeds = [1, 2]', None, "not a positive whole number"),
        ("algo = q", None, "not valid TOML.*line 2"),
        ("", None, "give --algo"),
        ('algo = "q,td3"', None, "td3 on bandit: td3 needs Box actions"),
        ('algo = "q,qq"', None, "unknown algorithm 'qq'"),
        ('algo = "q"\nsweep.tau = [1, 2]', None, "q has no setting 'tau'"),
        ('algo = "adaaq"\nsweep.tau = [1, -1]', None, "tau=-1 is not valid"),
        ('algo = ["adaaq", {name = "adaaq", settings.tau = 1}]', None, "is the same as"),
        (f'algo = "aq"\nsweep.m = {[1] * 999}\nsweep.n = {[1] * 999}', None, "at most 10,000 runs"),
        ('algo = "q"\nsettings.gamma = ""', None, "gamma='' is not valid"),
        ('algo = "q"', "local", "HOST:PORT"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, text, ray, words):
    (tmp_path / "study.toml").write_text(f'env = "bandit"\n{text}')
    with pytest.raises(AgentError, match=words):
        completion.complete(design.read(tmp_path / "study.toml", {}), tmp_path / "out", 1, ray, "cpu", counting)
    assert not (tmp_path / "out").exists()
