"""The known answers at the default network sizes, on three seeds. Unlike a timing, a wrong answer fails."""

import pytest

from known_answers.runner import Verdict, solve
from known_answers.tasks import CASES


@pytest.mark.parametrize("transport", ["embedded"])
@pytest.mark.parametrize(("task", "family"), CASES)
def test_known_answer(benchmark, report, host, task, family):
    runs = benchmark.pedantic(lambda: [solve(host, task, family, seed, full=True) for seed in range(3)])
    verdict = Verdict(
        [estimate for run in runs for estimate in run.estimates],
        [f"{where} (seed {seed})" for seed, run in enumerate(runs) for where in run.mistakes],
    )
    report("worst of 3 seeds", str(verdict))
    assert verdict.is_right, str(verdict)
