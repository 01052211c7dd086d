"""A model's networks: their shapes from its weights, and what the weights cannot say from its options."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from agentd.interop.sb3.modules import Activation
from agentd.networks.heads import Choices
from agentd_client.errors import InvalidInput
from agentd_client.layout import Part

_ELSEWHERE = "run such a model in Stable-Baselines3, and `Agent.upload` its episodes to a learner"
_ON_POLICY = ("sb3-ppo", "sb3-a2c")
_ACTIVATIONS = {name.replace("_", ""): name for name in get_args(Activation)}
_KNOWN_EXTRACTOR = re.compile(
    r"<class 'stable_baselines3\.common\.torch_layers\.(FlattenExtractor|CombinedExtractor|NatureCNN)'>"
)
# Those that are read, that the weights show, or that matter only in training.
_KNOWN_OPTIONS = {
    *(":type:", ":serialized:", "activation_fn", "clip_mean", "normalize_images", "features_extractor_class"),
    *("net_arch", "n_critics", "use_sde", "share_features_extractor", "features_extractor_kwargs"),
    *("optimizer_class", "optimizer_kwargs", "log_std_init", "use_expln", "sde_net_arch", "device"),
    *("ortho_init", "full_std", "squash_output"),
}
_UNUSED_WEIGHTS = re.compile(r"(q_net|actor|critic)_target\.|(actor\.)?log_std")


class Linear(NamedTuple):
    """A layer as a `Block` keeps it."""

    weight: np.ndarray
    """[members, inputs, outputs]."""
    bias: np.ndarray


class Network(NamedTuple):
    pictures: dict[int, list[Linear]]
    """The layers that encode each picture, by its number among the observation's parts."""
    dense: list[Linear]

    @property
    def hidden(self) -> list[int]:
        return [layer.bias.shape[1] for layer in self.dense[:-1]]

    def named(self, name: str) -> dict[str, np.ndarray]:
        """By the names that its module gives them."""
        stacks = {f"{name}.encoder.{index}": layers for index, layers in self.pictures.items()}
        stacks[f"{name}.body" if self.pictures else name] = self.dense
        return {
            f"{prefix}.{index}.{field}": array
            for prefix, layers in stacks.items()
            for index, layer in enumerate(layers)
            for field, array in layer._asdict().items()
        }


def algorithm(data: Mapping[str, Any]) -> str:
    module = data["policy_class"]["__module__"]
    if found := re.fullmatch(r"stable_baselines3\.(dqn|td3|sac)\.policies", module):
        # DDPG is TD3 with these two turned off.
        is_ddpg = data.get("policy_delay") == 1 and data.get("target_noise_clip") == 0
        return "sb3-ddpg" if is_ddpg else f"sb3-{found[1]}"
    # TRPO, from sb3-contrib, has the same policies.
    if module == "stable_baselines3.common.policies" and "cg_max_steps" not in data:
        return "sb3-ppo" if "clip_range" in data else "sb3-a2c"
    raise InvalidInput(
        f"the model's policy class comes from {module:.100}, but only the built-in policies of Stable-Baselines3's "
        f"DQN, DDPG, TD3, SAC, PPO and A2C can be imported; {_ELSEWHERE}"
    )


def check_options(options: Mapping[str, Any]) -> None:
    if unknown := sorted(options.keys() - _KNOWN_OPTIONS):
        raise InvalidInput(f"the model's policy_kwargs has {unknown[0]!r:.60}, which is not known here; {_ELSEWHERE}")
    extractor = options.get("features_extractor_class")
    if extractor and not _KNOWN_EXTRACTOR.fullmatch(extractor):
        raise InvalidInput(
            f"the model's features extractor is {extractor:.100}, and only its code says what it computes; {_ELSEWHERE}"
        )


