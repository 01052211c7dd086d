"""An exported policy, run by onnxruntime, acts as the agent does."""

import functools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces
from torch import nn

import agentd
from agentd.common import plugins
from agentd_client import Episode, InvalidInput, NotFound
from agentd_client.layout import ActionLayout
from onnx_support import by_part, run_onnx, samples
from support import LINE, SMALL, TWO, feed, run

NEAR_1000 = spaces.Box(999.9, 1000.1, (3,), np.float32)
LOPSIDED = spaces.Box(np.float32([0, -5]), np.float32([10, 1]))
FROM_MINUS_ONE = spaces.Discrete(3, start=-1)
COMBINED = spaces.MultiDiscrete([2, 3], start=[5, -1])
NESTED = spaces.Dict(
    [("z", NEAR_1000), ("arm", spaces.Tuple([FROM_MINUS_ONE, spaces.MultiBinary(2)])), ("gears", COMBINED)]
)
GRID = spaces.Box(0, 1, (5, 6, 2), bool)
CAMERA = spaces.Dict(camera=spaces.Box(0, 255, (3, 36, 40), np.uint8), grid=GRID, place=NEAR_1000)
BRANCHED = spaces.MultiDiscrete([5] * 7 + [3], start=[-2] * 8)
SWITCHES = spaces.Dict(gear=FROM_MINUS_ONE, rest=spaces.Tuple([spaces.MultiBinary(2), COMBINED]))
LEVERS = spaces.Tuple([LOPSIDED, spaces.Box(0, 900, (2, 1), np.uint16), spaces.Box(-1, 3, (), np.float64)])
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
    "camera in a dict": ("dqn", CAMERA, TWO, {"batch_size": 2}),
    "camera, unnormalised": ("dqn", CAMERA, TWO, {"batch_size": 2, "normalise_observations": False}),
    "gaussian": ("sac", spaces.Box(0, 900, (3,), np.uint16), LOPSIDED, {}),
    "branched": ("maxmin-dqn", NEAR_1000, BRANCHED, {}),
    "discrete parts": ("dqn", NEAR_1000, SWITCHES, {}),
    "box parts": ("td3", NEAR_1000, LEVERS, {}),
    "mixed parts": ("adaaddpg", NEAR_1000, spaces.Dict(a=SWITCHES, b=LOPSIDED, c=TWO, d=LEVERS[2]), {}),
    "mixed and branched": ("sac", NEAR_1000, spaces.Tuple([BRANCHED, LOPSIDED]), {}),
}
# fmt: on


def teach(agent, steps=24):
    rewards = np.random.default_rng(0).normal(size=steps)
    agent.upload(
        [Episode(samples(agent.observation_space, steps + 1), samples(agent.action_space, steps), rewards, True)]
    )


def check_export(host, agent, observations):
    outputs, expected = run_onnx(host.export_onnx(agent.name), agent, observations), agent.act(observations)
    parts = by_part("action", agent.action_space, expected)
    assert outputs.keys() - {"q_values"} == parts.keys()
    for name, part in parts.items():
        np.testing.assert_allclose(outputs[name], part, rtol=0, atol=1e-5, strict=True)
    if (actions := ActionLayout(agent.action_space)).discrete:
        ends = actions.discrete.counts.cumsum()[:-1] if actions.is_branched else []
        best = np.mean([branch.max(1) for branch in np.split(outputs["q_values"], ends, 1)], 0)
        np.testing.assert_allclose(best, agent.values(observations, expected), 1e-4, 1e-5)
    return outputs


@pytest.mark.parametrize("case", CASES)
def test_networks(host, create, case):
    algorithm, observation_space, action_space, settings = CASES[case]
    agent = create(algorithm, observation_space, action_space, replay_size=32, **settings)
    teach(agent)
    outputs = check_export(host, agent, samples(observation_space, 20, seed=1))
    assert len(np.unique(list(outputs.values())[-1], axis=0)) > 1
    check_export(host, agent, samples(observation_space, 1, seed=2))


