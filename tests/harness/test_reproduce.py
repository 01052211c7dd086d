import csv

import numpy as np
import pytest
from matplotlib.image import imread

from harness.experiments.reproduce import propagation, table1
from support import refusal, run, run_json


def test_the_whole_table_is_64_cells_and_then_the_baselines():
    jobs = table1.plan([], [], {}, {}, baselines=True)
    assert [job.task in job.row.published for job in jobs] == [True] * 64 + [False] * 44
    assert table1.total_steps(jobs[:64], 1000) == 17_760_000_000


@pytest.mark.slow
def test_the_bandits_q_double_q_and_aq_cells_come_within_a_tenth():
    cells = run_json("harness", "reproduce", "table1", "--task", "bandit", "--algo", "q,double-q,aq")["cells"]
    assert len(cells) == 11
    assert cells[0]["settings"]["members"] == 2
    for cell in cells:
        assert cell["value"] == pytest.approx(cell["published"], abs=0.1), cell["label"]
        assert 0.01 < cell["stderr"] < 0.04
        assert cell["agrees"]


def test_the_report_says_what_agrees_and_why_not_and_draws_the_curves(tmp_path):
    flags = ["--task", "bandit", "--algo", "q,adaaq,maxmin-q", "--runs", 200, "--out", tmp_path / "new"]
    done = run("harness", "reproduce", "table1", *flags, env={"COLUMNS": "80", "PYTHONPROFILEIMPORTTIME": "1"})
    rows = {line.split()[0]: line for line in done.stdout.splitlines() if line}
    assert "agrees" in rows["Q-learning"]
    assert "differs by +0." in rows["AdaAQ(100)"]
    assert "baseline" in rows["maxmin-q"]
    for fact in ("members=2", "clock=visits", "step_rewards=-6,4", "by the size of its value"):
        assert fact in " ".join(done.stdout.split())
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numba" in imported
    assert "torch" not in imported

    points = list(csv.DictReader((tmp_path / "new" / "figure2.csv").read_text().splitlines()))
    assert (len(points), points[99]["step"]) == (700, "10000")
    assert f"{float(points[99]['value']):.3f}" in rows["Q-learning"]
    assert imread(tmp_path / "new" / "figure2-bandit.png").std() > 0


def test_the_gridworld_agrees_only_with_the_rewards_that_the_paper_ran():
    def cell(**arguments):
        jobs = table1.plan(["gridworld-3"], ["adaaq"], {}, arguments, baselines=False)[:1]
        return next(table1.run(jobs, 300, 0, lambda steps: None))[0]

    printed = cell(step_rewards=(-12, 10))
    assert cell().agrees
    assert (printed.agrees, printed.reason) == (False, None)


def test_the_split_is_theorem_1():
    total = np.random.default_rng(0).normal(size=(1, 6))
    expected = [0.9 * sum(0.3 * 0.7 ** (t - i - 1) * total[0, i] for i in range(t)) for t in range(6)]
    assert propagation.split(total, 0.9, 0.3)[0] == pytest.approx(expected)


def test_propagation_defaults_to_the_papers_example(tmp_path):
    result = run_json("harness", "reproduce", "propagation", "--out", tmp_path)
    step = result["steps"][4]
    assert (step["total"], step["propagated"]) == pytest.approx((1.28, 1.06), abs=0.05)
    assert step["total"] == pytest.approx(step["propagated"] + step["current"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["propagation.csv", "propagation.png"]


def test_double_q_propagates_less_than_q_learning():
    double, single = (propagation.run(algo, {}, 30, 300, 0, lambda steps: None) for algo in ("double-q", "q"))
    assert double.published is None
    assert double.steps[-1]["propagated"] < single.steps[-1]["propagated"] / 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["table1", "--task", "hopper"], "no task 'hopper'"),
        (["table1", "--algo", "dqn"], "no algorithm 'dqn'"),
        (["table1", "--algo", "aq", "--set", "m=2"], "named by m"),
        (["table1", "--env-arg", "step_rewards=-12,10"], "does not suit bandit"),
        (["table1", "--out", __file__], "cannot make the folder"),
        (["propagation", "--algo", "dqn"], "not tabular"),
        (["propagation", "--algo", "aq", "--set", "n=0"], "n=0"),
        (["propagation", "--set", "rate_exponent=0.8"], "constant step size"),
    ],
)
def test_bad_input_is_refused_before_any_work(flags, message):
    assert message in refusal("harness", "reproduce", *flags)
