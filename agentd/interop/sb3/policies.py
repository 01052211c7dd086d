"""Policies that were trained elsewhere: plain MLPs that act and estimate, and never learn."""

import itertools
from abc import abstractmethod
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor
from torch.nn import functional

from agentd.algorithms.blueprints import Blueprint
from agentd.learners.base import Appraisal, Arrays, Policy, numbered
from agentd.networks.encoding import Encoding
from agentd.networks.heads import Choices, Controls, legal_only
from agentd_client.errors import Diverged
from agentd_client.layout import Observations

ALGORITHMS = {"sb3-dqn": spaces.Discrete, "sb3-ddpg": spaces.Box, "sb3-td3": spaces.Box, "sb3-sac": spaces.Box}
"""Each with the kind of action space that it needs."""

Activation = Literal["relu", "tanh", "elu", "leaky_relu", "gelu", "silu", "mish", "selu", "sigmoid", "softplus"]
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=65536)], ...], Field(max_length=64)]

_PASS_FLOATS = 2**22  # larger batches are served in pieces of this size


class ImportedSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    gamma: float = Field(ge=0, le=1)
    activation: Activation
    """A function of torch.nn.functional, with its default arguments."""
    channels: Literal["first", "last"] | None = None
    """How the weights expect a three-dimensional observation to be read."""
    hidden: Widths
    """Of the Q network or the critics."""
    members: int = Field(1, ge=1, le=1000)
    actor_hidden: Widths | None = None
    actor_clip: float | None = Field(None, gt=0, le=1e30)
    """The bound of the actor's output before its tanh."""
    reward_scale: float = Field(1.0, ge=1e-12, le=1e12)
    """The factor that rewards had in training. Values are reported without it."""
    entropy_coefficient: float | None = Field(None, ge=0)
    """In reward units: the weight of the policy's entropy in the values."""


class Mlp:
    """An ensemble of dense networks."""

    def __init__(self, widths: tuple[int, ...], members: int, activation: Activation) -> None:
        self.activation, self.members, self._widest = activation, members, max(widths)
        self._activate = getattr(functional, activation)
        zeros = partial(torch.zeros, dtype=torch.float32, device="cpu")
        # In the layout of torch's own layers, so that the products round as they did in training.
        self._layers = [
            (zeros(members, outputs, inputs), zeros(members, outputs)) for inputs, outputs in itertools.pairwise(widths)
        ]
        self._each = [[(weight[member], bias[member]) for weight, bias in self._layers] for member in range(members)]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """[members, rows, outputs]."""
        pieces = torch.from_numpy(inputs).split(max(1, _PASS_FLOATS // self._widest))
        out = np.array([np.concatenate([self._run(layers, piece) for piece in pieces]) for layers in self._each])
        if not np.isfinite(out).all():
            raise Diverged("the agent's outputs are not finite")
        return out

    def _run(self, layers: list[tuple[Tensor, Tensor]], values: Tensor) -> np.ndarray:
        for weight, bias in layers[:-1]:
            values = self._activate(functional.linear(values, weight, bias))
        return functional.linear(values, *layers[-1]).numpy()

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        """Views of each weight, [members, inputs, outputs], and bias."""
        return [(weight.mT, bias) for weight, bias in self._layers]


class ImportedPolicy(Policy):
    """Runs on the CPU. Its input is (features - shift) * scale, clipped to ±limit."""

    def __init__(self, blueprint: Blueprint, device: object) -> None:
        self.settings: ImportedSettings = blueprint.settings
        self.encoding = Encoding(blueprint.observation_space, self.settings.channels, flat=True)
        self.reward_scale = self.settings.reward_scale
        self.shift, self.scale, self.limit = np.zeros((3, self.encoding.size))
        self.networks = {
            name: Mlp(widths, members, self.settings.activation)
            for name, (widths, members) in self.shapes(blueprint).items()
        }
        self.cost = self.memory(blueprint) // 4

    @classmethod
    @abstractmethod
    def shapes(cls, blueprint: Blueprint) -> dict[str, tuple[tuple[int, ...], int]]:
        """Each network's widths, from its input to its output, and its number of members."""

    @classmethod
    def memory(cls, blueprint: Blueprint) -> int:
        return sum(
            4 * members * (inputs + 1) * outputs
            for widths, members in cls.shapes(blueprint).values()
            for inputs, outputs in itertools.pairwise(widths)
        )

    def inputs(self, observations: Observations) -> np.ndarray:
        standardised = (self.encoding.flatten(observations) - self.shift) * self.scale
        return np.minimum(np.maximum(standardised, -self.limit), self.limit).astype(np.float32)

    def values(self, observations: Observations, actions: np.ndarray) -> np.ndarray:
        return self.appraise(observations, actions, None).values

    def snapshot(self) -> Self:
        return self

    def arrays(self) -> Arrays:
        arrays: dict[str, np.ndarray | Tensor]
        arrays = {"features.shift": self.shift, "features.scale": self.scale, "features.limit": self.limit}
        for name, network in self.networks.items():
            for index, (weight, bias) in enumerate(network.layers()):
                arrays |= {f"{name}.{index}.weight": weight, f"{name}.{index}.bias": bias}
        return arrays


class ImportedQPolicy(ImportedPolicy):
    def __init__(self, blueprint: Blueprint, device: object) -> None:
        super().__init__(blueprint, device)
        self.codec = Choices.of(blueprint.action_space)

    @classmethod
    def shapes(cls, blueprint: Blueprint) -> dict[str, tuple[tuple[int, ...], int]]:
        features, choices = Encoding(blueprint.observation_space).size, Choices.of(blueprint.action_space).count
        return {"q": ((features, *blueprint.settings.hidden, choices), 1)}

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        values = self.networks["q"](self.inputs(observations))[0]
        return self.codec.to_environment(legal_only(values, masks).argmax(1))

    def appraise(self, observations: Observations, actions: np.ndarray, masks: np.ndarray | None) -> Appraisal:
        values = self.networks["q"](self.inputs(observations))[0] / self.reward_scale
        return Appraisal(values[np.arange(len(actions)), self.codec.from_environment(actions)])


class ImportedActorCriticPolicy(ImportedPolicy):
    def __init__(self, blueprint: Blueprint, device: object) -> None:
        super().__init__(blueprint, device)
        self.codec = Controls(blueprint.action_space)

    @classmethod
    def shapes(cls, blueprint: Blueprint) -> dict[str, tuple[tuple[int, ...], int]]:
        features, controls = Encoding(blueprint.observation_space).size, Controls(blueprint.action_space).size
        settings = blueprint.settings
        return {
            "actor": ((features, *(settings.actor_hidden or ()), controls), 1),
            "critics": ((features + controls, *settings.hidden, 1), settings.members),
        }

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        output = self.networks["actor"](self.inputs(observations))[0]
        if bound := self.settings.actor_clip:
            output = output.clip(-bound, bound)
        return self.codec.to_environment(np.tanh(output))

    def appraise(self, observations: Observations, actions: np.ndarray, masks: np.ndarray | None) -> Appraisal:
        inputs = np.concatenate([self.inputs(observations), self.codec.from_environment(actions)], axis=1)
        critics = self.networks["critics"](inputs)[..., 0] / self.reward_scale
        return Appraisal(critics.mean(0), numbered("critic", critics))
