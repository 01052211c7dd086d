"""The first command that a new user types, from start to finish."""

import statistics

from support import run


def test_harness_eval_on_hopper(benchmark, report, monkeypatch):
    """The first run fills numba's cache, and is not counted."""
    monkeypatch.delenv("OMP_NUM_THREADS")
    benchmark.pedantic(lambda: run("harness", "eval", "--env", "hopper"), rounds=3, warmup_rounds=1)
    seconds = benchmark.stats.stats.data
    report("time", f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
