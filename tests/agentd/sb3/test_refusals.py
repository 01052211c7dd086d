"""What cannot be read safely and rightly is refused, with its cause."""

import base64
import functools
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.td3.policies import TD3Policy

import agentd
from agentd import sb3
from agentd.store import formats
from agentd_client import InvalidInput, LimitExceeded
from sb3_support import LOPSIDED, THREE, VECTOR, Noise, trained


class Doubling(FlattenExtractor):
    """Has no weights to give it away."""

    def forward(self, observations):
        return 2 * observations


class OwnPolicy(TD3Policy):
    pass


class Trap:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return Path.touch, (self._path,)


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.zip"
    trained("SAC", Noise(), path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def altered(entries, tmp_path):
    """Writes the model with some entries replaced or, for None, left out."""

    def write(changes, compression=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(tmp_path / "model.zip", "w", compression, compresslevel=1) as archive:
            for name, content in (entries | changes).items():
                if content is not None:
                    archive.writestr(name, content)
        return tmp_path / "model.zip"

    return write


def saved(tensors):
    torch.save(tensors, buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"options": {"features_extractor_class": Doubling}}, "extractor is .*Doubling"),
        ({"options": {"activation_fn": torch.nn.Hardswish}}, "activation is .*Hardswish"),
        ({"options": {"activation_fn": functools.partial(torch.nn.LeakyReLU, 0.3)}}, "activation is .*partial"),
        ({"policy": OwnPolicy}, "policy class comes from .*test_refusals"),
    ],
)
def test_custom_code(tmp_path, arguments, cause):
    trained("TD3", Noise(), tmp_path / "model.zip", steps=0, **arguments)
    with pytest.raises(InvalidInput, match=f"{cause}.*Agent.upload"):
        sb3.convert(tmp_path / "model.zip", VECTOR, LOPSIDED)


def test_weights_that_are_not_known(entries, altered):
    weights = torch.load(io.BytesIO(entries["policy.pth"])) | {"actor.lstm.weight": torch.zeros(1)}
    with pytest.raises(InvalidInput, match=r"such as actor\.lstm\.weight"):
        sb3.convert(altered({"policy.pth": saved(weights)}), VECTOR, LOPSIDED)


@pytest.mark.parametrize("part", ["0", "7"])
def test_a_file_whose_pictures_do_not_fit(altered, part):
    spec, checkpoint = formats.read_export(sb3.convert(altered({}), VECTOR, LOPSIDED))
    spec.settings["pictures"] = {part: {"channels": "first", "features": 4}}
    with agentd.embedded(device="cpu") as host, pytest.raises(InvalidInput, match="picture"):
        host.import_("a", formats.export(spec, checkpoint))


@pytest.mark.parametrize(
    ("observation_space", "action_space", "cause"),
    [
        (spaces.Box(-3, 3, (2, 2)), LOPSIDED, r"observation space is Box\(shape \[4\]"),
        (spaces.Box(-3, 4, (4,)), LOPSIDED, "observation space"),
        (spaces.Discrete(4), LOPSIDED, "observation space"),
        (VECTOR, spaces.Box(np.float32([0, -5]), np.float32([10, 1.001])), r"action space.*high \[10\. +1\.\]"),
        (VECTOR, spaces.Discrete(2), "action space"),
        (VECTOR, spaces.Discrete(2, start=1), "start"),
    ],
)
def test_other_spaces(altered, observation_space, action_space, cause):
    with pytest.raises(InvalidInput, match=cause):
        sb3.convert(altered({}), observation_space, action_space)


def test_a_dict_in_another_order(tmp_path):
    parts = [("a", VECTOR), ("b", VECTOR)]
    trained("DQN", Noise(spaces.Dict(parts), THREE), tmp_path / "model.zip", steps=0)
    with pytest.raises(InvalidInput, match="observation space is Dict"):
        sb3.convert(tmp_path / "model.zip", spaces.Dict(parts[::-1]), THREE)


def test_no_pickle_runs(entries, altered, tmp_path):
    trap = Trap(tmp_path / "sprung")
    data = json.loads(entries["data"])
    for value in data.values():
        if isinstance(value, dict) and ":serialized:" in value:
            value[":serialized:"] = base64.b64encode(pickle.dumps(trap)).decode()
    assert sb3.convert(altered({"data": json.dumps(data)}), VECTOR, LOPSIDED)
    with pytest.raises(InvalidInput, match="could run code"):
        sb3.convert(altered({"policy.pth": saved({"weight": trap})}), VECTOR, LOPSIDED)
    assert not (tmp_path / "sprung").exists()


def test_damaged_files(entries, altered):
    weights = torch.load(io.BytesIO(entries["policy.pth"]))
    for changes in [
        {"data": None},
        {"data": b"[1"},
        {"policy.pth": entries["policy.pth"][:-100]},
        {"policy.pth": saved([1, 2])},
        {"policy.pth": saved(weights | {"actor.mu.bias": torch.full((2,), torch.nan)})},
        {"policy.pth": saved(weights | {"critic.qf1.2.weight": torch.zeros(3)})},
        {"pytorch_variables.pth": None},
    ]:
        with pytest.raises(InvalidInput, match="not a whole Stable-Baselines3 model"):
            sb3.convert(altered(changes), VECTOR, LOPSIDED)
    path = altered({})
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InvalidInput, match=r"not a whole Stable-Baselines3 model \(File is not a zip file\)$"):
        sb3.convert(path, VECTOR, LOPSIDED)


def test_odd_values_never_crash(entries, altered):
    data, refused = json.loads(entries["data"]), 0
    keys = ["policy_class", "policy_kwargs", "observation_space", "action_space", "gamma", "num_timesteps", "_last_obs"]
    with agentd.embedded(device="cpu") as host:
        for number, change in enumerate({key: value} for key in keys for value in (None, -1, "x", [], {"a": 1})):
            try:
                host.import_(f"a{number}", sb3.convert(altered({"data": json.dumps(data | change)}), VECTOR, LOPSIDED))
            except InvalidInput:
                refused += 1
    assert refused == 30  # a model needs no last observation


def test_files_that_unpack_to_too_much(altered):
    vast = saved({"actor.mu.weight": torch.zeros(1).expand(2**20, 2**20)})
    for changes in ({"data": bytes(65 * 2**20)}, {"policy.pth": vast}):
        with pytest.raises(LimitExceeded, match="unpacks to"):
            sb3.convert(altered(changes), VECTOR, LOPSIDED)
    with pytest.raises(InvalidInput, match="not by deflate"):
        sb3.convert(altered({}, zipfile.ZIP_BZIP2), VECTOR, LOPSIDED)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"obs_rms": {"mean": [0] * 3, "var": [1] * 3}}, r"shape \(3,\), not \(4,\)"),
        ({"obs_rms": {"mean": [0] * 4, "var": [-1] * 4}}, "variance above 0"),
        ({"obs_rms": None}, "obs_rms is missing"),
        ({"norm_reward": True}, "ret_rms is missing"),
        ({"clip_obs": None}, "clip_obs"),
    ],
)
def test_wrong_statistics(altered, tmp_path, change, cause):
    right = {"norm_obs": True, "norm_reward": False, "clip_obs": 10, "epsilon": 1e-8}
    (tmp_path / "file").write_text(json.dumps(right | {"obs_rms": {"mean": [0] * 4, "var": [1] * 4}} | change))
    with pytest.raises(InvalidInput, match=cause):
        sb3.convert(altered({}), VECTOR, LOPSIDED, normalisation=tmp_path / "file")
