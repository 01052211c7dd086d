"""Policies that were trained elsewhere. They act and estimate as our own do, and never learn."""

from abc import abstractmethod
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict, Field
from torch import nn

from agentd.algorithms.blueprints import Blueprint
from agentd.interop.sb3.modules import Activation, FixedFeatures, Mlp, Picture, with_pictures
from agentd.learners.actor_critic_policy import ActorCriticPolicy
from agentd.learners.base import Appraisal, Arrays, Saved, copy_into
from agentd.learners.deep_policy import DeepPolicy
from agentd.learners.q_policy import QPolicy
from agentd.networks.encoding import Channels, Encoding
from agentd.networks.heads import Choices, Controls
from agentd.networks.weights import Template, Weights
from agentd_client.errors import InvalidInput
from agentd_client.layout import Observations

Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=65536)], ...], Field(max_length=64)]


class ImportedSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    action_gain: ClassVar[float] = 1
    actor: ClassVar[str] = "deterministic"

    gamma: float = Field(ge=0, le=1)
    activation: Activation
    """A function of torch.nn.functional, with its default arguments."""
    channels: Channels | None = None
    """How the weights expect a three-dimensional observation to be read."""
    pictures: dict[int, Picture] = {}
    """By their numbers among the observation's parts."""
    hidden: Widths
    """Of the networks that estimate values."""
    members: int = Field(1, ge=1, le=1000)
    actor_hidden: Widths | None = None
    actor_clip: float | None = Field(None, gt=0, le=1e30)
    """The bound of the actor's output before its tanh."""
    squashed: bool | None = None
    """Whether an on-policy actor's controls go through tanh. If not, they are in the environment's units."""
    reward_scale: float = Field(1.0, ge=1e-12, le=1e12)
    """The factor that rewards had in training. Values are reported without it."""
    entropy_coefficient: float | None = Field(None, ge=0)
    """In reward units: the weight of the policy's entropy in the values."""


class Shape(NamedTuple):
    hidden: tuple[int, ...]
    outputs: int
    extra_inputs: int = 0
    members: int = 1


def encoding_for(blueprint: Blueprint) -> Encoding:
    return Encoding(blueprint.observation_space, blueprint.settings.channels, flat=True)


def _module(encoding: Encoding, settings: ImportedSettings, name: str, shape: Shape) -> nn.Module:
    pictures = settings.pictures
    if not pictures.keys() <= set(range(len(encoding.parts))):
        raise InvalidInput("the model has a picture that its observation lacks")
    inputs = sum(pictures[i].features if i in pictures else each.size for i, each in enumerate(encoding.segments))
    widths = (inputs + shape.extra_inputs, *shape.hidden, shape.outputs)
    bound = settings.actor_clip if name == "actor" else None
    return with_pictures(encoding, pictures, Mlp(widths, settings.activation, bound))


class ImportedPolicy(DeepPolicy):
    """Runs on the CPU."""

    action_spaces: ClassVar[tuple[type, ...]]
    features: Any

    def __init__(self, blueprint: Blueprint, device: object) -> None:
        self.settings, self.alternates = blueprint.settings, False
        self.reward_scale = self.settings.reward_scale
        self.features, self.codec = (
            FixedFeatures(encoding_for(blueprint)),
            type(self).make_codec(blueprint.action_space),
        )
        self.networks = {
            name: Weights.zeros(template, members, torch.device("cpu"))
            for name, (template, members) in self.templates(blueprint).items()
        }
        self.cost = sum(weights.members * weights.template.cost for weights in self.networks.values())

    @classmethod
    @abstractmethod
    def shapes(cls, blueprint: Blueprint) -> dict[str, Shape]: ...

    @classmethod
    def templates(cls, blueprint: Blueprint) -> dict[str, tuple[Template, int]]:
        encoding = encoding_for(blueprint)
        return {
            name: (Template(partial(_module, encoding, blueprint.settings, name, shape), encoding.size), shape.members)
            for name, shape in cls.shapes(blueprint).items()
        }

    @classmethod
    def memory(cls, blueprint: Blueprint) -> int:
        return sum(4 * members * template.size for template, members in cls.templates(blueprint).values())

    def snapshot(self) -> Self:
        return self

    def arrays(self) -> Arrays:
        """Its reward scale is a setting."""
        return {name: array for name, array in super().arrays().items() if name != "reward_scale"}

    def load(self, saved: Saved) -> None:
        copy_into(self.arrays(), saved)


class ImportedQPolicy(ImportedPolicy, QPolicy):
    action_spaces = (spaces.Discrete,)

    @classmethod
    def shapes(cls, blueprint: Blueprint) -> dict[str, Shape]:
        return {"q": Shape(blueprint.settings.hidden, Choices.of(blueprint.action_space).count)}


class ImportedActorCriticPolicy(ImportedPolicy, ActorCriticPolicy):
    action_spaces = (spaces.Box,)

    @classmethod
    def shapes(cls, blueprint: Blueprint) -> dict[str, Shape]:
        settings, controls = blueprint.settings, Controls(blueprint.action_space).size
        return {
            "actor": Shape(settings.actor_hidden or (), controls),
            "critics": Shape(settings.hidden, 1, controls, settings.members),
        }


class StateValuePolicy(ImportedPolicy):
    """PPO's and A2C's. It takes its actor's likeliest action, and estimates V(s) whatever the action."""

    action_spaces = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
    make_codec, estimator = Choices.of, "value"

    def __init__(self, blueprint: Blueprint, device: object) -> None:
        super().__init__(blueprint, device)
        self._space: Any = blueprint.action_space
        self._controls = Controls(self._space) if isinstance(self._space, spaces.Box) else None

    @classmethod
    def shapes(cls, blueprint: Blueprint) -> dict[str, Shape]:
        settings, space = blueprint.settings, blueprint.action_space
        outputs = Controls(space).size if isinstance(space, spaces.Box) else Choices.of(space).count
        return {"actor": Shape(settings.actor_hidden or (), outputs), "value": Shape(settings.hidden, 1)}

    @property
    def choices(self) -> Choices:
        return self.codec

    def stored_actions(self, stored: np.ndarray) -> np.ndarray:
        raise NotImplementedError("an imported model has no replay")

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        outputs, space = self.run("actor", observations), self._space
        if not self._controls:
            return self.codec.to_environment(self.codec.greedy(outputs, masks))
        if self.settings.squashed:
            return self._controls.to_environment(np.tanh(outputs))
        actions = outputs.reshape(-1, *space.shape).clip(space.low, space.high)
        return (actions if space.dtype.kind == "f" else actions.round()).astype(space.dtype)

    def values(self, observations: Observations, actions: np.ndarray) -> np.ndarray:
        return self.run("value", observations)[:, 0] / self.reward_scale

    def appraise(self, observations: Observations, actions: np.ndarray, masks: np.ndarray | None) -> Appraisal:
        return Appraisal(self.values(observations, actions))


ALGORITHMS: dict[str, type[ImportedPolicy]] = {
    "sb3-dqn": ImportedQPolicy,
    **dict.fromkeys(("sb3-ddpg", "sb3-td3", "sb3-sac"), ImportedActorCriticPolicy),
    **dict.fromkeys(("sb3-ppo", "sb3-a2c"), StateValuePolicy),
}
