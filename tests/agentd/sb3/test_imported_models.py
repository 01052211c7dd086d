"""An imported model acts and estimates as it does in Stable-Baselines3."""

import io
import json
import pickle
import re
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn
from typer.testing import CliRunner

import agentd
from agentd import cli, sb3
from agentd.interop.sb3.archive import Archive
from agentd_client import Episode, Event, InvalidInput, NotAllowed
from onnx_support import run_onnx, samples
from sb3_support import LOPSIDED, THREE, VECTOR, Noise, batch, critics, trained
from support import invoke, refusal, run

MIXED = spaces.Dict([("z", VECTOR), ("gear", THREE), ("flags", spaces.MultiBinary(2))])
PICTURE, PLANES = spaces.Box(0, 255, (44, 52, 3), np.uint8), spaces.Box(0, 255, (2, 52, 44), np.uint8)
CAMERAS, STACKS = (
    spaces.Dict([("z", VECTOR), ("left", each), ("grid", spaces.Box(0, 1, (2, 3, 4))), ("right", each)])
    for each in (PICTURE, PLANES)
)
GEARS = spaces.MultiDiscrete([3, 2, 4])
CNN, NARROW = {"policy": "CnnPolicy"}, {"features_extractor_kwargs": {"features_dim": 9}}
NARROW_PARTS = {"features_extractor_kwargs": {"cnn_output_dim": 5}}
# fmt: off
CASES = {
    "dqn": ("DQN", VECTOR, THREE, {}, {}),
    "dqn, linear, one-hot": ("DQN", spaces.Discrete(7), THREE, {"net_arch": []}, {}),
    "dqn, several choices": ("DQN", spaces.MultiDiscrete([3, 4]), THREE, {"activation_fn": nn.Tanh}, {}),
    "dqn, grid": ("DQN", spaces.Box(0, 1, (4, 5, 3), np.float32), THREE, {"activation_fn": nn.ELU}, {}),
    "dqn, picture": ("DQN", spaces.Box(0, 255, (4, 5, 3), np.uint8), THREE, {"activation_fn": nn.SELU}, {}),
    "dqn, raw planes": ("DQN", spaces.Box(0, 255, (2, 4, 5), np.uint8), THREE, {"normalize_images": False}, {}),
    "ddpg, deep": ("DDPG", VECTOR, LOPSIDED, {"net_arch": [5] * 7, "activation_fn": nn.LeakyReLU}, {}),
    "td3, three critics": ("TD3", spaces.Box(-3, 3, (2, 3), np.float64), LOPSIDED,
                           {"net_arch": {"pi": [7], "qf": [5, 9]}, "n_critics": 3, "activation_fn": nn.GELU}, {}),
    "td3, dict": ("TD3", MIXED, LOPSIDED, {"activation_fn": nn.Mish}, {}),
    "sac": ("SAC", VECTOR, LOPSIDED, {"activation_fn": nn.SiLU}, {}),
    "sac, linear": ("SAC", VECTOR, LOPSIDED, {"net_arch": {"pi": [], "qf": [4]}, "activation_fn": nn.Sigmoid}, {}),
    "sac, gsde": ("SAC", spaces.Box(-99, 99, (4,)), LOPSIDED, {}, {"use_sde": True}),
    "sac, gsde, tight": ("SAC", VECTOR, LOPSIDED, {"clip_mean": 0.1, "activation_fn": nn.Softplus}, {"use_sde": True}),
    "sac, gsde, unclipped": ("SAC", spaces.Box(-99, 99, (4,)), LOPSIDED, {"clip_mean": 0}, {"use_sde": True}),
    "dqn, cnn": ("DQN", PICTURE, THREE, NARROW | {"activation_fn": nn.Tanh}, CNN),
    "sac, cnn, shared": ("SAC", PLANES, LOPSIDED, NARROW | {"share_features_extractor": True}, CNN),
    "td3, cameras": ("TD3", CAMERAS, LOPSIDED, NARROW_PARTS, {}),
    "ppo": ("PPO", VECTOR, THREE, {"net_arch": {"pi": [7], "vf": [5, 9]}}, {}),
    "ppo, gears": ("PPO", MIXED, GEARS, {"activation_fn": nn.ReLU}, {}),
    "ppo, many gears": ("PPO", VECTOR, spaces.MultiDiscrete([5] * 7 + [3]), {}, {}),
    "ppo, clipped": ("PPO", VECTOR, spaces.Box(np.float32([0, -5]), np.float32([0.001, 1])), {}, {}),
    "ppo, squashed": ("PPO", VECTOR, LOPSIDED, {"squash_output": True}, {"use_sde": True}),
    "ppo, cnn": ("PPO", PICTURE, THREE, NARROW | {"net_arch": []}, CNN),
    "ppo, scaled planes": ("PPO", spaces.Box(0, 1, (2, 36, 44)), THREE, NARROW | {"normalize_images": False}, CNN),
    "a2c, cameras": ("A2C", STACKS, LOPSIDED, NARROW_PARTS | {"share_features_extractor": False}, {}),
    "a2c, buttons": ("A2C", VECTOR, spaces.MultiBinary(3), {"ortho_init": False}, {}),
    "a2c, many buttons": ("A2C", VECTOR, spaces.MultiBinary(40), {}, {}),
}
# fmt: on