def activation(options: Mapping[str, Any], algorithm: str) -> str:
    text = options.get("activation_fn")
    if text is None:
        return "tanh" if algorithm in _ON_POLICY else "relu"
    found = re.fullmatch(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", text)
    if not (found and found[1].lower() in _ACTIVATIONS):
        known = ", ".join(_ACTIVATIONS.values())
        raise InvalidInput(f"the model's activation is {text:.100}, not one of torch's {known}; {_ELSEWHERE}")
    return _ACTIVATIONS[found[1].lower()]


def actor_clip(options: Mapping[str, Any], weights: Mapping[str, Tensor]) -> float | None:
    """SAC with state-dependent exploration wraps its last layer in a clip."""
    return float(options.get("clip_mean", 2)) if "actor.log_std" in weights and "actor.mu.0.bias" in weights else None


def networks(weights: Mapping[str, Tensor], algorithm: str, parts: list[Part]) -> dict[str, Network]:
    """`parts` are the observation's, as the model saw them. Refuses a model that has any weight besides these."""
    reader = _Reader(weights, parts)
    if algorithm == "sb3-dqn":
        found = {"q": reader.network(["q_net."], [["q_net.q_net"]])}
    elif algorithm in _ON_POLICY:
        # Early versions had shared layers, and one extractor. Later ones also keep the actor's under that name.
        shared = "mlp_extractor.shared_net"
        found = {
            "actor": reader.network(["pi_", ""], [[shared, "mlp_extractor.policy_net", "action_net"]]),
            "value": reader.network(["vf_", ""], [[shared, "mlp_extractor.value_net", "value_net"]]),
        }
    else:
        count = sum(bool(re.fullmatch(r"critic\.qf\d+\.0\.bias", name)) for name in weights)
        found = {
            "actor": reader.network(["actor."], [["actor.latent_pi", "actor.mu"]]),
            "critics": reader.network(["critic."], [[f"critic.qf{index}"] for index in range(count)]),
        }
    if reader.left:
        raise InvalidInput(
            f"the model has weights that are not known here, such as {min(reader.left):.100}; {_ELSEWHERE}"
        )
    return found


def by_choice(logits: Linear, action_space: Space) -> Linear:
    """The last layer, with an output for each flag of a mask. A combination's logit is the sum of its dimensions'."""
    part, choices = Part.of(action_space), Choices.of(action_space)
    starts = part.counts.ravel().cumsum() - part.counts.ravel()
    if part.is_binary:
        # The model has one logit for each button, that of 1 against 0.
        logits = Linear(*(np.stack([0 * each, each], -1).reshape(*each.shape[:-1], -1) for each in logits))
    if choices.branches == part.size:
        return logits
    columns = choices.to_environment(np.arange(choices.count)) + starts
    return Linear(*(each[..., columns].sum(-1) for each in logits))


class _Reader:
    def __init__(self, weights: Mapping[str, Tensor], parts: list[Part]) -> None:
        self._weights, self._parts = weights, parts
        self.left = {name for name in weights if not _UNUSED_WEIGHTS.match(name)}

    def network(self, owners: list[str], members: list[list[str]]) -> Network:
        """Each member is a run of modules, after the features extractor of the first of `owners` that has one."""
        pictures: dict[int, list[Linear]] = {}
        for owner in owners:
            for index, part in enumerate(self._parts):
                prefix = f"{owner}features_extractor" + f".extractors.{part.name}" * bool(part.path)
                if layers := self._nature_cnn(prefix):
                    pictures.setdefault(index, _stacked([layers] * len(members)))
        return Network(pictures, _stacked([self._layers(*prefixes) for prefixes in members]))

    def _nature_cnn(self, prefix: str) -> list[tuple[Tensor, Tensor]]:
        """With the channels last in each layer's inputs."""
        convolutions = [(weight.permute(0, 2, 3, 1), bias) for weight, bias in self._layers(f"{prefix}.cnn")]
        if not convolutions:
            return []
        ((weight, bias),), filters = self._layers(f"{prefix}.linear"), len(convolutions[-1][1])
        return [*convolutions, (weight.unflatten(1, (filters, -1)).mT, bias)]

    def _layers(self, *prefixes: str) -> list[tuple[Tensor, Tensor]]:
        """Each prefix names one layer, or a Sequential in which every other module is an activation."""
        weights, suffixes = self._weights, ["", *(f".{2 * index}" for index in range(len(self._weights)))]
        names = [prefix + suffix for prefix in prefixes for suffix in suffixes if f"{prefix}{suffix}.bias" in weights]
        self.left -= {f"{name}.{field}" for name in names for field in Linear._fields}
        return [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in names]


def _stacked(members: list[list[tuple[Tensor, Tensor]]]) -> list[Linear]:
    return [
        Linear(
            torch.stack([weight.flatten(1) for weight, _ in layer]).float().mT.numpy(),
            torch.stack([bias for _, bias in layer]).float().numpy(),
        )
        for layer in zip(*members, strict=True)
    ]
