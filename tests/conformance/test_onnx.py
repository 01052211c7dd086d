"""An exported policy, run by onnxruntime, acts as the agent does."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from gymnasium import spaces

from agentd_client import Episode, NotFound
from onnx_support import run_onnx, samples
from support import LINE, TWO, feed, run

NEAR_1000 = spaces.Box(999.9, 1000.1, (3,), np.float32)
LOPSIDED = spaces.Box(np.float32([0, -5]), np.float32([10, 1]))
FROM_MINUS_ONE = spaces.Discrete(3, start=-1)
COMBINED = spaces.MultiDiscrete([2, 3], start=[5, -1])
NESTED = spaces.Dict(
    [("z", NEAR_1000), ("arm", spaces.Tuple([FROM_MINUS_ONE, spaces.MultiBinary(2)])), ("gears", COMBINED)]
)
GRID = spaces.Box(0, 1, (5, 6, 2), bool)
# fmt: off
CASES = {
    "near 1000": ("adaadqn", NEAR_1000, FROM_MINUS_ONE, {"reward_scale": 0.1}),
    "float64 near 1000": ("dqn", spaces.Box(999.999, 1000.001, (2,), np.float64), TWO, {}),
    "ensemble": ("maxmin-dqn", NESTED, COMBINED, {"members": 3}),
    "unnormalised": ("dqn", spaces.Box(-9, 9, (2, 2), np.int16), spaces.MultiBinary(2), {"recipe": "paper"}),
    "one-hot": ("ddqn", FROM_MINUS_ONE, TWO, {}),
    "grid": ("adaadqn", GRID, spaces.Discrete(4), {}),
    "measured grid": ("dqn", spaces.Box(-3, 3, (2, 4, 4), np.float32), TWO, {}),
    "frames": ("dqn", spaces.Box(0, 255, (2, 36, 44, 3), np.uint8), spaces.Discrete(4), {"batch_size": 2}),
    "actor": ("adaaddpg", NEAR_1000, LOPSIDED, {}),
    "actor on a grid": ("td3", GRID, spaces.Box(-2, 3, (2, 2), np.float64), {}),
    "whole controls": ("ddpg", NESTED, spaces.Box(-50, 50, (2,), np.int32), {}),
}
# fmt: on


def teach(agent, steps=24):
    rewards = np.random.default_rng(0).normal(size=steps)
    agent.upload(
        [Episode(samples(agent.observation_space, steps + 1), samples(agent.action_space, steps), rewards, True)]
    )


def check_export(host, agent, observations):
    outputs, expected = run_onnx(host.export_onnx(agent.name), agent, observations), agent.act(observations)
    assert outputs["action"].dtype == expected.dtype and outputs["action"].shape == expected.shape
    np.testing.assert_allclose(outputs["action"], expected, rtol=0, atol=1e-5)
    if not isinstance(agent.action_space, spaces.Box):
        np.testing.assert_allclose(outputs["q_values"].max(1), agent.values(observations, expected), 1e-4, 1e-5)
    return outputs


@pytest.mark.parametrize("case", CASES)
def test_networks(host, create, case):
    algorithm, observation_space, action_space, settings = CASES[case]
    agent = create(algorithm, observation_space, action_space, replay_size=32, **settings)
    teach(agent)
    outputs = check_export(host, agent, samples(observation_space, 20, seed=1))
    assert len(np.unique(outputs.get("q_values", outputs["action"]), axis=0)) > 1
    check_export(host, agent, samples(observation_space, 1, seed=2))


def test_outliers_are_fenced_in_as_by_the_agent(host, create):
    agent = create("td3", NEAR_1000, LOPSIDED)
    teach(agent)
    check_export(host, agent, [[1e30, 1000, -1e30], [0, 0, 0]])


def test_a_table_and_masks(host, name):
    observation_space = spaces.Dict({"place": FROM_MINUS_ONE, "gears": COMBINED})
    agent = host.create(name, "adaaq", observation_space, COMBINED)
    teach(agent, 200)
    observations = samples(observation_space, 100, seed=1)
    values = check_export(host, agent, observations)["q_values"]
    masks = np.random.default_rng(0).permuted(np.tile(np.arange(6) < 2, (100, 1)), axis=1)
    best = np.unravel_index(np.where(masks, values, -np.inf).argmax(1), COMBINED.nvec)
    np.testing.assert_array_equal(np.stack(best, 1) + COMBINED.start, agent.act(observations, masks=masks))


def test_a_reference_chooses_the_version(host, create):
    agent, observations = create("dqn", LINE, TWO), [[0.5]]
    feed(agent, 4)
    first, newest = (
        run_onnx(host.export_onnx(f"{agent.name}@{which}"), agent, observations) for which in (0, "latest")
    )
    untrained = host.agent(f"{agent.name}@0")
    assert first["q_values"][0, 0] == pytest.approx(untrained.values(observations, [0])[0], abs=1e-5)
    assert first["q_values"][0, 0] != pytest.approx(newest["q_values"][0, 0], abs=1e-5)
    metadata = onnx.load_from_string(host.export_onnx(f"{agent.name}@0")).metadata_props
    assert {entry.key: entry.value for entry in metadata} == {
        "agent": f"{agent.name}@0",
        "algorithm": "dqn",
        "steps": "0",
    }
    with pytest.raises(NotFound):
        host.export_onnx(f"{agent.name}@99")


def test_the_command_exports_a_shipped_policy(daemon, tmp_path):
    run("agentd", "export", "hopper", tmp_path / "policy.onnx", "--server", daemon.address)
    with daemon.connect() as host:
        agent, observations = host.agent("hopper"), np.random.default_rng(0).normal(0, 0.2, (50, 11))
        outputs = run_onnx((tmp_path / "policy.onnx").read_bytes(), agent, observations)
        np.testing.assert_allclose(outputs["action"], agent.act(observations), atol=1e-5)
    assert [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]


def test_a_daemon_imports_onnx_only_when_it_is_asked_for():
    code = "import sys, agentd.cli, agentd.server.daemon; sys.exit(bool({'onnx', 'agentd.sb3'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_example_trains_the_daemon_by_acting_locally(daemon, name):
    example = Path(__file__).parents[2] / "examples" / "act_locally.py"
    line = [sys.executable, example, "--server", daemon.address, "--name", name]
    done = subprocess.run(line, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0 and "docked 50 of 50" in done.stdout, done.stdout + done.stderr
    with daemon.connect() as host:
        assert host.agent(name).stats().updates > 0