def check_agreement(host, agent, model, wrapper=None):
    observations = samples(agent.observation_space, 40, seed=1)
    seen = wrapper.normalize_obs(batch(observations)) if wrapper else batch(observations)
    expected = model.predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(agent.act(observations), expected, rtol=0, atol=1e-5)
    exported = run_onnx(host.export_onnx(agent.name), agent, observations)
    np.testing.assert_allclose(exported["action"], expected, rtol=0, atol=2e-5)
    with agent.stream(local=True) as stream:
        np.testing.assert_allclose(stream.start(observations[0]), expected[0], rtol=0, atol=2e-5)

    actions = np.array(samples(agent.action_space, 40))
    unit = wrapper.unnormalize_reward(np.ones(())) if wrapper else 1
    np.testing.assert_allclose(
        agent.values(observations, actions), unit * critics(model, seen, actions).mean(0), 1e-5, 1e-5
    )


@pytest.mark.parametrize("case", CASES)
def test_actions_and_values(daemon, name, tmp_path, case):
    algorithm, observation_space, action_space, options, arguments = CASES[case]
    path = tmp_path / "model.zip"
    model = trained(algorithm, Noise(observation_space, action_space), path, options=options, gamma=0.9, **arguments)
    file = sb3.convert(path, observation_space, action_space)
    for host in (agentd.embedded(device="cpu"), daemon.connect()):
        with host:
            agent = host.import_(name, file)
            assert (agent.spec.algorithm, agent.spec.settings["gamma"]) == (f"sb3-{algorithm.lower()}", 0.9)
            assert agent.stats().steps == 6
            check_agreement(host, agent, model)


def test_masks_leave_an_actor_its_likeliest_legal_action(host, name, tmp_path):
    model = trained("PPO", Noise(VECTOR, GEARS), tmp_path / "model.zip", options={"ortho_init": False})
    agent, observations = host.import_(name, sb3.convert(tmp_path / "model.zip", VECTOR, GEARS)), samples(VECTOR, 30)
    masks = np.random.default_rng(0).permuted(np.tile(np.arange(24) < 5, (30, 1)), axis=1)
    every = np.array(list(np.ndindex(3, 2, 4)))
    with torch.no_grad():
        distribution = model.policy.get_distribution(torch.tensor(batch(observations)))
        likelihoods = np.stack([distribution.log_prob(torch.tensor(action).expand(30, 3)) for action in every], 1)
    expected = every[np.where(masks, likelihoods, -np.inf).argmax(1)]
    np.testing.assert_array_equal(agent.act(observations, masks=masks), expected)
    logits = run_onnx(host.export_onnx(name), agent, observations)["logits"]
    np.testing.assert_array_equal(every[np.where(masks, logits, -np.inf).argmax(1)], expected)


