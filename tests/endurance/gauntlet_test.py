"""The gauntlet's own rules, on runs that are far too short to learn."""

import pytest

from endurance import gauntlet
from endurance.gauntlet import Trial, Zoo


@pytest.mark.parametrize(
    ("scores", "zoo", "verdict"),
    [
        ([-105, -105], -100, "matches"),
        ([-106, -105], -100, "learns"),
        ([-10, -10], None, "learns"),
        ([-110, -199], -100, "fails"),
    ],
)
def test_verdicts(scores, zoo, verdict):
    seeds, random = [[score - 1, score + 1] * 10 for score in scores], [-210, -190] * 25
    assert gauntlet.verdict(seeds, random, zoo and Zoo("DQN", zoo, 1)) == verdict


@pytest.mark.slow
def test_a_finished_run_is_not_redone_and_a_failed_one_is_named(tmp_path, monkeypatch, capsys):
    trials = [Trial("CartPole-v1", False, 100, 1, Zoo("DQN", 500, 50_000)), Trial("Missing-v0", True, 100, 1)]
    monkeypatch.setattr(gauntlet, "TRIALS", trials)
    arguments = ["--out", str(tmp_path), "--seeds", "1", "--jobs", "1"]
    assert gauntlet.main(arguments) == 1
    first = capsys.readouterr()
    assert "unknown environment 'Missing-v0'" in first.err and "| unfinished |" in first.out
    monkeypatch.setattr(gauntlet, "harness", None)
    assert gauntlet.main([*arguments, "--task", "CartPole-v1"]) == 0
    assert capsys.readouterr().out.splitlines()[2] == first.out.splitlines()[2]
