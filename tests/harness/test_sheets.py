"""A run's CSV files, after another program has saved them again."""

import shutil

import pytest

import agentd
from agentd_client import Damaged
from harness.envs.task import Task
from harness.running import recording, sheets, training


def by_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


RESAVES = {
    "no final newline": str.rstrip,
    "sorted": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
    "tabs, from Windows": lambda text: "\ufeff" + text.replace(",", "\t").replace("\n", "\r\n"),
    "a title and empty rows": lambda text: f"My run, Monday\n\n{text.upper()},,,\n\n",
    "quoted, with a column of notes": by_line(lambda line: '"note","' + line.replace(",", '","') + '"'),
    "columns reversed": by_line(lambda line: ",".join(line.split(",")[::-1])),
}


def train(root, steps):
    plan = training.Plan(Task.named("bandit", max_steps=5), steps=steps, evaluate_every=50, evaluation_episodes=1)
    with agentd.embedded(root / "store", device="cpu") as host, recording.Recorder(root / "run", plan, "") as recorder:
        training.train(host, plan, [recorder], lambda: False)
    return recording.read(root / "run")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    root = tmp_path_factory.mktemp("first")
    return root, train(root, 100)


@pytest.fixture
def root(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "copy")


@pytest.mark.parametrize("resave", RESAVES)
def test_it_reads_the_same_and_a_resume_loses_nothing(first, root, resave):
    original, saved = first[1], set()
    for path in root.glob("run/*.csv"):
        saved.add(content := RESAVES[resave](path.read_text()).encode())
        path.write_bytes(content)
    assert recording.read(root / "run") == original

    resumed = train(root, 150)
    assert resumed.progress[:-5] == original.progress and resumed.evaluations[:-1] == original.evaluations
    copies = {path.read_bytes() for path in root.glob("run/*.bak")}
    assert copies == (set() if resave == "no final newline" else saved)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\n20,", "\nTotal,", "line 3 has 'Total' for steps"),
        ("\n20,", "\n2.000,", "line 3 has '2.000' for steps"),
        ("\n20,", "\n,", "line 3 has '' for steps"),
        ("\n20,", "\n2,000,", "line 3 has 9 cells, under 8 headings"),
        ("mean_q", "Q", "one column named mean_q"),
        ("steps", "t", "no line has the headings"),
    ],
)
def test_what_cannot_be_read_is_named_and_left_alone(root, old, new, cause):
    path = root / "run" / "progress.csv"
    path.write_text(text := path.read_text().replace(old, new))
    with pytest.raises(Damaged, match=cause):
        train(root, 150)
    assert path.read_text() == text


def test_a_save_during_training_does_not_spoil_later_rows(tmp_path):
    path = tmp_path / "log.csv"
    log = sheets.Log(path, ["a", "b"], [{"a": 1, "b": 0.5}])
    path.write_text("a;b\n1;0,5")
    log.append({"a": 2, "b": None})
    assert path.read_text() == "a,b\n1,0.5\n2,\n"
    assert [copy.read_text() for copy in tmp_path.glob("*.bak")] == ["a;b\n1;0,5"]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("NaN", None), ("n/a", None), ("NA", None), ("\N{MINUS SIGN}2,5", -2.5), ("1e\N{MINUS SIGN}2", 0.01)],
)
def test_other_programs_ways_to_write_nothing_and_minus(tmp_path, cell, value):
    path = tmp_path / "log.csv"
    path.write_text(f"a;b\n1;{cell}\n", "utf-8")
    assert sheets.read(path, ["a", "b"], counts={"a"}, required={"a"}) == [{"a": 1, "b": value}]
    with pytest.raises(Damaged, match=r"line 2 .* for b; it must be a whole number"):
        sheets.read(path, ["a", "b"], counts={"b"}, required={"b"})