def test_an_on_policy_model_is_judged_by_its_state_values(tmp_path):
    env = gym.make("FrozenLake-v1")
    trained("PPO", env, tmp_path / "model.zip")
    with agentd.embedded(device="cpu") as host:
        host.import_("a", sb3.convert(tmp_path / "model.zip", env.observation_space, env.action_space))
    assert "V in place of Q" in " ".join(CliRunner().invoke(cli.app, ["show", "a"]).stdout.split())
    judged = "--env", "FrozenLake-v1", "--agent", "a", "--episodes", 2
    report = " ".join(invoke("bias", *judged).split())
    assert "V estimate" in report and "V(s) in place of Q(s, a)" in report and "Q estimate" not in report
    bias = json.loads(invoke("bias", *judged, "--json"))
    assert bias["estimate"] == "V" and bias["exact"] is None


@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_imports_in_format_1_act_as_they_did(tmp_path, name):
    old = Path(__file__).parents[2] / "fixtures" / "format-1-imports"
    expected = json.loads((old / "expected.json").read_text())[name]
    with agentd.embedded(shutil.copytree(old / "store", tmp_path / "old"), device="cpu") as host:
        for agent in (host.agent(name), host.import_("copy", (old / f"{name}.safetensors").read_bytes())):
            actions = agent.act(expected["observations"])
            np.testing.assert_allclose(actions, expected["actions"], atol=1e-6)
            np.testing.assert_allclose(agent.values(expected["observations"], actions), expected["values"], atol=1e-6)


def test_shared_layers_of_an_early_on_policy_model(tmp_path):
    model = trained("PPO", Noise(), path := tmp_path / "model.zip", options={"ortho_init": False})
    layers = model.policy.mlp_extractor
    layers.value_net[0].load_state_dict(layers.policy_net[0].state_dict())
    early = {
        name.replace("policy_net.0", "shared_net.0").replace("_net.2", "_net.0"): tensor
        for name, tensor in model.policy.state_dict().items()
        if "value_net.0" not in name
    }
    with zipfile.ZipFile(path) as archive:
        data = archive.read("data")
    with zipfile.ZipFile(path, "w") as archive, io.BytesIO() as buffer:
        torch.save(early, buffer)
        archive.writestr("data", data)
        archive.writestr("policy.pth", buffer.getvalue())
    with agentd.embedded(device="cpu") as host:
        check_agreement(host, host.import_("a", sb3.convert(path, VECTOR, LOPSIDED)), model)


def test_a_stream_reports_each_critic_and_outlives_an_outlier(host, name, tmp_path):
    model = trained("TD3", Noise(), tmp_path / "model.zip")
    agent, observations = host.import_(name, sb3.convert(tmp_path / "model.zip", VECTOR, LOPSIDED)), samples(VECTOR, 2)
    with agent.lane_stream(2, with_values=True, hold=True, with_estimators=True) as stream:
        reply = stream.exchange([0, 1], [Event.START] * 2, observations, [0, 0])
        assert np.isfinite(stream.exchange([0], [Event.STEP], [[3e38] * 4], [0]).values).all()
    own = [reply.estimators["critic 1"], reply.estimators["critic 2"]]
    np.testing.assert_allclose(own, critics(model, batch(observations), reply.actions), atol=1e-5)


def test_it_is_frozen_and_survives_an_export_and_a_restart(host, store, name, tmp_path):
    model = trained("DQN", Noise(VECTOR, THREE), tmp_path / "model.zip")
    agent, observations = host.import_(name, sb3.convert(tmp_path / "model.zip", VECTOR, THREE)), samples(VECTOR, 2)
    episode = Episode(observations, [0], [1], True)
    for learn in (lambda: agent.stream(learn=True), lambda: agent.upload([episode]), agent.save):
        with pytest.raises(NotAllowed, match="frozen"):
            learn()
    assert agent.act(observations, masks=[[1, 0, 0], [0, 0, 1]]).tolist() == [0, 2]
    host.import_(f"{name}-copy", host.export(name))
    with agentd.embedded(store, device="cpu") as later:
        check_agreement(later, later.agent(f"{name}-copy"), model)


def write_statistics(folder, monkeypatch):
    """By the manual's own recipe."""
    manual = (Path(__file__).parents[3] / "docs" / "models.md").read_text()
    monkeypatch.chdir(folder)
    exec(next(code for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "obs_rms" in code), {})
    return folder / "statistics.json"


