"""Agents do not depend on the process, the installation or the GPU around them."""

import importlib
import sys

import pytest
import torch
from gymnasium import spaces
from numba import config

import agentd
from agentd import compiling
from agentd.hosting.devices import Devices
from agentd.hosting.kinds import kind_of
from agentd_client import InvalidInput
from agentd_client.records import AgentSpec
from support import LINE, PUSH, SMALL, TWO, feed

SOURCE = """
from pathlib import Path
from agentd.compiling import cached

@cached([Path(__file__).with_name("called.txt")])
def double(x):
    return 2 * x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a cached function as a new process would, and returns whether it came from the cache."""
    (tmp_path / "doubling.py").write_text(SOURCE)
    (tmp_path / "called.txt").write_text("one")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(config, "CACHE_DIR", "")

    def from_cache():
        compiling._remove_broken_files.cache_clear()
        double = importlib.import_module("doubling").double
        assert double(2) == 4
        del sys.modules["doubling"]
        return bool(double.stats.cache_hits)

    return from_cache


def test_compiled_code_is_kept_until_a_called_file_changes(load, tmp_path):
    assert [load(), load()] == [False, True]
    (tmp_path / "called.txt").write_text("two")
    assert [load(), load()] == [False, True]
    assert not config.CACHE_LOCATOR_CLASSES


@pytest.mark.parametrize(("suffix", "length"), [("nbi", 0), ("nbi", 40), ("nbc", 0)])
def test_a_broken_cache_is_made_again(load, tmp_path, suffix, length):
    load()
    (path,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(path.read_bytes()[:length])
    assert [load(), load()] == [False, True]


def test_with_nowhere_to_write_it_compiles_afresh(load, tmp_path, monkeypatch):
    # Files where folders should go, since permissions do not stop root.
    (tmp_path / "__pycache__").touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "called.txt"))
    assert [load(), load()] == [False, False]


def test_torchs_global_settings_change_nothing(tmp_path):
    def outputs(store):
        found = []
        with agentd.embedded(store, device="cpu") as host:
            for name, seen, actions in (("dqn", spaces.Box(0, 1, (36, 36, 1)), TWO), ("td3", LINE, PUSH)):
                agent = host.create(name, name, seen, actions, settings=SMALL)
                feed(agent, 2)
                found += [host.export(name), host.export_onnx(name)]
        return found

    usual = outputs(tmp_path / "usual")
    cudnn, mkldnn = torch.backends.cudnn.conv, torch.backends.mkldnn.conv
    before = cudnn.fp32_precision, mkldnn.fp32_precision
    cudnn.fp32_precision, mkldnn.fp32_precision = "ieee", "bf16"
    torch.set_default_dtype(torch.float64)
    try:
        assert outputs(tmp_path / "changed") == usual
        assert mkldnn.fp32_precision == "bf16"
    finally:
        torch.set_default_dtype(torch.float32)
        cudnn.fp32_precision, mkldnn.fp32_precision = before


@pytest.mark.parametrize(
    ("gpu", "built", "runs"),
    [
        ((6, 1), "sm_75 sm_90 compute_90", False),
        ((8, 9), "sm_75 sm_86 sm_90", True),
        ((8, 0), "sm_75 sm_86", False),
        ((12, 0), "sm_90 compute_90a", False),
        ((12, 0), "sm_90 compute_90", True),
        ((9, 4), "gfx90a", True),
    ],
)
def test_a_gpu_without_kernels_is_passed_over(monkeypatch, caplog, gpu, built, runs):
    pretend_gpu(monkeypatch, gpu, built)
    chosen = Devices("auto").for_learner(kind_of(AgentSpec("adaaddpg", LINE, PUSH)))
    assert (chosen.type, "no kernels" in caplog.text) == (("cuda", False) if runs else ("cpu", True))
    if not runs:
        with pytest.raises(InvalidInput, match="--device cpu"):
            Devices("cuda")


@pytest.mark.parametrize(
    ("observations", "actions", "learner", "policy"),
    [
        (spaces.Discrete(500), spaces.Discrete(6), "cpu", "cpu"),
        (LINE, TWO, "cpu", "cpu"),
        (LINE, PUSH, "cuda", "cpu"),
        (spaces.Box(0, 255, (4, 84, 84), "uint8"), TWO, "cuda", "cpu"),
        (spaces.Box(0, 255, (4, 160, 160), "uint8"), TWO, "cuda", "cuda"),
    ],
)
def test_auto_keeps_small_agents_off_a_gpu(monkeypatch, observations, actions, learner, policy):
    pretend_gpu(monkeypatch, (9, 0), "sm_90")
    kind, auto = kind_of(AgentSpec("", observations, actions)), Devices("auto")
    assert (auto.for_learner(kind).type, auto.for_policy(kind).type) == (learner, policy)
    assert Devices("cuda").for_policy(kind).type == "cuda"


def pretend_gpu(monkeypatch, gpu, built):
    """A mock of torch's answers."""
    answers = {"is_available": True, "device_count": 1, "get_arch_list": built.split(), "get_device_capability": gpu}
    for function, answer in answers.items():
        monkeypatch.setattr(torch.cuda, function, lambda *_, answer=answer: answer)
