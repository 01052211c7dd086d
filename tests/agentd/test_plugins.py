"""The plug-ins of docs/extending.md, as they are printed there, through the real commands."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from harness.envs.task import Task
from harness.experiments.compare import job, planning, records
from harness.experiments.compare.design import read
from support import Daemon, refusal, run, run_json

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
CHOSEN = "--algo", "halfway-dqn", "--set", "network=gated", "--set", "encoder=eyes"


@pytest.fixture
def ideas(tmp_path):
    (tmp_path / "ideas.py").write_text("\n".join([*EXAMPLES, "print('a chatty plug-in')"]))
    return tmp_path / "ideas.py"


def test_the_examples_are_short():
    assert [len(example.splitlines()) < 20 for example in EXAMPLES] == [True] * 3


def test_an_agent_with_plug_ins_trains_resumes_serves_and_exports(ideas, tmp_path):
    store, onnx = tmp_path / "store", tmp_path / "a.onnx"
    flags = "--env", "CartPole-v1", "--agent", "a", "--store", store, "--eval-episodes", 0, "--plugin", ideas
    first = run_json("harness", "train", *flags, *CHOSEN, "--steps", 1100)
    assert f"--plugin {ideas}" in first["eval_command"]
    with Daemon(tmp_path, "--plugin", ideas, "--device", "cpu", store=store) as daemon, daemon.connect() as host:
        resumed = run_json("harness", "train", *flags[:4], "--server", daemon.address, "--steps", 1200)
        assert (resumed["new_steps"], resumed["updates"]) == (100, 50)
        observations = np.random.default_rng(0).standard_normal((50, 4), np.float32)
        actions = host.agent("a").act(observations)
        values = host.agent("a").values(observations, actions)
    run("agentd", "export", "a", onnx, "--store", store, env={"AGENTD_PLUGINS": str(ideas)})
    found, q_values = onnxruntime.InferenceSession(onnx).run(None, {"observation": observations})
    assert found.tolist() == actions.tolist() and q_values.max(1) == pytest.approx(values, abs=1e-3)
    assert re.search("halfway-dqn.*--plugin", refusal("agentd", "show", "a", "--store", store))


def test_an_installed_plug_in_needs_no_flag(ideas, tmp_path):
    (tmp_path / "ideas-1.dist-info").mkdir()
    (tmp_path / "ideas-1.dist-info" / "METADATA").write_text("Name: ideas\nVersion: 1\n")
    (tmp_path / "ideas-1.dist-info" / "entry_points.txt").write_text("[agentd.plugins]\nideas = ideas\n")
    assert "halfway-ddpg" in run("harness", "algos", env={"PYTHONPATH": str(tmp_path)}).stdout


def test_a_plug_in_that_fails_is_named(ideas):
    ideas.write_text("raise SystemExit(0)")
    assert f"cannot load the plug-in {ideas}: SystemExit" in refusal("agentd", "list", "--plugin", ideas)


def test_a_comparison_takes_its_plug_in_along_and_knows_it_by_its_text(tmp_path, monkeypatch):
    plugin = tmp_path / "low.py"
    plugin.write_text("import agentd; agentd.register_rule('low', lambda values: values.target[0].amin(1))")
    monkeypatch.setenv("AGENTD_PLUGINS", str(plugin))
    monkeypatch.setattr("agentd.common.plugins.RULES.registered", {})
    design = read(None, {"env": "CartPole-v1", "algo": "dqn,low-dqn", "steps": 1100, "episodes": 1})
    plain, plugged = planning.plan(design, "cpu", runs_here=True).cells
    sent = job.Job(plugged, 0, planning.sources_of(Task("CartPole-v1")), planning.plugin_sources())

    plugin.write_text("raise RuntimeError('edited since')")
    again = planning.plan(design, "cpu", runs_here=True).cells
    assert again[0] == plain and again[1] != plugged
    monkeypatch.setattr("agentd.common.plugins.RULES.registered", {})
    assert json.loads(job.run(sent)[records.RESULT])["error"] is None