@pytest.mark.parametrize(
    ("algorithm", "observation_space", "wrapping", "sign"),
    [
        ("SAC", spaces.Box(999, 1001, (3,), np.float32), {"clip_obs": 1.5}, "outside the space's bounds"),
        ("SAC", spaces.Box(-np.inf, np.inf, (3,), np.float64), {"norm_reward": False}, "another dtype"),
        ("SAC", VECTOR, {"norm_obs": False}, "only rewards"),
        (
            "SAC",
            spaces.Dict({"a": spaces.Box(5, 6, (2,)), "b": VECTOR, "c": THREE}),
            {"norm_obs_keys": ["a"]},
            "bounds",
        ),
        ("PPO", VECTOR, {}, "from before that wrapper"),
    ],
)
def test_vec_normalize(tmp_path, monkeypatch, algorithm, observation_space, wrapping, sign):
    wrapper = VecNormalize(DummyVecEnv([lambda: Noise(observation_space)] * 2), **wrapping)
    model = trained(algorithm, wrapper, tmp_path / "model.zip", steps=12)
    arguments = tmp_path / "model.zip", observation_space, LOPSIDED
    with pytest.raises(InvalidInput, match=f"VecNormalize: .*{sign}.*--normalisation FILE.json"):
        sb3.convert(*arguments)
    wrapper.save(tmp_path / "vecnormalize.pkl")
    with pytest.raises(InvalidInput, match=r"is a pickle.*as JSON"):
        sb3.convert(*arguments, normalisation=tmp_path / "vecnormalize.pkl")
    with agentd.embedded(device="cpu") as host:
        agent = host.import_("a", sb3.convert(*arguments, normalisation=write_statistics(tmp_path, monkeypatch)))
        check_agreement(host, agent, model, wrapper)


@pytest.mark.parametrize("beside", ["vec_normalize.pkl", "Noise-v0/vecnormalize.pkl", "Noise-v0/obs_rms.pkl"])
def test_statistics_beside_a_model_are_a_sign_that_can_be_overruled(tmp_path, beside):
    trained("DQN", Noise(VECTOR, THREE), path := tmp_path / "best_model.zip")
    (tmp_path / "Noise-v0").mkdir()
    (tmp_path / "replay_buffer.pkl").touch()
    assert sb3.convert(path, VECTOR, THREE)
    (tmp_path / beside).touch()
    with pytest.raises(InvalidInput, match=beside):
        sb3.convert(path, VECTOR, THREE)
    assert sb3.convert(path, VECTOR, THREE, normalisation=False)


def test_the_manuals_recipe_reads_a_pickle_from_the_old_gym(tmp_path, monkeypatch):
    wrapper = VecNormalize(DummyVecEnv([Noise]))
    model = trained("TD3", wrapper, tmp_path / "model.zip")
    wrapper.observation_space.old_generator = np.random.RandomState(0)
    # In protocol 3, as in Python 3.7, a module's name is a line of text.
    old = pickle.dumps(wrapper, 3).replace(b"cgymnasium.", b"cgym.").replace(b"cnumpy._core.", b"cnumpy.core.")
    assert b"cgym.spaces.box\n" in old
    (tmp_path / "vecnormalize.pkl").write_bytes(old)
    statistics = write_statistics(tmp_path, monkeypatch)
    statistics.write_text(statistics.read_text(), encoding="utf-8-sig")
    with agentd.embedded(device="cpu") as host:
        agent = host.import_("a", sb3.convert(tmp_path / "model.zip", VECTOR, LOPSIDED, normalisation=statistics))
        check_agreement(host, agent, model, wrapper)


def make_old(path, variables_name):
    """Rewrites a model as Stable-Baselines3 saved it under the old Gym, and before torch's files were zips."""
    with zipfile.ZipFile(path) as archive:
        data = json.loads(archive.read("data").replace(b"gymnasium.", b"gym.").replace(b'"_shape"', b'"shape"'))
        weights, variables = (torch.load(archive.open(name)) for name in ("policy.pth", "pytorch_variables.pth"))
    data["policy_kwargs"]["device"] = "cpu"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps(data))
        for name, tensors in (("policy.pth", weights), (variables_name, {"log_ent_coef": None} | variables)):
            torch.save(tensors, buffer := io.BytesIO(), _use_new_zipfile_serialization=False)
            archive.writestr(name, buffer.getvalue())


