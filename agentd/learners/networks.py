"""Network shapes and their weights. `passes` runs them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from agentd.learners.kernels import kernels_for


class Convolution(NamedTuple):
    filters: int
    size: int
    stride: int


class Layer(NamedTuple):
    """A dense layer applied at each of `positions` patches; a plain dense layer has one."""

    inputs: int
    outputs: int
    hidden: bool
    convolution: Convolution | None = None
    image: tuple[int, ...] = ()
    grid: tuple[int, ...] = ()

    @property
    def positions(self) -> int:
        return math.prod(self.grid)

    @property
    def width(self) -> int:
        return self.positions * self.outputs


@dataclass(frozen=True)
class Architecture:
    """Convolutions, then ReLU layers, then a linear one. `extra` inputs join before the first dense layer."""

    input_shape: tuple[int, ...]
    convolutions: tuple[Convolution, ...]
    hidden: tuple[int, ...]
    outputs: int
    layer_norm: bool
    extra: int = 0
    norm_by_position: bool = False

    @property
    def reads_grid(self) -> bool:
        return len(self.convolutions) == 1

    @cached_property
    def layers(self) -> list[Layer]:
        layers, shape = [], self.input_shape
        for convolution in self.convolutions:
            filters, size, stride = convolution
            grid = tuple((side - size) // stride + 1 for side in shape[:2])
            layers.append(Layer(size * size * shape[2], filters, True, convolution, shape, grid))
            shape = (*grid, filters)
        inputs = math.prod(shape) + self.extra
        for width in self.hidden:
            layers.append(Layer(inputs, width, hidden=True))
            inputs = width
        return [*layers, Layer(inputs, self.outputs, hidden=False)]

    def norm_span(self, layer: Layer) -> int:
        """How many of its outputs are standardised together."""
        return layer.outputs if self.norm_by_position else layer.width

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for index, layer in enumerate(self.layers):
            shapes[f"{index}.weight"] = (layer.inputs, layer.outputs)
            shapes[f"{index}.bias"] = (layer.outputs,)
            if layer.hidden and self.layer_norm:
                shapes[f"{index}.gain"] = shapes[f"{index}.shift"] = (self.norm_span(layer),)
        return shapes

    @cached_property
    def size(self) -> int:
        """Floats in one member's weights."""
        return sum(_padded(shape) for shape in self.shapes.values())

    @cached_property
    def cost(self) -> int:
        """Multiplications that one row takes in one member's forward pass."""
        return sum(layer.positions * layer.inputs * layer.outputs for layer in self.layers)

    @cached_property
    def activations(self) -> int:
        """Floats that one row takes in one member's forward pass."""
        return math.prod(self.input_shape) + sum(layer.inputs + 2 * layer.width for layer in self.layers)


def _padded(shape: tuple[int, ...]) -> int:
    """Each array starts on a cache line."""
    return -(-math.prod(shape) // 16) * 16


class Weights:
    """An ensemble's parameters: one flat [members, size] buffer, with a named view of each array.

    Flat buffers make an optimiser step or a target update a single operation.
    """

    def __init__(self, architecture: Architecture, flat: Tensor) -> None:
        self.architecture = architecture
        self.flat = flat
        self.members = len(flat)
        self.kernels = kernels_for(flat.device)
        self._on_host: Weights | None = None
        self._host_is_current = False

    @cached_property
    def arrays(self) -> dict[str, Tensor]:
        arrays, start = {}, 0
        for name, shape in self.architecture.shapes.items():
            arrays[name] = self.flat[:, start : start + math.prod(shape)].unflatten(1, shape)
            start += _padded(shape)
        return arrays

    @classmethod
    def zeros(cls, architecture: Architecture, members: int, device: torch.device) -> Self:
        return cls(architecture, torch.zeros(members, architecture.size, dtype=torch.float32, device=device))

    def initialise(self, generator: np.random.Generator, he_normal: bool = False) -> None:
        """Uniform within 1 / sqrt(fan-in), as torch's own layers start; or as in He et al. 2015."""
        for name, array in self.arrays.items():
            index, kind = name.split(".")
            bound = self.architecture.layers[int(index)].inputs ** -0.5
            if he_normal and kind == "weight":
                array.copy_(torch.from_numpy(generator.normal(0, 2**0.5 * bound, array.shape)))
            elif not he_normal and kind in ("weight", "bias"):
                array.copy_(torch.from_numpy(generator.uniform(-bound, bound, array.shape)))
            else:
                array.fill_(kind == "gain")

    def scale_outputs(self, factor: float) -> None:
        last = len(self.architecture.layers) - 1
        for kind in ("weight", "bias"):
            self.arrays[f"{last}.{kind}"].mul_(factor)
        self.changed()

    def member(self, index: int) -> "Weights":
        """A view of one member."""
        return Weights(self.architecture, self.flat[index : index + 1])

    def clone(self) -> "Weights":
        twin = Weights(self.architecture, torch.empty_like(self.flat))
        twin.copy_from(self)
        return twin

    def copy_from(self, other: "Weights") -> None:
        # Not torch's own copy, which wakes its threads; they then spin on cores that simulators need.
        self.kernels.bind_copy(self.flat, other.flat)()
        self.changed()

    def on_host(self) -> "Weights":
        """A copy in main memory, as of the last call of `changed` or later."""
        twin = self._on_host or Weights.zeros(self.architecture, self.members, torch.device("cpu"))
        if not self._host_is_current:
            twin.flat.copy_(self.flat)
            self._on_host, self._host_is_current = twin, True
        return twin

    def changed(self) -> None:
        self._host_is_current = False

    def zeros_like(self) -> "Weights":
        return Weights(self.architecture, torch.zeros_like(self.flat))

    def named(self, prefix: str) -> dict[str, Tensor]:
        return {f"{prefix}.{name}": array for name, array in self.arrays.items()}
