"""What `harness train` measures as it goes, and the files in which it keeps that."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import agentd
import support
from agentd_client import Damaged, InvalidInput
from harness.envs.task import Task
from harness.report.board import Board
from harness.running import recording, training
from support import invoke, tree

BANDIT = Task.named("bandit", max_steps=5)


def train(host, folder, task=BANDIT, **wanted):
    plan = training.Plan(task, **{"evaluate_every": 100, "evaluation_episodes": 1} | wanted)
    with recording.Recorder(folder, plan, "embedded") as recorder, Board(recorder) as board:
        return training.train(host, plan, [recorder, board], lambda: False)


def test_the_measured_value_is_the_discounted_return_past_the_time_limit(host, name, tmp_path):
    task = Task.named(f"{support.__file__}:Counter", max_steps=2)
    settings = support.SMALL | {"gamma": 0.5, "m": 1, "n": 3}
    outcome = train(host, tmp_path / "run", task, agent=name, algorithm="adqn", steps=50, settings=settings)
    (checkup,), agent = outcome.evaluations, host.agent(name)
    # The rewards are 1, 2 and 3, and only the first two come before the limit.
    assert (checkup.mean_return, checkup.mean_discounted_return) == (3, (2.75 + 3.5) / 2)
    assert checkup.mean_estimate == pytest.approx(agent.values([[0], [1]], agent.act([[0], [1]])).mean(), rel=1e-4)
    kept = recording.read(tmp_path / "run")
    assert kept.evaluations == [vars(checkup)]
    assert (kept.progress[-1]["optimistic_share"], kept.progress[-1]["choice_run_length"]) == (0.25, 2)


def test_only_impossible_values_are_warned_of(host, name, tmp_path):
    wild = {"initial_deviation": 1e4, "learning_rate": 0.01}
    assert "could never add up" in train(host, tmp_path / "wild", agent=name, steps=50, settings=wild).warning
    assert train(host, tmp_path / "sane", agent=f"{name}-sane", steps=50).warning is None
    for unit in (1e-6, 1, 1e6):
        pairs = (-200, 100), (101, 100), (0.1, 0), (9, 0)
        warned = [bool(training.impossible_values(1, mean_q * unit, bound * unit)) for mean_q, bound in pairs]
        assert warned == [True, False, False, False]


def test_a_resume_after_a_crash_forgets_the_steps_that_were_lost(tmp_path):
    def resume(store, steps):
        with agentd.embedded(tmp_path / store, device="cpu") as host:
            return train(host, folder, steps=steps)

    folder = tmp_path / "run"
    resume("store", 100)
    shutil.copytree(tmp_path / "store", tmp_path / "before-the-crash")
    resume("store", 400)
    with (folder / "progress.csv").open("a") as file:
        file.write("41")
    resume("before-the-crash", 200)

    kept = recording.read(folder)
    assert [row["steps"] for row in kept.progress] == list(range(10, 201, 10))
    assert [row["steps"] for row in kept.evaluations] == [100, 200]
    assert [(stretch.from_step, stretch.goal) for stretch in kept.about.stretches] == [(0, 100), (100, 200)]
    shown = EventAccumulator(str(folder)).Reload().Scalars("training/mean_q")
    assert [event.step for event in shown] == [row["steps"] for row in kept.progress]
    assert [event.value for event in shown] == pytest.approx([row["mean_q"] for row in kept.progress])

    (folder / "run.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(Damaged, match="has format 2"):
        recording.read(folder)


def test_the_command_keeps_its_run_out_of_the_way_and_a_refusal_writes_nothing(daemon, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "train", "--env", "bandit", "--max-steps", 5, "--steps", 200, "--server", daemon.address
    with pytest.raises(InvalidInput, match="nearest is"):
        invoke(*command, "--set", "gama=1", "--out", "new")
    assert not list(tmp_path.iterdir())

    quick = "--set", "gamma=0.5", "--eval-every", 100
    lines = invoke(*command, "--agent", name, "--seed", 7, *quick).splitlines()
    assert "Estimated and measured value" in lines and lines[-1].startswith("  harness eval")
    folder = Path(shlex.split(lines[-3])[-1])
    assert (folder.parent, len(list(tmp_path.iterdir()))) == (tmp_path / "default-store" / "runs", 1)
    about = json.loads((folder / "run.json").read_text())
    assert (about["format"], about["seed"], about["settings"]["schedule_steps"]) == (1, 7, 200)
    assert {"python", "agentd-rl", "torch"} <= about["stretches"][0]["versions"].keys()

    before = tree(folder)
    with pytest.raises(InvalidInput, match="holds another run"):
        invoke(*command, "--agent", f"{name}-2", "--out", folder)
    assert tree(folder) == before and not (daemon.store / "agents" / f"{name}-2").exists()

    written = json.loads(invoke("report", folder, "--json"))
    assert name in Path(written["page"]).read_text()
    assert {Path(path).suffix for path in written["files"]} == {".html", ".png", ".pdf", ".csv"}


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_run_that_an_earlier_release_began_goes_on_in_its_folder(tmp_path, is_shared):
    def resume(steps):
        plan = training.Plan(BANDIT, steps=steps, evaluation_episodes=0)
        with recording.Recorder(tmp_path / "runs", plan, "embedded", is_shared) as recorder:
            training.train(host, plan, [recorder], lambda: False)
        return recorder.folder

    with agentd.embedded(tmp_path / "store") as host:
        folder = resume(100)
        about = json.loads((folder / "run.json").read_text())
        del about["settings"]["averaging"]
        (folder / "run.json").write_text(json.dumps(about))
        folder = folder.rename(folder.with_name(f"{about['agent']}-0ld")) if is_shared else folder
        assert resume(200) == resume(300) == folder
    assert len(recording.read(folder).about.stretches) == 3
