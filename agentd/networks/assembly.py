"""Putting a network together: an encoder of the observation, then a body that gives the outputs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from agentd.common import plugins
from agentd.networks.encoding import Encoding, Segment
from agentd.networks.layers import Architecture, Stack
from agentd.networks.weights import Template
from agentd_client.errors import AgentError, InvalidInput


@dataclass(frozen=True)
class Assembly:
    """The fields are the settings of the same names."""

    encoding: Encoding
    encoder: str
    network: str
    hidden: tuple[int, ...]
    layer_norm: bool
    norm_by_position: bool

    def template(self, outputs: int, extra: int = 0) -> Template:
        return Template(lambda: self._build(outputs, extra), self.encoding.size)

    def stack(self, segment: Segment | int, hidden: tuple[int, ...], outputs: int, extra: int = 0) -> Architecture:
        """The built-in network on one picture, or on that many plain inputs."""
        start = ((segment,), ()) if isinstance(segment, int) else (segment.shape, segment.convolutions)
        is_pixels = isinstance(segment, Segment) and segment.is_pixels
        return Architecture(*start, hidden, outputs, self.layer_norm, extra, self.norm_by_position, is_pixels)

    def _build(self, outputs: int, extra: int) -> nn.Module:
        encoding, is_dense = self.encoding, self.network in plugins.NETWORKS.built_in
        encoder: nn.Module
        if self.encoder not in plugins.ENCODERS.built_in:
            encoder = UsersEncoder(encoding, _made(plugins.ENCODERS, self.encoder, encoding.space))
            width = _tried(encoder, f"encoder {self.encoder!r}", encoding.size, None)
        elif is_dense and (encoding.frames or encoding.kind == "vector"):
            return Stack(
                self.stack(encoding.segments[0] if encoding.frames else encoding.size, self.hidden, outputs, extra)
            )
        else:
            encoder = PartsEncoder(encoding, map(self._part_encoder, encoding.segments))
            width = sum(self.hidden[0] if segment.frames else segment.size for segment in encoding.segments)
        if is_dense:
            return Network(encoder, Stack(self.stack(width + extra, self.hidden, outputs)))
        body = _made(plugins.NETWORKS, self.network, width + extra, outputs)
        _tried(body, f"network {self.network!r}", width + extra, outputs)
        return Network(encoder, nn.Sequential(body, Gain()))

    def _part_encoder(self, segment: Segment) -> nn.Module:
        """A picture gets convolutions and one dense layer, so that it does not outnumber the other parts' inputs."""
        return Stack(self.stack(segment, self.hidden[:1], 1), headless=True) if segment.frames else nn.Identity()


class Network(nn.Module):
    def __init__(self, encoder: nn.Module, body: nn.Module) -> None:
        super().__init__()
        self.encoder, self.body = encoder, body

    def forward(self, features: Tensor, extra: Tensor | None = None) -> Tensor:
        encoded = self.encoder(features)
        return self.body(encoded if extra is None else torch.cat([encoded, extra], 1))


class Gain(nn.Module):
    """Ends a user's network, so that its outputs can follow a change of the reward scale."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1, dtype=torch.float32))

    def forward(self, values: Tensor) -> Tensor:
        return values * self.gain


class PartsEncoder(nn.ModuleList):
    """Joins what a module for each part makes of it."""

    def __init__(self, encoding: Encoding, encoders: Iterable[nn.Module]) -> None:
        super().__init__(encoders)
        self._sizes = [segment.size for segment in encoding.segments]

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([encode(part) for encode, part in zip(self, features.split(self._sizes, 1), strict=True)], 1)


class UsersEncoder(nn.Module):
    """Gives a user's module the features in the shape of the observation: a tensor, or a dict or tuple of them."""

    def __init__(self, encoding: Encoding, module: nn.Module) -> None:
        super().__init__()
        self.module, self._space, self._segments = module, encoding.space, encoding.segments

    def forward(self, features: Tensor) -> Tensor:
        parts = features.split([segment.size for segment in self._segments], 1)
        return self.module(_nested(self._space, map(Segment.unflatten, self._segments, parts)))


def _nested(space: Space, parts: Iterator[Tensor]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nested(child, parts) for key, child in space.spaces.items()}
    return tuple(_nested(child, parts) for child in space.spaces) if isinstance(space, spaces.Tuple) else next(parts)


def _made(shelf: plugins.Shelf, name: str, *arguments: Any) -> nn.Module:
    module = _blaming(f"{shelf.kind} {name!r}", shelf.find(name), *arguments)
    if not isinstance(module, nn.Module):
        raise InvalidInput(f"the {shelf.kind} {name!r} gave a {type(module).__name__}, not a torch.nn.Module")
    return module.float()


def _tried(module: nn.Module, what: str, inputs: int, outputs: int | None) -> int:
    """The module's number of outputs, found by running it."""
    with torch.no_grad():
        found = _blaming(what, module.eval(), torch.zeros(2, inputs, dtype=torch.float32))
    shape = tuple(found.shape) if isinstance(found, Tensor) else None
    if not shape or len(shape) != 2 or shape != (2, outputs or shape[1]):
        gave = type(found).__name__ if shape is None else shape
        raise InvalidInput(f"the {what} gave {gave} for a batch of 2; it must give (2, {outputs or 'features'})")
    return shape[1]


def _blaming(what: str, call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except AgentError:
        raise
    except Exception as error:
        raise InvalidInput(f"the {what} failed: {type(error).__name__}: {error!s:.300}") from error
