import os
import statistics
import time
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import agentd
from agentd_client import Event
from benchmarks.memory import bytes_in_use
from support import LINE, SMALL, TWO

TRANSITIONS, LANES = 10**6, 1000


def fill(agent):
    lanes = range(LANES)
    observations = np.random.default_rng(0).normal(size=(LANES, *agent.observation_space.shape))
    with agent.lane_stream(LANES, learn=True) as stream:
        for event in [Event.START] + [Event.STEP] * (TRANSITIONS // LANES):
            stream.exchange(lanes, [event] * LANES, observations, np.ones(LANES))


def peak_growth(work):
    """By Linux's own high-water mark, which misses no moment."""
    before = bytes_in_use()
    Path("/proc/self/clear_refs").write_text("5")
    work()
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) - before


@pytest.mark.parametrize(("features", "controls"), [(11, 3), (105, 8)], ids=["hopper", "ant"])
def test_saving_a_million_transitions(benchmark, report, tmp_path, features, controls):
    """Against a plain write and fsync of the same bytes, which likewise replaces the file before it."""
    both = spaces.Box(-np.inf, np.inf, (features,), np.float64), spaces.Box(-1, 1, (controls,), np.float32)
    with agentd.embedded(tmp_path, device="cpu") as host:
        agent = host.create(
            "a", "adaaddpg", *both, settings=dict.fromkeys(["replay_size", "learning_starts"], TRANSITIONS)
        )
        fill(agent)
        growth = peak_growth(agent.save)
        content = b"".join(map(Path.read_bytes, max((tmp_path / "agents" / "a").glob("0*")).iterdir()))
        plain = []

        def write_plainly():
            started = time.perf_counter()
            with (tmp_path / "draft").open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            (tmp_path / "draft").replace(tmp_path / "plain")
            plain.append(time.perf_counter() - started)

        write_plainly()
        benchmark.pedantic(agent.save, setup=write_plainly, rounds=5)
    saves = benchmark.stats.stats.data
    ratios = sorted(ours / theirs for ours, theirs in zip(saves, plain[1:], strict=True))
    report("save", f"{len(content) / 1e6:,.0f} MB in {statistics.median(saves):.2f} s")
    report("against write and fsync", f"{statistics.median(ratios):.2f}x as long ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    report("peak memory", f"{growth / 1e6:+,.0f} MB")
    assert growth < len(content) / 2


def test_saving_among_many_kept_versions(benchmark, report, tmp_path):
    """The two agents take turns, so that the disk's moods fall on both."""
    with agentd.embedded(tmp_path, device="cpu") as host:
        few, many = (host.create(name, "dqn", LINE, TWO, settings=SMALL) for name in ("few", "many"))
        for agent, versions in ((few, 250), (many, 1250)):
            for _ in range(versions):
                agent.save()
        among_few = []

        def save_among_few():
            started = time.perf_counter()
            few.save()
            among_few.append(time.perf_counter() - started)

        benchmark.pedantic(many.save, setup=save_among_few, rounds=50)
    small, large = statistics.median(among_few), statistics.median(benchmark.stats.stats.data)
    report("save", f"{1e3 * small:.1f} ms among 250 versions, {1e3 * large:.1f} ms among 1,250")
    assert large < 1.5 * small
