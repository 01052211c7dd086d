"""Whether loading a CSV log takes time and memory in proportion to its rows."""

import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

# In a process of its own, for its peak memory. Unlike getrusage, VmHWM forgets the parent's.
LOAD = """
import re, sys, time
from pathlib import Path
import agentd
from harness.envs.task import Task
from harness.running import pretraining, training

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1e3

def report(what):
    print(f"{what} in {time.process_time() - started:.1f} s of processor time, with {peak() - before:,.0f} MB more")

path = Path(sys.argv[1])
with agentd.embedded(path.with_name("store"), device="cpu") as host:
    import torch
    before, started = peak(), time.process_time()
    log = pretraining.read(path, {}, None, None)
    report("read")
    stored = pretraining.pretrain(host, training.Plan(Task("ENV"), "agent"), log, None, None, 1, lambda *_: None)
    report(f"read, kept and saved {stored.steps:,} steps")
"""


@pytest.mark.parametrize("rows", [1_000_000, 10_000_000])
def test_loading_a_log(announce, one_core, tmp_path, rows):
    random, counts = np.random.default_rng(0), np.arange(rows)
    table = {"timestamp": counts.astype("datetime64[s]"), "episode": counts // 100, "step": counts % 100}
    table |= {name: random.random(rows).round(4) for name in ("obs_0", "obs_1", "obs_2", "obs_3", "action", "reward")}
    pyarrow.csv.write_csv(pa.table(table), path := tmp_path / "log.csv")
    for line in subprocess.check_output([sys.executable, "-c", LOAD, path], text=True).splitlines():
        announce(f"{path.stat().st_size / 1e6:,.0f} MB of CSV", line)
    shutil.rmtree(tmp_path)
