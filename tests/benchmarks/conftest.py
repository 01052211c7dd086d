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
def announce(request, capsys):
    """Prints a figure at once, so that a run that is cut short still has it, and again at the end."""

    def add(label, text):
        FIGURES.append(f"{request.node.name.removeprefix('test_')}: {label}: {text}")
        with capsys.disabled():
            print(f"\n{FIGURES[-1]}", end=" ", flush=True)

    return add


@pytest.fixture
def report(benchmark, announce):
    def add(label, text):
        benchmark.extra_info[label] = text
        announce(label, text)

    return add


@pytest.fixture
def rehearsing(pytestconfig):
    """With `--benchmark-disable` the work runs untimed, which fills the compilers' caches."""
    return pytestconfig.getoption("benchmark_disable")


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
            report(name, f"{steps / statistics.median(theirs):,.0f} steps/s; agentd is {_spread(ratios)}")

    return run


@pytest.fixture
def race_for_time(announce, rehearsing):
    """Like `race`, but each gets the same time, which suits speeds that are far apart or unknown.

    A contestant does a little work when called, and returns how much. The first is compared with the others.
    """

    def rate(contestant, seconds):
        done, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            done += contestant()
        return done / elapsed

    def run(contestants, unit, seconds=0.3, rounds=3):
        for contestant in contestants.values():
            assert contestant() + contestant() > 0
        if rehearsing:
            return
        rates = {name: [] for name in contestants}
        for _ in range(rounds):
            for name, contestant in contestants.items():
                rates[name].append(rate(contestant, seconds))
        (first, own), *others = rates.items()
        announce(first, f"{statistics.median(own):,.0f} {unit}/s")
        for name, theirs in others:
            ratios = sorted(us / peer for us, peer in zip(own, theirs, strict=True))
            announce(name, f"{statistics.median(theirs):,.0f} {unit}/s; {first} is {_spread(ratios)}")

    return run


def _spread(ratios):
    return f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