class Eyes(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.look = nn.Sequential(nn.Conv2d(3, 2, 9, 9), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten(2))
        self.attend = nn.TransformerEncoderLayer(16, 2, 8, batch_first=True)

    def forward(self, parts):
        return torch.cat([self.attend(self.look(parts["camera"])).flatten(1), parts["place"]], 1)


class Applying(nn.Linear):
    def __init__(self, function, *sizes):
        super().__init__(*sizes)
        self.function = function

    def forward(self, values):
        return self.function(super().forward(values))


@pytest.fixture
def with_plugins(tmp_path, monkeypatch):
    def create(function, algorithm="dqn", actions=TWO):
        agentd.register_network("own", functools.partial(Applying, function))
        agentd.register_encoder("eyes", Eyes)
        settings = SMALL | {"network": "own", "encoder": "eyes", "replay_size": 32}
        return host, host.create("a", algorithm, CAMERA, actions, settings=settings)

    for shelf in (plugins.NETWORKS, plugins.ENCODERS):
        monkeypatch.setattr(shelf, "registered", {})
    with agentd.embedded(tmp_path, device="cpu") as host:
        yield create


@pytest.mark.parametrize(("algorithm", "actions"), [("maxmin-dqn", TWO), ("sac", spaces.Tuple([TWO, LOPSIDED]))])
def test_plugins(with_plugins, capfd, recwarn, algorithm, actions):
    host, agent = with_plugins(lambda x: x.view(x.shape[0], -1) * x.sigmoid(), algorithm, actions)
    teach(agent)
    capfd.readouterr(), recwarn.clear()
    with torch.inference_mode():
        check_export(host, agent, samples(CAMERA, 5))
    with agent.stream(local=True) as stream:
        chosen, layout = [stream.start(seen) for seen in samples(CAMERA, 5)], ActionLayout(actions)
    np.testing.assert_allclose(layout.pack(chosen, 5), layout.pack(agent.act(samples(CAMERA, 5)), 5), atol=1e-5)
    assert capfd.readouterr() == ("", "") and not recwarn.list


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.cummax(1).values, "'aten::cummax'"),
        (lambda x: x if x.sum() > 0 else -x, r"line \d+ of test_onnx.py turns a tensor"),
        (lambda x: x * x.max().item(), r"line \d+ of test_onnx.py turns a tensor"),
        (lambda x: x.view(len(x), -1), r"in place of len\(x\)"),
    ],
)
def test_a_module_that_cannot_be_exported(with_plugins, capfd, function, cause):
    host, agent = with_plugins(function)
    with pytest.raises(InvalidInput, match=f"^[^\n]*cannot be exported to ONNX[^\n]*{cause}[^\n]*$"):
        host.export_onnx(agent.name)
    assert capfd.readouterr() == ("", "")


def test_exports_beside_each_other_and_beside_learning(host, create):
    settings = {"accelerate": False, "seed": 3}
    exported, learning, alone = (create("dqn", **settings) for _ in range(3))
    feed(alone, 6)
    with ThreadPoolExecutor(3) as pool:
        files = pool.map(host.export_onnx, [exported.name] * 12)
        feed(learning, 6)
        assert len(set(files)) == 1
    assert learning.values([[0.5]], [0]) == alone.values([[0.5]], [0])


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


def test_a_table_with_parts_to_its_actions(host, name):
    agent = host.create(name, "q", COMBINED, SWITCHES)
    teach(agent, 200)
    check_export(host, agent, samples(COMBINED, 20))


def test_a_reference_chooses_the_version(host, create):
    agent, observations = create("dqn", LINE, TWO), [[0.5]]
    feed(agent, 4)
    first, newest = (
        run_onnx(host.export_onnx(f"{agent.name}@{which}"), agent, observations) for which in (0, "latest")
    )
    untrained = host.agent(f"{agent.name}@0")
    assert first["q_values"][0, 0] == pytest.approx(untrained.values(observations, [0])[0], abs=1e-5)
    assert first["q_values"][0, 0] != pytest.approx(newest["q_values"][0, 0], abs=1e-5)
    model = onnx.load_from_string(host.export_onnx(f"{agent.name}@0"))
    assert [opset.version for opset in model.opset_import] == [17] and model.ir_version == 8
    assert onnx.TensorProto.DOUBLE not in {
        value.type.tensor_type.elem_type for value in onnx.shape_inference.infer_shapes(model).graph.value_info
    }
    assert {entry.key: entry.value for entry in model.metadata_props} == {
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
