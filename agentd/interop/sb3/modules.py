"""Stable-Baselines3's networks and their input, made of our own layers."""

import itertools
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional

from agentd.kernels import arrays
from agentd.networks.assembly import Network, PartsEncoder
from agentd.networks.encoding import Channels, Encoding, Segment
from agentd.networks.layers import Architecture, Block, Layer, Stack
from agentd.targets import Array
from agentd_client.errors import InvalidInput
from agentd_client.layout import Observations, Part

Activation = Literal["relu", "tanh", "elu", "leaky_relu", "gelu", "silu", "mish", "selu", "sigmoid", "softplus"]


class FixedFeatures:
    """What `Features` is to a learner: here (observation - shift) * scale, clipped to ±limit."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self._transform = encoding, np.zeros((3, encoding.size))

    def tensor(self, observations: Observations) -> Tensor:
        return torch.from_numpy(_scaled(self.encoding.flatten(observations), *self._transform).astype(np.float32))

    def statistics(self) -> np.ndarray:
        # Some runtimes lack float64, so only a shift, which needs it, gets it.
        with np.errstate(over="ignore"):
            return self._transform.astype(np.float64 if self._transform[0].any() else np.float32)

    def trace(self, observations: list[Tensor], statistics: Tensor) -> Tensor:
        return _scaled(self.encoding.trace(observations).to(statistics.dtype), *statistics.unbind()).float()

    def named(self) -> dict[str, np.ndarray]:
        return dict(zip(("features.shift", "features.scale", "features.limit"), self._transform, strict=True))


def _scaled(flat: Array, shift: Array, scale: Array, limit: Array) -> Array:
    return arrays.clip((flat - shift) * scale, -limit, limit)


class Mlp(nn.ModuleList):
    def __init__(self, widths: tuple[int, ...], activation: Activation, bound: float | None) -> None:
        """`bound` clips its outputs."""
        super().__init__(Block(Layer(*pair, hidden=False), norm_span=0) for pair in itertools.pairwise(widths))
        self._activate, self._bound = getattr(functional, activation), bound

    def forward(self, values: Tensor, extra: Tensor | None = None) -> Tensor:
        values = values if extra is None else torch.cat([values, extra], 1)
        for index, block in enumerate(self):
            values = block(self._activate(values) if index else values)
        return values.clamp(-self._bound, self._bound) if self._bound else values


class Picture(BaseModel):
    """A part of the observation that a NatureCNN reads."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    channels: Channels
    features: int = Field(ge=1, le=65536)

    def segment(self, part: Part) -> Segment:
        segment = Encoding(part.space, self.channels).segments[0]
        if len(part.shape) != 3 or segment.kind != "image":
            raise InvalidInput(f"the model reads {part.space!s:.100} as a picture, which it cannot be")
        return Segment(part, segment.frames)


class NatureCnn(Stack):
    """Our own network for images, on a picture that is still in the observation's order."""

    def __init__(self, segment: Segment, features: int) -> None:
        super().__init__(Architecture(segment.shape, segment.convolutions, (features,), 1, False), headless=True)
        self._segment = segment

    def forward(self, values: Tensor, extra: Tensor | None = None) -> Tensor:
        return super().forward(self._segment.flatten(values, None))


def with_pictures(encoding: Encoding, pictures: dict[int, Picture], body: Mlp) -> nn.Module:
    if not pictures:
        return body
    encoders = [
        NatureCnn(pictures[index].segment(part), pictures[index].features) if index in pictures else nn.Identity()
        for index, part in enumerate(encoding.parts)
    ]
    return Network(PartsEncoder(encoding, encoders), body)