@pytest.mark.parametrize(("variables_name", "entropy"), [("tensors.pth", "auto_0.25"), ("pytorch_variables.pth", 0.25)])
def test_a_model_from_the_old_gym(tmp_path, variables_name, entropy):
    unbounded, path = spaces.Box(-np.inf, np.inf, (4,)), tmp_path / "model.zip"
    model = trained("SAC", Noise(unbounded), path, ent_coef=entropy)
    with pytest.raises(InvalidInput, match="observation space"):
        sb3.convert(path, VECTOR, LOPSIDED)
    make_old(path, variables_name)
    with pytest.raises(InvalidInput, match=r"observation space is Box\(shape \[4\]"):
        sb3.convert(path, spaces.Box(-3, 3, (5,)), LOPSIDED)
    with agentd.embedded(device="cpu") as host:
        for name, space in (("same", unbounded), ("bounded-since", spaces.Box(-9, 9, (4,)))):
            agent = host.import_(name, sb3.convert(path, space, LOPSIDED))
            assert agent.spec.settings["entropy_coefficient"] == pytest.approx(0.25, abs=0.01)
            check_agreement(host, agent, model)


@pytest.mark.parametrize("fault", ["code", "cut short", "a view past its storage"])
def test_a_bad_file_in_torchs_old_format_is_refused(tmp_path, fault):
    class Touching:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    weights = {"weight": Touching() if fault == "code" else torch.zeros(77)}
    torch.save(weights, buffer := io.BytesIO(), _use_new_zipfile_serialization=False)
    content = buffer.getvalue()[: -4 if fault == "cut short" else None]
    if fault == "a view past its storage":
        content = content.replace(b"K\x4d\x85", b"K\x4e\x85")  # the shape (77,) becomes (78,)
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("data", "{}"), archive.writestr("policy.pth", content)
    with pytest.raises(InvalidInput, match="could run code" if fault == "code" else "not a whole"):
        Archive(tmp_path / "model.zip").tensors("policy.pth")
    assert not (tmp_path / "touched").exists()


def test_the_commands_import_and_judge_a_model(daemon, name, tmp_path):
    path, server = tmp_path / "model.zip", ("--server", daemon.address)
    model = trained("SAC", gym.make("Pendulum-v1"), path, gamma=0.8, ent_coef=0.25)
    assert "needs --env" in refusal("agentd", "import", path, "--name", name, *server)
    assert "sb3-sac" in run("agentd", "import", path, "--name", name, "--env", "Pendulum-v1", *server).stdout

    judged = "--env", "Pendulum-v1", "--agent", name, "--episodes", 2, "--max-steps", 20, *server
    assert "0.25 times its entropy" in " ".join(invoke("bias", *judged).split())
    bias = json.loads(invoke("eval", *judged, "--json"))["bias"]
    assert bias["gamma"] == 0.8 and len(bias["estimators"]) == 2 and "entropy" in bias["note"]

    with daemon.connect() as host:
        check_agreement(host, agent := host.agent(name), model)
        with agent.stream() as stream:
            stream.start([1, 0, 0])
            stream.step([1, 0, 0], 1, True)
    assert "entropy" in json.loads(invoke("bias", "--agent", name, *server, "--json"))["note"]


@pytest.mark.parametrize("env", ["cartpole", "gymnasium:CartPole-v1", "simulator.py:make"])
def test_the_command_imports_without_a_daemon(tmp_path, monkeypatch, env):
    monkeypatch.chdir(tmp_path)
    Path("simulator.py").write_text("import gymnasium\nmake = lambda: gymnasium.make('CartPole-v1')")
    model = trained("DQN", gym.make("CartPole-v1"), "model.zip")
    CliRunner().invoke(cli.app, ["import", "model.zip", "--name", "a", "--env", env], catch_exceptions=False)
    with agentd.embedded(device="cpu") as host:
        check_agreement(host, host.agent("a"), model)
    assert "entropy" not in invoke("bias", "--env", "CartPole-v1", "--agent", "a", "--episodes", 1)
