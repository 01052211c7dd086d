"""A model's networks: their shapes from its weights, and what the weights cannot say from its options."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from agentd.interop.sb3.policies import Activation
from agentd_client.errors import InvalidInput

_ELSEWHERE = "run such a model in Stable-Baselines3, and `Agent.upload` its episodes to a learner"
_ACTIVATIONS = {name.replace("_", ""): name for name in get_args(Activation)}
_PLAIN_EXTRACTOR = re.compile(r"<class 'stable_baselines3\.common\.torch_layers\.(Flatten|Combined)Extractor'>")
# Those that are read, that the weights show, or that matter only in training.
_KNOWN_OPTIONS = {
    *(":type:", ":serialized:", "activation_fn", "clip_mean", "normalize_images", "features_extractor_class"),
    *("net_arch", "n_critics", "use_sde", "share_features_extractor", "features_extractor_kwargs"),
    *("optimizer_class", "optimizer_kwargs", "log_std_init", "use_expln", "sde_net_arch", "device"),
}
_UNUSED_WEIGHTS = re.compile(r"(q_net|actor|critic)_target\.|actor\.log_std")


class Network(NamedTuple):
    weights: list[np.ndarray]
    """[members, inputs, outputs] for each layer."""
    biases: list[np.ndarray]

    @property
    def hidden(self) -> list[int]:
        return [bias.shape[1] for bias in self.biases[:-1]]


def algorithm(data: Mapping[str, Any]) -> str:
    module = data["policy_class"]["__module__"]
    if found := re.fullmatch(r"stable_baselines3\.(dqn|td3|sac)\.policies", module):
        # DDPG is TD3 with these two turned off.
        is_ddpg = data.get("policy_delay") == 1 and data.get("target_noise_clip") == 0
        return "sb3-ddpg" if is_ddpg else f"sb3-{found[1]}"
    if "gae_lambda" in data:
        raise InvalidInput(
            "this is an on-policy model, such as PPO or A2C, and has no Q values; only DQN, DDPG, TD3 and SAC "
            f"can be imported, so {_ELSEWHERE}"
        )
    raise InvalidInput(
        f"the model's policy class comes from {module:.100}, and only its code says what it computes; only the "
        f"MlpPolicy and MultiInputPolicy of Stable-Baselines3's DQN, DDPG, TD3 and SAC can be imported, so {_ELSEWHERE}"
    )


def check_options(options: Mapping[str, Any]) -> None:
    if unknown := sorted(options.keys() - _KNOWN_OPTIONS):
        raise InvalidInput(f"the model's policy_kwargs has {unknown[0]!r:.60}, which is not known here; {_ELSEWHERE}")
    extractor = options.get("features_extractor_class")
    if extractor and not _PLAIN_EXTRACTOR.fullmatch(extractor):
        raise InvalidInput(f"the model's features extractor is {extractor:.100}, which is not an MLP; {_ELSEWHERE}")


def activation(options: Mapping[str, Any]) -> str:
    text = options.get("activation_fn")
    if text is None:
        return "relu"
    found = re.fullmatch(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", text)
    if not (found and found[1].lower() in _ACTIVATIONS):
        known = ", ".join(_ACTIVATIONS.values())
        raise InvalidInput(f"the model's activation is {text:.100}, not one of torch's {known}; {_ELSEWHERE}")
    return _ACTIVATIONS[found[1].lower()]


def actor_clip(options: Mapping[str, Any], weights: Mapping[str, Tensor]) -> float | None:
    """SAC with state-dependent exploration wraps its last layer in a clip."""
    return float(options.get("clip_mean", 2)) if "actor.log_std" in weights and "actor.mu.0.bias" in weights else None


def networks(weights: Mapping[str, Tensor], algorithm: str) -> dict[str, Network]:
    """Refuses a model that has any weight besides these."""
    left = {name: tensor for name, tensor in weights.items() if not _UNUSED_WEIGHTS.match(name)}
    if algorithm == "sb3-dqn":
        members = {"q": [_take_layers(left, "q_net.q_net")]}
    else:
        members = {"actor": [_take_layers(left, "actor.latent_pi") + _take_layers(left, "actor.mu")], "critics": []}
        while critic := _take_layers(left, f"critic.qf{len(members['critics'])}"):
            members["critics"].append(critic)
    if left:
        raise InvalidInput(
            f"the model has weights outside an MLP, such as {next(iter(left)):.100}, as a CNN does; {_ELSEWHERE}"
        )
    return {name: _stacked(each) for name, each in members.items()}


def _take_layers(weights: dict[str, Tensor], prefix: str) -> list[tuple[Tensor, Tensor]]:
    """One layer, or those of a Sequential, in which every other module is an activation."""
    names = [prefix, *(f"{prefix}.{2 * index}" for index in range(len(weights)))]
    return [(weights.pop(f"{name}.weight"), weights.pop(f"{name}.bias")) for name in names if f"{name}.bias" in weights]


def _stacked(members: list[list[tuple[Tensor, Tensor]]]) -> Network:
    layers = list(zip(*members, strict=True))
    return Network(
        [torch.stack([weight for weight, _ in layer]).float().mT.numpy() for layer in layers],
        [torch.stack([bias for _, bias in layer]).float().numpy() for layer in layers],
    )
