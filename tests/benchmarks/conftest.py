"""Benchmarks run only when this folder is named: `pytest tests/benchmarks`. They report, and never fail on time."""

import os
import statistics
import time

import pytest

FIGURES = []


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    for line in FIGURES:
        terminalreporter.line(line)


@pytest.fixture
def report(benchmark, request):
    def add(label, text):
        benchmark.extra_info[label] = text
        FIGURES.append(f"{request.node.name.removeprefix('test_')}: {label}: {text}")

    return add


@pytest.fixture
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


@pytest.fixture
def race(benchmark, report):
    """Times us and each peer in turn, round after round, since a machine's speed drifts."""

    def run(ours, peers, steps, rounds=5):
        seconds = {name: [] for name in peers}

        def time_peers():
            for name, peer in peers.items():
                started = time.perf_counter()
                peer(steps)
                seconds[name].append(time.perf_counter() - started)

        for contestant in (ours, *peers.values()):
            contestant(steps)
        benchmark.pedantic(lambda: ours(steps), setup=time_peers, rounds=rounds)
        own = benchmark.stats.stats.data
        report("agentd", f"{steps / statistics.median(own):,.0f} steps/s")
        for name, theirs in seconds.items():
            ratios = sorted(peer / us for peer, us in zip(theirs, own, strict=True))
            spread = f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            report(name, f"{steps / statistics.median(theirs):,.0f} steps/s; agentd is {spread}")

    return run
