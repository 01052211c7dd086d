import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import agentd
from agentd.networks.fast import Forward
from agentd_client import AgentError, Damaged, LimitExceeded
from support import LINE, SMALL, TWO, feed, fingerprint, saved_arrays, tree

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def stored(tmp_path):
    with agentd.embedded(tmp_path / "store") as host:
        for name in ("hurt", "whole"):
            feed(host.create(name, "dqn", LINE, TWO, settings=SMALL), 2)
    return tmp_path / "store"


@pytest.mark.parametrize("released", sorted(FIXTURES.glob("format-?")), ids=lambda path: path.name)
def test_every_released_format_opens_whole(released, tmp_path):
    """Never regenerate these stores: they stand for what users have on their disks."""
    shutil.copytree(released / "store", tmp_path / "store")
    expected = json.loads((released / "expected.json").read_text())
    with agentd.embedded(tmp_path / "store", device="cpu") as host:
        for name, facts in expected.items():
            agent = host.agent(name)
            assert (agent.info().published, agent.info().best) == (1, 2)
            assert fingerprint(agent) == pytest.approx(facts["published"], abs=1e-4)
            imported = host.import_(f"{name}-copy", (released / f"{name}.safetensors").read_bytes())
            assert fingerprint(imported) == fingerprint(agent)
            # The replay, the optimisers and the target networks all come through.
            old = load_file(released / "store" / "agents" / name / "000002" / "learner.safetensors")
            before, new = fingerprint(host.agent(f"{name}@2")), saved_arrays(tmp_path / "store", agent)
            assert all(np.array_equal(new[key], array) for key, array in old.items())
            assert fingerprint(host.agent(f"{name}@3")) == before
            feed(agent, 1, first=4)
            assert (agent.stats().steps, agent.stats().updates) == (50, 34)
            assert 0 < abs(np.subtract(fingerprint(host.agent(f"{name}@latest")), before)).max() < 1


@pytest.mark.parametrize("name", ["adaadqn", "adaaddpg"])
def test_an_agent_of_format_1_learns_on_in_any_units(tmp_path, name):
    shutil.copytree(FIXTURES / "format-1" / "store", tmp_path / "store")
    with agentd.embedded(tmp_path / "store", device="cpu") as host, host.agent(name).stream(learn=True) as stream:
        for _ in range(1000):
            action = stream.start([0])
            stream.step([0], 1e6, True)
        assert host.agent(f"{name}@latest").values([[0]], [action]) == pytest.approx([1e6], rel=0.05)


def flip_a_bit(content):
    return content[:-5] + bytes([content[-5] ^ 1]) + content[-4:]


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("agent.json", lambda content: content[:40], "agent.json"),
        ("agent.json", lambda content: content.replace(b'"format": 2', b'"format": 3'), "newer agentd"),
        ("agent.json", lambda content: content.replace(b'"dqn"', b'"dqm"'), "unknown algorithm"),
        ("000001/version.json", lambda content: b"", "version.json"),
        ("000001/policy.safetensors", flip_a_bit, "policy.safetensors"),
        ("000001/policy.safetensors", lambda content: pickle.dumps({}), "policy.safetensors"),
        ("000001/learner.safetensors", lambda content: content[:-1], "learner.safetensors"),
    ],
)
def test_a_damaged_agent_is_reported_and_the_others_load(stored, file, damage, words):
    path = stored / "agents" / "hurt" / file
    path.write_bytes(damage(path.read_bytes()))
    with agentd.embedded(stored) as host:
        listed = {agent.name: agent for agent in host.agents()}
        assert words in listed["hurt"].damage
        with pytest.raises(Damaged, match=words):
            feed(host.agent("hurt"), 1)
        assert (listed["whole"].damage, len(feed(host.agent("whole"), 1))) == ("", 10)
        host.delete("hurt")
        assert "hurt" not in [agent.name for agent in host.agents()]


def test_removing_a_damaged_version_by_hand_falls_back_to_the_one_before(stored):
    with agentd.embedded(stored) as host:
        feed(host.agent("hurt"), 1)
    shutil.rmtree(stored / "agents" / "hurt" / "000002")
    with agentd.embedded(stored) as host:
        feed(host.agent("hurt"), 3)
        assert host.agent("hurt").stats().steps == 50


def test_the_store_is_private_and_reading_leaves_it_alone(stored):
    assert not any(path.stat().st_mode & 0o077 for path in (stored, *stored.rglob("*")))
    before = tree(stored)
    with agentd.embedded(stored) as host, host.agent("whole").stream() as stream:
        stream.start([0])
        host.agents()
    assert tree(stored) == before


@pytest.mark.slow
def test_a_program_that_forgets_to_close_its_host_loses_nothing(stored):
    script = (
        f"import agentd; s = agentd.embedded({str(stored)!r}).agent('whole').stream(True); s.start(0); s.step(1, 1)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    with agentd.embedded(stored) as host:
        assert host.agent("whole").stats().steps == 21


@pytest.mark.parametrize(
    ("failure", "error", "words"),
    [(torch.OutOfMemoryError("secret"), LimitExceeded, "GPU"), (KeyError("secret"), AgentError, "internal")],
)
def test_a_failure_inside_fails_one_call_and_keeps_its_details_back(stored, monkeypatch, failure, error, words):
    def fail(self):
        raise failure

    with agentd.embedded(stored) as host, host.agent("whole").stream(learn=True) as stream:
        stream.start([0])
        with monkeypatch.context() as patch:
            patch.setattr(Forward, "__call__", fail)
            # A step may be answered before its updates fail, and then the next one is told.
            for call in (lambda: [stream.step([1], 0) for _ in range(2)], lambda: host.agent("hurt").act([[0]])):
                with pytest.raises(error, match=words) as caught:
                    call()
                assert "secret" not in str(caught.value)
        stream.start([0])
        assert stream.step([1], 0, True) is None
